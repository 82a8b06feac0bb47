"""Measure a Python callable: choose how to see and to prime it, and try again where needed."""

from __future__ import annotations

import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace

import pyopencl as cl

from pytest_clperf.capture import choice, intercept
from pytest_clperf.capture.bracket import BracketRecorder
from pytest_clperf.capture.host import ASKED_FOR, HostRecorder
from pytest_clperf.capture.pyopencl import PyopenclRecorder
from pytest_clperf.measure import gaps
from pytest_clperf.measure.attempt import Attempt
from pytest_clperf.measure.calibration import Calibration
from pytest_clperf.measure.caller import Caller, Step
from pytest_clperf.measure.requests import MeasureRequest
from pytest_clperf.measure.sampler import Sampler
from pytest_clperf.measure.timing import Timing
from pytest_clperf.model.calls import Capture, KernelFacts
from pytest_clperf.model.errors import MeasurementError
from pytest_clperf.model.metrics import COUNTS
from pytest_clperf.model.records import Method
from pytest_clperf.opencl.clock import now
from pytest_clperf.opencl.nvml import is_throttled
from pytest_clperf.stats import estimators

__tracebackhide__ = True  # an exception in the timed callable is the user's to read

_COOL_DOWN = 0.5
_LONGEST_ENQUEUE, _LONGEST_PRIMED = 1e-3, 5e-3
_NOT_THROUGH_PYOPENCL = "the call's work does not all go through pyopencl"
_NOTHING = (
    "the callable enqueued nothing, so there is nothing to time. Pass the function itself, as in "
    "cl_timer(kernel, queue, size, None, *args), not the result of calling it."
)
_NATIVE_HINT = (
    ' If a native library does the work, use capture="bracket" (on cl_timer.queue) or '
    'capture="host".'
)
_NOT_ALWAYS = (
    "a timed call enqueued nothing, though an earlier one did. If the callable caches its result, "
    "clear the cache in setup=."
)


class CallableAttempt(Attempt):
    subject = "callable"

    def __init__(self, calibration: Calibration, request: MeasureRequest, fn: Step) -> None:
        super().__init__(calibration, request)
        settings, like, queue = request.settings, request.method, calibration.queue
        self.fn, self._warnings, self._not_primed = fn, list[str](), ""
        name = calibration.recorder()
        if like and like.recorder == "pyopencl" and calibration.wanted_recorder == "auto":
            name = "pyopencl"
        modes: dict[str, Capture] = {"bracket": "bracket", "host": "host"}
        capture = modes.get(settings.capture, "events")
        is_auto = settings.capture == "auto" and not settings.kernels
        if is_auto and like and like.capture == "bracket":
            capture = "bracket"
        why_host = ASKED_FOR if capture == "host" else calibration.clock_fault
        name = "pyopencl" if capture == "bracket" else name
        self.method = Method(name, "host" if why_host else capture, primed=False)
        self._may_bracket = is_auto and self.method.capture == "events" and not request.once

        digester = calibration.digester if request.digest_inputs else None
        self._inner = recorder = choice.make(name, queue, digester)
        with recorder:
            Caller(fn, queue.device, recorder, calibration.watchdog).drain()
        if why_host:
            recorder = HostRecorder(recorder, why_host)
        elif capture == "bracket" and isinstance(recorder, PyopenclRecorder):
            recorder = BracketRecorder(recorder)
        evict = None
        if settings.cache == "cold" and not request.once:
            evict, warning = calibration.evictor
            self._warnings += filter(None, [warning])
        self.caller = Caller(
            fn,
            queue.device,
            recorder,
            calibration.watchdog,
            before=tuple(filter(None, (settings.setup, evict))),
            counters=settings.counters,
            digest_inputs=request.digest_inputs,
        )
        plan = request.plan
        if is_auto and capture == "bracket" and plan.warmup == 0 and not request.once:
            plan = replace(plan, warmup=1)  # the first call shows which queues to bracket
        self.sampler = Sampler(self.caller, plan, settings.kernels)

    def warm_up(self) -> None:
        with self.caller.recorder:
            self.sampler.warm_up()
        inner = self._inner
        if self._may_bracket and isinstance(inner, PyopenclRecorder) and inner.native_queues:
            self.caller.recorder, self._may_bracket = BracketRecorder(inner), False
            self.method = replace(self.method, capture="bracket")
            self.sampler.restart()
        self._prime()

    def sample(self) -> None:
        recorder = self.caller.recorder

        def interlude() -> None:
            recorder.__exit__()
            try:
                self.read_references()
            finally:
                recorder.__enter__()

        with recorder:
            self.sampler.sample(interlude if self.request.with_references else None)

    def block(self) -> dict[str, list[float]]:
        with self.caller.recorder:
            return super().block()

    def kernels(self) -> Mapping[str, KernelFacts]:
        return self.caller.recorder.kernels()

    def do_not_prime(self, reason: str) -> None:
        self._not_primed = reason
        self._set_primer(None)

    def _set_primer(self, primer: Step | None) -> None:
        if (primed := primer is not None) != self.method.primed:
            self.caller.primer, self.sampler.primed = primer, primed
            self.method = replace(self.method, primed=primed)
            if self.references:  # they must be timed the way that the call is
                self.references.clear()
                self.read_references()
                with self.caller.recorder:
                    self.sampler.block(0, rewarm=3)

    def _prime(self) -> None:
        settings, like, last = self.request.settings, self.request.method, self.sampler.last
        by_default = self.calibration.info.kind == "gpu" and settings.rounds is None
        wanted = next(
            w for w in (settings.primed, like and like.primed, by_default) if w is not None
        )
        if not wanted or self.request.once:
            return
        enqueue_time = (last.returned - last.begin) / 1e9 if last else 0.0
        primer = self._why_not_primed(enqueue_time) or self.calibration.primer(
            min(enqueue_time, _LONGEST_ENQUEUE)
        )
        if isinstance(primer, str):
            self.do_not_prime(primer)
        else:
            self._set_primer(primer)

    def _why_not_primed(self, enqueue_time: float) -> str | None:
        last, like = self.sampler.last, self.request.method
        unordered = cl.command_queue_properties.OUT_OF_ORDER_EXEC_MODE_ENABLE
        if last is None:
            return "warmup=0 leaves no call to size the busy kernel by"
        if self.method.capture != "events" or last.activity.untimed:
            return "the call's commands are not timed one by one"
        if self.calibration.queue.properties & unordered:
            return "an out-of-order queue does not wait for a busy kernel"
        if any(command.queue for command in last.activity.commands):
            return "the call uses a queue other than cl_timer.queue"
        if like and like.primed:  # below, priming is harmless but gains nothing
            return None
        if last.activity.counts.get("waits"):
            return "the call waits for the device, which is then idle"
        if enqueue_time > _LONGEST_ENQUEUE:
            return "the call takes over 1 ms to enqueue"
        if self.sampler.warmup[-1] > _LONGEST_PRIMED and self.request.settings.primed is None:
            return "a start from idle is nothing beside a call of over 5 ms"
        return None

    def better_method(self) -> Method | None:
        """How to measure again, if this way has missed some of the work."""
        if self.method.recorder == "native" and self.calibration.recorder() != "native":
            return None if self.request.once else replace(self.method, recorder="pyopencl")
        if self._may_bracket and self._missed_work():
            return Method("pyopencl", "bracket", primed=False)
        return None

    def _missed_work(self) -> bool:
        """Whether a native library seems to have enqueued what pyopencl did not see."""
        inner, series = self._inner, self.sampler.series
        if not isinstance(inner, PyopenclRecorder) or not (
            inner.native_queues or inner.was_exposed
        ):
            return False
        if inner.native_queues:
            return True
        launch = self.calibration.least_host_time
        if series.empty:
            return not self.sampler.saw_commands and self.sampler.least_wait > max(launch, 25e-6)
        times, like = series.column("device_time"), self.request.method
        if series.capture != "events" or len(times) < 3 or (like and like.capture == "events"):
            return False
        allowed = 50e-6 + 4 * launch + 0.08 * estimators.median(times)
        return gaps.least_gap(series.trace) / 1e9 > allowed

    def timing(self) -> Timing:
        sampler, asked, missed = self.sampler, self.request.settings.capture, self._missed_work()
        self.inspected, self.untyped_scalars = self.caller.inspected, self.caller.untyped_scalars
        if self.caller.never_ran and not sampler.saw_commands:
            raise MeasurementError(
                f"the callable returned a {self.caller.never_ran}, so its body never ran. Wrap it, "
                "as in lambda: asyncio.run(fn()) for async code, or lambda: list(fn()) for yield."
            )
        self.check_patterns()
        is_native = self.method.recorder == "native"
        if (
            sampler.series.empty
            and asked in ("auto", "events")
            and self.method.capture != "bracket"
        ):
            if sampler.saw_commands and not missed:
                raise MeasurementError(_NOT_ALWAYS)
            if not missed or (self.method.capture == "events" and not self.request.once):
                raise MeasurementError(_NOTHING + ("" if is_native else _NATIVE_HINT))
        if missed and self.request.once and asked == "auto":
            sampler.series.untimed = (
                f"{_NOT_THROUGH_PYOPENCL}, and --benchmark-disable leaves no second call to put a "
                "bracket around"
            )
        timing = sampler.series.finish(self.caller.recorder.unseen, sampler.first_call)
        timing.warnings.extend([*self._warnings, *self._capture_warnings(timing, missed)])
        if self._not_primed:
            timing.absent["primed"] = self._not_primed
        blind = not is_native and sampler.series.empty
        if (missed or blind) and timing.capture != "bracket":
            timing.absent.update(dict.fromkeys(COUNTS, _NOT_THROUGH_PYOPENCL))
            timing = replace(timing, counts={}, count_ranges={})
            if timing.capture == "host":
                timing = replace(timing, launches=None, kernels={})
        return replace(timing, result=self.caller.result)

    def _capture_warnings(self, timing: Timing, missed: bool) -> list[str]:
        found = []
        if timing.capture == "bracket":
            found.append(
                "device_time and span come from a bracket around the call: they include the "
                "host's gaps, and are upper bounds"
            )
        elif timing.capture == "events" and missed:
            found.append(
                "the call seems to run work that pyopencl did not see, which device_time leaves "
                'out. capture="bracket" includes it'
            )
        elif self.method.recorder == "pyopencl" and (aliases := intercept.rebinder().missed):
            found.append(f"calls of {aliases[0]} through an alias in a container are not seen")
        seen = self.sampler.saw_commands and timing.capture != "bracket"
        waited = self.sampler.least_wait > self.calibration.least_host_time
        if not (seen or missed or waited) and self.request.settings.capture == timing.capture:
            found.append("no OpenCL command was seen: check that the callable does its work")
        return found


def run_attempts(
    calibration: Calibration,
    work: Sequence[tuple[MeasureRequest, Step]],
    drive: Callable[[Sequence[CallableAttempt]], None],
) -> Sequence[CallableAttempt]:
    """`drive` an attempt at each, and again if one missed work or the GPU was throttled."""
    # Without a budget, it takes turns with another process, at the same clocks, or is not kept.
    is_brief = all(request.once or not request.plan.budget for request, _ in work)
    may_cool_down = all(request.plan.rounds is None for request, _ in work)
    while True:
        attempts = [CallableAttempt(calibration, request, fn) for request, fn in work]
        if not is_brief:
            calibration.wake()
        drive(attempts)
        calibration.last_busy = now()
        clocks = {} if is_brief else calibration.clocks.read()
        for each in attempts:
            each.clocks = clocks
        if any(methods := [each.better_method() for each in attempts]):
            work = [
                (replace(each.request, method=method or each.request.method), each.fn)
                for each, method in zip(attempts, methods, strict=True)
            ]
        elif may_cool_down and is_throttled(clocks):
            may_cool_down = False
            calibration.watchdog.feed(_COOL_DOWN)
            time.sleep(_COOL_DOWN)
        else:
            return attempts
