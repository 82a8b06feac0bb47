"""Time against a parameter, for each parametrized test."""

from __future__ import annotations

from collections.abc import Sequence

from pytest_clperf.model.units import format_duration
from pytest_clperf.report import plots
from pytest_clperf.report.plots import Plot, Style
from pytest_clperf.report.rows import Row, is_upper_bound, natural

_MOST_TICKS = 8


def scaling_plots(rows: Sequence[Row]) -> list[Plot]:
    tests: dict[tuple[str, str], list[Row]] = {}
    for row in sorted(rows, key=lambda row: (natural(row.record.label), row.device)):
        if row.record.params:
            tests.setdefault((row.record.test.partition("[")[0], row.record.suffix), []).append(row)
    chosen = ((test, _parameter(members), members) for test, members in tests.items())
    return [_plot("".join(test), name, members) for test, name, members in chosen if name]


def _parameter(rows: Sequence[Row]) -> str | None:
    """The parameter that varies most, and a number rather than a word."""
    values = {
        name: {row.record.params[name] for row in rows}
        for name in rows[0].record.params
        if all(name in row.record.params for row in rows)
    }
    return max(
        (name for name, seen in values.items() if len(seen) > 1),
        key=lambda name: (not any(isinstance(v, str) for v in values[name]), len(values[name])),
        default=None,
    )


def _plot(title: str, parameter: str, rows: Sequence[Row]) -> Plot:
    values = [row.record.params[parameter] for row in rows]
    numbers = [value for value in values if not isinstance(value, str)]
    numeric = len(numbers) == len(values)
    curves: dict[str, list[tuple[str | float, float]]] = {}
    for row, value in zip(rows, values, strict=True):
        point = value if numeric else str(value), row.record.metrics[row.record.headline].median
        curves.setdefault(_curve_name(row, parameter), []).append(point)
    traces, legend = [], []
    for place, (name, points) in enumerate(curves.items()):
        style, ordered = Style.nth(place), sorted(points) if numeric else points
        across = [at if numeric else plots.plain(str(at)) for at, _ in ordered]
        trace = style.points(across, [time for _, time in ordered], joined=numeric)
        tips = [(f"{parameter} = {at}", format_duration(time)) for at, time in ordered]
        traces.append(plots.with_tips(trace, tips))
        legend.append(style.key(name))
    x = plots.scale_for(numbers) if numeric else {"type": "category"}
    if numeric and len(set(numbers)) <= _MOST_TICKS:
        x = {"type": x["type"], "tickvals": sorted(set(numbers))}
    y = plots.scale_for([time for points in curves.values() for _, time in points])
    axes = plots.axis(parameter, **x), plots.axis("median", "s", rangemode="tozero", **y)
    return Plot(title, plots.figure(traces, *axes), legend)


def _curve_name(row: Row, parameter: str) -> str:
    record = row.record
    words = [row.device, *(f"{k}={v}" for k, v in record.params.items() if k != parameter)]
    if record.headline != "device_time":
        words.append(record.headline)
    if is_upper_bound(record.headline, record.capture):
        words.append("upper bound")
    return ", ".join(words)
