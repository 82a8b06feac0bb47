"""The summary in the terminal: the run's problems, a table for each device, and remarks."""

from __future__ import annotations

import shutil
import textwrap
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from pytest_clperf.judge.outcome import Outcome
from pytest_clperf.model.estimates import estimate
from pytest_clperf.model.metrics import COST, ESTIMATES, HOST_WORK, TOTAL, TRANSFERS
from pytest_clperf.model.records import Record
from pytest_clperf.model.runs import Commit, Run
from pytest_clperf.model.text import inert, printable
from pytest_clperf.model.units import format_duration, format_percent, format_tally, some_of
from pytest_clperf.report import breakdown, messages, sweeps
from pytest_clperf.report.rows import Row, baselines, format_reading, not_listed, rows_of

_LEGEND = "times are one process's medians; changes compare each side's 10th percentile"
_TARGET_LEGEND = "≈ marks an estimate for {}; only the host's own work is measured"
_COLOURS = {"ok": "green", "faster": "green", "measured": None}
_MOST_NOTABLE, _MOST_LONGEST = 10, 5
"""How many of the tests that `--cl-auto` measured are listed."""
_KERNEL_ROW = 120
"""Kernels have long names. A row up to this wide stays one line, so that grep finds all of it."""
_Shared = defaultdict[tuple[str, str | None], list[str]]
"""By a remark and its style, the measurements that it is about."""


class StyledLine(NamedTuple):
    text: str
    style: str | None = None
    """`bold`, `red`, `green` or `yellow`."""


def show(outcome: Outcome, is_verbose: bool = False) -> None:
    for line in render(outcome, shutil.get_terminal_size().columns, is_verbose):
        print(line.text)


def describe(record: Record) -> str:
    """One measurement's rows, with those of its kernels."""
    rows = rows_of(outcome := Outcome(Run("", "", Commit(), (record,))))
    lines = _device(rows, outcome, _KERNEL_ROW, is_verbose=True, has_shown_failures=False)
    return inert("\n".join(line.text for line in lines).rstrip())


def render(
    outcome: Outcome, width: int, is_verbose: bool = False, has_shown_failures: bool = False
) -> Iterator[StyledLine]:
    """`has_shown_failures`: pytest has just printed why each test failed."""
    lines = _summary(outcome, width, is_verbose, has_shown_failures)
    return (StyledLine(inert(line.text), line.style) for line in lines)


def _summary(
    outcome: Outcome, width: int, is_verbose: bool, has_shown_failures: bool
) -> Iterator[StyledLine]:
    for problem in outcome.problems:
        yield from _wrapped(f"{messages.FAILED} {problem}", width, "red")
    for warning in outcome.warnings:
        yield from _wrapped(warning, width, "yellow")
    rows = rows_of(outcome)
    rows, left = (rows, []) if is_verbose or outcome.explains else _chosen(rows)
    if (outcome.problems or outcome.warnings) and rows:
        yield StyledLine("")
    for device, target in dict.fromkeys((r.device, r.target) for r in outcome.run.records):
        if own := [r for r in rows if (r.record.device, r.record.target) == (device, target)]:
            kind = ", a simulator" if device.kind == "simulator" else ""
            title = f"{device.name}{kind} ({device.platform}, driver {device.driver})"
            title = f"{target}, simulated on {title}" if target else title
            yield from _wrapped(title, width, "bold")
            yield from _device(own, outcome, width, is_verbose, has_shown_failures)
    if left:
        yield from _wrapped(not_listed(left), width)
    if target := next((row.record.target for row in rows if row.record.target), None):
        yield from _wrapped(_TARGET_LEGEND.format(target), width)
    elif any(row.change for row in rows):
        yield from _wrapped(_LEGEND, width)
    is_saved = any(name.startswith("run ") for name in baselines(outcome.run))
    if any(row.status == "faster" for row in rows) and is_saved:
        yield from _wrapped("to hold a speed-up, refresh the baseline", width)
    if slower := [messages.trailer(row.record) for row in rows if row.status == "slower"]:
        yield from _wrapped(messages.HOW_TO_ACCEPT, width)
        yield from (StyledLine(printable(trailer)) for trailer in dict.fromkeys(slower))
    for note in outcome.notes:
        yield from _wrapped(note, width, "yellow")
    yield from _wrapped(outcome.summary, width, "green" if outcome.passed else "red")


def _chosen(rows: Sequence[Row]) -> tuple[list[Row], list[Row]]:
    """The rows to list, and the rest. Of whole tests, only the notable and the longest."""
    tests = [row for row in rows if row.record.subject == "test"]
    if len(tests) <= _MOST_NOTABLE + _MOST_LONGEST:
        return list(rows), []
    notable = (row for row in tests if row.is_notable)
    worst = sorted(
        notable, key=lambda row: (not row.fails, row.status != "accepted", not row.causes)
    )
    longest = sorted(tests, key=lambda row: -sweeps.time_of(row.record))
    hidden = {*map(id, tests)} - {*map(id, worst[:_MOST_NOTABLE] + longest[:_MOST_LONGEST])}
    return [r for r in rows if id(r) not in hidden], [r for r in rows if id(r) in hidden]


def _device(
    rows: Sequence[Row], outcome: Outcome, width: int, is_verbose: bool, has_shown_failures: bool
) -> Iterator[StyledLine]:
    in_order = sorted(rows, key=lambda row: sweeps.order(row.record))
    cells = [
        {"measurement": row.name, **_figures(row.record), "verdict": _verdict(row)}
        for row in in_order
    ]
    yield from _table(cells, [*map(_colour, in_order)], width)
    yield StyledLine("")
    programs = sum(row.record.subject == "program" for row in rows)
    for row in in_order:
        is_program = row.record.subject == "program"
        is_detailed = is_verbose or (is_program and programs <= _MOST_LONGEST)
        lines = [*_details(row.record, width)] if is_detailed else []
        if outcome.explains or (is_detailed and is_program):
            lines += (StyledLine(line) for line in messages.costliest_lines(row.record))
        if lines:
            yield from (*_wrapped(row.name, width, "bold"), *lines, StyledLine(""))
    unsaid = [r for r in rows if not (has_shown_failures and r.fails and r.record.failed_by_limit)]
    if remarks := [*_explanations(unsaid, outcome.strict, width), *_remarks(in_order, width)]:
        yield from (*remarks, StyledLine(""))


def _table(
    rows: Sequence[Mapping[str, str]], styles: Sequence[str | None], width: int
) -> Iterator[StyledLine]:
    """Each row's cells by column, with its name first. A column with no cell filled is left out."""
    header = [column for column in rows[0] if any(row[column] for row in rows)]
    lines = [header, *([printable(row[column]) or "n/a" for column in header] for row in rows)]
    longest, *sizes = (max(map(len, column)) for column in zip(*lines, strict=True))
    room = max(min(longest, width - sum(size + 2 for size in sizes)), len(header[0]))
    for (name, *figures), style in zip(lines, [None, *styles], strict=True):
        if len(name) > room:  # a name is never cut: it gets a line of its own
            yield from _wrapped(name, width, style)
            name = ""
        cells = zip(header[1:], figures, sizes, strict=True)
        padded = (cell if column == "verdict" else cell.rjust(n) for column, cell, n in cells)
        yield StyledLine("  ".join([name.ljust(room), *padded]), style)


def _colour(row: Row) -> str | None:
    return "red" if row.fails else _COLOURS.get(row.status, "yellow")


def _time(record: Record, metric: str) -> str:
    return format_duration(record.metrics[metric].median) if metric in record.metrics else "n/a"


def _estimate(record: Record, metric: str) -> str:
    return format_reading(metric, estimate(record, metric), record.capture)


def _figures(record: Record) -> dict[str, str]:
    if record.target:
        return {
            "kernels": _estimate(record, COST) or "n/a",
            "transfers": _estimate(record, TRANSFERS),
            "whole call": _estimate(record, TOTAL),
            "host work": _time(record, HOST_WORK),
        }
    mark = "<=" if record.capture == "bracket" else "~" if record.untimed_launches else ""
    device = mark + _time(record, "device_time")
    noise = "n/a" if record.noise is None else f"{100 * record.noise:.1f}%"
    host, overhead = _time(record, "host_time"), _time(record, "launch_overhead")
    return {"device": device, "host": host, "overhead": overhead, "noise": noise}


def _verdict(row: Row) -> str:
    if row.status == "measured":
        words = ["held" if row.record.checks else "", row.rank]
    else:
        sized = row.status in ("slower", "accepted", "faster", "ok")
        size = row.change if sized else ""
        if size and row.metric in ESTIMATES:
            size += " (simulated)"
        elif size and row.record.target:
            size += " (host work)" if row.metric == HOST_WORK else f" ({row.metric})"
        words = [f"{row.status} {size}".rstrip(), row.rank]
    return ", ".join(filter(None, words)) or row.status


def _details(record: Record, width: int) -> Iterator[StyledLine]:
    if kernels := breakdown.kernel_rows(record):
        cells = [{"kernel": k.name, "launches": str(k.launches), **k.figures} for k in kernels]
        yield from _table(cells, [None] * len(cells), max(width, _KERNEL_ROW))
    counts = breakdown.counts(record)
    moved = ", ".join(
        f"{counts[f'bytes_{way}_device']} {way} the device"
        for way in ("to", "from", "on")
        if record.counts.get(f"bytes_{way}_device")
    )
    transfers = counts.get("transfers", "n/a")
    if "transfer_time" in record.metrics and not record.target:
        transfers += f" in {_time(record, 'transfer_time')}"
    yield from _wrapped(f"transfers: {transfers}" + (f" ({moved})" if moved else ""), width)
    yield from _wrapped(f"builds: {counts.get('builds', 'n/a')}", width)
    if record.subject == "callable" or record.target:
        return
    times = f"wall time {_time(record, 'host_time')}, device time {_time(record, 'device_time')}"
    if "device_time" in record.metrics:
        device, wall = (record.metrics[name].median for name in ("device_time", "host_time"))
        times += f" ({format_percent(device / wall)} of it)" if 0 < device <= wall else ""
    yield from _wrapped(times, width)


def _explanations(rows: Sequence[Row], strict: bool, width: int) -> Iterator[StyledLine]:
    """Worst first. What many measurements have in common is said once."""
    shared: _Shared = defaultdict(list)
    for row in rows:
        record = row.record
        for check in record.checks:
            if check.state != "held" or check.keyword == "max_ratio":
                style = "red" if check.fails else None if check.state == "held" else "yellow"
                line = messages.check_line(check, strict)
                yield from _wrapped(f"{row.name}: {line}", width, style)
        if (judged := record.comparison) and judged.verdict == "ok":
            is_telling = judged.code in ("identical-work", "same-launches", "host-slower")
            for cause in (judged.reason, *row.causes) if is_telling else row.causes:
                shared[cause, None].append(row.name)
        elif len(lines := messages.verdict_lines(record, strict)) == 1:
            shared[lines[0], _colour(row)].append(row.name)
        else:
            for at, line in enumerate(messages.verdict_lines(record, strict, row.name)):
                yield from _wrapped(line, width, None if at else _colour(row))
    yield from _said_once(shared, width)


def _remarks(rows: Sequence[Row], width: int) -> Iterator[StyledLine]:
    shared: _Shared = defaultdict(list)
    for row in rows:
        if figures := ", ".join(_rates_and_counters(row.record)):
            yield from _wrapped(f"{row.name}: {figures}", width)
        for warning in row.record.warnings:
            shared[warning, "yellow"].append(row.name)
        for advice in row.record.advice:
            shared[advice, None].append(row.name)
    yield from _said_once(shared, width)


def _said_once(shared: _Shared, width: int) -> Iterator[StyledLine]:
    for (remark, style), names in shared.items():
        yield from _wrapped(f"{some_of(names, 4)}: {remark}", width, style)


def _rates_and_counters(record: Record) -> Iterator[str]:
    yield from breakdown.rates(record).values()
    yield from (breakdown.describe_counter(*counter) for counter in record.counters.items())
    if record.overlap and record.overlap >= 0.01 and not record.target:
        yield f"{format_tally(record.launches or 0, 'launch')}, overlap {record.overlap:.2f}"


def _wrapped(text: str, width: int, style: str | None = None) -> list[StyledLine]:
    """Spaces inside a line and before it are kept."""
    indent = " " * (4 if text.startswith(" ") else 2)
    parts = textwrap.wrap(printable(text), width, subsequent_indent=indent, break_on_hyphens=False)
    return [StyledLine(part, style) for part in parts]
