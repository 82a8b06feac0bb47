"""One device for the whole run: what the plugin's own kernels have learnt about it."""

from __future__ import annotations

import math
import time
from collections.abc import Callable
from functools import cached_property
from typing import TYPE_CHECKING, TypeVar

from pytest_clperf.measure.caller import Caller, Job
from pytest_clperf.measure.sampler import Sampler
from pytest_clperf.measure.stopping import Plan
from pytest_clperf.model.calls import Capture
from pytest_clperf.model.errors import HangError, MeasurementError
from pytest_clperf.model.records import DeviceInfo
from pytest_clperf.opencl import devices
from pytest_clperf.opencl.nvml import Clocks
from pytest_clperf.opencl.probes import Launch, Probes
from pytest_clperf.opencl.watchdog import Watchdog
from pytest_clperf.stats import estimators

if TYPE_CHECKING:
    import pyopencl as cl

T = TypeVar("T")

_PATIENCE = 120.0
_IDLE = 1.0
"""A GPU left alone for this long may have lowered its clocks."""

_NO_PROFILING = (
    "the timer's queue has no profiling. Either the driver refused it, or a cl_queue fixture made "
    "the queue without properties=cl.command_queue_properties.PROFILING_ENABLE"
)


class Calibration:
    def __init__(self, queue: cl.CommandQueue, info: DeviceInfo, watchdog: Watchdog) -> None:
        self.queue, self.info, self.watchdog = queue, info, watchdog
        self.probes = Probes(queue, info.kind)
        self.last_busy = -math.inf
        self._capture: Capture = "events" if devices.has_profiling(queue) else "host"
        self.peaks: dict[str, float | str] = {}

    @cached_property
    def clocks(self) -> Clocks:
        return Clocks(self.queue.device)

    @cached_property
    def clock_fault(self) -> str | None:
        """Why this device can give host times only, if so."""
        if self._capture == "host":
            return _NO_PROFILING
        if isinstance(self._idlest, str):
            return None
        return self._idlest.series.clock.fault

    @cached_property
    def tick(self) -> float | None:
        """The step that the device's timestamps really take, whatever it reports."""
        if self.clock_fault or isinstance(self._idlest, str):
            return None
        ticks = [round(each * 1e9) for each in self._idlest.series.column("device_time")]
        return math.gcd(*ticks) / 1e9 or None

    @cached_property
    def least_host_time(self) -> float:
        """What it takes to launch nothing and wait for it."""
        if isinstance(self._idlest, str):
            return 50e-6
        return estimators.median(self._idlest.series.column("host_time"))

    @cached_property
    def _idlest(self) -> Sampler | str:
        """Timings of the smallest command that the device will run."""
        floor = self.floor()
        if isinstance(floor, str):
            return self._attempt(lambda: self._time(self.probes.tiny_fill(), warmup=3, rounds=20))
        return floor

    def floor(self) -> Sampler | str:
        """Fresh timings of an empty kernel, or why there are none."""
        launch = self._empty
        if isinstance(launch, str):
            return launch
        rounds = 10 if self.info.kind == "simulator" else 60
        return self._attempt(lambda: self._time(launch, warmup=5, rounds=rounds))

    def wake(self) -> None:
        """Keep an idle GPU busy until it stops getting quicker."""
        if self.info.kind != "gpu" or time.monotonic() - self.last_busy < _IDLE:
            return
        launch = self._references.get("compute")
        began, best, steady = time.monotonic(), math.inf, 0
        while launch and steady < 3 and time.monotonic() - began < 2:
            plan = Plan(warmup=0, precision=0, budget=0.02, least_rounds=3)
            level = estimators.median(self._run(launch, plan).series.headline())
            steady = 0 if level < 0.99 * best else steady + 1
            best = min(best, level)

    def read_references(self) -> dict[str, list[float]]:
        """A few timings of each fixed kernel: how quick the machine is at this moment."""
        return {
            name: self._time(launch, warmup=0, rounds=6).series.headline(1)
            for name, launch in self._references.items()
        }

    def peak(self, work: str) -> float | str:
        """The best rate for `bytes` or `flops`, or why it is unknown. Measured once."""

        def measure() -> float:
            make = self.probes.peak_bandwidth if work == "bytes" else self.probes.peak_flops
            return max(
                amount / min(self._time(launch, warmup=2, rounds=6).series.headline())
                for amount, launch in make()
            )

        if work not in self.peaks:
            self.peaks[work] = self._attempt(measure)
        return self.peaks[work]

    @cached_property
    def evictor(self) -> tuple[Launch, str | None]:
        self.watchdog.feed(_PATIENCE)
        return self.probes.evictor()

    @cached_property
    def _empty(self) -> Launch | str:
        return self._attempt(self.probes.empty)

    @cached_property
    def _references(self) -> dict[str, Launch]:
        def ready(make: Callable[[], Launch]) -> Launch | str:
            return self._attempt(lambda: self._tried(make()))

        made = {
            "compute": ready(self.probes.compute_reference),
            "memory": ready(self.probes.memory_reference),
        }
        return {name: launch for name, launch in made.items() if not isinstance(launch, str)}

    def _tried(self, launch: Launch) -> Launch:
        self._time(launch, warmup=2, rounds=1)
        return launch

    def _attempt(self, work: Callable[[], T]) -> T | str:
        self.watchdog.feed(_PATIENCE)
        try:
            return work()
        except HangError:
            raise
        except MeasurementError as error:
            return str(error)

    def _time(self, launch: Launch, warmup: int, rounds: int) -> Sampler:
        return self._run(launch, Plan(warmup=warmup, rounds=rounds))

    def _run(self, launch: Launch, plan: Plan) -> Sampler:
        job = Job(launch, self._capture, patience=_PATIENCE)
        runner = Caller(self.queue, self.watchdog, job)
        sampler = Sampler(runner, plan)
        with runner:
            sampler.warm_up()
            sampler.sample()
        self.last_busy = time.monotonic()
        return sampler
