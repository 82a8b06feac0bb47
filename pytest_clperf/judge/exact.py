"""Verdicts on numbers that have no noise: counts, and counters that never vary."""

from __future__ import annotations

from pytest_clperf.model.metrics import COUNTS
from pytest_clperf.model.records import Judgement, Record, VerdictName
from pytest_clperf.model.units import format_metric, format_percent

Range = tuple[float, float, float]
"""The least, the usual and the greatest value."""


def exact_range(record: Record, metric: str) -> Range | None:
    """None for a number that is measured with noise."""
    counter = record.counters.get(metric)
    if counter is None:
        return record.count_range(metric) if metric in COUNTS else None
    levels = {level for each in record.processes for level in each.levels.get(metric, ())}
    constant = counter.min == counter.max and len(levels) <= 1
    return (counter.min,) * 3 if constant else None


def compare_ranges(metric: str, old: Range, new: Range, limit: float) -> Judgement:
    """A rise from 0 is past any limit. Ranges that overlap decide nothing."""
    (old_least, before, old_most), (least, after, most) = old, new
    allowed = old_most + abs(old_most) * limit * (1 + 1e-9)  # exactly the limit is within it
    what = f"the {format_percent(limit)} limit"
    verdict: VerdictName
    if least > allowed or (old_least == old_most and after > allowed):
        verdict, reason = "slower", f"past {what}"
    elif most > allowed:
        verdict, reason = "inconclusive", f"only some calls are past {what}"
    elif most < old_least - abs(old_least) * limit and metric not in COUNTS:
        verdict, reason = "faster", f"the fall is past {what}: refresh the baseline"
    else:
        verdict, reason = "ok", f"within {what}"
    reason = f"{metric} went from {describe(metric, old)} to {describe(metric, new)}: {reason}"
    change = after / before - 1 if before > 0 else None
    return Judgement(verdict, reason, metric, change, change, change, before, after, limit)


def describe(metric: str, values: Range) -> str:
    least, usual, most = (format_metric(metric, value) for value in values)
    return usual if values[0] == values[2] else f"{usual} (varies from {least} to {most})"


def changed_counts(old: Record, new: Record) -> dict[str, tuple[Range, Range]]:
    """The counts whose usual value has left the range that it had."""
    changed: dict[str, tuple[Range, Range]] = {}
    for name in COUNTS if old.recorder == new.recorder else ():
        before, after = old.count_range(name), new.count_range(name)
        if before and after and not before[0] <= after[1] <= before[2]:
            changed[name] = before, after
    return changed
