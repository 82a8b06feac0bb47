"""One measurement across the saved runs, and what changed along the way."""

from __future__ import annotations

from dataclasses import dataclass

from pytest_clperf.model.records import Commit, DeviceInfo


@dataclass(frozen=True, slots=True)
class SavedRun:
    name: str
    when: str
    """ISO 8601, UTC."""
    commit: Commit


@dataclass(frozen=True, slots=True)
class Track:
    """Comparable values of one measurement on one device, oldest first."""

    label: str
    device: DeviceInfo
    headline: str
    capture: str
    cache: str
    runs: tuple[SavedRun, ...]
    values: tuple[float, ...]
    """The headline's quiet level in each of `runs`, in seconds."""


@dataclass(frozen=True, slots=True)
class History:
    tracks: tuple[Track, ...]
    passed_over: tuple[str, ...] = ()
    """What is wrong with each file that could not be read."""


@dataclass(frozen=True, slots=True)
class Step:
    """A lasting change of level."""

    index: int
    """The first run at the new level."""
    before: float
    after: float
    doubt: int = 0
    """How many runs earlier or later it may have happened, given the noise."""

    @property
    def change(self) -> float:
        return self.after / self.before - 1


@dataclass(frozen=True, slots=True)
class Trend:
    """The shape of a track."""

    fitted: tuple[float, ...]
    """The level at each run with the noise taken out. Empty where the runs are too few."""
    steps: tuple[Step, ...] = ()
    creep: float | None = None
    """A slowdown that built up in changes too small for a limit to catch."""
    stray: float | None = None
    """How far the latest run is from the level, where too few runs agree with it yet."""

    @property
    def change(self) -> float | None:
        """From the first run's level to the last's."""
        return self.fitted[-1] / self.fitted[0] - 1 if self.fitted else None
