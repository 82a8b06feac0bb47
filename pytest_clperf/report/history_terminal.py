"""History as lines for a terminal: each device's tracks, worst first."""

from __future__ import annotations

import textwrap
from collections import Counter
from collections.abc import Iterator, Sequence

from pytest_clperf.model.units import format_tally
from pytest_clperf.model.text import printable
from pytest_clperf.report.history_rows import TrackRow, Trends, track_rows
from pytest_clperf.stats import estimators

_BARS = "▁▂▃▄▅▆▇█"
_ASCII = str.maketrans(_BARS + "µ", "_.-~=+*#u") | {ord("≤"): "<="}
_SPARK_WIDTH = 20
_LEAST_RANGE = 0.2
"""A sparkline spans at least this much of its level, so that noise looks flat."""
_NARROWEST = 40


def history_lines(trends: Trends, width: int, encoding: str) -> Iterator[str]:
    """Lines of at most `width` characters that `encoding` can spell."""
    rich = _BARS.encode(encoding, "ignore").decode(encoding) == _BARS
    for indent, text in _paragraphs(track_rows(trends)):
        text = printable(text if rich else text.translate(_ASCII))
        yield from textwrap.wrap(
            text.encode(encoding, "backslashreplace").decode(encoding),
            max(width, _NARROWEST),
            initial_indent=" " * indent,
            subsequent_indent=" " * (indent + 2),
            break_on_hyphens=False,
        ) or [""]


def _paragraphs(rows: Sequence[TrackRow]) -> Iterator[tuple[int, str]]:
    devices: dict[str, list[TrackRow]] = {}
    for row in rows:
        devices.setdefault(row.track.device.key, []).append(row)
    for members in devices.values():
        device = members[0].track.device
        yield 0, f"{device.name} ({device.platform})"
        for row in members:
            metric = "" if row.metric == "device_time" else f"  {row.metric}"
            runs = format_tally(len(row.track.values), "run")
            spark = _sparkline(row.track.values).ljust(_SPARK_WIDTH)
            yield 2, row.track.label + metric
            yield 4, f"{row.status:<12}  {spark}  {row.now:>9}  {row.change:>7}  {runs:>8}"
            yield from ((4, finding) for finding in row.findings)
        yield 0, ""
    counts = ", ".join(f"{n} {status}" for status, n in Counter(r.status for r in rows).items())
    yield 0, f"{format_tally(len(rows), 'measurement')}: {counts}"


def _sparkline(values: Sequence[float]) -> str:
    count, width = len(values), min(len(values), _SPARK_WIDTH)
    bins = [values[i * count // width : (i + 1) * count // width] for i in range(width)]
    levels = [estimators.median(each) for each in bins]
    low = min(levels)
    reach = max(max(levels) - low, _LEAST_RANGE * low)
    return "".join(_BARS[round((level - low) / reach * (len(_BARS) - 1))] for level in levels)
