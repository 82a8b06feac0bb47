"""`clperf diff`: the outcome of `--cl-baseline`, for two runs that are already saved."""

from __future__ import annotations

import argparse
import shutil
from dataclasses import replace
from pathlib import Path
from typing import cast

from pytest_clperf.config.settings import MEASURE_KEYWORDS, check_spelling
from pytest_clperf.judge import regression
from pytest_clperf.judge.baseline import Baseline
from pytest_clperf.judge.outcome import Outcome, compared_nothing, outcome_of
from pytest_clperf.model.errors import SettingError
from pytest_clperf.model.records import Record
from pytest_clperf.model.runs import Run
from pytest_clperf.report import messages, terminal
from pytest_clperf.report.files import check_report_path, write_report
from pytest_clperf.store.find import Finder

_FORMS = "last, a run's name or number, a JSON file, or a git revision"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("old", metavar="OLD", help=f"the baseline: {_FORMS}")
    parser.add_argument(
        "new", metavar="NEW", help="the run to judge, in the same forms; last is the newest"
    )
    parser.add_argument(
        "--max-regression",
        "--cl-max-regression",
        metavar="LIMIT",
        help="5%% or device_time=5%%,counts=0%%, for all (default: those that NEW was saved with)",
    )
    parser.add_argument(
        "--strict",
        "--cl-strict",
        action="store_true",
        help="also fail on new, incomparable and inconclusive",
    )
    parser.add_argument(
        "--report",
        "--cl-report",
        action="append",
        type=Path,
        default=[],
        metavar="PATH",
        help="write a report: .html, .md or .csv; may be repeated",
    )


def run(args: argparse.Namespace) -> int:
    limits = None if args.max_regression is None else _parse_limits(args.max_regression)
    for path in args.report:
        check_report_path(path, "--report")
    finder = Finder(args.storage, Path.cwd())
    new = finder.run(args.new)
    outcome = _outcome(new, finder.baseline(args.old, new.when, new.name), limits, args.strict)
    for line in terminal.render(outcome, shutil.get_terminal_size().columns):
        print(line.text)
    for path in args.report:
        write_report(path, outcome)
    return int(not outcome.passed)


def _parse_limits(text: str) -> dict[str, float]:
    try:
        limits = cast("dict[str, float]", MEASURE_KEYWORDS["max_regression"](text))
        check_spelling(limits)
    except SettingError as error:
        raise SettingError(f"--max-regression: {error}") from None
    return limits


def _outcome(
    new: Run, baseline: Baseline, limits: dict[str, float] | None, strict: bool
) -> Outcome:
    """Only the comparison is made again. All else that `new` was saved with stands."""
    suite = max(len(new.records), len(baseline.entries()))
    records = [_with_limits(record, limits or record.max_regression) for record in new.records]
    records = [r.replace(comparison=baseline.judge(r, suite, final=True)) for r in records]
    problems, notes = [], list(baseline.warnings)
    accepted = records and all(record.accepted for record in records)
    if (why := compared_nothing(records)) and not accepted:
        problems.append(f"nothing was compared: {why}")
    if not records:
        notes.append(f"run {new.name} holds no measurement")
    missing = [r.label for r in baseline.missing(records) if r.test not in new.unmeasured]
    if missing and new.ending == "finished":
        notes.append(messages.missing_note(missing, baseline.name))
    return outcome_of(replace(new, records=tuple(records)), strict, problems, notes)


def _with_limits(saved: Record, limits: dict[str, float]) -> Record:
    """The checks that say a watched metric is absent follow the limits."""
    record, outdated = saved.replace(max_regression=limits), regression.unmeasured(saved)
    kept = (check for check in saved.checks if check not in outdated)
    return record.replace(checks=(*kept, *regression.unmeasured(record)))
