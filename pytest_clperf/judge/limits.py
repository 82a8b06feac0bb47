"""Absolute limits."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from pytest_clperf.config.settings import Limit
from pytest_clperf.judge import watched
from pytest_clperf.judge.verdict import lasting_noise
from pytest_clperf.model.metrics import HOST_WORK, METRICS, SIMULATED_PREFIX, TOTAL, MetricInfo
from pytest_clperf.model.records import Check, Record
from pytest_clperf.model.units import format_count, format_metric, format_tally

_COUNTER = MetricInfo("counter", "", "host")
_BY_COMPILER = {"registers": "registers", "private_memory": "spilled_bytes"}


def check(limit: Limit, record: Record) -> Check:
    row = _row(limit)
    value, what = _reading(limit, row, record)
    bound = f"{limit.name} = {_shown(row, limit.bound)}"
    if record.target and record.launches is not None and (row.work or row.name == "device_time"):
        why = f"this device's time is not {record.target}'s. max_simulated limits the estimate"
        return Check(limit.name, "inconclusive", f"{bound} was not checked: {why}")
    if isinstance(value, str):
        return Check(limit.name, "unmeasured", f"{bound} cannot be checked: {value}")
    reading = f"{what} {_shown(row, value)}"
    is_least = limit.keyword.startswith("min_")
    if value >= limit.bound if is_least else value <= limit.bound:
        return Check(limit.name, "held", f"{reading}, within {bound}")
    message = f"{reading}, {'under' if is_least else 'over'} the limit {bound}"
    if row.is_exact:
        return Check(limit.name, "broken", message)
    of_the_work = row.lower_is_worse or row.name in ("device_time", "host_time")
    if record.capture == "bracket" and of_the_work and row.source != "host":
        message += " (from a bracket, which includes the host's gaps)"
    miss = limit.bound / value if row.lower_is_worse else value / (limit.bound or 1)
    if row is not _COUNTER and 1 < miss <= record.throttling:
        return Check(limit.name, "inconclusive", f"{message}, but the GPU was throttled")
    # A CPU runtime's threads can share one core for most of a process, and in most processes.
    doubtful = of_the_work and record.device.kind == "cpu" and limit.stat == "median"
    if (
        doubtful
        and miss < lasting_noise(True)
        and not check(replace(limit, stat="min"), record).miss
    ):
        message += ", but the quickest call is within it, and a CPU's cores are shared"
        return Check(limit.name, "inconclusive", message)
    return Check(limit.name, "broken", message, miss)


def reads_simulation(limit: Limit) -> bool:
    return limit.keyword.endswith("_simulated") or limit.metric in _BY_COMPILER


def _row(limit: Limit) -> MetricInfo:
    if limit.keyword.endswith("_simulated"):
        return MetricInfo(SIMULATED_PREFIX + limit.metric, "", "kernel")
    return _COUNTER if limit.keyword == "max_counters" else METRICS[limit.metric]


def needs_confirming(first: Check) -> bool:
    return first.state == "broken" and first.miss is not None


def is_near_miss(check: Check, record: Record) -> bool:
    """Whether noise that lasts for several processes could have broken the limit by this much."""
    on_cpu = record.device.kind == "cpu" or check.keyword != "max_device_time"
    return needs_confirming(check) and 1 <= (check.miss or 0) < lasting_noise(on_cpu)


def confirm(first: Check, again: Sequence[Check]) -> Check:
    """A broken limit stays broken only if every process that measured it again agrees."""
    if held := next((other for other in again if other.state in ("held", "inconclusive")), None):
        message = f"{first.message}; but in a fresh process {held.message}"
        return Check(first.keyword, "inconclusive", message)
    if not again:
        return first
    confirmed = format_tally(len(again), "fresh process")
    miss = min(check.miss or 0 for check in (first, *again))
    return replace(first, message=f"{first.message} (confirmed in {confirmed})", miss=miss)


def _shown(row: MetricInfo, value: float) -> str:
    return format_count(value) if row is _COUNTER else format_metric(row.name, value)


def _reading(limit: Limit, row: MetricInfo, record: Record) -> tuple[float | str, str]:
    """The value or the reason for its absence, and what to call it."""
    name, stat = limit.metric, limit.stat
    if row is _COUNTER:
        summary = record.counters.get(name)
        reading = getattr(summary, stat) if summary else "no counters= reads that counter"
        return reading, f"counter {name} ({stat}) is"
    if row.source == "count":
        if (counted := record.count_range(name)) is None:
            return record.absent.get(name, "it was not counted"), ""
        least, usual, most = counted
        if least < most and (limit.keyword == "max_counts" or stat in ("max", "p95")):
            return most, f"{name} per call varies from {_shown(row, least)} to"
        return usual, f"{name} per call:"
    if limit.keyword.endswith("_simulated") or (record.target and name in _BY_COMPILER):
        return _simulated(_BY_COMPILER.get(name, name), limit.keyword.startswith("min_"), record)
    if row.source == "kernel":
        return _largest(name, record)
    metric = "device_time" if row.work else name
    if metric == "host_time" and record.target and HOST_WORK in record.metrics:
        metric = HOST_WORK
    summary = record.metrics.get(metric)
    time = getattr(summary, stat) if summary else f"no {metric}: {record.absent[metric]}"
    if row.work is None:
        return time, f"{metric} ({stat}) is"
    if row.work not in record.rates:
        return f"the work is not declared. Pass {row.work}= to measure() or to the marker", ""
    rate = time if isinstance(time, str) else record.rates[row.work].work / time
    return rate, f"{name} (at the {stat} time) is"


def _simulated(number: str, least: bool, record: Record) -> tuple[float | str, str]:
    metric = SIMULATED_PREFIX + number
    if metric == TOTAL and record.simulated_total is not None:
        return record.simulated_total, f"estimated total on {record.target} (simulated):"
    if metric == TOTAL or not (watched.has(record, metric) and record.simulations):
        return watched.why_not_simulated(record, metric), ""
    values = {name: getattr(kernel, number) for name, kernel in record.simulations.items()}
    name = (min if least else max)(values, key=values.__getitem__)
    what = "estimated cost" if number == "cost" else number.replace("_", " ")
    return values[name], f"{what} of kernel {name} on {record.target} (simulated):"


def _largest(fact: str, record: Record) -> tuple[float | str, str]:
    values = {name: getattr(kernel, fact) for name, kernel in record.kernels.items()}
    what = fact.replace("_", " ")
    if not values:
        return record.absent.get("launches", "the call launches no kernel"), ""
    if unknown := next((name for name, value in values.items() if value is None), None):
        return f"this driver does not tell the {what} of kernel {unknown}", ""
    name = max(values, key=values.__getitem__)
    return values[name], f"{what} of kernel {name}:"
