"""`clperf prune`: thin out old saved runs, or clear the kept checkouts."""

from __future__ import annotations

import argparse
import contextlib
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from pytest_clperf.model.errors import SettingError, StoreError
from pytest_clperf.model.history import Track
from pytest_clperf.model.text import printable
from pytest_clperf.model.units import format_bytes, format_tally
from pytest_clperf.report.extras import require_extra
from pytest_clperf.report.history_rows import trend_of
from pytest_clperf.sides import cache
from pytest_clperf.store.history import load_history
from pytest_clperf.store.index import Listing, list_runs
from pytest_clperf.store.needed import needed_runs
from pytest_clperf.store.runs import saved_files

_LEVEL = 3
"""It takes this many runs to show a level."""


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
        print(printable(f"No {noun} in {place} can be deleted."))
    else:
        print(printable(f"Deleted {what}." if args.delete else f"--delete would delete {what}."))
    return 0


def _prune_runs(storage: Path, newest: int, delete: bool) -> list[int]:
    """Returns the size of each file that goes."""
    if newest < 1:
        raise SettingError(f"--keep: give 1 or more, not {newest}.")
    require_extra("history", "clperf prune")
    listed, damaged = list_runs(saved_files(storage))
    for each in damaged:
        print(printable(f"left alone: {each.error}"))
    if not listed:
        raise StoreError(f"{storage} holds no saved run. Name the runs' folder with --storage.")
    kept = needed_runs(listed, Path.cwd(), newest)
    if len(kept) < len(listed):
        kept = dict.fromkeys(_with_steps(listed, storage, kept), "for the history") | kept
    sizes = []
    for path in (each.path for each in listed if each.path not in kept):
        try:
            sizes.append(path.stat().st_size)
            if delete:
                path.unlink()
        except OSError as error:
            raise StoreError(f"cannot delete {path}: {error.strerror}.") from error
        print(printable(str(path)))
    reasons = ", ".join(f"{count} {why}" for why, count in Counter(kept.values()).most_common())
    print(f"Keeping {format_tally(len(kept), 'run')}: {reasons}.")
    return sizes


def _with_steps(listed: Sequence[Listing], storage: Path, needed: Collection[Path]) -> set[Path]:
    """`needed`, and as many more runs as it takes for the history to show the same steps."""
    kept = set(needed)
    tracks: list[Track] = []
    for branch, count in Counter(each.run.commit.branch for each in listed).items():
        if count < 2 * _LEVEL:
            kept |= {each.path for each in listed if each.run.commit.branch == branch}
            continue
        for metric in (None, "host_time"):
            with contextlib.suppress(SettingError):  # no measurement has it
                tracks += load_history(storage, Path.cwd(), metric=metric, branch=branch).tracks
    for track in tracks:
        changes = [point.run.path for point in track.points if point.changes]
        kept.update(_around(track, changes, 1), (track.points[end].run.path for end in (0, -1)))
    steps, margin = [_steps(track) for track in tracks], _LEVEL
    for track, found in zip(tracks, steps, strict=True):
        kept.update(_around(track, found, margin))
    while True:
        margin, more, agrees = margin * 2, set(kept), True
        for track, found in zip(tracks, steps, strict=True):
            left = _steps(replace(track, points=[p for p in track.points if p.run.path in kept]))
            more.update(_around(track, found ^ left, margin))
            agrees &= found == left
        if agrees:
            return kept
        kept = more


def _steps(track: Track) -> set[Path]:
    """The first run of each new level."""
    return {track.points[step.index].run.path for step in trend_of(track).steps}


def _around(track: Track, firsts: Collection[Path], margin: int) -> Iterator[Path]:
    paths = [point.run.path for point in track.points]
    for place in map(paths.index, firsts):
        yield from paths[max(place - margin, 0) : place + margin]
