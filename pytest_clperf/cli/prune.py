"""`clperf prune`: thin out old saved runs, or clear the kept checkouts."""

from __future__ import annotations

import argparse
from collections import Counter
from pathlib import Path

from pytest_clperf.history.pruning import needed_runs
from pytest_clperf.model.errors import SettingError, StoreError
from pytest_clperf.model.text import say
from pytest_clperf.model.units import format_bytes, format_tally
from pytest_clperf.report.files import require_extra
from pytest_clperf.sides import cache
from pytest_clperf.store.index import list_runs
from pytest_clperf.store.runs import saved_files


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--delete", action="store_true", help="delete; without this, only say what would go")
    add("--keep", type=int, default=30, metavar="N", help="keep the newest N runs (default: 30)")
    add("--checkouts", action="store_true", help="clear the kept checkouts, and leave the runs")


def run(args: argparse.Namespace) -> int:
    if args.checkouts:
        sizes, noun, place = cache.trim(0, args.delete), "checkout", cache.cache_folder()
    else:
        sizes, noun, place = _prune_runs(args.storage, args.keep, args.delete), "run", args.storage
    what = f"{format_tally(len(sizes), noun)} ({format_bytes(sum(sizes))}) in {place}"
    if not sizes:
        say(f"No {noun} in {place} can be deleted.")
    else:
        say(f"Deleted {what}." if args.delete else f"--delete would delete {what}.")
    return 0


def _prune_runs(storage: Path, newest: int, delete: bool) -> list[int]:
    """Returns the size of each file that goes."""
    if newest < 1:
        raise SettingError(f"--keep: give 1 or more, not {newest}.")
    require_extra("history", "clperf prune")
    listed, damaged = list_runs(saved_files(storage))
    for damage in damaged:
        say(f"left alone: {damage.error}")
    if not listed:
        raise StoreError(f"{storage} holds no saved run. Name the runs' folder with --storage.")
    kept = needed_runs(listed, storage, Path.cwd(), newest)
    sizes = []
    for path in (saved.path for saved in listed if saved.path not in kept):
        try:
            sizes.append(path.stat().st_size)
            if delete:
                path.unlink()
        except OSError as error:
            raise StoreError(f"cannot delete {path}: {error.strerror}.") from error
        say(str(path))
    reasons = ", ".join(f"{count} {why}" for why, count in Counter(kept.values()).most_common())
    say(f"Keeping {format_tally(len(kept), 'run')}: {reasons}.")
    return sizes
