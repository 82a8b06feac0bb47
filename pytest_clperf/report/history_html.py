"""History as a page, with a plot of each track."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence

from pytest_clperf.model.units import format_change
from pytest_clperf.model.history import SavedRun, Step, Track
from pytest_clperf.report import page, plots
from pytest_clperf.report.history_rows import MARKS, TrackRow, Trends, track_rows
from pytest_clperf.report.plots import Key, Plot, Style
from pytest_clperf.report.rows import format_moment
from pytest_clperf.stats import estimators

_RUNS = Style(plots.BLUE)
_RULE = {"color": plots.ORANGE, "width": 1, "dash": "dot"}
_MOST_OPEN, _MOST_LABELLED = 3, 3


def history_page(trends: Trends, passed_over: Sequence[str]) -> Iterator[str]:
    rows = track_rows(trends)
    runs = sorted({run for row in rows for run in row.track.runs}, key=lambda r: (r.when, r.name))
    places = {run: place for place, run in enumerate(runs, 1)}
    return page.render(
        "history.html",
        rows=[(row, _plot(row, places)) for row in rows],
        runs=runs,
        run_tips=[_tip(run) for run in runs],
        notes=[f"Passed over: {problem}" for problem in passed_over],
        opened=_MOST_OPEN,
        counts=Counter(row.status for row in rows),
        marks=MARKS,
    )


def _tip(run: SavedRun) -> str:
    lines = f"run {run.name.partition('_')[0]}", str(run.commit), format_moment(run.when)
    return "<br>".join(map(plots.plain, lines))


def _plot(row: TrackRow, places: dict[SavedRun, int]) -> Plot:
    """Each run's description is in the page once; `meta` asks the page to attach it."""
    track, trend = row.track, row.trend
    x = [places[run] for run in track.runs]
    traces = [_RUNS.points(x, track.values, 5) | {"meta": "runs"}]
    legend = [_RUNS.key("a saved run: point at it for its commit")]
    if trend.fitted:
        level = [estimators.rounded(value) for value in trend.fitted]
        traces.append(plots.line(x, level, plots.ORANGE, shape="hv" if trend.steps else "linear"))
        legend.append(Key("━", plots.ORANGE, "fitted level"))
    steps = trend.steps if len(trend.steps) <= _MOST_LABELLED else ()
    labels = [_label(track, step, x[step.index], rank) for rank, step in enumerate(steps)]
    rules = [
        {"type": "line", "x0": at, "x1": at, "y0": 0, "y1": 1, "yref": "paper", "line": _RULE}
        for at in (x[step.index] for step in steps)
    ]
    axes = (
        plots.axis("saved runs, oldest first"),
        plots.axis("", "s", **plots.scale_for(track.values)),
    )
    figure = plots.figure(traces, *axes, annotations=labels, shapes=rules)
    return Plot(f"{row.metric}: quiet level of each run", figure, legend)


def _label(track: Track, step: Step, x: int, rank: int) -> plots.Spec:
    commit = track.runs[step.index].commit.id[:10]
    return {
        "text": plots.plain(f"{format_change(step.change)} {commit}"),
        "x": x,
        "xanchor": "right" if 2 * step.index > len(track.runs) else "left",
        "y": 1,
        "yref": "paper",
        "yanchor": "top",
        "yshift": -16 * rank,
        "showarrow": False,
    }
