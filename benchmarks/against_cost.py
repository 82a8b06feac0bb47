"""What --cl-against costs, over a plain run of the same measurements. One has 20% more work."""

from __future__ import annotations

import statistics
import tempfile
import time
from functools import partial
from pathlib import Path
from typing import Any

import common
from against_rates import SIZE

CHANGED, WORK = 15, 1.2
WAYS = {
    "a plain run": (),
    "`--cl-against`": (),
    "the same, on a second push": (),
    "the same, saved with `--benchmark-json`": ("--benchmark-json=run.json",),
    "the same, with unseeded data": (),
}
PLAIN, *GATED = WAYS


def run(device: str, size: float, count: int, way: str) -> dict[str, Any]:
    knobs = {"count": count, "size": size, "changed": [CHANGED], "unseeded": "unseeded" in way}
    with tempfile.TemporaryDirectory() as scratch:
        folder = common.project(Path(scratch), "workloads", work=1, **knobs)
        common.commit(folder)
        common.project(folder, "workloads", work=WORK, **knobs)
        gate = () if way == PLAIN else ("--cl-against=HEAD", "--cl-max-regression=5%")
        flags = f"--cl-device={device}", "--junitxml=junit.xml", *gate, *WAYS[way]
        if "second push" in way:
            common.run_pytest(folder, *flags, check=False)
        began = time.monotonic()
        common.run_pytest(folder, *flags, check=not gate)
        seconds = time.monotonic() - began
        return {"seconds": seconds, "tests": common.verdicts(folder / "junit.xml")}


def main() -> None:
    parser = common.arguments(__doc__)
    parser.add_argument("--turns", type=int, default=3)
    parser.add_argument("--size", type=float, help="of the workloads")
    parser.add_argument("--count", type=int, default=30, help="of the workloads; at least 16")
    parser.add_argument("--ways", type=int, default=len(GATED), help="only the table's first rows")
    args = parser.parse_args()
    gated = GATED[: args.ways]
    suite = args.device, args.size or SIZE[args.device], args.count
    log = common.Log(args.results / "against-cost.jsonl")
    log.once(f"{suite} filling the caches", partial(run, *suite, PLAIN))
    turns = [
        {
            way: log.once(f"{suite} {way} {number}", partial(run, *suite, way))
            for way in (PLAIN, *gated)
        }
        for number in range(args.turns)
    ]
    rows = []
    for way in gated:
        ratios = [turn[way]["seconds"] / turn[PLAIN]["seconds"] for turn in turns]
        tests = [test for turn in turns for test in turn[way]["tests"]]
        changed = [t["verdict"] for t in tests if t["test"].endswith(f"-{CHANGED}]")]
        others = [t["verdict"] for t in tests if not t["test"].endswith(f"-{CHANGED}]")]
        ratio = f"{statistics.median(ratios):.2f} ({min(ratios):.2f} to {max(ratios):.2f})"
        rows.append([way, ratio, common.tally(changed), common.tally(others)])
    plain = statistics.median(turn[PLAIN]["seconds"] for turn in turns)
    print(f"{args.device}; a plain run takes {plain:.1f} s")
    common.print_table(["", "over a plain run", "the changed one", "the others"], rows)


if __name__ == "__main__":
    main()
