"""The warm-up and the sampling loop."""

from __future__ import annotations

import gc
import math
import sys
from collections.abc import Callable, Sequence
from itertools import chain
from typing import Any, Protocol

from pytest_clperf.measure import stopping
from pytest_clperf.measure.series import Series
from pytest_clperf.model.calls import Call, Capture

__tracebackhide__ = True  # an exception in the timed callable is the user's to read

_CAREFUL_CALLS = 2
_GARBAGE = 5_000
_INTERLUDES = 3
_LONG_CALL = 0.1
_COMMANDS_IN_A_BURST = 256


class Subject(Protocol):
    """A callable on a device: all that sampling knows of either."""

    @property
    def capture(self) -> Capture: ...

    def call(self, careful: bool = False, sample: bool = False, primed: bool = False) -> None:
        """Call it once, and wait for its commands. A careful call is slow, and interruptible."""

    def read(self) -> list[Call]:
        """The calls since the last `read`."""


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

    def __init__(
        self, subject: Subject, plan: stopping.Plan, kernels: Sequence[str] = (), whole: str = ""
    ) -> None:
        self.subject, self.plan, self._kernels, self._whole = subject, plan, kernels, whole
        self.primed = False
        """Each sample is two calls: a plain one, and one behind a busy kernel."""
        self.first_call = 0.0
        self.warmup: list[float] = []
        self.last: Call | None = None
        self.saw_commands = False
        self.least_wait = math.inf
        """The shortest that the host has waited for the device after a call returned."""
        self.restart()

    def restart(self) -> None:
        """Forget the samples."""
        self.series = Series(self.subject.capture, self._kernels, self._whole)

    def warm_up(self) -> None:
        """The first call runs under the test's tracing, so that coverage sees the callable."""
        if self.plan.warmup == 0:
            return
        first = self._warm_up_call()

        def rest() -> None:
            call, since = first, first.done
            while not stopping.is_warm(self.warmup, (call.done - since) / 1e9, self.plan):
                call = self._warm_up_call()

        undisturbed(rest)

    def _warm_up_call(self) -> Call:
        self.subject.call(careful=len(self.warmup) < _CAREFUL_CALLS)
        (call,) = self._read()
        host = call.done - call.begin
        device = sum(command.end - command.start for command in call.activity.commands)
        # The device's clock has not been checked yet.
        self.warmup.append((device if 1e-4 * host < device <= host else host) / 1e9)
        return call

    def sample(self, interlude: Callable[[], None] | None = None) -> None:
        """Sample until the plan is met. `interlude` runs a few times in between, untimed."""
        undisturbed(lambda: self._sample(interlude))

    def block(self, calls: int, rewarm: int) -> None:
        """A short turn on a device that something else has just used."""
        undisturbed(lambda: self._block(calls, rewarm))

    def _sample(self, interlude: Callable[[], None] | None) -> None:
        plan, elapsed, pauses = self.plan, 0.0, 0
        if plan.rounds is not None:
            self.take(plan.rounds - self.series.count)
            return
        while not self.sees_nothing:
            count = self.series.count
            if stopping.is_enough(self.series.headline(), count, elapsed, plan):
                return
            if interlude and pauses < _INTERLUDES and elapsed > plan.budget * (pauses + 1) / 4:
                pauses += 1
                interlude()
                self._rewarm(3)
            elapsed += self.take(min(1 + count // 6, plan.most_rounds - count))

    def _block(self, calls: int, rewarm: int) -> None:
        if self.plan.rounds is None:
            self._rewarm(rewarm)
            calls = calls if self._last_took < _LONG_CALL else 1
        else:
            calls = min(calls, self.plan.rounds - self.series.count)
        self.take(calls)

    def _rewarm(self, calls: int) -> None:
        """Refill the caches. A long call does so in a small part of its own time."""
        took = self._last_took
        for _ in range(calls if took < 0.005 else 1 if took < _LONG_CALL else 0):
            self.subject.call()
        self._read()

    @property
    def _last_took(self) -> float:
        return (self.last.done - self.last.begin) / 1e9 if self.last else 0

    def take(self, samples: int) -> float:
        """Returns the wall time that it took."""
        began = done = 0
        goal, call = self.series.count + samples, self.subject.call
        while self.series.count < goal and not self.sees_nothing:
            # Events are read after a burst of calls. In a longer pause between two calls, a CPU
            # runtime's threads go to sleep, and the second call would pay for waking them.
            counts = self.last.activity.counts if self.last else {}
            commands = counts.get("launches", _COMMANDS_IN_A_BURST) + counts.get("transfers", 0)
            burst = _COMMANDS_IN_A_BURST // max(commands, 1) // (1 + self.primed)
            first = self.series.count
            orders = list(map(self._order, range(first, min(goal, first + max(burst, 1)))))
            for primed in chain(*orders):
                call(sample=not primed, primed=primed)
            unread = iter(calls := self._read())
            for order in orders:
                made = {primed: next(unread) for primed in order}
                self.series.add(made[False], made.get(True))
            began, done = began or calls[0].begin - calls[0].lead, calls[-1].done
        return (done - began) / 1e9

    def _order(self, sample: int) -> tuple[bool, ...]:
        """Whether each of a sample's calls is primed. The order has no period (Thue-Morse), so
        work that only every second or tenth call does is met by both kinds of call."""
        flipped = sample.bit_count() % 2 == 1
        return (flipped, not flipped) if self.primed else (False,)

    @property
    def sees_nothing(self) -> bool:
        """A call enqueued nothing that could be seen, so more samples would not help."""
        series = self.series
        if series.capture != "events" or series.untimed:
            return False
        return series.empty > 0

    def _read(self) -> list[Call]:
        calls = self.subject.read()
        for call in calls:
            self.last = call
            self.saw_commands = self.saw_commands or any(call.activity.commands)
            self.least_wait = min(self.least_wait, (call.done - call.returned) / 1e9)
            self.first_call = self.first_call or (call.done - call.begin) / 1e9
        if gc.get_count()[0] > _GARBAGE:
            gc.collect(1)
        return calls
