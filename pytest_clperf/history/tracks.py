"""One measurement across the saved runs of one branch."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path
from typing import Literal, NamedTuple

from pytest_clperf.history import changepoints
from pytest_clperf.model.metrics import METRICS
from pytest_clperf.model.records import Record
from pytest_clperf.model.runs import Commit
from pytest_clperf.report.rows import format_reading


@dataclass(frozen=True, slots=True)
class SavedRun:
    path: Path
    number: str
    """As in its file's name, after what tells its folder from the others if there are several."""
    when: str
    """ISO 8601, UTC."""
    commit: Commit
    depth: int | None = None
    """How many commits of the branch come before its commit. None if git does not know."""


class Point(NamedTuple):
    """A measurement in one run, and how its work compares with that of the point before."""

    run: SavedRun
    value: float
    changes: tuple[str, ...] = ()
    """What differs in the kernels, the counts or the driver."""
    same: Literal["work", "code"] | None = None
    """`work`: the device got identical commands and data. `code`: the same kernels and counts."""


@dataclass(slots=True)
class Track:
    """Comparable values of one measurement on one device, in commit order."""

    record: Record
    """The latest."""
    metric: str
    points: list[Point]
    is_exact: bool = True
    missed: int = 0
    """How many finished runs on its device have lacked it since its last point."""
    is_retired: bool = False

    @property
    def values(self) -> list[float]:
        return [point.value for point in self.points]

    @property
    def is_rate(self) -> bool:
        return self.metric in METRICS and METRICS[self.metric].lower_is_worse

    def is_worse(self, before: float, after: float) -> bool:
        return after < before if self.is_rate else after > before

    def reading(self, value: float) -> str:
        return format_reading(self.metric, value, self.record.capture)

    def trend(self) -> changepoints.Trend:
        values = self.values
        if self.is_exact or (min(values) <= 0 and len(set(values)) == 1):
            return changepoints.exact_trend(values)
        if min(values) <= 0:  # no ratios
            return changepoints.Trend(is_noisy=True)
        return changepoints.rate_trend(values) if self.is_rate else changepoints.find_trend(values)


@dataclass(frozen=True, slots=True)
class History:
    branch: str
    runs: tuple[SavedRun, ...]
    tracks: tuple[Track, ...]
    left_out: dict[str, int]
    """For each branch, how many of its runs are not on this one."""
    passed_over: tuple[str, ...]
    """What is wrong with each file that could not be read."""
