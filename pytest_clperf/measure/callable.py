"""A user's Python callable: how to see its commands, and whether to prime it."""

from __future__ import annotations

from dataclasses import replace
from functools import partial
from pathlib import Path

import pyopencl as cl

from pytest_clperf.capture import choice, intercept
from pytest_clperf.capture.bracket import BracketRecorder
from pytest_clperf.capture.native import NativeRecorder, doubt
from pytest_clperf.capture.pyopencl import PyopenclRecorder
from pytest_clperf.config.settings import Settings
from pytest_clperf.measure.calibration import Calibration
from pytest_clperf.measure.caller import Caller, Step
from pytest_clperf.measure.job import Job
from pytest_clperf.measure.sampler import CallSampler
from pytest_clperf.measure.simulation import Kept
from pytest_clperf.measure.timing import Timing
from pytest_clperf.model.errors import MeasurementError
from pytest_clperf.model.metrics import COUNTS, METRICS
from pytest_clperf.model.records import Method

__tracebackhide__ = True  # an exception in the timed callable is the user's to read

_LONGEST_ENQUEUE, _LONGEST_PRIMED = 1e-3, 5e-3
_NOT_THROUGH_PYOPENCL = "the call's work does not all go through pyopencl"
_HOST_ONLY = 'capture="host" reads no device timestamps'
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


class UsersCallable(Caller):
    """`like` is how another process took this measurement. The settings come first."""

    def __init__(
        self, fn: Step, calibration: Calibration, settings: Settings, job: Job, like: Method | None
    ) -> None:
        self._calibration, self._settings, self._like = calibration, settings, like
        self._once, self._warnings, self._not_primed = job.once, list[str](), ""
        capture = like.capture if like and like.capture == "bracket" else settings.capture
        name = "pyopencl" if capture == "bracket" else calibration.recorder()
        digester = calibration.digester if job.with_proof else None
        self._inner = inner = choice.make(name, calibration.queue, digester)
        super().__init__(fn, calibration.queue.device, inner, calibration.watchdog)
        with inner:
            self.drain()
        self.untimed = _HOST_ONLY if capture == "host" else calibration.clock_fault
        if not self.untimed and capture == "bracket" and isinstance(inner, PyopenclRecorder):
            self.recorder = BracketRecorder(inner)
        evict = None
        if settings.cache == "cold" and not job.once:
            evict, warning = calibration.evictor
            self._warnings += filter(None, [warning])
        self.before = tuple(filter(None, (settings.setup, evict)))
        self.counters, self.digest_inputs = settings.counters, job.with_proof

    def keep_launches(self, shared: Path | None) -> Kept | str:
        if not isinstance(self._inner, NativeRecorder):
            return "only the native recorder keeps launches, and the pyopencl one was used"
        kept = Kept(shared)
        # What `setup` enqueues is not the call's.
        self.before = (*(steps := self.before), partial(self._inner.keep_launches, kept.folder))
        try:
            self.call(careful=True)
        finally:
            self.before = steps
        self.read()
        kept.launches = self._inner.launches()
        return kept

    def choose_method(self, sampler: CallSampler) -> None:
        if self._needs_bracket():
            assert isinstance(self._inner, PyopenclRecorder)
            self.recorder = BracketRecorder(self._inner)
            sampler.restart()
        settings, like, last = self._settings, self._like, sampler.last
        by_default = self._calibration.info.kind == "gpu" and settings.rounds is None
        choices = settings.primed, like and like.primed, by_default
        if next(wish for wish in choices if wish is not None) and not self._once:
            enqueue_time = (last.returned - last.begin) / 1e9 if last else 0.0
            primer = self._why_not_primed(sampler, enqueue_time) or self._calibration.primer(
                min(enqueue_time, _LONGEST_ENQUEUE)
            )
            if isinstance(primer, str):
                self.do_not_prime(primer)
            else:
                self.primer = primer

    def do_not_prime(self, reason: str) -> None:
        self.primer, self._not_primed = None, reason

    def _why_not_primed(self, sampler: CallSampler, enqueue_time: float) -> str | None:
        unordered = cl.command_queue_properties.OUT_OF_ORDER_EXEC_MODE_ENABLE
        if (last := sampler.last) is None:
            return "warmup=0 leaves no call to size the busy kernel by"
        if self.method.capture != "events" or last.activity.untimed:
            return "the call's commands are not timed one by one"
        if self._calibration.queue.properties & unordered:
            return "an out-of-order queue does not wait for a busy kernel"
        if any(command.queue for command in last.activity.commands):
            return "the call uses a queue other than cl_timer.queue"
        if self._like and self._like.primed:  # below, priming is harmless but gains nothing
            return None
        if last.activity.counts.get("waits"):
            return "the call waits for the device, which is then idle"
        if enqueue_time > _LONGEST_ENQUEUE:
            return "the call takes over 1 ms to enqueue"
        if sampler.warmup[-1] > _LONGEST_PRIMED and self._settings.primed is None:
            return "priming is skipped for calls over 5 ms"
        return None

    def better_method(self, sampler: CallSampler) -> Method | None:
        if self.method.recorder == "native" and self._calibration.recorder() != "native":
            return None if self._once else replace(self.method, recorder="pyopencl")
        return Method("pyopencl", "bracket", primed=False) if self._needs_bracket() else None

    def _needs_bracket(self) -> bool:
        """A native library that holds a queue's handle can enqueue what pyopencl does not see.

        A limit on counts or kernels asks for the commands one by one, as `capture="events"` does.
        """
        settings, inner = self._settings, self._inner
        is_free = settings.capture == "auto" and not settings.kernels and not self._once
        if not (
            is_free and isinstance(inner, PyopenclRecorder) and self.method.capture == "events"
        ):
            return False
        limited = (METRICS.get(limit.metric) for limit in settings.limits)
        needs_events = any(row and row.is_exact for row in limited) or self._like is not None
        return bool(inner.native_queues or (inner.was_exposed and not needs_events))

    def timing(self, sampler: CallSampler) -> Timing:
        series, asked, inner = sampler.series, self._settings.capture, self._inner
        missed = isinstance(inner, PyopenclRecorder) and bool(inner.native_queues)
        may_miss = missed or (isinstance(inner, PyopenclRecorder) and inner.was_exposed)
        if self.never_ran and not sampler.saw_commands:
            raise MeasurementError(
                f"the callable returned a {self.never_ran}, so its body never ran. Wrap it, "
                "as in lambda: asyncio.run(fn()) for async code, or lambda: list(fn()) for yield."
            )
        if may_miss and self._once and asked == "auto":
            series.untimed = (
                f"{_NOT_THROUGH_PYOPENCL}, and --benchmark-disable leaves no second call to put a "
                "bracket around"
            )
        is_native, is_bracket = self.method.recorder == "native", self.method.capture == "bracket"
        is_excused = is_bracket or asked == "host" or series.unmatched_patterns
        if series.empty and not is_excused and not (series.untimed and (may_miss or is_native)):
            nothing = _NOTHING + ("" if is_native else _NATIVE_HINT)
            raise MeasurementError(_NOT_ALWAYS if sampler.saw_commands else nothing)
        timing = sampler.timing()
        timing.warnings += [*self._warnings, *self._capture_warnings(sampler, timing, may_miss)]
        if self._not_primed:
            timing.absent["primed"] = self._not_primed
        if (missed or (series.empty and not is_native)) and not is_bracket:
            timing.absent.update(dict.fromkeys(COUNTS, _NOT_THROUGH_PYOPENCL))
            timing.counts, timing.count_ranges = {}, {}
            if timing.capture == "host":
                timing.launches, timing.kernels = None, {}
        return timing

    def _capture_warnings(self, sampler: CallSampler, timing: Timing, may_miss: bool) -> list[str]:
        found = []
        if timing.capture == "bracket":
            found.append(
                "device_time and span come from a bracket around the call: they include the "
                "host's gaps, and are upper bounds"
            )
        elif timing.capture == "events" and may_miss:
            found.append(
                "a native library has the queue's handle. device_time leaves out any work that "
                'pyopencl did not see, and capture="bracket" includes it'
            )
        elif self.method.recorder == "pyopencl" and (aliases := intercept.rebinder().missed):
            found.append(f"calls of {aliases[0]} through an alias in a container are not seen")
        elif self.method.recorder == "native":
            found += filter(None, [doubt(self.device)])
        seen = sampler.saw_commands and timing.capture != "bracket"
        waited = sampler.least_wait > self._calibration.least_host_time
        if not (seen or waited) and self._settings.capture == timing.capture:
            found.append("no OpenCL command was seen: check that the callable does its work")
        return found
