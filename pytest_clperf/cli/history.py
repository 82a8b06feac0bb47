"""`clperf history`: each measurement across the saved runs."""

from __future__ import annotations

import argparse
import shutil
import sys
from pathlib import Path

from pytest_clperf.history.loading import load_history
from pytest_clperf.history.page import history_page
from pytest_clperf.history.rows import track_rows
from pytest_clperf.history.terminal import history_lines
from pytest_clperf.model.errors import SettingError, StoreError
from pytest_clperf.model.text import say
from pytest_clperf.report.files import check_report_path, require_extra
from pytest_clperf.store.files import write_whole
from pytest_clperf.store.index import list_runs
from pytest_clperf.store.runs import saved_files


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("-k", dest="keyword", default="", metavar="TEXT", help="only ids and names that hold TEXT")
    add("--device", default="", metavar="TEXT", help="part of a name, platform, slug or kind")
    add("--metric", metavar="NAME", help="a time, count, counter or kernel:NAME; else the headline")
    add("--branch", metavar="NAME", help="the branch to follow (default: the current one)")
    add("--report", "--html", type=Path, metavar="PATH.html", help="also write a page with plots")
    add("--has-baseline", action="store_true", help="only exit 1 if no run can serve as last")


def run(args: argparse.Namespace) -> int:
    if args.has_baseline:
        listed, _ = list_runs(saved_files(args.storage))
        return not any(saved.has_good_value for saved in listed)
    require_extra("history", "clperf history")
    if args.report:
        if args.report.suffix.lower() != ".html":
            raise SettingError(f"--report: {args.report} must end in .html: history is a web page.")
        check_report_path(args.report, "--report")
    history = load_history(
        args.storage, Path.cwd(), args.keyword, args.device, args.metric, args.branch
    )
    for problem in history.passed_over:
        say(f"passed over: {problem}", file=sys.stderr)
    if not history.tracks:
        raise StoreError(_nothing_found(args, bool(history.passed_over and not history.runs)))
    rows = track_rows(history)
    if args.report:
        write_whole(args.report, history_page(history, rows))
    width, encoding = shutil.get_terminal_size().columns, sys.stdout.encoding or "utf-8"
    for line in history_lines(history, rows, width, encoding):
        print(line)
    if args.report:
        say("", f"wrote {args.report}")
    return 0


def _nothing_found(args: argparse.Namespace, all_damaged: bool) -> str:
    if all_damaged:
        return f"no run in {args.storage} can be read, for the reasons above."
    given = {"-k": args.keyword, "--device": args.device}
    if filters := " and ".join(f"{flag} {text!r}" for flag, text in given.items() if text):
        return f"no measurement in {args.storage} matches {filters}. Shorten or drop the filter."
    return (
        f"{args.storage} holds no saved measurement. Save runs with "
        "`pytest --benchmark-autosave`, or name their folder with --storage."
    )
