"""How often --cl-baseline errs, beside pytest-benchmark's --benchmark-compare-fail.

Each trial saves a baseline and compares fresh runs with it. Both gates judge the same run's device
times. A comparison is one measurement's verdict.
"""

from __future__ import annotations

import argparse
import math
import re
import tempfile
import time
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import common


@dataclass(frozen=True)
class Case:
    limit: str
    baselines: int
    works: tuple[float, ...]
    """The `work` of each run that is compared with one baseline."""
    knobs: dict[str, float]
    busy: bool = False
    is_older: bool = False
    """The baselines are saved by the version in `--older`."""

    @property
    def has_peer(self) -> bool:
        """pytest-benchmark takes only whole percentages."""
        return "." not in self.limit


CASES = {
    "cpu": {
        "idle": Case("10%", 2, (1, 1.5, 1, 1, 1.5, 1, 1), {"count": 50}),
        "busy": Case("10%", 2, (1, 1), {"count": 50}, busy=True),
    },
    "gpu": {
        "100us": Case("0.5%", 3, (1, 1.01, 1), {"count": 21}),
        "10us": Case("2%", 3, (1, 1.05, 1), {"count": 21, "size": 0.075, "span": 1}),
        "older": Case("2%", 2, (1, 1.04, 1), {"count": 21}, is_older=True),
    },
}


def trial(args: argparse.Namespace, case: Case) -> dict[str, Any]:
    found: dict[str, Any] = {"runs": []}
    device, saver = f"--cl-device={args.device}", args.older.resolve() if case.is_older else None
    peer = "--benchmark-compare", f"--benchmark-compare-fail=median:{case.limit}"
    with tempfile.TemporaryDirectory() as scratch, common.neighbour(case.busy):
        folder, began = Path(scratch), time.monotonic()
        common.project(folder, "workloads", work=1, **case.knobs)
        common.run_pytest(folder, device, "--benchmark-save=base", first=saver)
        found["saving"] = time.monotonic() - began
        for work in case.works:
            common.project(folder, "workloads", work=work, **case.knobs)
            began = time.monotonic()
            output = common.run_pytest(
                folder,
                device,
                "--cl-baseline=base",
                f"--cl-proof={args.proof}",
                f"--cl-max-regression={case.limit}",
                *(peer if case.has_peer else ()),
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


def row(case: Case, trials: list[dict[str, Any]], work: float) -> list[str]:
    compared = [run for each in trials for run in each["runs"] if run["work"] == work]
    ours = [[test["verdict"] for test in run["ours"]] for run in compared]
    words = [word for run in ours for word in run]
    return [
        "identical" if work == 1 else f"+{work - 1:.0%}",
        *common.shares(words),
        common.by_kind([test for run in compared for test in run["ours"]], work),
        f"{sum('slower' in run for run in ours)} of {len(ours)}",
        f"{sum(run['peer_failures'] for run in compared) / len(words):.1%}"
        if case.has_peer
        else "",
        f"{sum(each['saving'] for each in trials) / len(trials) / len(ours[0]):.2f} s",
        f"{sum(run['seconds'] for run in compared) / len(words):.2f} s",
    ]


def main() -> None:
    parser = common.arguments(__doc__)
    parser.add_argument("--share", type=float, default=1, help="the part of each row to run")
    parser.add_argument("--proof", choices=["on", "off"], default="off", help="for --cl-proof")
    parser.add_argument("--cases", nargs="+", choices=[n for each in CASES.values() for n in each])
    parser.add_argument("--older", type=Path, help="where `pip install --target` put version 0.1.0")
    args = parser.parse_args()
    log, rows = common.Log(args.results / f"baseline-{args.device}-{args.proof}.jsonl"), []
    for name, case in CASES[args.device].items():
        if name not in (args.cases or [name]):
            continue
        if case.is_older and not args.older:
            print(f"the case {name} is left out: it needs --older")
            continue
        numbers = range(math.ceil(case.baselines * args.share))
        trials = [log.once(f"{name} {number}", partial(trial, args, case)) for number in numbers]
        rows += [[name, case.limit, *row(case, trials, work)] for work in dict.fromkeys(case.works)]
    print(f"{args.device}, --cl-proof={args.proof}")
    header = ["case", "limit", "work", "comparisons", "slower", "ok", "faster", "inconclusive"]
    header += ["right, by kind", "runs failed", "pytest-benchmark fails"]
    common.print_table([*header, "saving, each", "comparing, each"], rows)


if __name__ == "__main__":
    main()
