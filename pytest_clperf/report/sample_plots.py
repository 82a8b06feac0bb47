"""One measurement's samples: beside the baseline's, and in the order they were taken."""

from __future__ import annotations

from pytest_clperf.model.records import Record
from pytest_clperf.report import plots
from pytest_clperf.report.plots import Plot, Style

_NOW, _BASELINE, _WARMUP = Style(plots.BLUE), Style(plots.GREY), Style(plots.ORANGE, "diamond")


def sample_plots(record: Record) -> list[Plot]:
    return [_distributions(record), _in_order(record)] if record.samples else []


def _distributions(record: Record) -> Plot:
    old = record.comparison.old_samples if record.comparison else ()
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
        for name, samples, style in (("now", record.samples, _NOW), ("before", old, _BASELINE))
        if samples
    ]
    x = plots.axis(record.headline, "s", **plots.scale_for((*old, *record.samples)))
    return Plot("Distribution, in one process", plots.figure(boxes, x, plots.axis()))


def _in_order(record: Record) -> Plot:
    count, rounds = len(record.samples), record.metrics[record.headline].rounds
    stride = max(rounds - 1, count - 1) / max(count - 1, 1)
    calls = [round(1 + place * stride) for place in range(count)]
    traces, legend = [_NOW.points(calls, record.samples, 4, joined=True)], [_NOW.key("timed")]
    if record.warmup:
        before = [round(place * stride) for place in range(-len(record.warmup), 0)]
        traces.append(_WARMUP.points(before, record.warmup, 6, joined=True))
        legend.insert(0, _WARMUP.key("warm-up"))
    x = plots.axis("timed call", tickvals=sorted({1, (rounds + 1) // 2, rounds}))
    y = plots.axis("", "s", **plots.scale_for((*record.warmup, *record.samples)))
    return Plot("Samples in order", plots.figure(traces, x, y), legend)
