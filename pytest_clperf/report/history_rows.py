"""Tracks and their trends in words, worst first, for the terminal and the page alike."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from pytest_clperf.model.units import format_change, format_duration, format_tally
from pytest_clperf.model.history import Step, Track, Trend
from pytest_clperf.report.rows import device_names, format_reading, is_upper_bound, natural

Trends = Sequence[tuple[Track, Trend]]

MARKS = {
    "creeping": "↗",
    "slower": "▲",
    "recovered": "↩",
    "faster": "▼",
    "steady": "✓",
    "too few runs": "•",
}
_RANKS = {status: rank for rank, status in enumerate(MARKS)} | {"slower": 0}
_SAME_LEVEL = 0.01


@dataclass(frozen=True)
class TrackRow:
    track: Track
    trend: Trend
    device: str
    status: str
    metric: str
    """With whatever sets the track apart from another of the same measurement."""
    first: str
    now: str
    change: str
    findings: tuple[str, ...]


def track_rows(trends: Trends) -> list[TrackRow]:
    names = device_names(track.device for track, _ in trends)
    rows = (_row(track, trend, names[track.device]) for track, trend in trends)
    return sorted(rows, key=_order)


def _order(row: TrackRow) -> tuple[int, float, list[str | int]]:
    size = 0.0 if row.status == "steady" else abs(row.trend.change or 0.0)
    return _RANKS[row.status], -size, natural(row.track.label)


def _row(track: Track, trend: Trend, device: str) -> TrackRow:
    levels = trend.fitted or track.values
    first, now = (format_reading(track.headline, levels[at], track.capture) for at in (0, -1))
    metric = track.headline
    metric += " (upper bound)" if is_upper_bound(track.headline, track.capture) else ""
    metric += f", {track.cache} cache" if track.cache != "warm" else ""
    findings = [_step(track, step) for step in trend.steps]
    if trend.creep is not None:
        runs = format_tally(len(track.runs), "run")
        findings.insert(0, f"slow creep: {format_change(trend.creep)} in small changes over {runs}")
    if trend.stray is not None:
        off = format_change(trend.stray)
        findings.append(f"the latest run is {off} from this level: too soon to tell if it lasts")
    change = format_change(trend.change) if trend.change else ""
    status = _status(trend)
    return TrackRow(track, trend, device, status, metric, first, now, change, tuple(findings))


def _status(trend: Trend) -> str:
    if trend.change is None:
        return "too few runs"
    if trend.creep is not None:
        return "creeping"
    if abs(trend.change) >= _SAME_LEVEL:
        return "slower" if trend.change > 0 else "faster"
    return "recovered" if trend.steps else "steady"


def _step(track: Track, step: Step) -> str:
    run = track.runs[step.index]
    where = f"{run.commit} (run {run.name.partition('_')[0]}, {run.when[:10]})"
    doubt = f", give or take {format_tally(step.doubt, 'run')}" if step.doubt else ""
    levels = f"{format_duration(step.before)} to {format_duration(step.after)}"
    return f"{format_change(step.change)} at {where}: {levels}{doubt}"
