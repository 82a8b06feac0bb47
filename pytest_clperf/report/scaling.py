"""Time against a parameter, for each parametrized test."""

from __future__ import annotations

import math
from collections.abc import Sequence

from pytest_clperf.model.units import format_duration, some_of
from pytest_clperf.report import plots, sweeps
from pytest_clperf.report.plots import Key, Plot, Style
from pytest_clperf.report.rows import Row, is_upper_bound

_MOST_TICKS = 8
_RING = {"color": plots.ORANGE, "symbol": "circle-open", "size": 16}


def scaling_plots(rows: Sequence[Row]) -> list[Plot]:
    tests: dict[tuple[str, str], list[Row]] = {}
    for row in sorted(rows, key=lambda row: (sweeps.order(row.record), row.device)):
        if row.record.params and row.record.subject != "test":
            tests.setdefault((sweeps.function_of(row.record), row.record.suffix), []).append(row)
    chosen = ((test, _parameter(members), members) for test, members in tests.items())
    return [
        _plot("".join(test), name, members)
        for test, name, members in chosen
        if name and any(sweeps.time_of(row.record) for row in members)
    ]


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
    several = len({row.device for row in rows}) > 1
    curves: dict[str, list[tuple[str | float, float]]] = {}
    winners, unknown = [], []
    for row, value in zip(rows, values, strict=True):
        point = value if numeric else str(value), sweeps.time_of(row.record)
        if row.record.target and not point[1]:
            unknown.append(str(value))
            continue
        curves.setdefault(_curve_name(row, parameter, several), []).append(point)
        winners += [point] if row.rank else []

    def trace(style: Style, points: Sequence[tuple[str | float, float]]) -> plots.Spec:
        across = [at if numeric else plots.plain(str(at)) for at, _ in points]
        drawn = style.points(across, [time for _, time in points], joined=numeric)
        return plots.with_tips(
            drawn, [(f"{parameter} = {x}", format_duration(y)) for x, y in points]
        )

    traces, legend = [], []
    for place, (name, points) in enumerate(curves.items()):
        traces.append(trace(Style.nth(place), sorted(points) if numeric else points))
        legend.append(Style.nth(place).key(name))
    if winners:
        traces.append(trace(Style(plots.ORANGE), winners) | {"mode": "markers", "marker": _RING})
        legend.append(Key("◯", plots.ORANGE, "quickest, or tied with it"))
    if unknown:
        left_out = f"{parameter} = {some_of([*dict.fromkeys(unknown)], 8)}"
        why = "so none is marked quickest. --cl-explain simulates unchanged cases too"
        legend.append(Key("", plots.GREY, f"not simulated: {left_out}, {why}"))
    x = _ticks(sorted(set(numbers))) if numeric else {"type": "category"}
    y = plots.scale_for([time for points in curves.values() for _, time in points])
    measure = "estimate" if all(row.record.target for row in rows) else "median"
    axes = plots.axis(parameter, **x), plots.axis(measure, "s", rangemode="tozero", **y)
    return Plot(title, plots.figure(traces, *axes), legend)


def _ticks(numbers: Sequence[float]) -> plots.Spec:
    """At the parameter's own values, written as the test writes them."""
    shown = numbers[:: math.ceil(len(numbers) / _MOST_TICKS)]
    kind = plots.scale_for(numbers)["type"]
    return {"type": kind, "tickvals": shown, "ticktext": [str(number) for number in shown]}


def _curve_name(row: Row, parameter: str, with_device: bool) -> str:
    record = row.record
    words = [f"{k}={v}" for k, v in record.params.items() if k != parameter]
    if with_device or not words:
        words.insert(0, row.device)
    if record.headline != "device_time" and not record.target:
        words.append(record.headline)
    if is_upper_bound(record.headline, record.capture):
        words.append("upper bound")
    return ", ".join(words)
