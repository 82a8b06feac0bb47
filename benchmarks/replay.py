"""Try the saved-run rule on recorded processes: for tuning, never for the published rates.

It records a few runs once, then replays every ordered pair of them through the real confirmation
loop, so that a change to judge/saved.py can be tried in seconds.
"""

from __future__ import annotations

import itertools
import tempfile
from dataclasses import replace
from pathlib import Path

import common

from pytest_clperf.judge.regression import Baseline, Entry
from pytest_clperf.judge.saved import MOST_PROCESSES
from pytest_clperf.model.records import Record
from pytest_clperf.rerun.confirm import Doubts, confirm
from pytest_clperf.rerun.workers import Reply
from pytest_clperf.store.runs import read_run

CASES = {"idle": (False, 1), "busy": (True, 1), "idle +50%": (False, 1.5)}


def recorded(results: Path, device: str, case: str, number: int) -> tuple[Record, ...]:
    path = (results / f"recorded-{device}-{case}-{number}.json").resolve()
    busy, work = CASES[case]
    if not path.exists():
        with tempfile.TemporaryDirectory() as scratch, common.neighbour(busy):
            folder = common.project(Path(scratch), "workloads", count=6, work=work)
            flags = f"--cl-device={device}", f"--cl-processes={MOST_PROCESSES}"
            common.run_pytest(folder, *flags, f"--benchmark-json={path}")
    return read_run(path).records


def replayed(record: Record, doubts: Doubts) -> Record:
    each = [replace(record, processes=(draw,)) for draw in record.processes]
    return confirm(each[:1], doubts, lambda n, *_: Reply("passed", "", (each[n + 1],)))[0]


def main() -> None:
    parser = common.arguments(__doc__)
    parser.add_argument("--runs", type=int, default=5, help="recorded runs for each case")
    args = parser.parse_args()
    runs = {
        (case, number): recorded(args.results, args.device, case, number)
        for number in range(args.runs)
        for case in CASES
    }
    rows = []
    for before, after in (
        ("idle", "idle"),
        ("busy", "busy"),
        ("idle", "busy"),
        ("idle", "idle +50%"),
    ):
        judged = []
        for i, j in itertools.permutations(range(args.runs), 2):
            saved = (replayed(record, Doubts(saving=True)) for record in runs[before, i])
            doubts = Doubts(Baseline("recorded", (Entry(each, "") for each in saved)), suite=12)
            judged += [replayed(record, doubts) for record in runs[after, j]]
        processes = sum(len(record.processes) for record in judged) / len(judged)
        words = [str(record.verdict) for record in judged]
        rows.append([f"{before}, then {after}", *common.shares(words), f"{processes:.1f}"])
    header = ["case", "comparisons", "slower", "ok", "faster", "inconclusive", "processes"]
    common.print_table(header, rows)


if __name__ == "__main__":
    main()
