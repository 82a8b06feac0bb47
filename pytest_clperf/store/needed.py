"""The saved runs that baselines depend on, and that pruning therefore keeps."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence
from datetime import datetime
from pathlib import Path

from pytest_clperf import git
from pytest_clperf.store import runs
from pytest_clperf.store.find import short_name, sources_of_last
from pytest_clperf.store.index import Listing


def needed_runs(listed: Sequence[Listing], folder: Path, newest: int) -> dict[Path, str]:
    """Why each is needed, in words that follow a count. `listed` is oldest first."""
    tagged = git.lines(folder, "rev-list", "--no-walk", "--tags")
    weekly = {
        (each.run.commit.branch, datetime.fromisoformat(each.run.when).isocalendar()[:2]): each
        for each in listed
    }
    # The next run's number follows from the highest.
    highest = {e.path.parent: e for e in sorted(listed, key=lambda e: runs.number_of(e.path))}
    reasons = {
        "among the newest": [*listed[max(len(listed) - newest, 0) :], *highest.values()],
        "for a baseline": [e for line in _lines(listed, folder) for e in sources_of_last(line)],
        "where a change was accepted": list(_fresh_starts(listed)),
        "at a tag": [each for each in listed if each.run.commit.id in tagged],
        "as the last of a week": list(weekly.values()),
    }
    return {each.path: why for why, kept in reversed(reasons.items()) for each in kept}


def _lines(listed: Sequence[Listing], folder: Path) -> list[list[Listing]]:
    """The runs that one baseline chooses among: all, a branch's, a name's, or a ref's ancestors."""
    groups: dict[object, list[Listing]] = defaultdict(list)
    for each in listed:
        groups["branch", each.run.commit.branch].append(each)
        groups["name", short_name(each.run.name).partition("_")[2]].append(each)
    for tip in git.lines(folder, "rev-list", "--no-walk", "--all"):
        ancestors = set(git.ancestors(folder, tip))
        line = [each for each in listed if each.run.commit.id in ancestors]
        groups[frozenset(each.path for each in line)] = line
    return [list(listed), *groups.values()]


def _fresh_starts(listed: Sequence[Listing]) -> Iterator[Listing]:
    """Without these, a measurement that has gone would come back, or creep would count anew."""
    methods: dict[object, object] = {}
    for each in listed:
        now = {m.identity: m.method for m in each.mentions if m.is_good}
        is_new_method = any(methods.get(key, method) != method for key, method in now.items())
        if each.run.retired or is_new_method or any(m.starts_again for m in each.mentions):
            yield each
        methods.update(now.items())
