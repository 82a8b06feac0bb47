"""The saved runs that baselines and the history depend on, and that pruning therefore keeps."""

from __future__ import annotations

import contextlib
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from datetime import datetime
from pathlib import Path

from pytest_clperf import git
from pytest_clperf.history.loading import load_history
from pytest_clperf.history.tracks import Track
from pytest_clperf.model.errors import SettingError
from pytest_clperf.store.find import short_name, sources_of_last
from pytest_clperf.store.index import Listing
from pytest_clperf.store.runs import number_of

_LEVEL = 3
"""It takes this many runs to show a level."""


def needed_runs(
    listed: Sequence[Listing], storage: Path, folder: Path, newest: int
) -> dict[Path, str]:
    """Why each is needed, in words that follow a count. `listed` is oldest first."""
    tagged = git.lines(folder, "rev-list", "--no-walk", "--tags")
    weekly = {_branch_and_week(saved): saved for saved in listed}
    # The next run's number follows from the highest.
    by_number = sorted(listed, key=lambda saved: number_of(saved.path))
    highest = {saved.path.parent: saved for saved in by_number}
    reasons = {
        "as the last of a week": list(weekly.values()),
        "at a tag": [saved for saved in listed if saved.run.commit.id in tagged],
        "where a change was accepted": list(_fresh_starts(listed)),
        "for a baseline": [s for line in _lines(listed, folder) for s in sources_of_last(line)],
        "among the newest": [*listed[-newest:], *highest.values()],
    }
    needed = {saved.path: why for why, kept in reasons.items() for saved in kept}
    if len(needed) == len(listed):
        return needed
    return dict.fromkeys(_with_steps(listed, storage, folder, needed), "for the history") | needed


def _branch_and_week(saved: Listing) -> object:
    return saved.run.commit.branch, datetime.fromisoformat(saved.run.when).isocalendar()[:2]


def _lines(listed: Sequence[Listing], folder: Path) -> list[list[Listing]]:
    """The runs that one baseline chooses among: all, a branch's, a name's, or a ref's ancestors."""
    groups: dict[object, list[Listing]] = defaultdict(list)
    for saved in listed:
        groups["branch", saved.run.commit.branch].append(saved)
        groups["name", short_name(saved.run.name).partition("_")[2]].append(saved)
    for tip in git.lines(folder, "rev-list", "--no-walk", "--all"):
        ancestors = set(git.ancestors(folder, tip))
        line = [saved for saved in listed if saved.run.commit.id in ancestors]
        groups[frozenset(saved.path for saved in line)] = line
    return [list(listed), *groups.values()]


def _fresh_starts(listed: Sequence[Listing]) -> Iterator[Listing]:
    """Without these, a measurement that has gone would come back, or creep would count anew."""
    methods: dict[object, object] = {}
    for saved in listed:
        now = {m.identity: m.method for m in saved.mentions if m.is_good}
        is_new_method = any(methods.get(key, method) != method for key, method in now.items())
        if saved.run.retired or is_new_method or any(m.starts_again for m in saved.mentions):
            yield saved
        methods.update(now.items())


def _with_steps(
    listed: Sequence[Listing], storage: Path, folder: Path, needed: Collection[Path]
) -> set[Path]:
    """`needed`, and as many more runs as it takes for the history to show the same steps."""
    kept = set(needed)
    tracks: list[Track] = []
    for branch, count in Counter(saved.run.commit.branch for saved in listed).items():
        if count < 2 * _LEVEL:
            kept |= {saved.path for saved in listed if saved.run.commit.branch == branch}
            continue
        for metric in (None, "host_time"):
            with contextlib.suppress(SettingError):  # no measurement has it
                tracks += load_history(storage, folder, metric=metric, branch=branch).tracks
    for track in tracks:
        changes = [point.run.path for point in track.points if point.changes]
        kept.update(_around(track, changes, 1), (track.points[end].run.path for end in (0, -1)))
    steps = [_steps(track) for track in tracks]
    unsettled, margin = steps, _LEVEL
    while True:
        for track, firsts in zip(tracks, unsettled, strict=True):
            kept.update(_around(track, firsts, margin))
        thinned = (replace(t, points=[p for p in t.points if p.run.path in kept]) for t in tracks)
        unsettled = [found ^ _steps(track) for found, track in zip(steps, thinned, strict=True)]
        if not any(unsettled):
            return kept
        margin *= 2


def _steps(track: Track) -> set[Path]:
    """The first run of each new level."""
    return {track.points[step.index].run.path for step in track.trend().steps}


def _around(track: Track, firsts: Collection[Path], margin: int) -> Iterator[Path]:
    paths = [point.run.path for point in track.points]
    for place in map(paths.index, firsts):
        yield from paths[max(place - margin, 0) : place + margin]
