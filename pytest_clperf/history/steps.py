"""A step of a track: the commits that can have made it, or the evidence that none did."""

from __future__ import annotations

import re
import shlex
from typing import Literal, NamedTuple, get_args

from pytest_clperf.config.ids import split_id
from pytest_clperf.history.changepoints import LevelStep
from pytest_clperf.history.tracks import SavedRun, Track
from pytest_clperf.model.metrics import ESTIMATES, is_device_work
from pytest_clperf.model.units import format_change, format_metric, format_tally
from pytest_clperf.simulate.targets import bundled

Source = Literal["commit", "same code", "machine"]
"""What a step can have come from, the likeliest first."""
_EVIDENCE = {
    "same commit": "the same commit: the machine changed, or something outside the repository",
    "same code": "the same kernel code, geometry and counts: the machine changed, or the data",
    "machine": "the device got identical work: the machine changed",
}
_MOST_CHANGES = 6


class Remark(NamedTuple):
    text: str
    details: tuple[str, ...] = ()
    command: str = ""


class PlacedStep(NamedTuple):
    step: LevelStep
    is_worse: bool
    source: Source
    old: SavedRun
    """The last run that is surely at the old level."""
    new: SavedRun
    """The first that is surely at the new one."""
    place: int
    """That of `new` among the track's points."""
    remark: Remark


def describe_change(step: LevelStep) -> str:
    return format_change(step.change) if step.before > 0 else ""


def place_step(track: Track, step: LevelStep, has_lasted: bool = True) -> PlacedStep:
    """Of the runs at which noise allows the step, those that changed the work are suspected."""
    points, window = track.points, range(step.earliest, step.latest + 1)
    sources = {at: _source(track, at) for at in window}
    source = next(source for source in get_args(Source) if source in sources.values())
    suspects = [at for at in window if sources[at] == source]
    old, new = points[suspects[0] - 1].run, points[suspects[-1]].run
    worse = track.is_worse(step.before, step.after)

    levels = " to ".join(format_metric(track.metric, level) for level in (step.before, step.after))
    text = f"{describe_change(step)} at run {new.number}, {new.when[:10]}: {levels}".lstrip()
    if len(suspects) > 1:
        text += f"; it may have begun as early as run {points[suspects[0]].run.number}"
    changes = dict.fromkeys(change for at in suspects for change in points[at].changes)
    is_blamed = worse and source == "commit" and (has_lasted or changes)
    pair = "last good {}, first bad {}" if is_blamed else "from {} to {}"
    details = [pair.format(old.commit, new.commit)] if old.commit != new.commit else []
    details += list(changes)[:_MOST_CHANGES]
    if source != "commit":
        details.append(_EVIDENCE["same commit" if _is_same_commit(old, new) else source])
    command = ""
    if worse and source != "machine" and (between := _between(old, new)):
        details.append(f"{between} between them")
        command = _bisect_command(track, old, new)
    remark = Remark(text, tuple(details), command)
    return PlacedStep(step, worse, source, old, new, suspects[-1], remark)


def _source(track: Track, at: int) -> Source:
    point = track.points[at]
    if point.changes:
        return "commit"
    # The host's code has no digest, so digests speak only for a metric that it cannot move.
    is_device_only = track.record.capture == "events" and is_device_work(track.metric)
    if point.same and not track.is_exact and is_device_only:
        return "machine" if point.same == "work" else "same code"
    return "same code" if _is_same_commit(track.points[at - 1].run, point.run) else "commit"


def _is_same_commit(old: SavedRun, new: SavedRun) -> bool:
    return old.commit.id == new.commit.id != "" and not (old.commit.dirty or new.commit.dirty)


def _between(old: SavedRun, new: SavedRun) -> str:
    """Empty where bisection has nothing to try."""
    if not (old.commit.id and new.commit.id) or old.commit.id == new.commit.id:
        return ""
    if old.depth is None or new.depth is None:
        return "this clone does not show which commits lie"
    count = new.depth - old.depth - 1
    return f"{format_tally(count, 'commit')} {'lies' if count == 1 else 'lie'}" if count else ""


def _bisect_command(track: Track, old: SavedRun, new: SavedRun) -> str:
    words = ["clperf", "bisect", old.commit.id[:10], new.commit.id[:10]]
    record = track.record
    flags = [f"--cl-device={record.device.slug}"]
    if track.metric in ESTIMATES and record.target in bundled():  # a file's path is not saved
        flags.append(f"--cl-target={record.target}")
    if split_id(record.test)[0]:  # pytest's id has the device among the parameters
        words += "--", record.test.partition("[")[0], *flags
    elif record.source:  # only a test of CTest's has one
        words += *flags, "--ctest", "--", "-R", f"^{re.escape(record.test)}$"
    elif "/" in record.test:  # it is named by its command line
        return f"{shlex.join(words + flags)} --run -- {record.test}"
    else:
        words += *flags, "--run", f"--name={record.test}"
    return shlex.join(words)
