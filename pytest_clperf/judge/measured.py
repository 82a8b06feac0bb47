"""The instrument for times that were measured, and for counts."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

from pytest_clperf.judge import causes, comparable, exact, watched
from pytest_clperf.judge.instrument import Gain, WholeCall, growth
from pytest_clperf.judge.reasons import reason
from pytest_clperf.judge.verdict import Question, time_slice
from pytest_clperf.model.metrics import HOST_WORK, KERNEL_PREFIX, METRICS, is_device_work, unit_of
from pytest_clperf.model.records import Judgement, Record

Statistics = Callable[[Question], Judgement | None]
"""Judges one noisy metric, against saved processes or in pairs. None if it lacks the readings."""

_LARGE_SHARE = 0.05
"""A loop's time is set by the kernels that have at least this share of it."""
_NO_SIGN = 0.125
"""Half of the least limit on the host's time. A digest may miss something, but a reading of
identical work that adds less than this share to the whole call is no sign of that."""
_PAUSE = 2e-3
"""One run of a test can lose this much to the scheduler."""
_CLEAR_FALL = 0.1
"""Single readings of the host's time often differ by less."""


@dataclass(frozen=True)
class Measured:
    old: Record
    new: Record
    statistics: Statistics
    suite: int = 1
    is_confirmed: bool = True
    """Enough processes have been seen to know whether a count varies between them."""
    may_end_early: bool = True
    speedup: float = 1.0
    """The factor by which this run's host is faster than the baseline's."""
    is_upgrade: bool = False
    """The sides have different environments, so identical work may well take another time."""

    def question(self, metric: str, limit: float) -> Question:
        old, new = self.old, self.new
        on_host = metric == HOST_WORK or (metric in METRICS and METRICS[metric].source == "host")
        # Single readings are noisy on a CPU, and for a whole test's commands, which start cold.
        is_noisy = (new.subject == "test" or new.device.kind == "cpu") and not self.is_upgrade
        return Question(
            metric=metric,
            limit=limit,
            floor=_floor(old, new, metric),
            suite=self.suite,
            on_cpu=on_host or new.device.kind == "cpu",
            same_kernels=comparable.same_kernels(old, new),
            same_commands=self.may_end_early and comparable.same_commands(old, new),
            identical=is_device_work(metric) and comparable.same_work(old, new),
            excused=_NO_SIGN * getattr(old.metrics.get("host_time"), "median", 0) * is_noisy,
        )

    def judge(self, metric: str, limit: float, extra_floor: float = 0.0) -> Judgement:
        old, new = self.old, self.new
        if why := comparable.obstacle(old, new, metric):
            return reason("unlike", why=why).judgement(metric)
        for side, record in (("this run", new), ("the baseline", old)):
            if not watched.has(record, metric):
                return reason("not-measured", side=side, metric=metric).judgement(metric)
        before, after = (exact.exact_range(side, metric) for side in (old, new))
        if not (before and after):
            asked = self.question(metric, limit)
            if found := self.statistics(replace(asked, floor=asked.floor + extra_floor)):
                return found
            # A number that is not always above zero has no ratio, so its range is judged.
            a, b = ((side.metrics | side.counters).get(metric) for side in (old, new))
            if a is None or b is None:
                return reason("not-measured", side="the baseline", metric=metric).judgement(metric)
            before, after = (a.min, a.median, a.max), (b.min, b.median, b.max)
        found = exact.compare_ranges(metric, before, after, limit)
        if found.verdict == "slower" and not self.is_confirmed:
            return reason("too-few-processes", needed="3 processes").overrule(found)
        return found

    def time_saved(self, found: Judgement) -> float:
        return (found.old or 0) / self.speedup - (found.new or 0)

    def gain(self, metric: str, floor: float = 0.0) -> Gain:
        """How far a noisy time has fallen, though nothing is known to have changed in it."""
        found = self.judge(metric, 0, floor)
        is_likely = (found.change or 0) < -_CLEAR_FALL if found.high is None else found.high < 0
        fall = max(-growth(found) - floor, 0)
        return Gain(fall * (found.verdict == "faster"), fall * is_likely)

    @property
    def host_noise(self) -> float:
        """An empty launch's time. Beside another user of the device a launch waits for its time
        slice, and so does each wait in the call. A wait that the change has added is its own."""
        sides = old, new = self.old, self.new
        is_same = comparable.same_work(old, new) or comparable.same_launches(old, new)
        pause = _PAUSE if new.subject == "test" and is_same else 0
        before, after = (side.floor.get("host_time", 0.0) for side in sides)
        waits = min((side.counts["waits"] for side in sides if "waits" in side.counts), default=0)
        return max(before, after, pause) + waits * time_slice(before, after)

    @property
    def empty_kernel(self) -> float:
        return max(side.floor.get("device_time", 0.0) for side in (self.old, self.new))

    def named(self, metric: str, limit: float) -> list[Judgement]:
        return [self.judge(metric, limit)]

    def device_time(self, limit: float) -> Judgement:
        if comparable.same_clock(self.old, self.new):
            return self.judge("device_time", limit)
        return self.judge("host_time", limit, self.host_noise)

    def whole_call(self, limit: float) -> WholeCall | None:
        if "kernels" in self.new.settings or not comparable.same_clock(self.old, self.new):
            return None
        found = self.judge("host_time", limit, self.host_noise)
        return WholeCall(found, self.time_saved(found), self.host_noise)

    def host_times(self, limit: float) -> Iterator[tuple[Judgement, float]]:
        # The device's part of the host's time has had its verdict, with the help of CPU time.
        on_device = growth(self.statistics(Question(metric="device_time", limit=limit)))
        yield self.judge("host_time", limit, self.host_noise + max(on_device, 0)), on_device

    def looped_kernels(self) -> list[str]:
        """Bigger batches are fewer launches too, but their size or their arguments differ."""
        old, new = self.old, self.new
        is_timed_loop = "launches" in old.count_ranges or "launches" in new.count_ranges

        def is_looped(name: str) -> bool:
            before, after = old.kernels[name], new.kernels[name]
            same_arguments = after.arguments is not None and before.arguments == after.arguments
            is_large = (after.time or 0) >= _LARGE_SHARE * new.metrics["device_time"].median
            is_fewer = after.launches < before.launches and before.global_size == after.global_size
            return is_large and is_fewer and (same_arguments or is_timed_loop)

        return [*filter(is_looped, self._timed_kernels())]

    def changed_kernels(self) -> dict[str, float]:
        changed = (n for n in self._timed_kernels() if causes.has_changed(self.old, self.new, n))
        return {name: self.old.kernels[name].time or 0 for name in changed}

    def kernel_time(self, name: str, limit: float, allowed: float, least: float) -> Judgement:
        before, after = self.old.kernels[name], self.new.kernels[name]
        most = ((before.time or 0) + max(allowed, least)) / after.launches
        return self.judge(KERNEL_PREFIX + name, limit, max(most - (before.per_launch or 0), 0))

    def gain_beside(self, name: str) -> Gain:
        old, new = self.old, self.new
        both, changed = self._timed_kernels(), self.changed_kernels()
        counted, gains = 0.0, [self.gain(HOST_WORK, self.host_noise)]
        for other in (old.kernels.keys() | new.kernels.keys()) - {name}:
            before, after = (side.kernels.get(other) for side in (old, new))
            if before and after and before.launches == after.launches and other in both:
                metric, launches = KERNEL_PREFIX + other, after.launches
                if other in changed:
                    counted -= launches * growth(self.judge(metric, 0))
                else:
                    gains.append(Gain(*(launches * fall for fall in self.gain(metric))))
            else:
                counted += ((before and before.time) or 0) - ((after and after.time) or 0)
        if exact.changed_counts(old, new).keys() & causes.TRANSFER_COUNTS:
            for side, sign in ((old, 1), (new, -1)):
                counted += sign * getattr(side.metrics.get("transfer_time"), "median", 0)
        else:
            gains.append(self.gain("transfer_time"))
        return Gain(*(max(counted, 0) + sum(falls) for falls in zip(*gains, strict=True)))

    def _timed_kernels(self) -> list[str]:
        old, new = self.old, self.new
        both = old.kernels.keys() & new.kernels.keys() if comparable.same_clock(old, new) else ()
        return sorted(name for name in both if old.kernels[name].time and new.kernels[name].time)


def _floor(old: Record, new: Record, metric: str) -> float:
    """The difference that the way of timing can make by itself."""
    if unit_of(metric) != "s":
        return 0.0
    floor = max(old.resolution, new.resolution)
    if new.subject == "test":
        # Its resolution is the sum over its commands. Their errors partly cancel, and a command
        # that only one side has is a change, not noise.
        floor = max(side.resolution / _commands(side) for side in (old, new))
        if not metric.startswith(KERNEL_PREFIX):
            floor *= math.sqrt(min(_commands(old), _commands(new)))
    if old.method != new.method:
        clock = "device_time" if is_device_work(metric) else "host_time"
        commands = 1 if metric.startswith(KERNEL_PREFIX) else _commands(new)
        floor += commands * max(side.floor.get(clock, 0.0) for side in (old, new))
    return floor


def _commands(record: Record) -> int:
    return max((record.launches or 0) + sum(record.transfers.values()), 1)
