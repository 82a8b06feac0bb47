"""The saved runs that lie on one branch, in commit order."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from pytest_clperf import git
from pytest_clperf.model.errors import StoreError
from pytest_clperf.model.units import some_of
from pytest_clperf.store.index import Listing


class Branch(NamedTuple):
    name: str
    listed: list[Listing]
    depths: dict[str, int]
    """Each commit's place among the branch's first parents, oldest first."""


def follow(listed: Sequence[Listing], folder: Path, name: str | None) -> Branch:
    """By default the branch that is checked out in `folder`, else the one with most runs.

    `listed` is oldest first, and not empty.
    """
    saved = Counter(listing.run.commit.branch for listing in reversed(listed))
    usual = saved.most_common(1)[0][0]
    known = set(git.lines(folder, "rev-list", "--all", "--reflog"))

    def branch(name: str, *tips: str) -> Branch:
        tip = next(filter(None, (git.find_commit(folder, tip) for tip in tips)), None)
        line = git.lines(folder, "rev-list", "--first-parent", "--reverse", tip) if tip else []
        depths = {commit: depth for depth, commit in enumerate(line)}
        # A shallow clone lacks most commits. Their runs go by the branch and the time of saving.
        placed, depth = [], -1
        for listing in listed:
            commit = listing.run.commit
            if commit.id in depths:
                depth = max(depth, depths[commit.id])
                placed.append((depths[commit.id], listing))
            elif commit.branch == name and not (line and commit.id in known):
                placed.append((depth, listing))
        placed.sort(key=lambda pair: pair[0])
        return Branch(name, [listing for _, listing in placed], depths)

    if name is None:
        found = branch(git.current_branch(folder) or usual, "HEAD")
        return found if found.listed else branch(usual)
    found = branch(name, name, f"origin/{name}")
    if not found.listed and not (found := branch(name)).listed:
        others = some_of([*map(repr, saved)], 10)
        raise StoreError(f"--branch: no run was saved on {name!r}. Choose from {others}.")
    return found
