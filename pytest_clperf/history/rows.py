"""Tracks and their trends in words, worst first, for the terminal and the page alike."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from pytest_clperf.history.changepoints import LIMIT, Trend
from pytest_clperf.history.steps import PlacedStep, Remark, describe_change, place_step
from pytest_clperf.history.tracks import History, Track
from pytest_clperf.model.metrics import ESTIMATES, unit_of
from pytest_clperf.model.units import format_change, format_tally, some_of
from pytest_clperf.report.rows import device_names, is_upper_bound
from pytest_clperf.report.sweeps import natural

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
    remarks: tuple[Remark, ...]
    """Newest first."""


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


def _row(track: Track, device: str) -> TrackRow:
    record, trend, values = track.record, track.trend(), track.values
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
    before = track.reading(step.before if step else (trend.fitted or values)[0])
    now = "" if status == "no longer measured" else track.reading(values[-1])
    notes = (
        _about_target(track),
        "upper bound" if is_upper_bound(track.metric, record.capture) else "",
        "" if record.cache == "warm" else f"{record.cache} cache",
        f"kernels={record.settings['kernels']}" if "kernels" in record.settings else "",
    )
    metric = ", ".join(filter(None, (track.metric, *notes)))
    remarks = (*_remarks(track, trend, status), *(placed.remark for placed in reversed(steps)))
    return TrackRow(
        track, trend, steps, device, status, metric, before, now, change, where, size, remarks
    )


def _about_target(track: Track) -> str:
    if track.metric in ESTIMATES:
        return f"estimate for {track.record.target}"
    return "on the runner" if track.record.target and unit_of(track.metric) == "s" else ""


def _status(
    track: Track, trend: Trend, steps: Sequence[PlacedStep]
) -> tuple[str, PlacedStep | None]:
    """The latest step decides, but one of the machine hides no slowdown by a commit."""
    if track.is_retired or track.missed > _GONE:
        return "no longer measured", None
    own = [step for step in steps if step.source != "machine"]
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
    if found.get("slower") and trend.creep and abs(trend.creep) > abs(own[-1].step.change):
        del found["slower"]  # the step is only the last of the creep's
    return min(found.items(), key=lambda item: _RANKS[item[0]])


def _after_steps(track: Track, steps: Sequence[PlacedStep]) -> str:
    last = steps[-1]
    if last.is_worse:
        return "slower" if last.source == "commit" else "slower (same code)"
    if not (earlier := [placed.step.before for placed in steps if placed.is_worse]):
        return "faster"
    good, now = max(earlier) if track.is_rate else min(earlier), last.step.after
    if abs(now - good) <= (0 if track.is_exact else _SAME_LEVEL * good):
        return "recovered"
    return "partly recovered" if track.is_worse(good, now) else "faster"


def _remarks(track: Track, trend: Trend, status: str) -> Iterator[Remark]:
    if track.missed or track.is_retired:
        last, latest = track.points[-1].run, track.reading(track.values[-1])
        yield Remark(f"no longer measured: last in run {last.number} ({last.commit}), at {latest}")
    if trend.stray:
        stray = place_step(track, trend.stray, has_lasted=False).remark
        yield stray._replace(text=f"{stray.text}; too few runs to tell whether it lasts")
    if trend.creep is not None:
        first, runs = track.points[0].run, format_tally(len(track.points), "run")
        yield Remark(
            f"creep: changes add up to {format_change(trend.creep)} over {runs}, "
            f"since run {first.number} ({first.commit})"
        )
    if status == "too noisy":
        values = track.values[trend.steps[-1].index if trend.steps else 0 :]
        yield Remark(
            f"the runs range from {track.reading(min(values))} to {track.reading(max(values))}, "
            f"which can hide a change of {LIMIT:.0%}. Save more runs, or use a quieter machine"
        )
