"""The launches that both sides have kept for one test, and which of them are worth simulating."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator, Sequence
from concurrent import futures
from dataclasses import dataclass

from pytest_clperf.judge import comparable
from pytest_clperf.judge.evidence import Evidence, counted, pooled
from pytest_clperf.measure.simulation import Kept, with_results
from pytest_clperf.model.records import Record
from pytest_clperf.opencl import lock
from pytest_clperf.opencl.clock import now

_PROGRESS_EVERY = 10.0
_MOST_AT_ONCE = 4
"""Each simulation may take some gigabytes."""


@dataclass
class _KeptCall:
    kept: Kept
    case: Evidence
    records: list[Record]
    """Its side's, in the case."""
    at: int
    is_in_record: bool = False

    @property
    def record(self) -> Record:
        return self.records[self.at]

    def is_like(self, other: _KeptCall) -> bool:
        return self.case is other.case and comparable.same_launches(other.record, self.record)


class KeptCalls:
    def __init__(self) -> None:
        self._calls: list[_KeptCall] = []

    def add(self, kept: Kept | None, case: Evidence, records: list[Record]) -> None:
        """They are the launches of the last of `records`."""
        if kept:
            self._calls.append(_KeptCall(kept, case, records, len(records) - 1))

    def of(self, records: list[Record]) -> Kept | None:
        """Those behind one side's verdict."""
        first = counted(records)[:1]
        found = (call.kept for call in self._calls if any(call.record is own for own in first))
        return next((kept for kept in found if kept.discard.alive), None)

    def discard(self) -> None:
        for call in self._calls:
            call.kept.discard()

    def simulate(self, say: Callable[[str], None]) -> None:
        """Give numbers to each record that a verdict needs them of, and to any that is like it."""
        distinct: list[_KeptCall] = []
        for call in filter(_is_needed, self._calls):
            if not (any(self._results_for(call)) or any(map(call.is_like, distinct))):
                distinct.append(call)
        simulate_all([call.kept for call in distinct], say)
        for call in (call for call in self._calls if not call.is_in_record):
            if source := next(self._results_for(call), None):
                call.records[call.at] = with_results(call.record, source.simulate())
                call.is_in_record = True

    def _results_for(self, call: _KeptCall) -> Iterator[Kept]:
        alike = (other.kept for other in self._calls if other is call or call.is_like(other))
        return (kept for kept in alike if kept.results is not None)


def _is_needed(call: _KeptCall) -> bool:
    case, old = call.case, call.case.counterpart
    if not any(record is call.record for record in counted(call.records)):
        return False
    if old is None:  # the other side may yet turn out to have the same launches
        return case.is_final or not (case.in_turns and call.record.max_regression)
    is_compared = case.may_end_early and call.record.target and call.record.max_regression
    return not (is_compared and comparable.same_launches(old, pooled(case.ours)))


def simulate_all(calls: Sequence[Kept], say: Callable[[str], None]) -> None:
    """In a pool, while other runs may have the device."""
    if not calls:
        return
    pool, began = futures.ThreadPoolExecutor(min(os.cpu_count() or 1, _MOST_AT_ONCE)), now()
    with lock.released():
        try:
            jobs = [pool.submit(kept.simulate) for kept in calls]
            while left := futures.wait(jobs, _PROGRESS_EVERY).not_done:
                say(f"{len(jobs) - len(left)} of {len(jobs)} calls done in {now() - began:.0f} s")
            for job in jobs:
                job.result()
        finally:
            pool.shutdown(wait=False, cancel_futures=True)
