"""Measure a test as it is written: `--cl-auto`. One run of its body is one sample."""

from __future__ import annotations

import time
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

from pytest_clperf.capture.native import NativeRecorder
from pytest_clperf.config.settings import Settings
from pytest_clperf.measure import assemble, derive, stopping
from pytest_clperf.measure.attempt import Attempt
from pytest_clperf.measure.calibration import Calibration
from pytest_clperf.measure.requests import TimerOptions
from pytest_clperf.measure.sampler import Sampler
from pytest_clperf.measure.timing import Timing
from pytest_clperf.model.calls import Call, Capture, KernelFacts
from pytest_clperf.model.errors import MeasurementError
from pytest_clperf.model.records import Method
from pytest_clperf.opencl.clock import cpu_ns, now_ns

if TYPE_CHECKING:
    import pyopencl as cl

_LEAST_RUNS, _MOST_RUNS = 3, 12


class BodyRun:
    """Records one run of a test's body, on whichever devices it uses."""

    def __init__(self, inspect: bool = False) -> None:
        self.recorder, self.is_inspected = NativeRecorder(None), inspect
        self.call: Call | None = None
        """None until the body has passed, and if it enqueued nothing."""
        self.devices: Sequence[cl.Device] = ()
        self.recorder.__enter__()
        self.recorder.begin(inspect)
        self._cpu, self._begin = cpu_ns(), now_ns()

    def finish(self, timeout: float) -> None:
        """A test may end with commands that wait for ever, so this never blocks on them."""
        returned = now_ns()
        while not self.recorder.is_done():
            if now_ns() - returned > timeout * 1e9:
                raise MeasurementError(f"its commands still ran after --cl-timeout={timeout:g}s")
            time.sleep(min((now_ns() - returned) / 5e10, 0.01))
        self.recorder.wait()
        done, cpu = now_ns(), cpu_ns() - self._cpu
        (activity,) = self.recorder.read()
        if any(activity.commands):
            self.call = Call(self._begin, returned, done, cpu, activity)
            self.devices = self.recorder.devices()

    def close(self) -> None:
        self.recorder.__exit__()


class BodyAttempt(Attempt):
    """pytest runs the body, and each run is added here. It is its own sampler's `Subject`.

    A first run pays for the builds, pools and caches that no earlier test has filled. So it
    counts only until there is a second.
    """

    subject = "test"
    capture: Capture = "events"
    method = Method("native", "events", primed=False)

    def __init__(self, calibration: Calibration, options: TimerOptions, settings: Settings) -> None:
        request = options.request(settings, 1)
        super().__init__(calibration, request)
        self.runs, self._options = 0, options
        self._last: BodyRun | None = None
        self.sampler = Sampler(self, request.plan, request.settings.kernels, whole="test")

    @property
    def wants_inspection(self) -> bool:
        """Whether one more run, which is no sample, should have its inputs digested."""
        return self.request.digest_inputs and None not in self.sampler.series.sequences

    def wants_sample(self, elapsed: float, budget: float | None) -> bool:
        """Without a budget, it has taken turns with another process, and is only finishing."""
        if self.runs < _LEAST_RUNS or budget is None:
            return self.runs < _LEAST_RUNS
        times = self.sampler.series.headline()
        return self.runs < _MOST_RUNS and (elapsed < budget or stopping.is_falling(times))

    def add(self, run: BodyRun) -> None:
        if run.is_inspected and run.call:
            self.inspected = run.call.activity
            return
        self._last, self.runs = run, self.runs + 1
        if self.runs == 2:
            self.sampler.warmup = self.sampler.series.headline()
            self.sampler.restart()
        self.sampler.take(1)
        self.read_references()

    def call(self, careful: bool = False, sample: bool = False, primed: bool = False) -> None:
        """The body has run already."""

    def read(self) -> list[Call]:
        assert self._last is not None and self._last.call is not None
        call, fault = self._last.call, self.calibration.clock_fault
        if call.activity.error:
            raise MeasurementError(call.activity.error)
        untimed = fault or call.activity.untimed
        return [call._replace(activity=call.activity._replace(untimed=untimed))]

    def kernels(self) -> Mapping[str, KernelFacts]:
        return self._last.recorder.kernels(quick=True) if self._last else {}

    def timing(self) -> Timing:
        self.check_patterns()
        return self.sampler.series.finish(first_call=self.sampler.first_call)

    def finish(self) -> assemble.Finished:
        floor = self.calibration.usual_floor
        timing = derive.complete(self, self.timing(), floor)
        return assemble.finish(self, timing, floor, self._options, 1)
