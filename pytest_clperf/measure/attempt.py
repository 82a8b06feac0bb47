"""What the measuring of a callable, a program and a test have in common."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import Literal

from pytest_clperf.measure.calibration import Calibration
from pytest_clperf.measure.requests import MeasureRequest
from pytest_clperf.measure.sampler import Sampler
from pytest_clperf.measure.timing import Timing
from pytest_clperf.model.calls import Activity, KernelFacts
from pytest_clperf.model.errors import MeasurementError
from pytest_clperf.model.records import Method
from pytest_clperf.model.units import some_of

__tracebackhide__ = True  # an exception in the timed callable is the user's to read

BLOCK = 3
"""Timed calls in one turn."""


class Attempt(ABC):
    """One attempt at one measurement: a body that runs once for each sample."""

    subject: Literal["callable", "program", "test"]
    sampler: Sampler
    method: Method

    def __init__(self, calibration: Calibration, request: MeasureRequest) -> None:
        self.calibration, self.request = calibration, request
        self.references: dict[str, list[float]] = {}
        self.clocks: dict[str, int] = {}
        self.inspected: Activity | None = None
        self.untyped_scalars = 0

    @abstractmethod
    def timing(self) -> Timing:
        """The samples so far. Raises `MeasurementError` if the calls did no work."""

    @abstractmethod
    def kernels(self) -> Mapping[str, KernelFacts]: ...

    def block(self) -> dict[str, list[float]]:
        """One turn. Its quickest call is the one that counts, so one call warms it up."""
        start = self.sampler.series.count
        self.sampler.block(BLOCK, rewarm=1)
        return self.sampler.series.columns(start)

    def read_references(self) -> None:
        if self.request.with_references:
            for name, times in self.calibration.read_references(self.method.primed).items():
                self.references.setdefault(name, []).extend(times)

    @property
    def work_digest(self) -> str | None:
        """The inspected call speaks for all only if every sample enqueued the same commands."""
        one = self.inspected
        return one.inputs if one and self.sampler.series.sequences == {one.sequence} else None

    def check_patterns(self) -> None:
        """Raise unless each pattern of `kernels=` matched a kernel."""
        series = self.sampler.series
        if unmatched := series.unmatched_patterns:
            seen = some_of(list(series.seen_kernels), 30) or "no kernel that could be seen"
            raise MeasurementError(
                f"kernels={unmatched[0]!r} matches no kernel. The {self.subject} launches {seen}."
            )
