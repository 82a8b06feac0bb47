"""History as a page, with a plot and a table of each track."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence

from pytest_clperf.history.rows import MARKS, TrackRow, left_out_note
from pytest_clperf.history.steps import PlacedStep, describe_change
from pytest_clperf.history.tracks import History, SavedRun
from pytest_clperf.model.metrics import unit_of
from pytest_clperf.report import page, plots
from pytest_clperf.report.plots import Key, Plot, Style
from pytest_clperf.report.rows import format_moment
from pytest_clperf.stats import estimators

_RUNS = Style(plots.BLUE)
_RULE = {"color": plots.ORANGE, "width": 1, "dash": "dot"}
_MOST_OPEN, _MOST_LABELLED, _MOST_TICKS = 3, 3, 6


def history_page(history: History, rows: Sequence[TrackRow]) -> Iterator[str]:
    places = {run: place for place, run in enumerate(history.runs, 1)}
    notes = [f"Passed over: {problem}" for problem in history.passed_over]
    return page.render(
        "history.html",
        history=history,
        rows=[(row, _plot(row, places), _values(row, places)) for row in rows],
        run_cells=[(run.number, str(run.commit), run.when[:10]) for run in history.runs],
        run_tips=[_tip(run) for run in history.runs],
        notes=[*filter(None, [left_out_note(history)]), *notes],
        opened=_MOST_OPEN,
        counts=Counter(row.status for row in rows),
        marks=MARKS,
    )


def _values(row: TrackRow, places: dict[SavedRun, int]) -> list[tuple[int, str]]:
    return [(places[point.run], row.track.reading(point.value)) for point in row.track.points]


def _tip(run: SavedRun) -> str:
    lines = f"run {run.number}", str(run.commit), format_moment(run.when)
    return "<br>".join(map(plots.plain, lines))


def _plot(row: TrackRow, places: dict[SavedRun, int]) -> Plot:
    """Each run's description is in the page once; `meta` asks the page to attach it."""
    track, trend = row.track, row.trend
    x = [places[point.run] for point in track.points]
    traces = [_RUNS.points(x, track.values, 5) | {"meta": "runs"}]
    legend = [_RUNS.key("a saved run")]
    if trend.fitted:
        level = [estimators.rounded(value) for value in trend.fitted]
        for placed in row.steps:  # the line steps at the run that the text names
            fitted, named = placed.step.index, placed.place
            level[fitted:named] = [level[fitted - 1]] * (named - fitted)
            level[named:fitted] = [level[fitted]] * (fitted - named)
        traces.append(plots.line(x, level, plots.ORANGE, shape="hv" if trend.steps else "linear"))
        legend.append(Key("━", plots.ORANGE, "fitted level"))
    marked = [(places[step.new], step) for step in row.steps[-_MOST_LABELLED:]]
    labels = [
        _label(step, at, 2 * at > x[0] + x[-1], rank) for rank, (at, step) in enumerate(marked)
    ]
    rules = [
        {"type": "line", "x0": at, "x1": at, "y0": 0, "y1": 1, "yref": "paper", "line": _RULE}
        for at, _ in marked
    ]
    ticks = [point.run for point in track.points[:: -(len(x) // _MOST_TICKS + 1)]][::-1]
    axes = (
        plots.axis(
            "run, in commit order",
            tickvals=[places[run] for run in ticks],
            ticktext=[plots.plain(run.number) for run in ticks],
        ),
        plots.axis("", unit_of(track.metric), **plots.scale_for(track.values)),
    )
    return Plot(row.metric, plots.figure(traces, *axes, annotations=labels, shapes=rules), legend)


def _label(step: PlacedStep, x: int, is_late: bool, rank: int) -> plots.Spec:
    source = step.new.commit.id[:10] if step.source == "commit" else step.source
    is_on_top = (step.step.after > step.step.before) == is_late  # clear of the level beside it
    return {
        "text": plots.plain(f"{describe_change(step.step)} {source}"),
        "x": x,
        "xanchor": "right" if is_late else "left",
        "y": int(is_on_top),
        "yref": "paper",
        "yanchor": "top" if is_on_top else "bottom",
        "yshift": (-16 if is_on_top else 16) * rank,
        "showarrow": False,
    }
