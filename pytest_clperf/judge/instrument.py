"""What the rule for one limit needs to know of two comparable records, whatever made their numbers.

measured.py answers from the device's clock, and estimated.py from a simulation for a target.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple, Protocol

from pytest_clperf.model.records import Judgement, Record


class WholeCall(NamedTuple):
    found: Judgement
    saved: float
    """The time that the change, and not the machine, has saved."""
    noise: float
    """The most that is saved or added by chance."""


class Gain(NamedTuple):
    """The time by which some parts of a call have fallen."""

    sure: float = 0.0
    possible: float = 0.0


class Instrument(Protocol):
    @property
    def old(self) -> Record: ...

    @property
    def new(self) -> Record: ...

    @property
    def empty_kernel(self) -> float:
        """The device's time for one."""

    def named(self, metric: str, limit: float) -> list[Judgement]:
        """The verdicts that answer a limit on a metric."""

    def device_time(self, limit: float) -> Judgement: ...

    def whole_call(self, limit: float) -> WholeCall | None:
        """None where only a part of the call is timed."""

    def host_times(self, limit: float) -> Iterator[tuple[Judgement, float]]:
        """The verdicts on what the host waits for, each with the growth that is not the host's."""

    def looped_kernels(self) -> list[str]:
        """Those whose slowdown would show only as fewer launches."""

    def changed_kernels(self) -> dict[str, float]:
        """The former time, in one call, of each kernel that has other code, options or sizes."""

    def kernel_time(self, name: str, limit: float, allowed: float, least: float) -> Judgement:
        """To be `slower`, it must add over `allowed` seconds to the call, and over `least`."""

    def gain_beside(self, name: str) -> Gain:
        """Of the other kernels, the transfers and the host."""


def growth(found: Judgement | None) -> float:
    return (found.new or 0) - (found.old or 0) if found else 0.0


def reads_past_limit(found: Judgement, share: float = 1) -> bool:
    """Whether it is slower, or may be and reads past that `share` of the limit."""
    return found.verdict != "ok" and (found.change or 0) > share * (found.limit or 0)
