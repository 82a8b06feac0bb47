"""Verdicts on numbers that have no noise: counts, and counters that never vary."""

from __future__ import annotations

from pytest_clperf.judge.reasons import reason
from pytest_clperf.model.metrics import COUNTS
from pytest_clperf.model.records import Judgement, Record
from pytest_clperf.model.units import format_metric, format_percent

Range = tuple[float, float, float]
"""The least, the usual and the greatest value."""


def exact_range(record: Record, metric: str) -> Range | None:
    """None for a number that is measured with noise."""
    counter = record.counters.get(metric)
    if counter is None:
        return record.count_range(metric)
    levels = {level for process in record.processes for level in process.levels.get(metric, ())}
    constant = counter.min == counter.max and len(levels) <= 1
    return (counter.min,) * 3 if constant else None


def compare_ranges(metric: str, old: Range, new: Range, limit: float) -> Judgement:
    """A rise from 0 is past any limit. Ranges that overlap decide nothing."""
    (old_least, before, old_most), (least, after, most) = old, new
    allowed = old_most + abs(old_most) * limit * (1 + 1e-9)  # exactly the limit is within it
    if most > allowed:
        code = "past-limit" if least > allowed else "varies"
    elif most < old_least - abs(old_least) * limit and metric not in COUNTS:
        code = "speed-up"
    else:
        code, before = "within-limit", min(max(after, before), old_most)
    change = after / before - 1 if before > 0 else None
    varies = old_least < old_most or least < most
    evidence = f"{describe(metric, old)} → {describe(metric, new)}" if varies else ""
    numbers = change, change, change, before, after, limit
    found = Judgement("ok", "", metric, *numbers, evidence=evidence)
    return reason(code, limit=format_percent(limit)).overrule(found)


def describe(metric: str, values: Range) -> str:
    """`4`, or `4–5` for a number that varies."""
    least, _, most = (format_metric(metric, value) for value in values)
    return least if least == most else f"{least}–{most}"


def changed_counts(old: Record, new: Record) -> dict[str, tuple[Range, Range]]:
    """The counts whose usual value has left the range that it had."""
    changed: dict[str, tuple[Range, Range]] = {}
    for name in COUNTS if old.recorder == new.recorder else ():
        before, after = old.count_range(name), new.count_range(name)
        if before and after and not before[0] <= after[1] <= before[2]:
            changed[name] = before, after
    return changed
