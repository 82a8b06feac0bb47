"""One attempt at measuring one callable, and when another attempt is called for."""

from __future__ import annotations

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from pytest_clperf.config.settings import Settings
from pytest_clperf.measure import intervals
from pytest_clperf.measure.calibration import Calibration
from pytest_clperf.measure.caller import Caller, Job
from pytest_clperf.measure.sampler import Sampler, undisturbed
from pytest_clperf.measure.series import Samples
from pytest_clperf.measure.stopping import Plan
from pytest_clperf.model.calls import Capture
from pytest_clperf.model.errors import MeasurementError
from pytest_clperf.opencl.nvml import is_throttled
from pytest_clperf.stats import estimators

__tracebackhide__ = True  # an exception in the timed callable is the user's to read

BLOCK = 3
"""Timed calls in one turn."""

_COOL_DOWN, _SECOND_LOOK = 0.5, 0.5
_ONLY_ONCE = (
    "the call's work does not all go through pyopencl, and --benchmark-disable leaves no second "
    "call to put a bracket around"
)
_NOTHING = (
    "the callable enqueued nothing, so there is nothing to time. Pass the function itself, as in "
    "cl_timer(kernel, queue, size, None, *args), not the result of calling it. If a native "
    'library does the work, use capture="bracket" (on cl_timer.queue) or capture="host".'
)
_NOT_ALWAYS = (
    "a timed call enqueued nothing, though an earlier one did. If the callable caches its result, "
    "clear the cache in setup=."
)


@dataclass(frozen=True)
class Order:
    """What to measure, and how thoroughly."""

    fn: Callable[[], object]
    settings: Settings
    plan: Plan
    once: bool = False
    """There will be exactly one call."""
    bracket: bool = False
    """It is already known to need a bracket."""


class Attempt:
    def __init__(self, calibration: Calibration, order: Order) -> None:
        self.calibration, self.order = calibration, order
        self.references: dict[str, list[float]] = {}
        self.clocks: dict[str, int] = {}
        self._warnings: list[str] = []
        settings, queue, watchdog = order.settings, calibration.queue, calibration.watchdog
        Caller(queue, watchdog, Job(order.fn)).drain()

        modes: dict[str, Capture] = {"bracket": "bracket", "host": "host"}
        capture = modes.get(settings.capture, "events")
        self._is_auto = settings.capture == "auto" and not order.bracket
        if settings.capture == "auto" and order.bracket:
            capture = "bracket"
        self._fault = None if capture == "host" else calibration.clock_fault
        evict = None
        if settings.cache == "cold" and not order.once:
            evict, warning = calibration.evictor
            self._warnings += filter(None, [warning])
        if_native: Capture = "host" if order.once else "bracket"
        job = Job(
            order.fn,
            "host" if self._fault else capture,
            if_native=if_native if self._is_auto else None,
            setup=settings.setup,
            evict=evict,
            counters=settings.counters,
        )
        self.runner = Caller(queue, watchdog, job)
        self.sampler = Sampler(self.runner, order.plan)

    def warm_up(self) -> None:
        with self.runner:
            self.sampler.warm_up()

    def sample(self, with_references: bool) -> None:
        def interlude() -> None:
            self.runner.__exit__()
            try:
                self.read_references()
            finally:
                self.runner.__enter__()

        with self.runner:
            self.sampler.sample(interlude if with_references else None)

    def block(self, rewarm: int = 2) -> int:
        """One turn. Returns the place in the series of its first sample."""
        start = self.sampler.series.count
        with self.runner:
            self.sampler.block(BLOCK, rewarm)
        return start

    def read_references(self) -> None:
        for name, times in self.calibration.read_references().items():
            self.references.setdefault(name, []).extend(times)

    def hides_work(self, least_calls: int = 3) -> bool:
        """Whether every call waited for something that pyopencl did not see."""
        series, launch = self.sampler.series, self.calibration.least_host_time
        if self.sampler.in_vain:
            return not self.runner.saw_commands and self.sampler.least_wait > max(launch, 25e-6)
        times = series.column("device_time")[: len(series.gaps)]
        if series.capture != "events" or len(times) < least_calls or not series.gaps:
            return False
        allowed = 50e-6 + 4 * launch + 0.08 * estimators.median(times)
        return intervals.least_gap(series.gaps) / 1e9 > allowed

    def look_again(self) -> None:
        """A loaded machine makes gaps too, but not in every call for long."""
        series, until = self.sampler.series, time.monotonic() + _SECOND_LOOK

        def call_until_cleared() -> None:
            for _ in range(50):
                if self.needs_bracket and time.monotonic() < until:
                    series.gaps.append(intervals.gap_of(self.runner.call()))

        if self.needs_bracket and not self.sampler.in_vain:
            with self.runner:
                undisturbed(call_until_cleared)

    @property
    def needs_bracket(self) -> bool:
        return self._is_auto and not self.order.once and self.hides_work()

    def samples(self) -> Samples:
        """Raises `MeasurementError` if the calls did no work."""
        runner, series = self.runner, self.sampler.series
        why_host, unseen = self._fault or runner.why_host, runner.saw_native or self.hides_work(1)
        asked = self.order.settings.capture
        if self.order.once and self._is_auto and unseen and (series.empty or runner.saw_native):
            why_host = why_host or _ONLY_ONCE
        elif series.empty and (series.capture == "events" or asked in ("auto", "events")):
            if runner.saw_commands and not unseen:
                raise MeasurementError(_NOT_ALWAYS)
            waited = self.sampler.least_wait > self.calibration.least_host_time
            if series.capture == "events" or not (unseen or waited):
                raise MeasurementError(_NOTHING)
        samples = series.finish(why_host)
        warnings = [*samples.warnings, *self._warnings]
        if samples.capture == "bracket":
            warnings.append(
                "device_time and span come from a bracket around the call: they include the "
                "host's gaps, and are upper bounds"
            )
        elif samples.capture == "events" and (runner.saw_native or self.hides_work(2)):
            warnings.append(
                "the call seems to run work that pyopencl did not see, which device_time leaves "
                'out. capture="bracket" includes it'
            )
        if not runner.saw_commands and not unseen and asked == samples.capture:
            warnings.append("no OpenCL command was seen: check that the callable does its work")
        if samples.capture == "host" and (unseen or series.empty):
            samples = replace(samples, launches=None, kernels={})
        return replace(samples, warnings=tuple(warnings))


def run_takes(
    calibration: Calibration, orders: Sequence[Order], drive: Callable[[Sequence[Attempt]], None]
) -> Sequence[Attempt]:
    """`drive` the orders' takes, and again if one needed a bracket or the GPU was throttled."""
    may_cool_down = all(order.plan.rounds is None for order in orders)
    while True:
        takes = [Attempt(calibration, order) for order in orders]
        if not orders[0].once:
            calibration.wake()
        drive(takes)
        calibration.last_busy = time.monotonic()
        clocks = {} if orders[0].once else calibration.clocks.read()
        for take in takes:
            take.clocks = clocks
            take.look_again()
        if any(take.needs_bracket for take in takes):
            orders = [replace(t.order, bracket=t.order.bracket or t.needs_bracket) for t in takes]
        elif may_cool_down and is_throttled(clocks):
            may_cool_down = False
            calibration.watchdog.feed(_COOL_DOWN)
            time.sleep(_COOL_DOWN)
        else:
            return takes
