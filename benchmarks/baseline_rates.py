"""How often --cl-baseline errs, beside pytest-benchmark's --benchmark-compare-fail.

Each trial saves a baseline and compares fresh runs with it. Both gates judge the same run's device
times. A comparison is one measurement's verdict.
"""

from __future__ import annotations

import math
import re
import tempfile
import time
from functools import partial
from pathlib import Path
from typing import Any

import common

# (name, measurements in a run, busy, baselines, the `work` of each run that is compared with one)
SETTINGS = {
    "cpu": [
        ("idle", 50, False, 2, (1, 1.5, 1, 1, 1.5, 1, 1)),
        ("busy", 50, True, 2, (1, 1)),
    ],
    "gpu": [("idle", 21, False, 5, (1, 1.04))],
}
LIMIT = {"cpu": "10%", "gpu": "2%"}


def trial(device: str, count: int, busy: bool, works: tuple[float, ...]) -> dict[str, Any]:
    found: dict[str, Any] = {"runs": []}
    with tempfile.TemporaryDirectory() as scratch, common.neighbour(busy):
        folder, began = Path(scratch), time.monotonic()
        common.project(folder, "workloads", count=count, work=1)
        common.run_pytest(folder, f"--cl-device={device}", "--benchmark-save=base")
        found["saving"] = time.monotonic() - began
        for work in works:
            common.project(folder, "workloads", count=count, work=work)
            began = time.monotonic()
            output = common.run_pytest(
                folder,
                f"--cl-device={device}",
                "--cl-baseline=base",
                f"--cl-max-regression={LIMIT[device]}",
                "--benchmark-compare",
                f"--benchmark-compare-fail=median:{LIMIT[device]}",
                "--junitxml=junit.xml",
                check=False,
            )
            run = {
                "work": work,
                "ours": common.verdicts(folder / "junit.xml"),
                "peer_failures": len(re.findall("Field 'median' has failed", output)),
                "seconds": time.monotonic() - began,
            }
            found["runs"].append(run)
    return found


def main() -> None:
    parser = common.arguments(__doc__)
    parser.add_argument("--share", type=float, default=1, help="the part of each row to run")
    args = parser.parse_args()
    log, rows = common.Log(args.results / f"baseline-{args.device}.jsonl"), []
    for name, count, busy, baselines, works in SETTINGS[args.device]:
        trials = [
            log.once(f"{name} {number}", partial(trial, args.device, count, busy, works))
            for number in range(math.ceil(baselines * args.share))
        ]
        for work in dict.fromkeys(works):
            compared = [run for each in trials for run in each["runs"] if run["work"] == work]
            ours = [[test["verdict"] for test in run["ours"]] for run in compared]
            words = [word for run in ours for word in run]
            rows.append(
                [
                    f"{name}, {'identical' if work == 1 else f'+{work - 1:.0%}'}",
                    *common.shares(words),
                    common.by_kind([test for run in compared for test in run["ours"]], work),
                    f"{sum('slower' in run for run in ours)} of {len(ours)}",
                    f"{sum(run['peer_failures'] for run in compared) / len(words):.1%}",
                    f"{sum(each['saving'] for each in trials) / len(trials) / count:.2f} s",
                    f"{sum(run['seconds'] for run in compared) / len(words):.2f} s",
                ]
            )
    print(f"{args.device}, limit {LIMIT[args.device]}")
    header = ["case", "comparisons", "slower", "ok", "faster", "inconclusive", "right, by kind"]
    common.print_table(
        [*header, "runs failed", "pytest-benchmark fails", "saving, each", "comparing, each"], rows
    )


if __name__ == "__main__":
    main()
