"""Make one call on a device, wait for it, and read its timestamps."""

from __future__ import annotations

import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from time import perf_counter_ns, process_time_ns
from typing import Any

import pyopencl as cl

from pytest_clperf.capture import events
from pytest_clperf.capture.intercept import Interceptor, Scout
from pytest_clperf.config.quantities import format_duration
from pytest_clperf.model.calls import Call, Capture, Command
from pytest_clperf.model.errors import HangError, MeasurementError
from pytest_clperf.opencl import devices
from pytest_clperf.opencl.watchdog import Watchdog

__tracebackhide__ = True  # an exception in the timed callable is the user's to read

NO_PROFILING = (
    "the call used a queue without profiling. Pass the code cl_timer.queue, or create its queue "
    "with properties=cl.command_queue_properties.PROFILING_ENABLE"
)

ABANDONED: list[tuple[list[cl.Event], object]] = []
"""For each wait that was given up, its markers and the call's objects. Dropping one of those can
wait for the device, for ever."""


def is_stuck(device: cl.Device | None = None) -> bool:
    """Whether a call that was given up still runs, on `device` or on any."""
    return any(
        marker.command_execution_status > cl.command_execution_status.COMPLETE
        for markers, _ in ABANDONED
        for marker in markers
        if device is None or marker.command_queue.device == device
    )


@dataclass(frozen=True)
class Job:
    """A callable, and what goes around each call of it."""

    fn: Callable[[], object]
    capture: Capture = "events"
    if_native: Capture | None = None
    """The mode to change to when the call shows signs of a native library."""
    patience: float = 0
    """Seconds on top of the timeout, for the plugin's own kernels."""
    setup: Callable[[], object] | None = None
    evict: Callable[[], object] | None = None
    counters: Mapping[str, Callable[[], Any]] = field(default_factory=dict)


class Caller:
    """The `Subject` that a real device is. Calls are seen only inside `with runner:`."""

    def __init__(self, queue: cl.CommandQueue, watchdog: Watchdog, job: Job) -> None:
        self.capture = job.capture
        self.why_host: str | None = None
        self.result: object = None
        self.saw_native = False
        self.saw_commands = False
        self.untyped_scalars = 0
        self._queue, self._watchdog, self._job = queue, watchdog, job
        self._interceptor = Interceptor(job.fn)
        self._log = self._interceptor.log
        self._fn = self._interceptor.visible(job.fn)
        self._queues = [queue]
        """The timer's queue, then the others that the last call used."""
        self._native_queues: list[cl.CommandQueue] = []
        self._calls = 0
        self._names = events.KernelNames()

    def __enter__(self) -> None:
        self._interceptor.__enter__()

    def __exit__(self, *exception: object) -> None:
        self._interceptor.__exit__()
        self._log.clear()

    def drain(self) -> None:
        """Wait for whatever the test left in the queue."""
        self._watchdog.feed()
        try:
            self._settle(poll=True)
        except cl.Error as error:
            raise MeasurementError(events.explain(error)) from error

    def call(self, careful: bool = False) -> Call:
        self._watchdog.feed(self._job.patience)
        try:
            for prepare in (self._job.setup, self._job.evict):
                if prepare is not None:
                    prepare()
                    self._settle(poll=careful)
            self.result = None
            call = self._scouted(careful) if careful or not self._calls else self._timed(False)
        except cl.Error as error:
            raise MeasurementError(events.explain(error)) from error
        self._calls += 1
        if call.done - call.begin > (self._watchdog.timeout + self._job.patience) * 1e9:
            took = format_duration((call.done - call.begin) / 1e9)
            raise MeasurementError(f"a call took {took}, {self._past_timeout()}")
        return call

    def counters(self) -> dict[str, float]:
        if not self._job.counters:
            return {}
        self._watchdog.feed()
        values = {name: events.as_count(name, read()) for name, read in self._job.counters.items()}
        self._settle(poll=False)
        return values

    def _scouted(self, poll: bool) -> Call:
        """A call that also looks for work which does not go through pyopencl."""
        scout, before = Scout(), cl.enqueue_marker(self._queue)
        self._queue.finish()
        call = self._timed(poll, scout, before)
        self.untyped_scalars = scout.untyped_scalars
        self.saw_native = bool(self._native_queues)
        if self.capture != "host":
            self._vet(self._native_queues)
        if self._job.if_native and self.capture != "host":
            self.capture = self._job.if_native if self.saw_native else "events"
        return call

    def _timed(self, poll: bool, scout: Scout | None = None, before: Any = None) -> Call:
        fn, queues, log = self._fn, self._queues, self._log
        stamped = queues[:] if self.capture == "bracket" else ()
        opened = perf_counter_ns()
        opening = [events.stamp(queue, opening=True) for queue in stamped]
        log.clear()
        if poll or scout or stamped or len(queues) > 1:
            cpu, begin = process_time_ns(), perf_counter_ns()
            if scout is None:
                result = fn()
            else:
                with scout.watching():
                    result = fn()
            returned, count = perf_counter_ns(), len(log)
            closing = [events.stamp(queue, opening=False) for queue in stamped]
            del log[count:]
            if scout is not None:
                returned_from = events.foreign_queue(result, log, before)
                self._native_queues = [*dict.fromkeys([*scout.exposed_queues, *returned_from])]
                queues = self._used_queues()
            self._wait(queues, poll and bool(log or stamped or self._native_queues))
            done = perf_counter_ns()
        else:  # the usual case, with nothing between the clock readings that need not be
            finish, closing = queues[0].finish, []
            cpu = process_time_ns()
            begin = perf_counter_ns()
            result = fn()
            returned = perf_counter_ns()
            finish()
            done = perf_counter_ns()
        cpu = process_time_ns() - cpu
        owners = [event.command_queue for event, _, _ in log]
        used = self._used_queues(owners)
        if used != queues and (late := [queue for queue in used if queue not in queues]):
            self._wait(late, poll=False)
            done = perf_counter_ns()
        if used != self._queues or not self._calls:
            self._vet(owners)
        self._queues, self.result = used, result
        self.saw_commands = self.saw_commands or bool(log)
        timed = self.capture == "events"
        commands = [
            events.read(logged, used.index(owner), self._names, timed)
            for logged, owner in zip(log, owners, strict=True)
        ]
        log.clear()
        if not stamped or self.capture == "host":
            return Call(begin, returned, done, cpu, commands)
        brackets = [
            Command("bracket", "bracket", place, 0, 0, *events.between(*pair))
            for place, pair in enumerate(zip(opening, closing, strict=True))
            # The timer's queue is always stamped, though a library may only use its own.
            if place or len(stamped) == 1 or self._queue in (*owners, *self._native_queues)
        ]
        return Call(begin, returned, done, cpu, brackets, lead=begin - opened)

    def _used_queues(self, owners: list[Any] | None = None) -> list[cl.CommandQueue]:
        if owners is None:
            owners = [event.command_queue for event, _, _ in self._log]
        return [*dict.fromkeys([self._queue, *self._native_queues, *owners])]

    def _vet(self, queues: list[cl.CommandQueue]) -> None:
        """Fall back on host times where a queue's timestamps are missing or not this device's."""
        for queue in dict.fromkeys(queues) if self.capture != "host" else ():
            if not devices.is_part_of(queue.device, self._queue.device):
                self.capture = "host"
                self.why_host = (
                    f"the call ran commands on another device, {queue.device.name.strip()}. "
                    "Pass the code cl_timer.queue or cl_timer.device"
                )
            elif not devices.has_profiling(queue):
                self.capture, self.why_host = "host", NO_PROFILING

    def _settle(self, poll: bool) -> None:
        """Wait for work that is not the call's own, and forget it."""
        self._wait([*dict.fromkeys([*self._queues, *self._used_queues()])], poll)
        self._log.clear()
        self._watchdog.feed(self._job.patience)

    def _wait(self, queues: list[cl.CommandQueue], poll: bool) -> None:
        markers = [cl.enqueue_marker(queue) for queue in queues] if poll else []
        for queue in queues:
            queue.flush()
        began = perf_counter_ns()
        try:
            for marker in markers:
                while marker.command_execution_status > cl.command_execution_status.COMPLETE:
                    if perf_counter_ns() - self._watchdog.fed > self._watchdog.timeout * 1e9:
                        raise HangError(f"a call is still running, {self._past_timeout()}")
                    time.sleep(min((perf_counter_ns() - began) / 5e10, 0.01))
        except BaseException as error:  # Ctrl-C and pytest-timeout, too
            if not isinstance(error, cl.Error):
                ABANDONED.append((markers, [*self._log, self]))
            raise
        for queue in queues:
            queue.finish()

    def _past_timeout(self) -> str:
        return (
            f"past --cl-timeout={self._watchdog.timeout:g}s. Look for an endless loop in the "
            "kernel, or raise the timeout."
        )
