"""One device for the whole run: what the plugin's own kernels have learnt about it."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import cached_property, partial
from typing import TYPE_CHECKING, TypeVar

from pytest_clperf.capture import choice
from pytest_clperf.measure.caller import Caller
from pytest_clperf.measure.sampler import CallSampler
from pytest_clperf.measure.stopping import Plan
from pytest_clperf.measure.timing import Timing
from pytest_clperf.model.calls import RecorderName
from pytest_clperf.model.errors import HangError, MeasurementError
from pytest_clperf.model.records import DeviceInfo
from pytest_clperf.opencl import devices
from pytest_clperf.opencl.clock import now
from pytest_clperf.opencl.nvml import Clocks
from pytest_clperf.opencl.probes import Digester, Launch, Probes
from pytest_clperf.opencl.watchdog import Watchdog
from pytest_clperf.stats import estimators

if TYPE_CHECKING:
    import pyopencl as cl

T = TypeVar("T")

_EXTRA_TIMEOUT = 120.0
_IDLE = 1.0
"""A GPU left alone for this long may have lowered its clocks."""
_BUSY_STEPS, _BUSY_MARGIN = 50_000, 40e-6

_NO_PROFILING = (
    "the timer's queue has no profiling. Either the driver refused it, or a cl_queue fixture made "
    "the queue without properties=cl.command_queue_properties.PROFILING_ENABLE"
)


class Calibration:
    def __init__(
        self, queue: cl.CommandQueue, info: DeviceInfo, watchdog: Watchdog, recorder: str = "auto"
    ) -> None:
        self.queue, self.info, self.watchdog = queue, info, watchdog
        self.wanted_recorder = recorder
        self.why_not_native: str | None = None
        self.probes = Probes(queue, info.kind)
        self.last_busy = -math.inf
        self.peaks: dict[str, float | str] = {}
        self._floors: dict[bool, tuple[float, Timing]] = {}

    def recorder(self) -> RecorderName:
        """It can change during a run, when a library brings another OpenCL loader."""
        name, self.why_not_native = choice.choose(self.wanted_recorder, self.queue)
        return name

    @cached_property
    def clocks(self) -> Clocks:
        return Clocks(self.queue.device)

    @cached_property
    def clock_fault(self) -> str | None:
        """Why this device can give host times only, if so."""
        if not self._has_profiling:
            return _NO_PROFILING
        return None if isinstance(self._idlest, str) else self._idlest.series.clock.fault

    @cached_property
    def tick(self) -> float | None:
        """The step that the device's timestamps really take, whatever it reports."""
        if self.clock_fault or isinstance(self._idlest, str):
            return None
        ticks = [round(time * 1e9) for time in self._idlest.series.column("device_time")]
        return math.gcd(*ticks) / 1e9 or None

    @cached_property
    def least_host_time(self) -> float:
        """What it takes to launch nothing and wait for it."""
        if isinstance(self._idlest, str):
            return 50e-6
        return estimators.median(self._idlest.series.column("host_time"))

    def floor(self, primed: bool = False) -> CallSampler | str:
        """Fresh timings of an empty kernel, or why there are none."""
        launch, primer = self._empty, self.primer(0) if primed else None
        if isinstance(launch, str):
            return launch
        if isinstance(primer, str):
            return primer
        plan = Plan(warmup=5, rounds=10 if self.info.kind == "simulator" else 60)
        return self._attempt(lambda: self._run(launch, plan, primer))

    def floor_timing(self, primed: bool) -> Timing | str:
        """It drifts, and follows the device's other users, so it is kept for a second at most."""
        if primed in self._floors and now() - self._floors[primed][0] < _IDLE:
            return self._floors[primed][1]
        sampler = self.floor(primed and not self.clock_fault and not isinstance(self._busy, str))
        if isinstance(sampler, str):
            return sampler
        sampler.series.untimed = self.clock_fault
        self._floors[primed] = now(), sampler.timing()
        return self._floors[primed][1]

    def primer(self, enqueue_time: float) -> Launch | str:
        """Starts a busy kernel that outlasts a call's enqueueing; or why there is none."""
        if isinstance(self._busy, str):
            return self._busy
        launch, per_step = self._busy
        return partial(launch, math.ceil((2 * enqueue_time + _BUSY_MARGIN) / per_step))

    def wake(self) -> None:
        """Keep an idle GPU busy until it stops getting quicker."""
        if self.info.kind != "gpu" or now() - self.last_busy < _IDLE:
            return
        launch = self._references.get("compute")
        began, best, steady = now(), math.inf, 0
        while launch and steady < 3 and now() - began < 2:
            plan = Plan(warmup=0, precision=0, budget=0.02, least_rounds=3)
            level = estimators.median(self._run(launch, plan).series.headline())
            steady = 0 if level < 0.99 * best else steady + 1
            best, self.last_busy = min(best, level), now()

    def read_references(self, primed: bool) -> dict[str, list[float]]:
        """A few timings of each fixed kernel: how quick the machine is at this moment."""
        found, primer = {}, self.primer(0) if primed else None
        assert not isinstance(primer, str)
        for name, launch in self._references.items():
            series = self._run(launch, Plan(warmup=0, rounds=6), primer).series
            found[name] = series.headline(1)
            if self.info.kind == "cpu":
                found[f"{name}_cpu"] = series.column("host_cpu_time", 1)
        return found

    def time_references(self, plan: Plan) -> dict[str, list[float]]:
        runs = {name: self._run(launch, plan) for name, launch in self._references.items()}
        return {name: sampler.series.headline() for name, sampler in runs.items()}

    def peak(self, work: str) -> float | str:
        """The best rate for `bytes` or `flops`, or why it is unknown. Measured once."""

        def measure() -> float:
            make = self.probes.peak_bandwidth if work == "bytes" else self.probes.peak_flops
            return max(amount / self._quickest(launch) for amount, launch in make())

        if work not in self.peaks:
            self.peaks[work] = self._attempt(measure)
        return self.peaks[work]

    @cached_property
    def evictor(self) -> tuple[Launch, str | None]:
        self.watchdog.feed(_EXTRA_TIMEOUT)
        return self.probes.evictor()

    @cached_property
    def digester(self) -> Digester | None:
        """Reading a GPU's buffers back is slow, and reading a CPU's is not."""
        made = self._attempt(self.probes.digester) if self.info.kind == "gpu" else None
        return None if isinstance(made, str) else made

    @property
    def _has_profiling(self) -> bool:
        return devices.has_profiling(self.queue) or self.recorder() == "native"

    @cached_property
    def _idlest(self) -> CallSampler | str:
        """Timings of the smallest command that the device will run."""
        floor = self.floor()
        if isinstance(floor, str):
            return self._attempt(lambda: self._run(self.probes.tiny_fill(), Plan(3, 20)))
        return floor

    @cached_property
    def _empty(self) -> Launch | str:
        return self._attempt(self.probes.empty)

    @cached_property
    def _busy(self) -> tuple[Callable[[int], None], float] | str:
        """The busy kernel, and the seconds that one of its steps takes."""

        def measure() -> tuple[Callable[[int], None], float]:
            launch = self.probes.busy()
            return launch, self._quickest(partial(launch, _BUSY_STEPS)) / _BUSY_STEPS

        return self._attempt(measure)

    @cached_property
    def _references(self) -> dict[str, Launch]:
        def tried(make: Callable[[], Launch]) -> Launch:
            self._run(launch := make(), Plan(warmup=2, rounds=1))
            return launch

        makers = {"compute": self.probes.compute_reference, "memory": self.probes.memory_reference}
        made = {name: self._attempt(partial(tried, make)) for name, make in makers.items()}
        return {name: launch for name, launch in made.items() if not isinstance(launch, str)}

    def _attempt(self, work: Callable[[], T]) -> T | str:
        self.watchdog.feed(_EXTRA_TIMEOUT)
        try:
            return work()
        except HangError:
            raise
        except MeasurementError as error:
            return str(error)

    def _quickest(self, launch: Launch) -> float:
        return min(self._run(launch, Plan(warmup=2, rounds=6)).series.headline())

    def _run(self, launch: Launch, plan: Plan, primer: Launch | None = None) -> CallSampler:
        recorder = choice.make(self.recorder(), self.queue)
        caller = Caller(launch, self.queue.device, recorder, self.watchdog)
        caller.untimed = None if self._has_profiling else _NO_PROFILING
        caller.extra_timeout, caller.primer = _EXTRA_TIMEOUT, primer
        sampler = CallSampler(caller, plan)
        sampler.warm_up()
        sampler.sample()
        return sampler
