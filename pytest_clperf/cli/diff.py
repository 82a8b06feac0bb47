"""`clperf diff`: the outcome of `--cl-baseline`, for two runs that are already saved."""

from __future__ import annotations

import argparse
from pathlib import Path

from pytest_clperf.config.settings import parse_limit
from pytest_clperf.gate.saved_runs import judge_saved
from pytest_clperf.model.errors import SettingError
from pytest_clperf.report import terminal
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
        help="5%% or device_time=5%%,builds=0%%, for all (default: those that NEW was saved with)",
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
    try:
        text = args.max_regression
        limits = None if text is None else parse_limit("max_regression", text)
    except SettingError as error:
        raise SettingError(f"--max-regression: {error}") from None
    for path in args.report:
        check_report_path(path, "--report")
    finder = Finder(args.storage, Path.cwd())
    new = finder.run(args.new)
    outcome = judge_saved(new, finder.baseline(args.old, new), limits, args.strict)
    for path in args.report:
        write_report(path, outcome)
    terminal.show(outcome)
    return int(not outcome.passed)
