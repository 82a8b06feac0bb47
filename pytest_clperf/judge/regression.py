"""One measurement against its counterpart: which metrics are watched, and the overall verdict."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import replace
from fnmatch import fnmatchcase

from pytest_clperf.judge import comparable, exact
from pytest_clperf.judge.causes import causes
from pytest_clperf.judge.verdict import NOISE_AT_MOST, Question
from pytest_clperf.model.metrics import (
    ALL_COUNTS,
    COUNTS,
    HEADLINE,
    KERNEL_PREFIX,
    is_device_work,
    unit_of,
)
from pytest_clperf.model.records import WORST_FIRST, Check, Judgement, Record
from pytest_clperf.model.units import format_change, some_of

Rule = Callable[[Question], Judgement]
"""Judges one noisy metric: against saved processes, or in pairs."""

_TRIPLED = 2.0
_LARGE_SHARE = 0.05
_TOO_SHORT = "the test is too short to hold its time to the limit, so its counts are watched too"
IDENTICAL = "the device's work is identical: the same binaries, geometry, arguments and data"


def compare(old: Record, new: Record, rule: Rule, origin: str, suite: int) -> Judgement:
    """The worst of the verdicts on the watched metrics, with whatever else has changed."""
    if reason := comparable.obstacle(old, new):
        return Judgement("incomparable", reason, baseline=origin)

    def judge(metric: str, limit: float) -> Judgement:
        return _compare_metric(old, new, question(old, new, metric, limit, suite), rule)

    limits = watched(old, new)
    found = [judge(metric, limit) for metric, limit in limits.items()]
    found = found or [Judgement("incomparable", "the baseline has none of the watched counts")]
    if _watches_whole_call(new) and "host_time" not in limits:
        found = _with_host_time(found, old, new, judge)
    worst, *others = sorted(found, key=_importance)
    if _too_short(old, new) and (worst.verdict != "slower" or worst.metric in COUNTS):
        worst = replace(worst, reason=f"{worst.reason}; {_TOO_SHORT}")
    unmentioned = ("ok", "inconclusive") if worst.verdict == "slower" else ("ok",)
    also = [
        f"also {each.verdict}: {each.metric}"
        + (f", by {format_change(each.change)}" if each.change is not None else "")
        + ("" if each.verdict == "slower" else f": {each.reason}")
        for each in others
        if each.verdict not in unmentioned and each.metric not in COUNTS
    ]
    # Where a count decides, the time that grew most still shows what it costs.
    times = (each for each in found if unit_of(each.metric or "") == "s")
    grown = (replace(e, verdict="slower") for e in times if (e.change or 0) > (e.limit or 0))
    explained = worst
    if worst.verdict == "slower" and worst.metric in COUNTS:
        explained = min(grown, key=_importance, default=worst)
    return replace(
        worst,
        baseline=origin,
        causes=(*causes(old, new, explained), *also, *_not_compared(old, new, limits)),
        old_samples=old.samples_of(worst.metric),
    )


def question(old: Record, new: Record, metric: str, limit: float, suite: int) -> Question:
    return Question(
        metric=metric,
        limit=limit,
        floor=max(_floor(old, metric), _floor(new, metric)),
        suite=suite,
        on_cpu=new.device.kind == "cpu",
        same_kernels=comparable.same_kernels(old, new),
    )


def _floor(record: Record, metric: str) -> float:
    """A test's resolution is the sum over its commands, and a kernel's metric is per launch."""
    if metric.startswith(KERNEL_PREFIX) and record.subject == "test":
        return record.resolution / max((record.launches or 0) + sum(record.transfers.values()), 1)
    return record.resolution if unit_of(metric) == "s" else 0.0


def _too_short(old: Record, new: Record) -> bool:
    """Whether timer noise alone could take a test past its single limit."""
    if new.subject != "test" or HEADLINE not in new.max_regression:
        return False
    return old.resolution > new.max_regression[HEADLINE] * old.metrics[old.headline].median


def watched(old: Record, new: Record) -> dict[str, float]:
    """The limit on each metric to compare. A name that is given outright beats a group's."""
    limits: dict[str, float] = {}
    given = new.max_regression
    for name in sorted(given, key=lambda name: (_rank(name), -given[name])):
        for metric in _expanded(name, old, new):
            if metric == "device_time" and metric in new.metrics and not _alike(old, new):
                metric = "host_time"  # the one time that every way of measuring shares
            limits[metric] = given[name]
    return limits


def _rank(name: str) -> int:
    if name == HEADLINE:
        return 0
    return 1 if name == ALL_COUNTS or set(name) & set("*?[") else 2


def _expanded(name: str, old: Record, new: Record) -> list[str]:
    if name == ALL_COUNTS:
        both = (n for n in COUNTS if old.count_range(n) and new.count_range(n))
        return [n for n in both if not comparable.obstacle(old, new, n)]
    if name.startswith(KERNEL_PREFIX):
        pattern = name.removeprefix(KERNEL_PREFIX)
        return [KERNEL_PREFIX + k for k in new.kernels if fnmatchcase(k, pattern)] or [name]
    if name in COUNTS and name not in new.counters and not old.counts and name != "launches":
        return []
    if name != HEADLINE:
        return [name]
    if new.subject == "callable" or not _alike(old, new):
        return [new.headline]
    whole = new.metrics[new.headline].median
    large = (n for n, k in new.kernels.items() if (k.time or 0) >= _LARGE_SHARE * whole)
    counts = _expanded(ALL_COUNTS, old, new) if _too_short(old, new) else []
    return [new.headline, *(KERNEL_PREFIX + n for n in large if n in old.kernels), *counts]


def _alike(old: Record, new: Record) -> bool:
    return old.headline == new.headline and not comparable.obstacle(old, new, "device_time")


def has(record: Record, metric: str) -> bool:
    if metric.startswith(KERNEL_PREFIX):
        pattern = metric.removeprefix(KERNEL_PREFIX)
        return any(fnmatchcase(name, pattern) and k.time for name, k in record.kernels.items())
    if metric == ALL_COUNTS:
        return bool(record.counts)
    known = record.metrics.keys() | record.counters.keys() | {HEADLINE}
    return metric in known or record.count_range(metric) is not None


def unmeasured(record: Record) -> list[Check]:
    """A failing check for each metric that `max_regression` names and the record lacks."""

    def why(name: str) -> str:
        if name.startswith(KERNEL_PREFIX) and "kernel_time" in record.metrics:
            return f"no kernel matches. The call launches {some_of(list(record.kernels), 12)}"
        name = "kernel_time" if name.startswith(KERNEL_PREFIX) else name
        return record.absent.get("launches" if name == ALL_COUNTS else name, "it was not measured")

    return [
        Check("max_regression", "unmeasured", f"max_regression on {n} cannot be checked: {why(n)}")
        for n in record.max_regression
        if not has(record, n)
    ]


def _compare_metric(old: Record, new: Record, asked: Question, rule: Rule) -> Judgement:
    metric = asked.metric
    if reason := comparable.obstacle(old, new, metric):
        return Judgement("incomparable", reason, metric)
    for side, record in (("this run", new), ("the baseline", old)):
        if not has(record, metric):
            return Judgement("incomparable", f"{side} has no {metric}", metric)
    before, after = (exact.exact_range(side, metric) for side in (old, new))
    if before and after:
        return exact.compare_ranges(metric, before, after, asked.limit)
    found = rule(asked)
    provable = is_device_work(metric) and comparable.same_work(old, new)
    # A change beyond all noise means that the digest has missed something.
    if provable and found.change is not None and found.change < NOISE_AT_MOST - 1:
        return replace(found, verdict="ok", reason=IDENTICAL)
    return found


def compare_without_ratio(old: Record, new: Record, asked: Question) -> Judgement:
    """A number that is not always above zero is judged by its range."""
    metric = asked.metric
    before, after = ((side.metrics | side.counters).get(metric) for side in (old, new))
    if before is None or after is None:
        return Judgement("incomparable", f"the baseline has no {metric} for each process", metric)
    ranges = ((each.min, each.median, each.max) for each in (before, after))
    return exact.compare_ranges(metric, next(ranges), next(ranges), asked.limit)


def _watches_whole_call(new: Record) -> bool:
    whole = new.subject == "callable" and "kernels" not in new.settings
    return whole and HEADLINE in new.max_regression


def _with_host_time(
    found: list[Judgement], old: Record, new: Record, judge: Callable[[str, float], Judgement]
) -> list[Judgement]:
    """Host time is noisy, so it fails a call only if a count changed too, or if it has tripled."""
    limit = new.max_regression[HEADLINE]
    if changed := exact.changed_counts(old, new):
        bound, why = limit, f"{some_of(list(changed), 3)} changed, so host_time is watched too"
    else:
        bound, why = max(limit, _TRIPLED), "no count changed, so host_time has a wider limit"
    host = judge("host_time", bound)
    host = replace(host, reason=f"{why}: {host.reason}")
    change = host.change or 0
    if change > limit:
        reason = f"the device is faster, but host_time changed by {format_change(change)}"
        found = [
            replace(each, verdict="ok", reason=reason) if each.verdict == "faster" else each
            for each in found
        ]
    return [*found, host] if change > bound and host.verdict != "ok" else found


def _importance(each: Judgement) -> tuple[int, bool, float]:
    """Times come before counts. The host's includes the device's, so it leads only where it grew
    by twice as much."""
    is_time = unit_of(each.metric or "") == "s"
    growth = (each.new or 0) - (each.old or 0) if each.verdict == "slower" and is_time else 0
    weight = {"device_time": 1, "host_time": 0.5}.get(each.metric or "", 0.25)
    return WORST_FIRST.index(each.verdict), not is_time, -growth * weight


def _not_compared(old: Record, new: Record, limits: dict[str, float]) -> Iterator[str]:
    given = new.max_regression
    asked = [n for n in COUNTS if n not in limits and (ALL_COUNTS in given or n in given)]
    if new.counts and not old.counts and (asked or HEADLINE in given):
        yield "counts were not compared: the baseline has none. Save a new one"
    elif asked:
        why = new.absent.get(asked[0]) or comparable.obstacle(old, new, asked[0])
        yield f"{', '.join(asked)} not compared: {why or 'the baseline has no such count'}"
    if given.keys() & {HEADLINE, "device_time"} and "host_time" in limits and not _alike(old, new):
        why = comparable.obstacle(old, new, "device_time") or "only one side has it"
        if "device_time" in (old.headline, new.headline):
            yield f"host_time was compared in place of device_time: {why}"
