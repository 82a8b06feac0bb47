"""Measure a test again, in fresh processes, for as long as any of its answers is in doubt."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace

from pytest_clperf.judge import limits as budgets
from pytest_clperf.judge.regression import Baseline, usable_draws
from pytest_clperf.judge.saved import MOST_PROCESSES, level_error
from pytest_clperf.model.records import Check, Record
from pytest_clperf.rerun.workers import Message, Reply, WorkerError

_TO_CONFIRM_A_LIMIT = 3
_LEAST_SAVED, _MOST_SAVED, _SAVED_ERROR = 3, 6, 0.01

Rerun = Callable[[int, int, Message], Reply]
"""Runs the test in the given worker, with an errand. It is told how many workers are sure to be
needed, so that they can start together."""


@dataclass(frozen=True)
class Doubts:
    """What this run has to be sure of."""

    baseline: Baseline | None = None
    suite: int = 1
    saving: bool = False
    processes: int | None = None


@dataclass
class _Case:
    record: Record
    again: list[Record] = field(default_factory=list)

    def judged(self, doubts: Doubts, final: bool = False) -> Record:
        draws = self.record.processes + tuple(draw for each in self.again for draw in each.processes)
        checks = tuple(
            budgets.confirm(check, self._repeats(place))
            if budgets.needs_confirming(check)
            else check
            for place, check in enumerate(self.record.checks)
        )
        record = replace(self.record, processes=draws, checks=checks)
        if doubts.baseline is None:
            return record
        return replace(record, comparison=doubts.baseline.judge(record, doubts.suite, final))

    def _repeats(self, place: int) -> list[Check]:
        """The same limit in the other processes. One keyword may limit several statistics."""
        keyword = self.record.checks[place].keyword
        nth = sum(check.keyword == keyword for check in self.record.checks[:place])
        alike = ([c for c in each.checks if c.keyword == keyword] for each in self.again)
        return [c for checks in alike for c in checks[nth : nth + 1] if c.state != "unmeasured"]


def judge_alone(records: Sequence[Record], doubts: Doubts) -> list[Record]:
    """The verdicts that one process allows."""
    return [_Case(record).judged(doubts) for record in records]


def confirm(records: Sequence[Record], doubts: Doubts, rerun: Rerun) -> list[Record]:
    cases, processes, trouble = [_Case(record) for record in records], 1, None
    while True:
        judged = [case.judged(doubts, final=trouble is not None) for case in cases]
        needs = [_processes_needed(record, doubts, processes) for record in judged]
        wanted = [case for case, need in zip(cases, needs, strict=True) if need > processes]
        if not wanted or trouble:
            break
        asked = {case.record.key for case in wanted}
        errand = {
            "wanted": [case.record.key[1] for case in wanted],
            "bracketed": [each.key[1] for each in records if each.capture == "bracket"],
            # Outlast a burst of noise: late processes, which only doubt calls for, look longer.
            "effort": 1 if processes < _MOST_SAVED else 3,
        }
        try:
            reply = rerun(processes - 1, max(needs) - 1, errand)
        except WorkerError as error:
            reply = Reply("failed", str(error))
        processes += 1
        found = [(case, reply.counterpart(case.record)) for case in wanted]
        for case, again in found:
            if again and (again.capture, again.unnamed) == (
                case.record.capture,
                case.record.unnamed,
            ):
                case.again.append(again)
        if not any(again for _, again in found):
            trouble = reply.message or "the test did not make this measurement there"
    warning = f"could not be measured again in a fresh process: {trouble}"
    return [
        replace(record, warnings=(*record.warnings, warning))
        if trouble and record.key in asked
        else record
        for record in judged
    ]


def _processes_needed(record: Record, doubts: Doubts, so_far: int) -> int:
    need = 1
    if any(map(budgets.needs_confirming, record.checks)):
        need = _TO_CONFIRM_A_LIMIT
    if doubts.saving and doubts.processes is not None:
        need = max(need, doubts.processes)
    elif doubts.saving:
        draws = usable_draws(record.processes, record.headline)
        vague = not draws or level_error(draws, record.headline) > _SAVED_ERROR
        need = max(need, _LEAST_SAVED, min(so_far + vague, _MOST_SAVED))
    if record.verdict == "inconclusive" or any(map(budgets.is_near_miss, record.checks)):
        need = max(need, min(so_far + 1, MOST_PROCESSES))
    return need
