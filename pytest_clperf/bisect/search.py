"""Binary search for the first commit that is slower than a good one."""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field, replace
from itertools import pairwise
from typing import Literal, Protocol

from pytest_clperf.model.records import Name, Record

Address = tuple[str, str | None]
"""A test's id, and its device's slug."""
Judged = Mapping[tuple[Address, Name], Record]
"""Measurements with their verdicts, by their test and their name."""
State = Literal["slower", "good", "inconclusive", "skipped"]
OnStep = Callable[[str, State, Judged, int], None]
"""Is told of each commit that was tested, and how many suspects are left."""

_MOST_INCONCLUSIVE = 3
"""In a row. Each takes the whole budget, and a change that is near the limit makes all so."""


class Commits(Protocol):
    def line(self, good: str, bad: str) -> list[str]:
        """From `good` to `bad`, each a parent of the next."""

    def merged(self, commit: str, parent: str) -> list[tuple[str, str]]:
        """The merge base and the tip of each branch that `commit` merged into `parent`."""

    def compare(self, old: str, new: str, followed: Judged) -> Judged:
        """What cannot be built or measured is `incomparable`."""

    def keep(self, *commits: str) -> None:
        """No other checkout is needed any more."""

    def stop_workers(self) -> None: ...


@dataclass(frozen=True)
class SearchResult:
    good: str
    """The last commit that is known to be good."""
    suspects: list[str]
    """Oldest first. The last one is slower."""
    judged: Judged = field(default_factory=dict)
    """The only suspect against its parent."""

    @property
    def culprit(self) -> str | None:
        """A commit is named only if it is also slower than its parent, by however little."""
        verdicts = (record.comparison for record in self.judged.values() if record.comparison)
        shown = any(found.verdict == "slower" or (found.low or 0) > 0 for found in verdicts)
        return self.suspects[-1] if shown else None


def slower(judged: Judged) -> Judged:
    return {key: record for key, record in judged.items() if record.verdict == "slower"}


def state_of(judged: Judged) -> State:
    verdicts = {record.verdict for record in judged.values()}
    if "slower" in verdicts:
        return "slower"
    if verdicts and verdicts <= {"ok", "faster"}:
        return "good"
    return "inconclusive" if "inconclusive" in verdicts else "skipped"


def search(commits: Commits, good: str, bad: str, followed: Judged, show: OnStep) -> SearchResult:
    """`followed` is slower at `bad` than at `good`. Every step is compared with `good`."""
    line = commits.line(good, bad)
    low, high, skipped, inconclusive = 0, len(line) - 1, set[int](), 0
    while inconclusive < _MOST_INCONCLUSIVE and (at := _next(low, high, skipped)):
        commits.keep(good, line[low], line[high])
        judged = commits.compare(good, line[at], followed)
        state = state_of(judged)
        if state == "slower":
            high, followed, inconclusive = at, slower(judged), 0
        elif state == "good":
            low, inconclusive = at, 0
        else:
            skipped.add(at)
            inconclusive += state == "inconclusive"
        show(line[at], state, judged, high - low)
    found = SearchResult(line[low], line[low + 1 : high + 1])
    if len(found.suspects) > 1:
        return found
    for base, tip in commits.merged(line[high], line[low]):
        judged = commits.compare(base, tip, followed)
        branch, state = commits.line(base, tip)[1:], state_of(judged)
        show(tip, state, judged, 1 if state == "good" else len(branch))
        if state == "slower":
            return search(commits, base, tip, slower(judged), show)
        if state != "good":
            return replace(found, suspects=[*branch, line[high]])
    commits.stop_workers()  # the last comparison shares no process with those that led to it
    return replace(found, judged=commits.compare(line[low], line[high], followed))


def _next(low: int, high: int, skipped: Collection[int]) -> int | None:
    """The middle of the longest untested stretch, since broken commits come in runs."""
    tested = sorted({low, high, *(at for at in skipped if low < at < high)})
    start, end = max(pairwise(tested), key=lambda gap: gap[1] - gap[0])
    return (start + end) // 2 if end - start > 1 else None
