"""The table and the remarks below it."""

from __future__ import annotations

import textwrap
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from pytest_clperf.model.units import (
    format_change,
    format_count,
    format_duration,
    format_percent,
    format_rate,
    format_tally,
)
from pytest_clperf.model.records import WORST_FIRST, Record
from pytest_clperf.model.text import printable
from pytest_clperf.report.messages import some_of, verdict_lines

FAILED = "FAILED:"
"""Starts a note that fails the run."""

_LEGEND = "times are one process's medians; changes compare each side's quickest calls"
_COLOURS = {"slower": "red", "failed": "red", "ok": "green", "faster": "green"}
_UNITS = {"bytes": "B", "flops": "FLOP", "items": "item"}


class Line(NamedTuple):
    text: str
    style: str | None = None
    """`bold`, `red`, `green` or `yellow`."""


def render(records: Sequence[Record], notes: Sequence[str], width: int) -> Iterator[Line]:
    names = _short_names(records)
    for device in dict.fromkeys(record.device for record in records):
        own = [(names[r.label], r) for r in records if r.device == device]
        kind = ", a simulator" if device.kind == "simulator" else ""
        title = f"{device.name}{kind} ({device.platform}, driver {device.driver})"
        yield from _wrapped(title, width, "bold")
        yield from _table(own, width)
        yield from _remarks(own, width)
        yield Line("")
    verdicts = Counter(record.verdict for record in records)
    if tally := ", ".join(f"{verdicts[word]} {word}" for word in WORST_FIRST if verdicts[word]):
        yield Line(f"verdicts: {tally}", "bold")
    if any(record.comparison and record.comparison.change is not None for record in records):
        yield from _wrapped(_LEGEND, width)
    for note in notes:
        yield from _wrapped(note, width, "red" if note.startswith(FAILED) else "yellow")


def _short_names(records: Sequence[Record]) -> dict[str, str]:
    """Each label without its file, where that is still unique."""
    short = {record.label: record.label.partition("::")[2] or record.label for record in records}
    uses = Counter(short.values())
    return {label: printable(name if uses[name] == 1 else label) for label, name in short.items()}


def _table(rows: Sequence[tuple[str, Record]], width: int) -> Iterator[Line]:
    header = ("measurement", "device", "host", "overhead", "noise", "verdict")
    cells = [(name, *_figures(record), _verdict(record)) for name, record in rows]
    sizes = [max(len(row[column]) for row in (header, *cells)) for column in range(len(header))]
    sizes[0] = max(min(sizes[0], width - sum(size + 2 for size in sizes[1:])), len(header[0]))
    for row in (header, *cells):
        name, *figures, verdict = row
        word = verdict.partition(" ")[0]
        style = None if row is header or word in ("-", "held") else _COLOURS.get(word, "yellow")
        if len(name) > sizes[0]:  # a name is never cut: it gets a line of its own
            yield from _wrapped(name, width, style)
            name = ""
        padded = (figure.rjust(size) for figure, size in zip(figures, sizes[1:], strict=False))
        yield Line("  ".join((name.ljust(sizes[0]), *padded, verdict)), style)


def _figures(record: Record) -> list[str]:
    device, host, overhead = (
        format_duration(record.metrics[name].median) if name in record.metrics else "n/a"
        for name in ("device_time", "host_time", "launch_overhead")
    )
    noise = "n/a" if record.noise is None else f"{100 * record.noise:.1f}%"
    return [f"<={device}" if record.capture == "bracket" else device, host, overhead, noise]


def _verdict(record: Record) -> str:
    judgement = record.comparison
    if record.verdict != "slower" and any(check.fails for check in record.checks):
        return "failed limit"
    if any(check.state == "inconclusive" for check in record.checks) and record.verdict != "slower":
        return "inconclusive"
    if judgement is None:
        return "failed test" if record.outcome == "failed" else "held" if record.checks else "-"
    if judgement.change is None or judgement.verdict == "inconclusive":
        return judgement.verdict
    return f"{judgement.verdict} {format_change(judgement.change)}"


def _remarks(rows: Sequence[tuple[str, Record]], width: int) -> Iterator[Line]:
    shared: dict[tuple[str, str | None], list[str]] = {}
    lines: list[Line] = []
    for name, record in rows:
        for check in record.checks:
            if check.state != "held":
                state = "" if check.fails else "inconclusive: "
                style = "red" if check.fails else "yellow"
                lines += _wrapped(f"{name}: {state}{check.message}", width, style)
            elif check.keyword == "max_ratio":
                lines += _wrapped(f"{name}: {check.message}", width)
        if (judgement := record.comparison) and judgement.verdict != "ok":
            head, *details = verdict_lines(judgement)
            if record.accepted and judgement.verdict == "slower":
                details.append("accepted by --cl-accept")
            style = _COLOURS.get(judgement.verdict, "yellow")
            if details:
                lines += _wrapped(f"{name}: {head}", width, style)
                for detail in details:
                    lines += _wrapped(detail, width, indent="  ")
            else:
                shared.setdefault((head, style), []).append(name)
        elif judgement:
            for cause in judgement.causes:
                shared.setdefault((cause, None), []).append(name)
        if rates := ", ".join(_rates_and_counters(record)):
            lines += _wrapped(f"{name}: {rates}", width)
        for warning in record.warnings:
            shared.setdefault((warning, "yellow"), []).append(name)
        for advice in record.advice:
            shared.setdefault((advice, None), []).append(name)
    for (remark, colour), names in shared.items():
        lines += _wrapped(f"{some_of(names, 4)}: {remark}", width, colour)
    if lines:
        yield Line("")
        yield from lines


def _rates_and_counters(record: Record) -> Iterator[str]:
    for work, rate in record.rates.items():
        if rate.per_second is not None:
            share = rate.peak and f" ({format_percent(rate.per_second / rate.peak)} of peak)"
            yield format_rate(rate.per_second, _UNITS.get(work, work)) + (share or "")
    for name, counter in record.counters.items():
        yield f"counter {name} = {format_count(counter.median)}"
    if record.overlap and record.overlap >= 0.01:
        launches = format_tally(record.launches or 0, "launch")
        yield f"{launches}, overlap {record.overlap:.2f}"


def _wrapped(text: str, width: int, style: str | None = None, indent: str = "") -> list[Line]:
    parts = textwrap.wrap(
        printable(text),
        width,
        initial_indent=indent,
        subsequent_indent=indent + "  ",
        break_on_hyphens=False,
    )
    return [Line(part, style) for part in parts]
