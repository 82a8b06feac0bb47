"""The samples of the metric that was judged: beside the baseline's, and in the order taken."""

from __future__ import annotations

from pytest_clperf.model.metrics import unit_of
from pytest_clperf.model.records import Record
from pytest_clperf.report import plots
from pytest_clperf.report.plots import Plot, Style
from pytest_clperf.report.rows import format_reading

_NOW, _BASELINE, _WARMUP = Style(plots.BLUE), Style(plots.GREY), Style(plots.ORANGE, "diamond")


def sample_plots(record: Record, metric: str) -> list[Plot]:
    judged = record.comparison
    if samples := record.samples_of(metric):
        old = judged.old_samples if judged and judged.metric == metric else ()
        return [_distributions(metric, samples, old), _in_order(record, metric)]
    if judged and judged.old is not None and judged.new is not None:
        return [_bars(metric, judged.old, judged.new)]
    return []


def _bars(metric: str, old: float, new: float) -> Plot:
    """For a number that has no samples, such as a count."""
    bars = {
        "type": "bar",
        "orientation": "h",
        "x": [new, old],
        "y": ["now", "before"],
        "marker": {"color": [_NOW.colour, _BASELINE.colour]},
        "text": [format_reading(metric, value, "events") for value in (new, old)],
        "hoverinfo": "skip",
    }
    x = plots.axis(metric, showticklabels=False, showgrid=False)
    return Plot("Before and now", plots.figure([bars], x, plots.axis()))


def _distributions(metric: str, now: tuple[float, ...], old: tuple[float, ...]) -> Plot:
    boxes = [
        {
            "type": "box",
            "name": name,
            "x": samples,
            "boxpoints": "all",
            "pointpos": 0,
            "jitter": 0.7,
            "marker": {"color": style.colour, "size": 4, "opacity": 0.6},
            "line": {"color": style.colour, "width": 1.5},
            "hoverinfo": "skip",
        }
        for name, samples, style in (("now", now, _NOW), ("before", old, _BASELINE))
        if samples
    ]
    x = plots.axis(metric, unit_of(metric), nticks=5, **plots.scale_for((*old, *now)))
    return Plot("Distribution, in one process", plots.figure(boxes, x, plots.axis()))


def _in_order(record: Record, metric: str) -> Plot:
    samples, warmup = record.samples_of(metric), record.warmup if metric == record.headline else ()
    count, rounds = len(samples), record.metrics[record.headline].rounds
    stride = max(rounds - 1, count - 1) / max(count - 1, 1)
    calls = [round(1 + place * stride) for place in range(count)]
    traces, legend = [_NOW.points(calls, samples, 4, joined=True)], [_NOW.key("timed")]
    if warmup:
        before = [round(place * stride) for place in range(-len(warmup), 0)]
        traces.append(_WARMUP.points(before, warmup, 6, joined=True))
        legend.insert(0, _WARMUP.key("warm-up"))
    x = plots.axis("timed call", tickvals=sorted({1, (rounds + 1) // 2, rounds}))
    y = plots.axis("", unit_of(metric), **plots.scale_for((*warmup, *samples)))
    return Plot(f"Samples of {metric}, in order", plots.figure(traces, x, y), legend)
