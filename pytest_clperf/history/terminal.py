"""History as lines for a terminal: each device's tracks, worst first."""

from __future__ import annotations

import textwrap
from collections import Counter
from collections.abc import Iterator, Sequence

from pytest_clperf.history.rows import TrackRow, left_out_note
from pytest_clperf.history.tracks import History
from pytest_clperf.model.text import inert, printable
from pytest_clperf.model.units import format_tally
from pytest_clperf.stats import estimators

_BARS = "▁▂▃▄▅▆▇█"
_ASCII = str.maketrans(_BARS + "µ", "_.-~=+*#u") | str.maketrans({"≤": "<=", "≈": "~", "→": "->"})
_SPARK_WIDTH = 20
_LEAST_RANGE = 0.2
"""A sparkline spans at least this much of its level, so that noise looks flat."""
_NARROWEST = 40


def history_lines(
    history: History, rows: Sequence[TrackRow], width: int, encoding: str
) -> Iterator[str]:
    """Lines that `encoding` can spell. Only a command, which is copied whole, exceeds `width`."""
    rich = _BARS.encode(encoding, "ignore").decode(encoding) == _BARS
    for indent, text in _paragraphs(history, rows):
        text = printable(text if rich else text.translate(_ASCII))
        text = text.encode(encoding, "backslashreplace").decode(encoding)
        if indent is None:
            yield inert(f"      {text}")
            continue
        lines = textwrap.wrap(
            text,
            max(width, _NARROWEST),
            initial_indent=" " * indent,
            subsequent_indent=" " * (indent + 2),
            break_on_hyphens=False,
        )
        yield from map(inert, lines or [""])


def _paragraphs(history: History, rows: Sequence[TrackRow]) -> Iterator[tuple[int | None, str]]:
    counts = ", ".join(f"{n} {status}" for status, n in Counter(r.status for r in rows).items())
    runs = format_tally(len(history.runs), "run") + (history.branch and f" on {history.branch}")
    yield 0, f"{format_tally(len(rows), 'measurement')} in {runs}: {counts}"
    if note := left_out_note(history):
        yield 0, note
    devices: dict[str, list[TrackRow]] = {}
    for row in rows:
        devices.setdefault(row.device, []).append(row)
    for name, members in devices.items():
        yield 0, ""
        yield 0, f"{name} ({members[0].track.record.device.platform})"
        for row in members:
            metric = "" if row.metric == "device_time" else f"  {row.metric}"
            runs = format_tally(len(row.track.points), "run")
            spark = _sparkline(row.track.values).ljust(_SPARK_WIDTH)
            yield 2, row.track.record.label + metric
            yield 4, f"{row.status:<18}  {spark}  {row.now:>9}  {row.change:>7}  {runs:>8}"
            for remark in row.remarks:
                yield 4, remark.text
                yield from ((6, detail) for detail in remark.details)
                if remark.command:
                    yield None, remark.command


def _sparkline(values: Sequence[float]) -> str:
    """Medians of equal groups of runs, and then the latest run alone."""
    count, width = len(values) - 1, min(len(values), _SPARK_WIDTH) - 1
    bins = [values[i * count // width : (i + 1) * count // width] for i in range(width)]
    levels = [*map(estimators.median, bins), values[-1]]
    low = min(levels)
    reach = max(max(levels) - low, _LEAST_RANGE * abs(low)) or 1
    return "".join(_BARS[round((level - low) / reach * (len(_BARS) - 1))] for level in levels)
