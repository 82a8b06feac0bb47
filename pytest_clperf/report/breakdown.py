"""One measurement in detail: where its time went, its kernels, counts, rates and counters."""

from __future__ import annotations

from dataclasses import replace
from typing import NamedTuple

from pytest_clperf.judge import exact
from pytest_clperf.model.estimates import estimate, headline
from pytest_clperf.model.metrics import COST, COUNTS, HOST_WORK, RATES, TIME_METRICS, TRANSFERS
from pytest_clperf.model.records import KernelSummary, Record, Summary
from pytest_clperf.model.units import format_count, format_duration, format_metric, format_percent
from pytest_clperf.report.rows import format_reading, is_upper_bound

_OF_THE_RUNNER = ("noise", "first call", "build time", "overlap", "primed", "cache")


class KernelRow(NamedTuple):
    """What was not measured is the empty string."""

    name: str
    launches: int
    time: str
    share: float
    """Of the time in all kernels."""
    figures: dict[str, str]
    """By the terminal's columns."""
    facts: str


class Part(NamedTuple):
    kind: str
    name: str
    time: str
    share: float


def host_phases(record: Record) -> list[Part]:
    """`host_time` in the order it passes. The parts are medians, so they only nearly add up."""
    times = {name: summary.median for name, summary in record.metrics.items()}
    host, device = times.get("host_time", 0.0), times.get("device_time")
    if device is None:
        phases = [("launch", "enqueueing", times.get("enqueue_time", 0.0))]
        rest = "waiting, device time included"
    elif record.capture == "bracket":
        phases, rest = [("kernel", "device (upper bound)", device)], "outside the bracket"
    else:
        if record.overlap or not times.keys() & {"kernel_time", "transfer_time"}:
            busy = [("kernel", "device: busy", device)]
        else:
            busy = [
                ("kernel", "device: kernels", times.get("kernel_time", 0.0)),
                ("transfer", "device: transfers", times.get("transfer_time", 0.0)),
            ]
        phases = [
            ("launch", "launch: queued until start", times.get("queue_delay", 0.0)),
            *busy,
            ("gap", "launch: gaps between commands", times.get("span", device) - device),
        ]
        rest = "launch: host code and completion"
    return _parts([*phases, ("rest", rest, host - sum(time for _, _, time in phases))])


def target_phases(record: Record) -> list[Part]:
    """The parts of the call's estimate. There are none unless the kernels' part is known."""
    if record.kernels and not estimate(record, COST):
        return []
    return _parts([
        ("kernel", "kernels", estimate(record, COST) or 0),
        ("transfer", "transfers, fills and copies", estimate(record, TRANSFERS) or 0),
        ("launch", "enqueueing and waiting", getattr(record.command_costs, "overhead", 0)),
    ])  # fmt: skip


def _parts(phases: list[tuple[str, str, float]]) -> list[Part]:
    shown = [phase for phase in phases if phase[2] >= 1e-9]
    whole = sum(time for _, _, time in shown)
    return [Part(kind, name, format_duration(time), time / whole) for kind, name, time in shown]


def kernel_rows(record: Record) -> list[KernelRow]:
    """The longest first."""
    kernels = {name: _as_shown(record, name) for name in record.kernels}
    whole = sum(kernel.time or 0.0 for kernel in kernels.values())
    rows = []
    for name, kernel in sorted(kernels.items(), key=lambda item: -(item[1].time or 0.0)):
        share = kernel.time / whole if kernel.time else 0.0
        queued, submitted = kernel.delays or (None, None)
        simulated = record.simulations.get(name) if record.target else None
        figures = {
            "per launch": _duration(kernel.per_launch),
            "share": f"{share:.1%}" if share else "",
            "QUEUED→SUBMIT": _duration(queued),
            "SUBMIT→START": _duration(submitted),
            "bound by": simulated.bound if simulated else "",
        }
        time, facts = _duration(kernel.time), _kernel_facts(kernel)
        rows.append(KernelRow(name, kernel.launches, time, share, figures, facts))
    return rows


def _as_shown(record: Record, name: str) -> KernelSummary:
    """With a target, its estimates take the place of the runner's times."""
    kernel, found = record.kernels[name], record.simulations.get(name)
    if not record.target:
        return kernel
    time, per_launch = (found.cost, found.cost / kernel.launches) if found else (None, None)
    return replace(kernel, time=time, per_launch=per_launch, delays=None)


def _duration(seconds: float | None) -> str:
    return "" if seconds is None else format_duration(seconds)


def _kernel_facts(kernel: KernelSummary) -> str:
    sizes = {name: getattr(kernel, name) for name in ("global_size", "local_size")}
    uses = {name: getattr(kernel, name) for name in ("registers", "private_memory", "local_memory")}
    found = {
        "per launch": _duration(kernel.per_launch if kernel.launches > 1 else None),
        "QUEUED→SUBMIT→START": " + ".join(map(format_duration, kernel.delays or ())),
        **{name: "×".join(map(str, size)) for name, size in sizes.items() if size},
        **{name: format_metric(name, use) for name, use in uses.items() if use is not None},
        "code": kernel.code,
        "build options": kernel.build_options,
    }
    return "; ".join(f"{name.replace('_', ' ')} {text}" for name, text in found.items() if text)


def metric_rows(record: Record) -> dict[str, list[str]]:
    """Each time's minimum, median and 95th percentile."""
    return {
        name + (" (upper bound)" if is_upper_bound(name, record.capture) else ""): [
            format_reading(name, at, record.capture) for at in (s.min, s.median, s.p95)
        ]
        for name in ([HOST_WORK] if record.target else TIME_METRICS)
        if (s := record.metrics.get(name))
    }


def counter_rows(record: Record) -> dict[str, list[str]]:
    return {
        name: [format_count(at) for at in (s.min, s.median, s.p95)]
        for name, s in record.counters.items()
    }


def describe_counter(name: str, counter: Summary) -> str:
    """Its median. A bare 0 would look like a counter that was never read."""
    if counter.median:
        return f"counter {name} = {format_count(counter.median)}"
    if counter.min == counter.max:
        return f"counter {name} read 0 in every call"
    return f"counter {name} varies from {format_count(counter.min)} to {format_count(counter.max)}"


def counts(record: Record) -> dict[str, str]:
    """Each count that was seen, with its range if it varies."""
    return {n: exact.describe(n, seen) for n in COUNTS if (seen := record.count_range(n))}


def rates(record: Record) -> dict[str, str]:
    """The peak is what the plugin's own kernel reached, on data too large for a cache. A rate can
    beat it, and then a share of it says nothing."""
    if record.target:
        time = headline(record)[1]
        return {
            row.name: f"≈ {format_metric(row.name, record.rates[work].work / time)}"
            for work, row in RATES.items()
            if time and work in record.rates
        }
    found = {}
    bound = "≥ " if is_upper_bound(record.headline, record.capture) else ""
    for work, row in RATES.items():
        if (rate := record.rates.get(work)) and rate.per_second:
            found[row.name] = bound + format_metric(row.name, rate.per_second)
            if rate.peak and rate.per_second <= rate.peak:
                found[row.name] += f" ({format_percent(rate.per_second / rate.peak)} of peak)"
    return found


def absences(record: Record) -> dict[str, list[str]]:
    """For each reason, the metrics that it kept from being measured."""
    reasons: dict[str, list[str]] = {}
    for metric, reason in record.absent.items():
        if not (record.target and metric in TIME_METRICS and metric != HOST_WORK):
            reasons.setdefault(reason, []).append(metric)
    return reasons


def facts(record: Record) -> dict[str, str]:
    """Whatever else is known of the measurement."""
    found = {
        "timed calls": str(record.metrics[record.headline].rounds),
        "processes": str(len(record.processes) or ""),
        "noise": "" if record.noise is None else f"±{format_percent(record.noise)}",
        "first call": _duration(record.first_call),
        "build time": _duration(record.build_time),
        "overlap": format_percent(record.overlap) if record.overlap else "",
        **rates(record),
        "capture": record.capture,
        "recorder": record.recorder,
        "primed": "yes" if record.primed else "no",
        "cache": record.cache,
        "build options": "; ".join(record.build_options),
    }
    left_out = _OF_THE_RUNNER if record.target else ()
    return {name: value for name, value in found.items() if value and name not in left_out}
