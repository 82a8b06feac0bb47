"""Absolute limits."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

from pytest_clperf.config import quantities
from pytest_clperf.config.settings import Limit
from pytest_clperf.judge.saved import NOISE_AT_MOST
from pytest_clperf.model.records import Check, Record

_RATES = {"min_bandwidth": ("bytes", "B"), "min_flop_rate": ("flops", "FLOP")}


def check(budget: Limit, record: Record) -> Check:
    value, what, show = _reading(budget, record)
    limit = f"{budget.name} = {show(budget.bound)}"
    if isinstance(value, str):
        return Check(budget.name, "unmeasured", f"{limit} cannot be checked: {value}")
    is_minimum = budget.keyword in _RATES
    if value >= budget.bound if is_minimum else value <= budget.bound:
        return Check(budget.name, "held", f"{what} {show(value)}, within {limit}")
    message = f"{what} {show(value)}, {'under' if is_minimum else 'over'} the limit {limit}"
    if record.capture == "bracket" and budget.keyword in ("max_device_time", *_RATES):
        message += " (from a bracket, which includes the host's gaps)"
    miss = budget.bound / value if is_minimum else value / (budget.bound or 1)
    if budget.keyword not in ("max_launches", "max_counters") and miss <= record.throttling:
        return Check(budget.name, "inconclusive", f"{message}, but the GPU was throttled")
    if miss < NOISE_AT_MOST and _could_be_contention(budget, record):
        message += ", but the quickest call is within it, and a CPU's cores are shared"
        return Check(budget.name, "inconclusive", message)
    return Check(budget.name, "broken", message, miss)


def _could_be_contention(budget: Limit, record: Record) -> bool:
    """A runtime's threads can share one core for most of a process, and in most processes."""
    return (
        record.device.kind == "cpu"
        and budget.keyword in ("max_device_time", "max_host_time", *_RATES)
        and budget.stat == "median"
        and check(replace(budget, stat="min"), record).state == "held"
    )


def needs_confirming(first: Check) -> bool:
    """A count of launches is exact. Every other reading can be noise."""
    return first.state == "broken" and first.keyword != "max_launches"


def is_near_miss(check: Check) -> bool:
    """Whether a spell of slow processes could have broken the limit by this much."""
    return needs_confirming(check) and check.miss is not None and 1 <= check.miss < NOISE_AT_MOST


def confirm(first: Check, again: Sequence[Check]) -> Check:
    """A broken limit stays broken only if every process that measured it again agrees."""
    if held := next((each for each in again if each.state in ("held", "inconclusive")), None):
        message = f"{first.message}; but in a fresh process {held.message}"
        return Check(first.keyword, "inconclusive", message)
    if not again:
        return first
    confirmed = quantities.format_tally(len(again), "fresh process")
    miss = min((each.miss for each in (first, *again) if each.miss is not None), default=None)
    return replace(first, message=f"{first.message} (confirmed in {confirmed})", miss=miss)


def _reading(budget: Limit, record: Record) -> tuple[float | str, str, Callable[[float], str]]:
    """The value or the reason for its absence, what to call it, and how to print it."""
    stat = budget.stat
    if budget.keyword == "max_launches":
        count = record.most_launches if stat in ("max", "p95") else record.launches
        return (
            record.absent["launches"] if count is None else count,
            "launches per call:",
            quantities.format_count,
        )
    if budget.counter is not None:
        summary = record.counters.get(budget.counter)
        reading = getattr(summary, stat) if summary else "no counters= reads that counter"
        return reading, f"counter {budget.counter} ({stat}) is", quantities.format_count
    metric = "device_time" if budget.keyword in _RATES else budget.keyword.removeprefix("max_")
    summary = record.metrics.get(metric)
    time = getattr(summary, stat) if summary else f"no {metric}: {record.absent[metric]}"
    if budget.keyword not in _RATES:
        return time, f"{metric} ({stat}) is", quantities.format_duration
    work, unit = _RATES[budget.keyword]
    if work not in record.rates:
        time = f"the work is not declared. Pass {work}= to measure() or to the marker"
    return (
        time if isinstance(time, str) else record.rates[work].work / time,
        f"{budget.keyword.removeprefix('min_')} (at the {stat} time) is",
        partial(quantities.format_rate, unit=unit),
    )
