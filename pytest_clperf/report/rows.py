"""A run's measurements as every report lists them: worst first, with the same words."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass

from pytest_clperf.model import units
from pytest_clperf.model.metrics import TIME_METRICS
from pytest_clperf.model.records import DeviceInfo, Record, Run

MARKS = {
    "slower": "▲",
    "broken limit": "✕",
    "test failed": "✕",
    "inconclusive": "?",
    "incomparable": "≠",
    "new": "+",
    "faster": "▼",
    "ok": "✓",
    "measured": "•",
}
"""Every status, worst first, with the sign that tells it without colour."""
FAILING = ("slower", "broken limit", "test failed")
_RANKS = {status: rank for rank, status in enumerate(MARKS)}


@dataclass(frozen=True)
class Row:
    """A measurement in words. What is not known is the empty string."""

    record: Record
    device: str
    status: str
    metric: str
    """What `old` and `new` measure."""
    old: str
    new: str
    change: str
    interval: str
    reasons: tuple[str, ...]


def rows_of(run: Run) -> list[Row]:
    names = device_names(record.device for record in run.records)
    return sorted((_row(record, names[record.device]) for record in run.records), key=_order)


def tally(rows: Iterable[Row]) -> dict[str, int]:
    """How many rows have each status, in the rows' order."""
    return Counter(row.status for row in rows)


def baselines(run: Run) -> list[str]:
    named = (record.comparison.baseline for record in run.records if record.comparison)
    return list(dict.fromkeys(filter(None, named)))


def device_names(devices: Iterable[DeviceInfo]) -> dict[DeviceInfo, str]:
    """Each device's name, or its slug where two share a name."""
    distinct = dict.fromkeys(devices)
    uses = Counter(name for name, _ in {(device.name, device.slug) for device in distinct})
    return {device: device.name if uses[device.name] == 1 else device.slug for device in distinct}


def natural(text: str) -> list[str | int]:
    """A sort key that puts `[64]` before `[128]`."""
    parts = re.split(r"(\d{1,18})", text)
    return [int(part) if place % 2 else part for place, part in enumerate(parts)]


def format_moment(when: str) -> str:
    """`2026-01-31 09:30 UTC`, from a run's ISO time."""
    return f"{when[:16].replace('T', ' ')} UTC" if when else ""


def format_reading(metric: str, value: float | None, capture: str) -> str:
    """A time, marked where it is a bracket's upper bound, or a counter's ticks."""
    if value is None:
        return ""
    if metric not in TIME_METRICS:
        return units.format_count(value)
    return ("≤ " if is_upper_bound(metric, capture) else "") + units.format_duration(value)


def is_upper_bound(metric: str, capture: str) -> bool:
    return capture == "bracket" and metric in ("device_time", "span")


def _row(record: Record, device: str) -> Row:
    judged = record.comparison
    metric: str = record.headline
    old, new = None, record.metrics[metric].median
    change = interval = ""
    if judged and judged.metric and judged.new is not None:
        metric, old, new = judged.metric, judged.old, judged.new
    if judged and judged.change is not None:
        change = units.format_change(judged.change)
    if judged and judged.low is not None and judged.high is not None:
        interval = " to ".join(map(units.format_change, (judged.low, judged.high)))
    before, after = (format_reading(metric, value, record.capture) for value in (old, new))
    status = _status(record)
    return Row(record, device, status, metric, before, after, change, interval, _reasons(record))


def _status(record: Record) -> str:
    if record.verdict == "slower":
        return "slower"
    if any(check.fails for check in record.checks):
        return "broken limit"
    undecided = any(check.state == "inconclusive" for check in record.checks)
    if record.outcome == "failed":
        return "test failed"
    return "inconclusive" if undecided else record.verdict or "measured"


def _reasons(record: Record) -> tuple[str, ...]:
    reasons = [check.message for check in record.checks if check.state != "held"]
    if judged := record.comparison:
        verdict = [f"{judged.verdict}: {judged.reason}", *judged.causes]
        reasons = verdict + reasons if judged.verdict == "slower" else reasons + verdict
    if _status(record) == "test failed":
        reasons.insert(0, "the test failed: see pytest's output")
    if record.accepted and record.verdict not in (None, "ok"):
        reasons.append("accepted with --cl-accept")
    return tuple(reasons)


def _order(row: Row) -> tuple[int, float, list[str | int], str]:
    judged = row.record.comparison
    sized = row.status in ("slower", "inconclusive", "faster")
    size = abs(judged.change or 0.0) if judged and sized else 0.0
    return _RANKS[row.status], -size, natural(row.record.label), row.device
