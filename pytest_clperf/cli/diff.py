"""`clperf diff`: the verdicts of `--cl-baseline`, for two runs that are already saved."""

from __future__ import annotations

import argparse
import shutil
from dataclasses import replace
from pathlib import Path

from pytest_clperf.config.quantities import parse_percent
from pytest_clperf.judge import gate, regression
from pytest_clperf.model.errors import SettingError
from pytest_clperf.report import messages, terminal
from pytest_clperf.report.files import check_report_path, write_report
from pytest_clperf.store.find import find_baseline, find_run

_FORMS = "last, a run's name or number, a JSON file, or a git revision"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("old", metavar="OLD", help=f"the baseline: {_FORMS}")
    parser.add_argument(
        "new", metavar="NEW", help="the run to judge, in the same forms; last is the newest"
    )
    parser.add_argument(
        "--max-regression",
        "--cl-max-regression",
        metavar="PERCENT",
        help="one limit for all (default: those that NEW was saved with)",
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
        limit = None if args.max_regression is None else parse_percent(args.max_regression)
    except SettingError as error:
        raise SettingError(f"--max-regression: {error}") from None
    for path in args.report:
        check_report_path(path, "--report")
    new = find_run(args.new, args.storage, Path.cwd())
    baseline = find_baseline(args.old, args.storage, Path.cwd(), before=new.when)
    suite = max(len(new.records), len(baseline.entries()))

    records = []
    for record in new.records:
        limits = record.max_regression if limit is None else {"headline": limit}
        record = replace(record, max_regression=limits, accepted=False)
        comparison, checks = (
            baseline.judge(record, suite, final=True),
            regression.unmeasured(record),
        )
        records.append(replace(record, comparison=comparison, checks=tuple(checks)))
    notes = []
    if why := gate.compared_nothing(records):
        notes.append(f"{terminal.FAILED} nothing was compared: {why}")
    if new.unmeasured:
        notes.append(messages.unmeasured_note(new.unmeasured))
    if missing := [r for r in gate.missing(baseline, records) if r.test not in new.unmeasured]:
        notes.append(messages.missing_note([record.label for record in missing], args.old))
    for line in terminal.render(records, notes, shutil.get_terminal_size().columns):
        print(line.text)
    for path in args.report:
        write_report(path, replace(new, records=tuple(records)), notes)
    unchecked = why is not None or bool(new.unmeasured)
    return int(unchecked or any(gate.fails(record, args.strict) for record in records))
