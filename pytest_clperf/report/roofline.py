"""Each device's roofline, with the measurements that declared both their bytes and their flops."""

from __future__ import annotations

from collections.abc import Sequence

from pytest_clperf.model.units import format_rate
from pytest_clperf.report import plots
from pytest_clperf.report.plots import Key, Plot, Style
from pytest_clperf.report.rows import Row

_POINTS = Style(plots.BLUE)
_MARGIN = 4.0


def roofline_plots(rows: Sequence[Row]) -> list[Plot]:
    devices: dict[str, list[Row]] = {}
    for row in rows:
        rates = {} if row.record.target else row.record.rates  # they would be the runner's
        if "bytes" in rates and "flops" in rates and rates["flops"].per_second:
            devices.setdefault(row.device, []).append(row)
    return [_plot(device, members) for device, members in sorted(devices.items())]


def _plot(device: str, rows: Sequence[Row]) -> Plot:
    rates = [row.record.rates for row in rows]
    x = [rate["flops"].work / rate["bytes"].work for rate in rates]
    y = [rate["flops"].per_second or 0.0 for rate in rates]
    tips = [(row.record.label, format_rate(at, "FLOP")) for row, at in zip(rows, y, strict=True)]
    traces = [plots.with_tips(_POINTS.points(x, y, 8), tips)]
    legend = [_POINTS.key("a measurement: point at it for its name")]
    memory, compute = (max(rate[work].peak or 0.0 for rate in rates) for work in ("bytes", "flops"))
    if memory and compute:
        ridge = compute / memory
        corners = [min(*x, ridge) / _MARGIN, ridge, max(*x, ridge) * _MARGIN]
        roof = [min(compute, memory * corner) for corner in corners]
        traces.insert(0, plots.line(corners, roof, plots.GREY))
        peaks = f"{format_rate(memory, 'B')} and {format_rate(compute, 'FLOP')}"
        legend.append(Key("━", plots.GREY, f"the plugin's own kernels, on uncached data: {peaks}"))
    across, up = (plots.logarithmic([at for t in traces for at in t[key]]) for key in "xy")
    axes = plots.axis("FLOP per byte", **across), plots.axis("", "FLOP/s", **up)
    return Plot(device, plots.figure(traces, *axes), legend)
