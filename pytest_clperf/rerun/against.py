"""The policy for `--cl-against`: add a pair of processes until each measurement has a verdict."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import msgspec

from pytest_clperf.judge import comparable, paired, regression
from pytest_clperf.judge.verdict import Question
from pytest_clperf.model.records import Check, Judgement, Record, VerdictName
from pytest_clperf.model.units import format_duration
from pytest_clperf.opencl.clock import now
from pytest_clperf.rerun import turns
from pytest_clperf.rerun.loop import Case, with_pooled_counts
from pytest_clperf.rerun.messages import Done, RerunRequest
from pytest_clperf.rerun.workers import Pool, Worker, WorkerError

_FIRST_LOOK_EFFORT = 0.1


@dataclass
class OtherSide:
    """What lasts for the whole run."""

    pool: Pool
    name: str
    budget: float
    """Seconds for one measurement. What the others leave goes to those that look slower."""
    suite: int
    spent: float = 0.0
    tests: Sequence[str] | None = None
    """Its tests that use the timer, once it has collected them."""


@dataclass
class Against:
    other: OtherSide
    ours: Pool
    request: RerunRequest
    timeout: float

    def wants_more(self, case: Case, rounds: int) -> bool:
        found, pairs, other = case.judged.comparison, _count(case), self.other
        if found is None or found.verdict == "slower":
            # A count decides in one pair. More show what it costs, and whether it varies.
            return bool(case.first.max_regression) and pairs < paired.LOOKS[0]
        if found.verdict != "inconclusive" or rounds > paired.LOOKS[-1]:
            return False
        if pairs < paired.LOOKS[0] or case.spent * (1 + 1 / pairs) <= other.budget:
            return pairs < paired.LOOKS[-1]
        looks_slower = (found.change or 0) > (found.limit or 0)
        if looks_slower and other.spent < other.budget * other.suite:
            return pairs < paired.LOOKS[-1]
        ran_out = f"; --cl-against-budget={format_duration(other.budget)} ran out: raise it"
        case.judged = case.judged.replace(comparison=replace(found, reason=found.reason + ran_out))
        case.closed = True
        return False

    def gather(self, cases: Sequence[Case], number: int) -> None:
        began = now()
        try:
            if number == 0:
                self._first_look([case for case in cases if case.first.work_digest])
            else:
                self._play_pair(list(cases), number - 1)
        finally:
            self.other.spent += now() - began
        self.ours.trim()
        self.other.pool.trim()

    def _first_look(self, cases: Sequence[Case]) -> None:
        """The other side alone. That settles the measurements whose work is identical."""
        # Spare cores start the pairs that a changed measurement will need.
        ahead = min(max((os.cpu_count() or 1) // 2, 1), paired.LOOKS[0])
        if not cases or (workers := self._workers(range(ahead), cases)) is None:
            return
        side = turns.Side(workers[1], self.timeout)
        side.ask(request := self._request(cases, effort=_FIRST_LOOK_EFFORT))
        assert side.done is not None
        if not self._passed(request, cases, side.done, is_theirs=True):
            return
        for case in cases:
            old = self._counterpart(case, side.done)
            if old and comparable.same_work(old, case.first):
                found = self._judge(case, _unpaired(old, case.first))
                if found.verdict == "ok":
                    case.judged = case.first.replace(comparison=found)

    def _play_pair(self, cases: list[Case], number: int) -> None:
        workers = self._workers(range(number, max(number + 1, paired.LOOKS[0])), cases)
        # The sides may reach their measurements in different orders; each pass plays some.
        while cases and workers:
            left = self._play_pass(*workers, cases)
            if len(left) == len(cases):
                self._close(left, "incomparable", "the two sides never met at it")
                return
            cases = left

    def _play_pass(self, ours: Worker, theirs: Worker, cases: list[Case]) -> list[Case]:
        """Run the test once on each side. Returns the cases that got no turns."""
        new, old = turns.Side(ours, self.timeout), turns.Side(theirs, self.timeout)
        limits = {case.first.key[1]: regression.watched(case.first, case.first) for case in cases}
        played = turns.play(new, old, request := self._request(cases, turns=True), limits)
        assert new.done is not None and old.done is not None
        for done, is_theirs in ((old.done, True), (new.done, False)):
            if not self._passed(request, cases, done, is_theirs):
                return []
        for case in cases:
            if self._counterpart(case, old.done) and case.first.key[1] in played:
                case.again += filter(None, [new.done.counterpart(case.first)])
                for metric, pair in played[case.first.key[1]].items():
                    case.pairs.setdefault(metric, []).append(pair)
                if _count(case) < paired.LOOKS[0] or _count(case) in paired.LOOKS:
                    case.judged = _new(case).replace(comparison=self._judge(case, case.pairs))
        return [case for case in cases if not case.closed and case.first.key[1] not in played]

    def _request(self, cases: Sequence[Case], **changes: object) -> RerunRequest:
        first = not all(case.theirs for case in cases)
        return msgspec.structs.replace(
            self.request,
            wanted=[case.first.key[1] for case in cases],
            with_references=False,
            with_facts=first,
            with_proof=first and self.request.with_proof,
            **changes,
        )

    def _workers(self, numbers: range, cases: Sequence[Case]) -> tuple[Worker, Worker] | None:
        """Start these pairs. Once all are ready, returns ours and theirs of the first."""
        other, pair = self.other, []
        other.pool.start(numbers[:1], collect_all=other.tests is None)
        for pool in (self.ours, other.pool):
            pool.start(numbers)
        for pool in (self.ours, other.pool):
            try:
                pair.append(pool.get(numbers[0]))
            except WorkerError as error:
                self._give_up(cases, Done("failed", str(error)), is_theirs=pool is other.pool)
                return None
        if other.tests is None:
            other.tests = pair[1].tests
        return pair[0], pair[1]

    def _counterpart(self, case: Case, theirs: Done) -> Record | None:
        new = case.first
        unnamed = (each for each in theirs.records if each.name is None and new.name is None)
        if (old := theirs.counterpart(new) or next(unnamed, None)) is None:
            self._close([case], "new", f"{self.other.name} has no such measurement")
        elif reason := comparable.obstacle(old, new):
            self._close([case], "incomparable", reason)
        else:
            case.theirs.append(old)
        return None if case.closed else old

    def _judge(self, case: Case, pairs: Mapping[str, Sequence[paired.Pair]]) -> Judgement:
        new = _new(case)
        old = with_pooled_counts(case.theirs) if new.subject == "test" else case.theirs[0]
        # A counter is exact only if it is the same in every process.
        old = old.replace(processes=tuple(p for each in case.theirs for p in each.processes))
        new = new.replace(processes=(*new.processes, *(p for r in case.again for p in r.processes)))

        def rule(question: Question) -> Judgement:
            if question.metric in pairs:
                return paired.compare_pairs(pairs, question)
            return regression.compare_without_ratio(old, new, question)

        return regression.compare(old, new, rule, self.other.name, self.other.suite)

    def _passed(
        self, request: RerunRequest, cases: Sequence[Case], done: Done, is_theirs: bool
    ) -> bool:
        if done.outcome == "failed" and request.with_proof:
            self.request = msgspec.structs.replace(self.request, with_proof=False)
        elif done.outcome != "passed":
            self._give_up(cases, done, is_theirs)
        return done.outcome == "passed"

    def _give_up(self, cases: Sequence[Case], done: Done, is_theirs: bool) -> None:
        what = {"absent": "does not exist", "skipped": "is skipped"}.get(done.outcome, "fails")
        where = f"in {self.other.name}" if is_theirs else "in a fresh process"
        reason = f"the test {what} {where}" + (f": {done.message}" if done.message else "")
        if done.outcome == "shared":
            reason = "both sides would time the same code"
            for case in cases:
                failure = Check("--cl-against", "unmeasured", done.message)
                case.judged = case.judged.replace(checks=(*case.judged.checks, failure))
        self._close(
            cases, "new" if is_theirs and done.outcome == "absent" else "incomparable", reason
        )

    def _close(self, cases: Sequence[Case], verdict: VerdictName, reason: str) -> None:
        for case in cases:
            found = Judgement(verdict, reason, baseline=self.other.name)
            case.judged, case.closed = case.judged.replace(comparison=found), True


def _count(case: Case) -> int:
    return len(case.pairs.get("host_time", ()))


def _new(case: Case) -> Record:
    """Our side. A test's own run depends on the tests before it, so fresh processes stand in."""
    if case.first.subject != "test" or not case.again:
        return case.first
    fresh = [case.first, *case.again] if case.first.warmup else case.again
    return with_pooled_counts(fresh).replace(checks=case.first.checks)


def _unpaired(old: Record, new: Record) -> dict[str, list[paired.Pair]]:
    before, after = old.processes[0].levels, new.processes[0].levels
    found = {m: paired.pair_of([before[m]], [after[m]]) for m in before.keys() & after.keys()}
    return {metric: [pair] for metric, pair in found.items() if pair}
