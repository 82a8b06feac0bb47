"""The words for one measurement's verdict and broken limits."""

from __future__ import annotations

from collections.abc import Sequence

from pytest_clperf.model.units import (
    format_change,
    format_count,
    format_duration,
    format_percent,
)
from pytest_clperf.model.metrics import TIME_METRICS
from pytest_clperf.model.records import Judgement, Record
from pytest_clperf.model.text import printable


def verdict_lines(judgement: Judgement) -> list[str]:
    """The verdict and its figures, then its reason, its baseline and what else differs."""
    j = judgement
    if j.old is None or j.new is None or j.change is None:
        return [f"{j.verdict}: {j.reason}", *j.causes]
    show = format_duration if j.metric in TIME_METRICS else format_count
    head = f"{j.verdict}: {j.metric} went from {show(j.old)} to {show(j.new)}, "
    head += format_change(j.change)
    if j.low is not None and j.high is not None:
        head += f" (interval {format_change(j.low)} to {format_change(j.high)})"
    if j.limit is not None:
        head += f"; limit {format_percent(j.limit)}"
    return [head, j.reason, f"baseline: {j.baseline}", *j.causes]


def failure_lines(record: Record, verdict_fails: bool, strict: bool) -> list[str]:
    """Everything that makes this measurement fail its test."""
    lines = [
        check.message + ("" if check.fails else " (inconclusive, which fails under --cl-strict)")
        for check in record.checks
        if check.fails or (strict and check.state == "inconclusive")
    ]
    if record.comparison and verdict_fails:
        head, *details = verdict_lines(record.comparison)
        if record.verdict == "slower":
            details.append("to accept it, save a run with --cl-accept")
        else:
            head += " (which fails under --cl-strict)"
        lines += [head, *(f"  {line}" for line in details)]
    if lines:
        which = f"measurement {record.suffix} " if record.suffix else ""
        lines.append(f"  {which}on {record.device.name} ({record.device.platform})")
    return list(map(printable, lines))


def properties(record: Record) -> list[tuple[str, object]]:
    """For JUnit XML. A test's measurements are told apart by their suffix."""
    found: dict[str, object] = {record.headline: record.metrics[record.headline].median}
    if j := record.comparison:
        found |= {"verdict": j.verdict, "change": j.change, "low": j.low, "high": j.high}
        found["reason"] = j.reason
    return [
        (f"clperf_{k}{record.suffix}", value) for k, value in found.items() if value is not None
    ]


def some_of(names: Sequence[str], most: int) -> str:
    """`a, b and 3 more`."""
    distinct = list(dict.fromkeys(names))
    more = f" and {len(distinct) - most} more" if len(distinct) > most else ""
    return ", ".join(distinct[:most]) + more


def unmeasured_note(tests: Sequence[str]) -> str:
    return f"failed before measuring, so nothing was checked: {some_of(tests, 20)}"


def missing_note(labels: Sequence[str], baseline: str) -> str:
    return (
        f"missing from this run, though in {baseline} (renamed or removed?): {some_of(labels, 20)}"
    )
