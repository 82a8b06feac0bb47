"""The warm-up and the sampling loop."""

from __future__ import annotations

import contextlib
import gc
import math
import sys
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from functools import partial
from itertools import chain
from typing import Any, ClassVar

from pytest_clperf.measure import stopping
from pytest_clperf.measure.series import Series
from pytest_clperf.measure.timing import Timing
from pytest_clperf.model.calls import Call
from pytest_clperf.model.errors import MeasurementError
from pytest_clperf.model.records import Method, SubjectKind
from pytest_clperf.model.units import some_of

__tracebackhide__ = True  # an exception in the timed callable is the user's to read

_CAREFUL_CALLS = 2
_GARBAGE = 5_000
_INTERLUDES = 3
_LONG_CALL, _SHORT_TEST = 0.1, 0.02
"""A turn has several calls, of which the quickest counts, only if they are shorter than this."""
_COMMANDS_IN_A_BURST = 256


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


class Repeatable(ABC):
    """All that sampling needs of what it times."""

    kind: ClassVar[SubjectKind] = "callable"
    result: object = None

    @property
    def method(self) -> Method:
        return Method("native", "events", primed=False)

    @abstractmethod
    def call(self, careful: bool = False, sample: bool = False, primed: bool = False) -> None:
        """Run once, and wait for the commands. A careful call is slow, and interruptible."""

    @abstractmethod
    def read(self) -> list[Call]:
        """The calls since the last `read`. There are none if it cannot be run again."""

    def watching(self) -> contextlib.AbstractContextManager[object]:
        """Calls are made inside this."""
        return contextlib.nullcontext()


class CallSampler:
    """Measures one subject. It takes the time from the calls, and reads no clock itself."""

    def __init__(
        self, subject: Repeatable, plan: stopping.Plan, kernels: Sequence[str] = ()
    ) -> None:
        self.subject, self.plan, self._kernels = subject, plan, kernels
        self._is_spent, self._elapsed = False, 0.0
        self.first_call = 0.0
        self.warmup: list[float] = []
        self.last: Call | None = None
        self.saw_commands = False
        self.least_wait = math.inf
        """The shortest that the host has waited for the device after a call returned."""
        self.restart()

    def restart(self) -> None:
        """Forget the samples."""
        subject = self.subject
        whole = "" if subject.kind == "callable" else subject.kind
        self.series = Series(subject.method.capture, self._kernels, whole)

    def timing(self) -> Timing:
        """The samples so far."""
        series = self.series
        if unmatched := series.unmatched_patterns:
            seen = some_of(list(series.seen_kernels), 30) or "no kernel that could be seen"
            raise MeasurementError(
                f"kernels={unmatched[0]!r} matches no kernel. The {self.subject.kind} launches "
                f"{seen}."
            )
        timing, method = series.finish(self.first_call), self.subject.method
        timing.recorder, timing.primed = method.recorder, method.primed
        timing.result = self.subject.result
        return timing

    def warm_up(self, after_first: Callable[[], None] = lambda: None) -> None:
        """The first call runs under the test's tracing, so that coverage sees the callable."""
        if self.plan.warmup == 0:
            return

        def rest() -> None:
            call, since = first, first.done
            while not stopping.is_warm(self.warmup, (call.done - since) / 1e9, self.plan):
                call = self._warm_up_call()

        with self.subject.watching():
            first = self._warm_up_call()
            after_first()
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
        for pause in range(1, _INTERLUDES + 1) if interlude and not self.plan.rounds else ():
            self._watched(partial(self._sample, self.plan.budget * pause / (_INTERLUDES + 1)))
            if interlude and not self._is_enough():
                interlude()
                self.block(0, rewarm=3)
        self._watched(partial(self._sample, math.inf))

    def block(self, calls: int, rewarm: int) -> None:
        """A short turn on a device that something else has just used."""
        self._watched(partial(self._block, calls, rewarm))

    def _watched(self, work: Callable[[], None]) -> None:
        with self.subject.watching():
            undisturbed(work) if self.subject.kind == "callable" else work()

    def _is_enough(self) -> bool:
        series = self.series
        return self.is_futile or stopping.is_enough(
            series.headline(), series.count, self._elapsed, self.plan
        )

    def _sample(self, until: float) -> None:
        plan = self.plan
        while self._elapsed < until and not self._is_enough():
            count = self.series.count
            step = plan.rounds or min(count + 1 + count // 6, plan.most_rounds)
            self._elapsed += self._take(step - count)

    def _block(self, calls: int, rewarm: int) -> None:
        if self.plan.rounds is None:
            self._rewarm(rewarm)
            longest = _LONG_CALL if self.subject.kind == "callable" else _SHORT_TEST
            calls = calls if self._last_took < longest else 1
        else:
            calls = min(calls, self.plan.rounds - self.series.count)
        self._take(calls)

    def _rewarm(self, calls: int) -> None:
        """Refill the caches. A long call does so in a small part of its own time, and a whole
        program or test starts cold every time."""
        took = self._last_took if self.subject.kind == "callable" else math.inf
        for _ in range(calls if took < 0.005 else 1 if took < _LONG_CALL else 0):
            self.subject.call()
        self._read()

    @property
    def _last_took(self) -> float:
        return (self.last.done - self.last.begin) / 1e9 if self.last else 0

    def _take(self, samples: int) -> float:
        """Returns the wall time that it took."""
        began = done = 0
        goal, call = self.series.count + samples, self.subject.call
        while self.series.count < goal and not self.is_futile:
            # Events are read after a burst of calls. In a longer pause between two calls, a CPU
            # runtime's threads go to sleep, and the second call would pay for waking them.
            counts = self.last.activity.counts if self.last else {}
            commands = counts.get("launches", _COMMANDS_IN_A_BURST) + counts.get("transfers", 0)
            burst = _COMMANDS_IN_A_BURST // max(commands, 1) // (1 + self.subject.method.primed)
            first = self.series.count
            orders = list(map(self._order, range(first, min(goal, first + max(burst, 1)))))
            for primed in chain(*orders):
                call(sample=not primed, primed=primed)
            unread = iter(calls := self._read())
            self._is_spent = len(calls) < len(orders)
            for order in orders[: len(calls)]:
                made = {primed: next(unread) for primed in order}
                self.series.add(made[False], made.get(True))
            if calls:
                began, done = began or calls[0].begin - calls[0].lead, calls[-1].done
        return (done - began) / 1e9

    def _order(self, sample: int) -> tuple[bool, ...]:
        """Whether each of a sample's calls is primed: behind a busy kernel. The order has no
        period (Thue-Morse), so work that only every tenth call does is met by both kinds."""
        flipped = sample.bit_count() % 2 == 1
        return (flipped, not flipped) if self.subject.method.primed else (False,)

    @property
    def is_futile(self) -> bool:
        """More calls would not help: the subject cannot run again, or one enqueued nothing."""
        series = self.series
        is_blind = series.capture != "events" or series.untimed
        return self._is_spent or (series.empty > 0 and not is_blind)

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
