"""Make one call on a device, and wait for it."""

from __future__ import annotations

import inspect
import time
from collections.abc import Callable, Mapping
from typing import Any

import pyopencl as cl

from pytest_clperf.capture.intercept import untyped_scalars
from pytest_clperf.capture.recorder import Recorder
from pytest_clperf.measure.subject import Subject, read_counters
from pytest_clperf.model.calls import Call, KernelFacts
from pytest_clperf.model.errors import HangError, MeasurementError
from pytest_clperf.model.records import Method
from pytest_clperf.model.units import format_duration
from pytest_clperf.opencl.clock import cpu_ns, now_ns
from pytest_clperf.opencl.errors import explain
from pytest_clperf.opencl.watchdog import Watchdog

__tracebackhide__ = True  # an exception in the timed callable is the user's to read

Step = Callable[[], object]

_ABANDONED: list[Caller] = []
"""Those whose wait was given up. Dropping one of their objects can wait for ever."""


def is_stuck(device: cl.Device | None = None) -> bool:
    """Whether a call that was given up still runs, on `device` or on any."""
    on_it = (caller for caller in _ABANDONED if device is None or caller.device == device)
    return any(not caller.recorder.is_done() for caller in on_it)


class Caller(Subject):
    """A function that enqueues work, and the recorder that sees the work."""

    extra_timeout = 0.0
    """Seconds on top of the timeout, for the plugin's own kernels."""
    before: tuple[Step, ...] = ()
    """Run and waited for before each call."""
    counters: Mapping[str, Callable[[], Any]] = {}
    primer: Step | None = None
    untimed: str | None = None
    """Why the device's timestamps are not read. The recorder still counts, and waits."""
    digest_inputs = False
    """Digest the inputs of the second call."""
    never_ran: str | None = None
    """The kind of object that the callable returned in place of running its body."""

    def __init__(self, fn: Step, device: cl.Device, recorder: Recorder, watchdog: Watchdog) -> None:
        self.fn, self.device, self.recorder, self.watchdog = fn, device, recorder, watchdog
        self._calls = 0
        self._pending: list[tuple[int, int, int, int, dict[str, float], int] | None] = []

    @property
    def method(self) -> Method:
        capture = "host" if self.untimed else self.recorder.capture
        return Method(self.recorder.name, capture, self.primer is not None)

    def watching(self) -> Recorder:
        return self.recorder

    def kernels(self) -> Mapping[str, KernelFacts]:
        return self.recorder.kernels()

    def drain(self) -> None:
        """Wait for whatever the test left in the queue."""
        self._untimed(lambda: None, poll=True)
        self.read()

    def call(self, careful: bool = False, sample: bool = False, primed: bool = False) -> None:
        for step in self.before:
            self._untimed(step, poll=careful)
        self.watchdog.feed(self.extra_timeout)
        self.result = None
        fn, recorder = self._counting_scalars if careful else self.fn, self.recorder
        wait = self._poll if careful else recorder.wait
        self._calls += 1
        try:
            if primed and self.primer:
                self.primer()
            cpu, opened = cpu_ns(), now_ns()
            recorder.begin(careful and self.digest_inputs and self._calls == 2)
            # Nothing stands between the readings of the clock that need not.
            begin = now_ns()
            self.result = fn()
            returned = now_ns()
            wait()
            done = now_ns()
            cpu = cpu_ns() - cpu
        except cl.Error as error:
            raise MeasurementError(explain(error)) from error
        values: dict[str, float] = {}
        self._pending.append((begin, returned, done, cpu, values, begin - opened))
        if done - max(self.watchdog.fed, begin) > self.watchdog.timeout * 1e9:
            took = format_duration((done - begin) / 1e9)
            raise MeasurementError(f"a call took {took}, {self._past_timeout()}")
        if sample and self.counters:
            self._untimed(lambda: values.update(read_counters(self.counters)), poll=False)

    def read(self) -> list[Call]:
        pending, self._pending = self._pending, []
        calls = []
        for times, activity in zip(pending, self.recorder.read(), strict=True):
            if times is not None:
                if activity.error:
                    raise MeasurementError(activity.error)
                if activity.inputs:
                    self.inspected = activity
                seen = activity._replace(untimed=self.untimed) if self.untimed else activity
                calls.append(Call(*times[:4], seen, *times[4:]))
        return calls

    def _counting_scalars(self) -> object:
        with untyped_scalars() as found:
            result = self.fn()
        self.untyped_scalars = len(found)
        if inspect.iscoroutine(result) or inspect.isgenerator(result) or inspect.isasyncgen(result):
            self.never_ran = type(result).__name__
        return result

    def _untimed(self, step: Step, poll: bool) -> None:
        """Run work that is not the call's own, wait for it, and forget it."""
        self.watchdog.feed(self.extra_timeout)
        try:
            self.recorder.begin()
            step()
            self._poll() if poll else self.recorder.wait()
        except cl.Error as error:
            raise MeasurementError(explain(error)) from error
        self._pending.append(None)

    def _poll(self) -> None:
        """A blocking wait would ignore Ctrl-C."""
        began, watchdog = now_ns(), self.watchdog
        try:
            while not self.recorder.is_done():
                if now_ns() - watchdog.fed > watchdog.timeout * 1e9:
                    raise HangError(f"a call is still running, {self._past_timeout()}")
                time.sleep(min((now_ns() - began) / 5e10, 0.01))
        except BaseException as error:  # Ctrl-C and pytest-timeout, too
            if not isinstance(error, cl.Error):
                _ABANDONED.append(self)
            raise
        self.recorder.wait()

    def _past_timeout(self) -> str:
        return (
            f"past --cl-timeout={self.watchdog.timeout:g}s. Look for an endless loop in the "
            "kernel, or raise the timeout."
        )
