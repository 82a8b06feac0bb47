"""The policy for limits and saved runs: add a fresh process while any answer is in doubt."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

import msgspec

from pytest_clperf.judge import limits, saved
from pytest_clperf.judge.baseline import Baseline, usable
from pytest_clperf.model.records import Check, Record
from pytest_clperf.rerun.loop import Case, with_pooled_counts
from pytest_clperf.rerun.messages import Done, RerunRequest
from pytest_clperf.rerun.workers import Pool, WorkerError

_TO_CONFIRM = 3
_USUAL_ROUNDS = 5
_FIRST_RUN_ONLY = (
    "it looks slower, but the test could not be run twice in a fresh process, and a first run "
    "depends on the tests before it"
)


@dataclass(frozen=True)
class Demands:
    """What this run has to be sure of."""

    baseline: Baseline | None = None
    suite: int = 1
    saving: bool = False
    processes: int | None = None

    def judge(self, record: Record, final: bool = False) -> Record:
        if self.baseline is None:
            return record
        found = self.baseline.judge(record, self.suite, final)
        if found and found.verdict == "slower" and record.subject == "test" and not record.warmup:
            found = replace(found, verdict="inconclusive", reason=_FIRST_RUN_ONLY)
        return record.replace(comparison=found)


@dataclass
class Confirm:
    demands: Demands
    pool: Pool
    request: RerunRequest
    timeout: float
    _failures: int = 0

    def wants_more(self, case: Case, rounds: int) -> bool:
        return self._missing(case) > 0

    def gather(self, cases: Sequence[Case], number: int) -> None:
        needs_digest = any(case.first.subject == "test" and not case.again for case in cases)
        request = msgspec.structs.replace(
            self.request,
            wanted=[case.first.key[1] for case in cases],
            with_proof=self.request.with_proof and needs_digest,
            # Outlast a burst of noise: late processes, which only doubt calls for, look longer.
            effort=1 if number < _USUAL_ROUNDS else 3,
        )
        self.pool.start(range(number, number + min(max(map(self._missing, cases)), 3)))
        done = self._ask(number, request)
        if done.outcome != "passed" and request.with_proof:
            done = self._ask(number, msgspec.structs.replace(request, with_proof=False))
        self.pool.trim()
        self._failures += done.outcome == "failed"
        for case in cases:
            again = done.counterpart(case.first) if done.outcome == "passed" else None
            if again and (again.method, again.unnamed) == (case.first.method, case.first.unnamed):
                case.again.append(again)
            elif done.outcome != "failed" or self._failures > 1:  # one failure may be chance
                case.closed = True
            case.judged = self.demands.judge(_pooled(case), final=case.closed)
            if case.closed:
                why = done.message or "the test did not make this measurement there"
                warning = f"could not be measured again in a fresh process: {why}"
                case.judged = case.judged.replace(warnings=(*case.judged.warnings, warning))

    def _ask(self, number: int, request: RerunRequest) -> Done:
        try:
            done = self.pool.get(number).ask(request, self.timeout)
        except WorkerError as error:
            return Done("absent", str(error))
        assert isinstance(done, Done)
        return done

    def _missing(self, case: Case) -> int:
        """How many more processes are sure to be needed."""
        record, demands = case.judged, self.demands
        have, need = len(record.processes), 1
        if record.subject == "test":
            failing = record.verdict == "slower" or any(check.fails for check in record.checks)
            in_doubt = failing or demands.saving or record.verdict in ("inconclusive", "faster")
            if in_doubt and not case.again:
                return 1
            need = _TO_CONFIRM if failing else 1
        if any(map(limits.needs_confirming, record.checks)):
            need = max(need, have + _TO_CONFIRM - 1 - len(case.again))
        if demands.saving:
            so_far = usable(record.processes, record.headline)
            need = max(need, demands.processes or saved.processes_to_save(so_far, record.headline))
        if record.verdict == "inconclusive" or any(map(limits.is_near_miss, record.checks)):
            need = max(need, min(have + 1, saved.MOST_PROCESSES))
        return need - have


def _pooled(case: Case) -> Record:
    """One record for all processes. A test's own run is dropped: it depends on the run's order."""
    first, again = case.first, case.again
    if first.subject == "test" and again:
        first, again = with_pooled_counts(again), again[1:]
    checks = (
        limits.confirm(check, _repeats(first, place, again))
        if limits.needs_confirming(check)
        else check
        for place, check in enumerate(first.checks)
    )
    processes = tuple(process for each in (first, *again) for process in each.processes)
    return first.replace(processes=processes, checks=tuple(checks))


def _repeats(first: Record, place: int, again: Sequence[Record]) -> list[Check]:
    """The same limit in the other processes, which have the same settings."""
    same = (each.checks[place] for each in again if len(each.checks) == len(first.checks))
    return [check for check in same if check.state != "unmeasured"]
