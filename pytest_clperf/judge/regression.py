"""One measurement against its counterpart: what one limit watches, and the overall verdict."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

from pytest_clperf.judge import comparable, exact, target, watched
from pytest_clperf.judge.causes import causes
from pytest_clperf.judge.reasons import reason
from pytest_clperf.judge.verdict import Question, time_slice
from pytest_clperf.model.metrics import (
    COST,
    COUNTS,
    HEADLINE,
    KERNEL_PREFIX,
    METRICS,
    SIMULATED_PREFIX,
    is_device_work,
    unit_of,
)
from pytest_clperf.model.records import WORST_FIRST, Judgement, Record
from pytest_clperf.model.units import format_change

Rule = Callable[[Question], Judgement | None]
"""Judges one noisy metric, against saved processes or in pairs. None if it lacks the readings."""

LEAST_HOST_LIMIT = 0.25
_LARGE_SHARE = 0.05
_WAKE_UP = 0.5e-3
"""A thread that has slept through a long kernel can take this long to run again."""


@dataclass(frozen=True)
class Sides:
    """Two comparable records, and the rule that weighs their noisy numbers."""

    old: Record
    new: Record
    rule: Rule
    suite: int = 1
    is_confirmed: bool = True
    """Enough processes have been seen to know whether a count varies between them."""
    may_end_early: bool = True
    speedup: float = 1.0
    """The factor by which this run's host is faster than the baseline's."""

    def saving(self, found: Judgement) -> float:
        """The host's time that the change has saved, and not the machine."""
        return (found.old or 0) / self.speedup - (found.new or 0)

    def question(self, metric: str, limit: float) -> Question:
        old, new = self.old, self.new
        on_host = metric in METRICS and METRICS[metric].source == "host"
        return Question(
            metric=metric,
            limit=limit,
            floor=_floor(old, new, metric),
            suite=self.suite,
            on_cpu=on_host or new.device.kind == "cpu",
            same_kernels=comparable.same_kernels(old, new),
            same_commands=self.may_end_early and comparable.same_commands(old, new),
            identical=is_device_work(metric) and comparable.same_work(old, new),
        )

    def judge(self, metric: str, limit: float, extra_floor: float = 0.0) -> Judgement:
        old, new = self.old, self.new
        if metric.startswith(SIMULATED_PREFIX) or (new.target and metric.startswith(KERNEL_PREFIX)):
            return target.judge(old, new, metric, limit)
        if why := comparable.obstacle(old, new, metric):
            return reason("unlike", why=why).judgement(metric)
        for side, record in (("this run", new), ("the baseline", old)):
            if not watched.has(record, metric):
                return reason("not-measured", side=side, metric=metric).judgement(metric)
        before, after = (exact.exact_range(side, metric) for side in (old, new))
        if not (before and after):
            asked = self.question(metric, limit)
            if found := self.rule(replace(asked, floor=asked.floor + extra_floor)):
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


def compare(sides: Sides, origin: str) -> Judgement:
    """The worst of the verdicts on the watched metrics, with whatever else has changed."""
    old, new = sides.old, sides.new
    limits = watched.named(old, new)
    found = [each for metric, limit in limits.items() for each in _named(sides, metric, limit)]
    if HEADLINE in new.max_regression:
        whole = (_for_target if new.target else _one_limit)(sides, new.max_regression[HEADLINE])
        found = [each for each in whole if each.metric not in limits] + found
    nothing = reason("not-measured", side="the baseline", metric="watched count").judgement()
    worst, *others = sorted(found or [nothing], key=_importance)
    unmentioned = ("ok", "inconclusive") if worst.verdict == "slower" else ("ok",)
    also = [
        f"also {each.verdict}: {each.metric}"
        + (f", by {format_change(each.change)}" if each.change is not None else "")
        + ("" if each.verdict in ("slower", "faster") else f": {each.reason}")
        for each in others
        if each.verdict not in unmentioned and not (each.metric in COUNTS and each.new is not None)
    ]
    explained = worst
    if worst.verdict == "slower" and worst.metric in COUNTS:  # a time shows what the count costs
        times = (each for each in found if unit_of(each.metric or "") == "s")
        grown = (replace(e, verdict="slower") for e in times if (e.change or 0) > (e.limit or 0))
        explained = min(grown, key=_importance, default=worst)
    if worst.code == "timer-noise":  # a ratio of noise is no change
        worst = replace(worst, change=None, low=None, high=None)
    worst = replace(
        worst,
        baseline=origin,
        causes=(*causes(old, new, explained), *also, *watched.not_compared(old, new)),
        old_samples=old.samples_of(worst.metric),
    )
    return target.with_lines(worst, old, new)


def _named(sides: Sides, metric: str, limit: float) -> list[Judgement]:
    """With a target, the time of kernels on this device is taken out of a metric that holds it."""
    if not (sides.new.target and sides.new.kernels):
        return [sides.judge(metric, limit)]
    if metric == "host_time":
        return [sides.judge(COST, limit), sides.judge("outside_kernels", limit, _waking(sides))]
    if metric in ("device_time", "span"):
        return [sides.judge(COST, limit), *_transfers(sides, limit)]
    return [sides.judge(COST if metric == "kernel_time" else metric, limit)]


def _for_target(sides: Sides, limit: float) -> list[Judgement]:
    """The same rule, with the kernels' estimated cost in place of their time."""
    old, new = sides.old, sides.new
    if old.device.key == new.device.key and not (old.kernels or new.kernels):
        return _one_limit(sides, limit)
    cost = sides.judge(COST, limit)
    if watched.why_only_simulated(old, new):
        return [cost]
    waking = _waking(sides)
    rest = sides.judge("outside_kernels", max(limit, LEAST_HOST_LIMIT), waking)
    saved = sides.saving(rest) - waking - _growth(cost)
    if cost.verdict in ("slower", "inconclusive") and saved > limit * (rest.old or 0) > 0:
        why = f"{format_change(cost.change or 0)} (simulated)"
        code = "moved-to-device" if rest.verdict == "faster" else "maybe-moved"
        return [reason(code, change=why).overrule(rest)]
    if cost.verdict == "faster" and _growth(rest) > waking + limit * (rest.old or 0):
        cost = reason("host-slower", change=format_change(rest.change or 0)).overrule(cost)
    is_edited = old.subject == "test" and old.source != new.source
    is_past = _is_past(rest) and _growth(rest) > waking and not is_edited
    is_faster = rest.verdict == "faster" and cost.verdict == "ok"
    return [cost, *_transfers(sides, limit), *[rest] * (is_past or is_faster)]


def _transfers(sides: Sides, limit: float) -> list[Judgement]:
    """They count once they add the limit's share to the target's whole device time."""
    old, new = sides.old, sides.new
    if watched.why_only_simulated(old, new) or not all(
        "transfer_time" in side.metrics for side in (old, new)
    ):
        return []
    floor = limit * sum(each.cost for each in old.simulations.values()) + _empty_launch(old, new)
    found = sides.judge("transfer_time", limit, floor)
    has_changed = any(name.startswith("bytes_") for name in exact.changed_counts(old, new))
    is_open = has_changed and found.verdict != "ok"
    return [found] if is_open or (_is_past(found) and _growth(found) > floor) else []


def _waking(sides: Sides) -> float:
    """How much of the time outside kernels can still depend on how long the kernels take."""
    old, new = sides.old, sides.new
    in_kernels = (sum(k.time or 0 for k in side.kernels.values()) for side in (old, new))
    waits = max(side.counts.get("waits", 0) for side in (old, new)) + 1
    return _empty_launch(old, new) + min(max(in_kernels), waits * _WAKE_UP)


def _one_limit(sides: Sides, limit: float) -> list[Judgement]:
    """The rule of docs/verdicts.md, for a callable, a program and a whole test alike."""
    old, new = sides.old, sides.new
    launch = _empty_launch(old, new)
    if not comparable.same_clock(old, new):
        return [sides.judge("host_time", limit, launch)]
    device = sides.judge("device_time", limit)
    kernels = [sides.judge(KERNEL_PREFIX + name, limit) for name in _looped_kernels(old, new)]
    found = [device, *(k for k in kernels if _is_past(k) and device.verdict != "faster")]
    if "kernels" in new.settings:
        return found
    whole = sides.judge("host_time", limit, launch)
    if _is_past(device) and sides.saving(whole) > max(limit * (whole.new or 0), launch):
        code = "moved-to-device" if whole.verdict == "faster" else "maybe-moved"
        return [reason(code, change=format_change(device.change or 0)).overrule(whole)]
    if device.verdict == "faster" and (whole.change or 0) > limit:
        found[0] = reason("host-slower", change=format_change(whole.change or 0)).overrule(device)
    if old.subject == "test" and old.source != new.source:
        return found  # an edited test may check more, which is no slowdown of the code
    # The device's part of the host's time has had its verdict, with the help of CPU time.
    on_device = _growth(sides.rule(Question(metric="device_time", limit=limit)))
    host = sides.judge("host_time", max(limit, LEAST_HOST_LIMIT), launch + max(on_device, 0))
    is_near = _is_past(host, share=0.5) and _growth(host) > launch + max(on_device, 0)
    is_faster = host.verdict == "faster" and _growth(host) < min(on_device, 0) - launch
    return [*found, host] if is_near or is_faster else found


def _growth(found: Judgement | None) -> float:
    return (found.new or 0) - (found.old or 0) if found else 0.0


def _is_past(found: Judgement, share: float = 1) -> bool:
    """Whether it is slower, or may be and reads past that `share` of the limit."""
    return found.verdict != "ok" and (found.change or 0) > share * (found.limit or 0)


def _looped_kernels(old: Record, new: Record) -> Iterator[str]:
    """Where a program loops for a fixed time, a slower kernel shows only as fewer launches.

    Bigger batches are fewer launches too, but their size or their arguments differ.
    """
    is_timed_loop = "launches" in old.count_ranges or "launches" in new.count_ranges
    for name in new.kernels.keys() & old.kernels.keys():
        before, after = old.kernels[name], new.kernels[name]
        same_arguments = after.arguments is not None and before.arguments == after.arguments
        is_large = (after.time or 0) >= _LARGE_SHARE * new.metrics["device_time"].median
        is_fewer = after.launches < before.launches and before.global_size == after.global_size
        if is_large and is_fewer and (same_arguments or is_timed_loop):
            yield name


def _empty_launch(old: Record, new: Record) -> float:
    """The host's time for an empty launch. Beside another user of the device a launch waits for its
    time slice, and so does each wait in the call. A wait that the change has added is its own."""
    before, after = (side.floor.get("host_time", 0.0) for side in (old, new))
    waits = min((side.counts["waits"] for side in (old, new) if "waits" in side.counts), default=0)
    return max(before, after) + waits * time_slice(before, after)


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


def _importance(each: Judgement) -> tuple[int, bool, float]:
    """Times come before counts. The host's includes the device's, so it leads only where it
    changed by twice as much. Of two that are in doubt, the one further past its limit leads."""
    is_time = unit_of(each.metric or "") == "s"
    if each.metric == COST:  # what more processes could still decide comes first
        return WORST_FIRST.index(each.verdict), each.verdict == "inconclusive", -math.inf
    excess = max(_growth(each) - (each.limit or 0) * (each.old or 0), 0)
    sizes = {"slower": abs(_growth(each)), "faster": abs(_growth(each)), "inconclusive": excess}
    size = sizes.get(each.verdict, 0) if is_time else 0
    weight = {"device_time": 1, "host_time": 0.5}.get(each.metric or "", 0.25)
    return WORST_FIRST.index(each.verdict), not is_time, -size * weight
