"""Where one call's time went, as the parts of a bar and the rows of small tables."""

from __future__ import annotations

from typing import NamedTuple

from pytest_clperf.model import units
from pytest_clperf.model.units import format_duration, format_percent
from pytest_clperf.model.metrics import TIME_METRICS
from pytest_clperf.model.records import Record
from pytest_clperf.report.rows import format_reading, is_upper_bound

_RATES = {"bytes": ("bandwidth", "B"), "flops": ("FLOP rate", "FLOP"), "items": ("items", "item")}


class Part(NamedTuple):
    kind: str
    name: str
    time: str
    """Empty where it was not measured."""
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
    phases.append(("rest", rest, host - sum(time for _, _, time in phases)))
    shown = [phase for phase in phases if phase[2] >= 1e-9]
    whole = sum(time for _, _, time in shown)
    return [Part(kind, name, format_duration(time), time / whole) for kind, name, time in shown]


def kernel_parts(record: Record) -> list[Part]:
    """The longest first."""
    whole = sum(kernel.time or 0.0 for kernel in record.kernels.values())
    return [
        Part(
            "kernel",
            name + (f" × {kernel.launches}" if kernel.launches > 1 else ""),
            format_duration(kernel.time) if kernel.time else "",
            (kernel.time or 0.0) / (whole or 1.0),
        )
        for name, kernel in sorted(record.kernels.items(), key=lambda item: -(item[1].time or 0.0))
    ]


def metric_rows(record: Record) -> list[tuple[str, list[str]]]:
    """Each metric and counter, with its minimum, median and 95th percentile."""
    times = {name: record.metrics[name] for name in TIME_METRICS if name in record.metrics}
    return [
        (
            name + (" (upper bound)" if is_upper_bound(name, record.capture) else ""),
            [format_reading(name, at, record.capture) for at in (s.min, s.median, s.p95)],
        )
        for name, s in (times | record.counters).items()
    ]


def absences(record: Record) -> dict[str, list[str]]:
    """For each reason, the metrics that it kept from being measured."""
    reasons: dict[str, list[str]] = {}
    for metric, reason in record.absent.items():
        reasons.setdefault(reason, []).append(metric)
    return reasons


def facts(record: Record) -> dict[str, str]:
    """Whatever else is known of the measurement."""
    judged, first = record.comparison, record.first_call
    found = {
        "baseline": judged.baseline if judged else "",
        "limit": format_percent(judged.limit) if judged and judged.limit is not None else "",
        "timed calls": str(record.metrics[record.headline].rounds),
        "processes": str(len(record.processes) or ""),
        "noise": "" if record.noise is None else f"±{format_percent(record.noise)}",
        "first call": format_duration(first) if first else "",
        "launches": "" if record.launches is None else str(record.launches),
        "overlap": format_percent(record.overlap) if record.overlap else "",
    }
    for work, (name, unit) in _RATES.items():
        if (rate := record.rates.get(work)) and rate.per_second:
            share = f" ({format_percent(rate.per_second / rate.peak)} of peak)" if rate.peak else ""
            bound = "≥ " if is_upper_bound(record.headline, record.capture) else ""
            found[name] = bound + units.format_rate(rate.per_second, unit) + share
    found |= {
        "capture": record.capture,
        "cache": record.cache,
        "build options": "; ".join(record.build_options),
    }
    return {name: value for name, value in found.items() if value}
