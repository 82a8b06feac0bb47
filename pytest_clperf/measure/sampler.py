"""The warm-up and the sampling loop."""

from __future__ import annotations

import gc
import math
import sys
from collections.abc import Callable, Mapping
from typing import Any

from pytest_clperf.measure import stopping
from pytest_clperf.measure.series import Series
from pytest_clperf.measure.subject import Subject
from pytest_clperf.model.calls import Call

__tracebackhide__ = True  # an exception in the timed callable is the user's to read

_CAREFUL_CALLS = 2
_GARBAGE = 5_000
_INTERLUDES = 3
_BURST = 32


def undisturbed(work: Callable[[], object]) -> None:
    """Run `work` without the garbage collector, coverage or a profiler.

    Not a context manager: coverage loses its place unless one frame both stops and restarts it.
    """
    collecting = gc.isenabled()
    trace: Any = sys.gettrace()
    profile: Any = sys.getprofile()
    gc.disable()
    sys.settrace(None)
    if callable(profile):  # cProfile's hook cannot be put back from Python
        sys.setprofile(None)
    try:
        work()
    finally:
        if callable(profile):
            sys.setprofile(profile)
        sys.settrace(trace)
        if collecting:
            gc.enable()


class Sampler:
    """Measures one subject. It takes the time from the calls, and reads no clock itself."""

    def __init__(self, subject: Subject, plan: stopping.Plan) -> None:
        self.subject, self.plan = subject, plan
        self.series = Series(subject.capture)
        self.first_call = 0.0
        self.warmup: list[float] = []
        self.least_wait = math.inf
        """The shortest that the host has waited for the device after a call returned."""
        self._last_call = 0.0

    def warm_up(self) -> None:
        """The first call runs under the test's tracing, so that coverage sees the callable."""
        if self.plan.warmup == 0:
            return
        first = self._call(careful=True)
        self._note_warmup(first)

        def rest() -> None:
            call = first
            while not stopping.is_warm(self.warmup, (call.done - first.done) / 1e9, self.plan):
                call = self._call(careful=len(self.warmup) < _CAREFUL_CALLS)
                self._note_warmup(call)

        undisturbed(rest)
        self.series = Series(self.subject.capture)

    def _note_warmup(self, call: Call) -> None:
        host = call.done - call.begin
        device = sum(command.end - command.start for command in call.commands)
        # Nothing has vouched for the device's clock yet.
        self.warmup.append((device if 1e-4 * host < device <= host else host) / 1e9)

    def sample(self, interlude: Callable[[], None] | None = None) -> None:
        """Sample until the plan is met. `interlude` runs a few times in between, untimed."""
        undisturbed(lambda: self._sample(interlude))

    def block(self, calls: int, rewarm: int) -> None:
        """A short turn on a device that something else has just used."""
        undisturbed(lambda: self._block(calls, rewarm))

    def _sample(self, interlude: Callable[[], None] | None) -> None:
        plan, elapsed, pauses = self.plan, 0.0, 0
        if plan.rounds is not None:
            self._take(plan.rounds - self.series.count)
            return
        while not self.in_vain:
            count = self.series.count
            elapsed += self._take(min(1 + count // 6, plan.most_rounds - count))
            if stopping.is_enough(self.series.headline(), self.series.count, elapsed, plan):
                return
            if interlude and pauses < _INTERLUDES and elapsed > plan.budget * (pauses + 1) / 4:
                pauses += 1
                interlude()
                self._rewarm(3)

    def _block(self, calls: int, rewarm: int) -> None:
        if self.plan.rounds is None:
            self._rewarm(rewarm)
        else:
            calls = min(calls, self.plan.rounds - self.series.count)
        self._take(calls)

    def _rewarm(self, calls: int) -> None:
        """Refill the caches. A long call does so within a sliver of its own time."""
        for _ in range(calls if self._last_call < 0.005 else 1 if self._last_call < 0.1 else 0):
            self._call()

    def _take(self, calls: int) -> float:
        """The wall time that it took."""
        began = done = 0
        subject, goal = self.subject, self.series.count + calls
        while self.series.count < goal and not self.in_vain:
            # Calls come in bursts, and their sums afterwards: a CPU runtime's threads doze off in
            # a longer pause, and waking them would be charged to the next call.
            burst: list[tuple[Call, Mapping[str, float]]] = []
            for _ in range(min(goal - self.series.count, _BURST)):
                call = self._call()
                if self.series.capture != subject.capture:
                    self.series, burst = Series(subject.capture), []
                    if subject.capture == "bracket":
                        break  # the call that found the need for a bracket had none
                burst.append((call, subject.counters()))
                began, done = began or call.begin - call.lead, call.done
                if not 0 < len(call.commands) <= _BURST:
                    break
            for call, counters in burst:
                self.series.add(call, counters)
        return (done - began) / 1e9

    @property
    def in_vain(self) -> bool:
        """A call enqueued nothing that could be seen, so more samples would not help."""
        return self.series.empty > 0 and self.series.capture == "events"

    def _call(self, careful: bool = False) -> Call:
        if gc.get_count()[0] > _GARBAGE:
            gc.collect(1)
        call = self.subject.call(careful)
        self._last_call = (call.done - call.begin) / 1e9
        self.least_wait = min(self.least_wait, (call.done - call.returned) / 1e9)
        self.first_call = self.first_call or self._last_call
        return call
