"""Tracks and their trends in words, worst first, for the terminal and the page alike."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from pytest_clperf.model.history import History, Track
from pytest_clperf.model.metrics import ESTIMATES, unit_of
from pytest_clperf.model.units import format_change, format_tally, some_of
from pytest_clperf.report.history_steps import (
    Finding,
    PlacedStep,
    describe_change,
    is_rate,
    is_worse,
    place_step,
)
from pytest_clperf.report.rows import device_names, format_reading, is_upper_bound, natural
from pytest_clperf.stats import changepoints
from pytest_clperf.stats.changepoints import Trend

MARKS = {
    "slower": "▲",
    "creeping": "↗",
    "latest runs differ": "!",
    "slower (same code)": "▲",
    "partly recovered": "↘",
    "slower (machine)": "▲",
    "too noisy": "?",
    "no longer measured": "×",
    "faster (machine)": "▼",
    "recovered": "↩",
    "faster": "▼",
    "steady": "✓",
    "too few runs": "•",
}
"""Worst first."""
_RANKS = {status: rank for rank, status in enumerate(MARKS)}
_GONE = 3
"""Up to this many runs without a measurement may be runs of other tests, and hide no warning."""
_SAME_LEVEL = 0.02


@dataclass(frozen=True)
class TrackRow:
    track: Track
    trend: Trend
    steps: tuple[PlacedStep, ...]
    device: str
    status: str
    metric: str
    """With whatever sets the track apart from another of the same measurement."""
    before: str
    now: str
    """The latest run's own value."""
    change: str
    where: str
    """The runs that `change` belongs to."""
    size: float
    findings: tuple[Finding, ...]
    """Newest first."""

    def reading(self, value: float) -> str:
        return format_reading(self.track.metric, value, self.track.record.capture)


def track_rows(history: History) -> list[TrackRow]:
    names = device_names(track.record.device for track in history.tracks)
    rows = (_row(track, names[track.record.device]) for track in history.tracks)
    return sorted(rows, key=lambda r: (_RANKS[r.status], -r.size, natural(r.track.record.label)))


def left_out_note(history: History) -> str:
    if not history.left_out:
        return ""
    runs = format_tally(sum(history.left_out.values()), "run")
    names = some_of([name or "no branch" for name in history.left_out], 5)
    return f"Left out: {runs} off this branch, saved on {names}. --branch chooses another."


def trend_of(track: Track) -> Trend:
    values = track.values
    if track.is_exact or (min(values) <= 0 and len(set(values)) == 1):
        return changepoints.exact_trend(values)
    if min(values) <= 0:  # no ratios
        return Trend(is_noisy=True)
    return changepoints.rate_trend(values) if is_rate(track) else changepoints.find_trend(values)


def _row(track: Track, device: str) -> TrackRow:
    record, trend, values = track.record, trend_of(track), track.values
    steps = tuple(place_step(track, step) for step in trend.steps)
    status, deciding = _status(track, trend, steps)
    step, where = None, ""
    if status == "latest runs differ":
        step, where = trend.stray, "latest run"
    elif deciding:
        step, where = deciding.step, f"at run {deciding.new.number}"
    change, size = (describe_change(step), abs(step.change)) if step else ("", 0.0)
    if status == "creeping" and trend.creep:
        change, size, where = format_change(trend.creep), abs(trend.creep), "over all runs"
    before = step.before if step else (trend.fitted or values)[0]
    old, now = (format_reading(track.metric, v, record.capture) for v in (before, values[-1]))

    notes = (
        _about_target(track),
        "upper bound" if is_upper_bound(track.metric, record.capture) else "",
        "" if record.cache == "warm" else f"{record.cache} cache",
        f"kernels={record.settings['kernels']}" if "kernels" in record.settings else "",
    )
    metric = ", ".join(filter(None, (track.metric, *notes)))
    findings = (*_remarks(track, trend, status, now), *(each.finding for each in steps[::-1]))
    now = "" if status == "no longer measured" else now
    return TrackRow(
        track, trend, steps, device, status, metric, old, now, change, where, size, findings
    )


def _about_target(track: Track) -> str:
    if track.metric in ESTIMATES:
        return f"estimate for {track.record.target}"
    return "on the runner" if track.record.target and unit_of(track.metric) == "s" else ""


def _status(
    track: Track, trend: Trend, steps: Sequence[PlacedStep]
) -> tuple[str, PlacedStep | None]:
    """The latest step decides, but one of the machine hides no slowdown by a commit."""
    own = [each for each in steps if each.source != "machine"]
    found: dict[str, PlacedStep | None] = {"steady" if trend.fitted else "too few runs": None}
    if own:
        found[_after_steps(track, own)] = own[-1]
    if steps and steps[-1].source == "machine":
        found[f"{'slower' if steps[-1].is_worse else 'faster'} (machine)"] = steps[-1]
    applies = {
        "creeping": trend.creep is not None,
        "latest runs differ": trend.stray is not None,
        "too noisy": trend.is_noisy,
        "no longer measured": track.missed > 0,
    }
    found |= {status: None for status, is_so in applies.items() if is_so}
    if track.is_retired or track.missed > _GONE:
        return "no longer measured", None
    if found.get("slower") and trend.creep and abs(trend.creep) > abs(own[-1].step.change):
        del found["slower"]  # the step is only the last of the creep's
    return min(found.items(), key=lambda item: _RANKS[item[0]])


def _after_steps(track: Track, steps: Sequence[PlacedStep]) -> str:
    last = steps[-1]
    if last.is_worse:
        return "slower" if last.source == "commit" else "slower (same code)"
    if not (left := [each.step.before for each in steps if each.is_worse]):
        return "faster"
    good, now = max(left) if is_rate(track) else min(left), last.step.after
    if abs(now - good) <= (0 if track.is_exact else _SAME_LEVEL * good):
        return "recovered"
    return "partly recovered" if is_worse(track, good, now) else "faster"


def _remarks(track: Track, trend: Trend, status: str, latest: str) -> Iterator[Finding]:
    def reading(value: float) -> str:
        return format_reading(track.metric, value, track.record.capture)

    last = track.points[-1].run
    if track.missed or track.is_retired:
        yield Finding(f"no longer measured: last in run {last.number} ({last.commit}), at {latest}")
    if trend.stray:
        stray = place_step(track, trend.stray, has_lasted=False).finding
        yield stray._replace(text=f"{stray.text}; too few runs to tell whether it lasts")
    if trend.creep is not None:
        first, runs = track.points[0].run, format_tally(len(track.points), "run")
        yield Finding(
            f"creep: changes add up to {format_change(trend.creep)} over {runs}, "
            f"since run {first.number} ({first.commit})"
        )
    if status == "too noisy":
        values = track.values[trend.steps[-1].index if trend.steps else 0 :]
        yield Finding(
            f"the runs range from {reading(min(values))} to {reading(max(values))}, which can "
            f"hide a change of {changepoints.LIMIT:.0%}. Save more runs, or use a quieter machine"
        )
