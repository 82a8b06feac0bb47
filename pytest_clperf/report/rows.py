"""A run's measurements as every report lists them: worst first, with the same words."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass

from pytest_clperf.judge.outcome import STATUSES, Outcome, fails, status_of
from pytest_clperf.model import units
from pytest_clperf.model.estimates import headline
from pytest_clperf.model.metrics import ESTIMATES, unit_of
from pytest_clperf.model.records import DeviceInfo, Judgement, Record
from pytest_clperf.model.runs import Run
from pytest_clperf.report import messages, sweeps

MARKS = dict(zip(STATUSES, "▲✕✕?≠+–△▼✓•", strict=True))
"""The sign that tells each status without colour."""


@dataclass(frozen=True)
class Row:
    """A measurement in words. What is not known is the empty string."""

    record: Record
    name: str
    """Its label without the file, where that is still unique."""
    device: str
    status: str
    fails: bool
    metric: str
    """What `old` and `new` measure."""
    old: str
    new: str
    change: str
    interval: str
    rank: str
    """Its place in a sweep: `quickest` or `tied`."""
    explanation: tuple[str, ...]

    @property
    def metric_note(self) -> str:
        """What a reader must know about `old` and `new`."""
        if self.metric in ESTIMATES:
            return f" (estimate for {self.record.target})" if self.new else " (not simulated)"
        if self.record.target and unit_of(self.metric) == "s":
            return " (measured on this host)"
        return " (upper bound)" if is_upper_bound(self.metric, self.record.capture) else ""

    @property
    def causes(self) -> tuple[str, ...]:
        return self.record.comparison.causes if self.record.comparison else ()

    @property
    def is_notable(self) -> bool:
        """A measurement that is `ok` is notable too if something else about it has changed."""
        return self.status not in ("ok", "measured") or bool(self.causes)


def rows_of(outcome: Outcome) -> list[Row]:
    records = outcome.run.records
    devices = device_names(record.device for record in records)
    short = {record.label: messages.short_label(record) for record in records}
    uses = Counter(short.values())
    names = {label: name if uses[name] == 1 else label for label, name in short.items()}
    rows = (
        _row(record, names[record.label], devices[record.device], rank, outcome.strict)
        for record, rank in zip(records, sweeps.ranks(records), strict=True)
    )
    return sorted(rows, key=_order)


def not_listed(rows: Iterable[Row]) -> str:
    counts = ", ".join(f"{n} {status}" for status, n in Counter(r.status for r in rows).items())
    return f"Not listed: {counts}. The HTML and CSV reports have every measurement."


def baselines(run: Run) -> list[str]:
    named = (record.comparison.baseline for record in run.records if record.comparison)
    return list(dict.fromkeys(filter(None, named)))


def device_names(devices: Iterable[DeviceInfo]) -> dict[DeviceInfo, str]:
    """Each device's name, or its slug where two share a name."""
    distinct = dict.fromkeys(devices)
    uses = Counter(name for name, _ in {(device.name, device.slug) for device in distinct})
    return {device: device.name if uses[device.name] == 1 else device.slug for device in distinct}


def format_moment(when: str) -> str:
    """`2026-01-31 09:30 UTC`, from a run's ISO time."""
    return f"{when[:16].replace('T', ' ')} UTC" if when else ""


def format_reading(metric: str, value: float | None, capture: str) -> str:
    """A value in its metric's unit, marked where it is a bracket's upper bound."""
    if value is None:
        return ""
    sign = "≈ " if metric in ESTIMATES else "≤ " if is_upper_bound(metric, capture) else ""
    return sign + units.format_metric(metric, value)


def is_upper_bound(metric: str, capture: str) -> bool:
    return capture == "bracket" and metric in ("device_time", "span")


def _row(record: Record, name: str, device: str, rank: str, strict: bool) -> Row:
    judged = record.comparison
    old, (metric, new) = None, headline(record)
    if judged and judged.metric and judged.new is not None:
        metric, old, new = judged.metric, judged.old, judged.new
    return Row(
        record=record,
        name=name,
        device=f"{record.target}, simulated on {device}" if record.target else device,
        status=status_of(record),
        fails=fails(record, strict),
        metric=metric,
        old=format_reading(metric, old, record.capture),
        new=format_reading(metric, new, record.capture),
        change=units.format_change(judged.change) if judged and judged.change is not None else "",
        interval=_interval(judged) if judged else "",
        rank=rank,
        explanation=tuple(messages.explanation(record, strict, name)),
    )


def _interval(judged: Judgement) -> str:
    """A proof takes the place of an interval."""
    return "identical work" if judged.code == "identical-work" else messages.interval(judged)


def _order(row: Row) -> tuple[object, ...]:
    judged = row.record.comparison
    sized = row.status in ("slower", "inconclusive", "accepted", "faster")
    size = abs(judged.change or 0.0) if judged and sized else 0.0
    return STATUSES.index(row.status), -size, sweeps.order(row.record), row.device
