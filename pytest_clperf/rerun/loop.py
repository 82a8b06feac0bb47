"""The one loop that measures again, for as long as its policy wants more evidence."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from itertools import count
from typing import Protocol

from pytest_clperf.judge.paired import Pair
from pytest_clperf.model.records import Record
from pytest_clperf.opencl.clock import now


@dataclass
class Case:
    """One measurement, and the evidence on it so far."""

    first: Record
    """As the test's own process measured it."""
    judged: Record
    again: list[Record] = field(default_factory=list)
    """As fresh processes did, in which the test passed."""
    theirs: list[Record] = field(default_factory=list)
    pairs: dict[str, list[Pair]] = field(default_factory=dict)
    spent: float = 0.0
    closed: bool = False


class RerunPolicy(Protocol):
    def wants_more(self, case: Case, rounds: int) -> bool:
        """Whether to go round again for `case`, after `rounds`."""

    def gather(self, cases: Sequence[Case], number: int) -> None:
        """One round: add to the evidence on each case, and judge it again."""


def rerun(
    records: Sequence[Record], policy: RerunPolicy, progress: Callable[[str], None]
) -> list[Record]:
    cases = [Case(record, record) for record in records]
    for number in count():
        undecided = [case for case in cases if not case.closed and policy.wants_more(case, number)]
        if not undecided:
            break
        progress(f"round {number + 1} of fresh processes, {len(undecided)} undecided")
        began = now()
        policy.gather(undecided, number)
        for case in undecided:
            case.spent += (now() - began) / len(undecided)
    return [case.judged for case in cases]


def with_pooled_counts(records: Sequence[Record]) -> Record:
    """The first of a test's records, with the counts of all. The least is what it always does."""
    ranges = {}
    for name in records[0].counts:
        seen = [n for each in records for n in each.count_range(name) or ()]
        ranges[name] = min(seen), max(seen)
    return records[0].replace(
        counts={name: least for name, (least, _) in ranges.items()},
        count_ranges={name: span for name, span in ranges.items() if span[0] < span[1]},
    )
