"""How often --cl-against errs. Each run compares a folder of workloads with another."""

from __future__ import annotations

import math
import tempfile
import time
from functools import partial
from pathlib import Path
from typing import Any

import common

# (busy, work)
ROWS = {
    "cpu": [(False, 1), (True, 1), (False, 1.1), (True, 1.2)],
    "gpu": [(False, 1), (False, 1.01)],
}
LIMIT = {"cpu": "5%", "gpu": "0.5%"}
SIZE = {"cpu": 0.6, "gpu": 1.5}
VERDICTS = {"cpu": 100, "gpu": 40}
COUNT = 10


def trial(device: str, proof: str, busy: bool, work: float) -> dict[str, Any]:
    with tempfile.TemporaryDirectory() as scratch, common.neighbour(busy):
        old, new = (
            common.project(Path(scratch, name), "workloads", count=COUNT, work=w, size=SIZE[device])
            for name, w in (("old", 1), ("new", work))
        )
        began = time.monotonic()
        flags = (
            f"--cl-device={device}",
            f"--cl-against={old}",
            f"--cl-proof={proof}",
            f"--cl-max-regression={LIMIT[device]}",
        )
        common.run_pytest(new, *flags, "--junitxml=junit.xml", check=False)
        return {"tests": common.verdicts(new / "junit.xml"), "seconds": time.monotonic() - began}


def main() -> None:
    parser = common.arguments(__doc__)
    parser.add_argument("--share", type=float, default=1, help="the part of each row to run")
    parser.add_argument("--proof", choices=["on", "off"], default="off", help="for --cl-proof")
    args = parser.parse_args()
    log, rows = common.Log(args.results / f"against-{args.device}-{args.proof}.jsonl"), []
    trials_of: dict[tuple[str, float], list[dict[str, Any]]] = {}
    # The rows take turns, so that all of them meet the same hour.
    for number in range(math.ceil(VERDICTS[args.device] * args.share / COUNT)):
        for busy, work in ROWS[args.device]:
            change = "identical" if work == 1 else f"+{work - 1:.0%}"
            name = f"{'busy' if busy else 'idle'}, {change}"
            run = partial(trial, args.device, args.proof, busy, work)
            found = log.once(f"{name} {number}", run)
            trials_of.setdefault((name, work), []).append(found)
    for (name, work), trials in trials_of.items():
        tests = [test for each in trials for test in each["tests"]]
        words = [test["verdict"] for test in tests]
        seconds = sum(each["seconds"] for each in trials) / len(words)
        rows.append([name, *common.shares(words), common.by_kind(tests, work), f"{seconds:.1f} s"])
    print(f"{args.device}, limit {LIMIT[args.device]}, --cl-proof={args.proof}")
    header = ["case", "verdicts", "slower", "ok", "faster", "inconclusive", "right, by kind"]
    common.print_table([*header, "time, each"], rows)


if __name__ == "__main__":
    main()
