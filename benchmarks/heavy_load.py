"""Error rates beside six bursty processes: during the save, the comparison, or both."""

from __future__ import annotations

import tempfile
from functools import partial
from pathlib import Path

import common

LOAD, COUNT, DOUBLED = 6, 30, 20
# Whether the load is there (while saving, while comparing), for each of the ten runs.
RUNS = [(False, True), (True, False), (True, True)] * 3 + [(False, True)]


def save(folder: Path, device: str, loaded: bool) -> None:
    with common.neighbour(LOAD * loaded):
        common.run_pytest(folder, f"--cl-device={device}", f"--benchmark-save=load{loaded:d}")


def verdicts(folder: Path, loaded: bool, *flags: str) -> list[str]:
    with common.neighbour(LOAD * loaded):
        common.run_pytest(folder, *flags, "--junitxml=junit.xml", check=False)
    return [test["verdict"] for test in common.verdicts(folder / "junit.xml")]


def doubled(device: str) -> list[str]:
    with tempfile.TemporaryDirectory() as scratch:
        old, new = (
            common.project(Path(scratch, str(work)), "workloads", count=DOUBLED, work=work, room=2)
            for work in (1, 2)
        )
        return verdicts(new, True, f"--cl-device={device}", f"--cl-against={old}")


def captures(device: str, recorder: str) -> list[str]:
    with tempfile.TemporaryDirectory() as scratch, common.neighbour(LOAD):
        folder = common.project(Path(scratch), "many_launches")
        flags = (f"--cl-device={device}", f"--cl-recorder={recorder}", "-s")
        output = common.run_pytest(folder, *flags, check=False)
    return [each["capture"] for each in common.figures(output)]


def main() -> None:
    parser = common.arguments(__doc__)
    parser.add_argument("--proof", choices=["on", "off"], default="off")
    args = parser.parse_args()
    device = args.device
    log = common.Log(args.results / f"heavy-load-{device}.jsonl")
    folder = common.project(args.results / f"heavy-load-{device}", "workloads", count=COUNT, work=1)
    for loaded in (False, True):
        log.once(f"save {loaded}", partial(save, folder, device, loaded))
    runs: dict[str, list[list[str]]] = {}
    for number, (saving, comparing) in enumerate(RUNS):
        flags = (
            f"--cl-device={device}",
            f"--cl-baseline=load{saving:d}",
            f"--cl-proof={args.proof}",
        )
        found = log.once(f"{args.proof} {number}", partial(verdicts, folder, comparing, *flags))
        when = "both" if saving and comparing else "the save" if saving else "the comparison"
        runs.setdefault(f"identical, load during {when}", []).append(found)
    runs["identical, all"] = [run for each in runs.values() for run in each]
    runs["doubled, --cl-against"] = [log.once("doubled", partial(doubled, device))]
    rows = [
        [
            name,
            *common.shares([word for run in each for word in run]),
            f"{sum('slower' in run for run in each)} of {len(each)}",
        ]
        for name, each in runs.items()
    ]
    print(f"{device}, limit 10%, proof {args.proof}")
    header = ["case", "verdicts", "slower", "ok", "faster", "inconclusive", "runs failed"]
    common.print_table(header, rows)
    for recorder in ("native", "pyopencl"):
        modes = log.once(recorder, partial(captures, device, recorder))
        print(f"300 launches, {recorder} recorder: {modes.count('events')} of 5 captured by events")


if __name__ == "__main__":
    main()
