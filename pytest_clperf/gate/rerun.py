"""Gather more evidence on one test's measurements, one round of fresh processes at a time."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from pytest_clperf.gate.launches import KeptCalls
from pytest_clperf.gate.policy import Need
from pytest_clperf.judge.evidence import Evidence, counted, judge
from pytest_clperf.judge.paired import Pair
from pytest_clperf.judge.reasons import reason
from pytest_clperf.measure import simulation
from pytest_clperf.measure.job import Job
from pytest_clperf.measure.randomness import Randomness
from pytest_clperf.measure.simulation import Kept
from pytest_clperf.model.metrics import HEADLINE, HOST_WORK
from pytest_clperf.model.records import Name
from pytest_clperf.workers import turns
from pytest_clperf.workers.messages import Done
from pytest_clperf.workers.pool import Side
from pytest_clperf.workers.worker import WorkerError

_LOOK_EFFORT, _COPY_EFFORT = 0.1, 0.25
_USUAL_PROCESSES = 5


@dataclass
class Rerun:
    """One test's measurements, and the workers that can run it again."""

    cases: Sequence[Evidence]
    job: Job
    timeout: float
    """The longest that a worker may take to answer."""
    ours: Side
    theirs: Side | None = None
    time_left: Callable[[], float] = lambda: float("inf")
    failures: int = 0
    randomness: Randomness | None = None
    """Our first run's, for the other side's."""
    calls: KeptCalls = field(default_factory=KeptCalls)

    def add_launches(self, kept: Mapping[Name, Kept]) -> None:
        """Those of our first run."""
        for case in self.cases:
            self.calls.add(kept.get(case.ours[0].key[1]), case, case.ours)

    def add_look(self, done: Done) -> None:
        """A run that the other side made ahead of ours."""
        if self.theirs and self._passed(self.theirs, self.cases, done, may_retry=False):
            for case in self.cases:
                self._add(self.theirs, case, done, "look")

    def gather(self, need: Need, count: int, cases: Sequence[Evidence]) -> None:
        """One round. `count` such rounds are sure to come, so their workers start together."""
        both = [side for side in (self.ours, self.theirs) if side]
        sides = {"look": both[1:], "draw": both, "pair": both}.get(need, both[:1])
        if need == "draw" and self.theirs:  # data may be drawn once in a process
            self.theirs.used = max(self.theirs.used, 1)
        for side in sides:
            side.pool.start(range(side.used, side.used + min(count, 3)))
        job = self._job(need, cases)
        for side in sides:
            try:
                side.pool.get(side.used)
            except WorkerError as error:
                self._passed(side, cases, Done("failed", str(error)), may_retry=False)
                return
        if need == "pair":
            self._play_pair(list(cases), job, *sides)
        else:
            self._run_alone(cases, job, sides, need)
        for side in sides:
            side.used += need != "look"
            side.pool.trim()

    def launches(self, cases: Sequence[Evidence], keep_in: Path) -> list[list[Kept | None]]:
        """For each case, the other side's launches and ours. A side that has kept none runs the
        test once more, and goes without if that fails."""
        job = replace(self._job("look", cases), effort=0, first_run=False, digests_first_run=False)
        job = replace(job, with_simulation=True, defers_simulation=True, keep_in=keep_in)
        found = [[self.calls.of(case.theirs), self.calls.of(case.ours)] for case in cases]
        for at, side in enumerate((self.theirs, self.ours)):
            with contextlib.suppress(WorkerError):
                if side and not all(both[at] for both in found):
                    (player := self._player(side, job, 0)).start()
                    kept = player.done.kept if player.done else {}
                    for case, both in zip(cases, found, strict=True):
                        both[at] = both[at] or kept.get(case.ours[0].key[1])
        return found

    def _job(self, need: Need, cases: Sequence[Evidence]) -> Job:
        job, own = self.job, [case.ours[0] for case in cases]
        wanted = {record.key[1]: record.method for record in own}
        job = replace(job, wanted=wanted, is_screen=False)
        first_run = any(record.first_run for record in own)
        if need == "look":
            with_proof = job.with_proof and any(record.work_digest for record in own)
            job = replace(job, with_references=False, with_proof=with_proof, first_run=first_run)
            return replace(job, effort=_LOOK_EFFORT, randomness=self.randomness)
        job = replace(job, digests_first_run=False)
        later = [record for case in cases for record in case.ours if not record.first_run]
        # The digest that a whole test is saved with takes a run of its own.
        lacks_digest = first_run and not any(record.work_digest for record in later)
        with_proof = job.with_proof and job.with_references and lacks_digest
        # A test with a timer may read the simulated numbers. Any other needs them just once.
        is_unread = self.ours.pool.is_reusable or (first_run and bool(later))
        simulates = job.with_simulation and (need == "draw" or not is_unread)
        job = replace(job, with_proof=with_proof, with_facts=first_run, with_simulation=simulates)
        if need == "pair":
            # Callables that take turns are alive at once, and one may have drawn a port or a name.
            draw = Randomness.drawn() if own[0].subject == "test" else None
            return replace(job, effort=0, turns=True, randomness=draw)
        if need != "process":  # processes differ by more than a longer look at one would gain
            return replace(job, effort=_COPY_EFFORT)
        # Outlast a burst of noise: late processes, which only doubt calls for, look longer.
        return replace(job, effort=1 if self.ours.used < _USUAL_PROCESSES else 3)

    def _player(self, side: Side, job: Job, number: int | None = None) -> turns.Player:
        if side.name and job.turns:  # only our side's records are saved
            job = replace(job, with_references=False, with_proof=False)
        worker = side.pool.get(side.used if number is None else number)
        timeout = self.timeout + job.with_simulation * simulation.LONGEST
        return turns.Player(worker, side.translate(job), lambda: min(timeout, self.time_left()))

    def _run_alone(
        self, cases: Sequence[Evidence], job: Job, sides: Sequence[Side], need: Need
    ) -> None:
        for side in sides:
            (player := self._player(side, job)).start()
            assert player.done is not None
            if not self._passed(side, cases, player.done, may_retry=job.with_proof):
                return
            for case in cases:
                self._add(side, case, player.done, need)

    def _play_pair(self, cases: list[Evidence], job: Job, ours: Side, theirs: Side) -> None:
        # The sides may reach their measurements in different orders; each pass plays some.
        while cases:
            new, old = self._player(ours, job), self._player(theirs, job)
            played = turns.play(new, old, {c.ours[0].key[1]: _goal(c) for c in cases})
            assert new.done is not None and old.done is not None
            if not self._passed(theirs, cases, old.done, may_retry=False):
                return
            if not self._passed(ours, cases, new.done, may_retry=job.with_proof):
                return
            left = [case for case in cases if not played.get(case.ours[0].key[1])]
            for case in cases:
                if pair := played.get(case.ours[0].key[1]):
                    self._add(ours, case, new.done, "pair")
                    self._add(theirs, case, old.done, "pair")
                    case.pairs.append(pair)
                elif len(left) == len(cases):
                    # A first run may have done work that earlier tests have done in a worker.
                    case.close(None if case.ours[0].first_run else reason("not-reached"))
            cases = [case for case in left if not case.is_final]

    def _add(self, side: Side, case: Evidence, done: Done, need: Need) -> None:
        own, records = case.ours[0], case.theirs if side.name else case.ours
        found = done.counterpart(own)
        if side.name and not found and own.name is None:
            found = next((record for record in done.records if record.name is None), None)
        if side.name and not found:
            works_once = need == "look" and records
            return case.close(None if works_once else reason("absent", baseline=side.name))
        if not found or not (
            side.name or (found.method, found.unnamed) == (own.method, own.unnamed)
        ):
            why = "the test did not make this measurement there"
            return case.close(reason("fails-again", why=why))
        records.append(found)
        if need == "draw" or counted(records)[0] is found:
            self.calls.add(done.kept.get(found.key[1]), case, records)
        return None

    def _passed(self, side: Side, cases: Sequence[Evidence], done: Done, may_retry: bool) -> bool:
        """Otherwise the cases are closed, unless the next round may fare better."""
        if breach := side.breach(done):
            done = Done("shared", breach)
        if done.outcome == "passed" or self.time_left() <= 0:
            return done.outcome == "passed"
        if done.outcome == "failed" and may_retry:  # digesting makes commands wait
            self.job = replace(self.job, with_proof=False)
            return False
        self.failures += 1
        if done.outcome == "failed" and self.failures == 1 and (not side.name or cases[0].theirs):
            return False  # it has passed before, so one failure may be chance
        codes = {"absent": "absent", "skipped": "skipped-there", "failed": "fails-there"}
        code = codes.get(done.outcome, "shared-code") if side.name else "fails-again"
        for case in cases:
            case.close(reason(code, baseline=side.name, why=done.message or "it is absent there"))
        return False


def _goal(case: Evidence) -> turns.Goal:
    record = case.ours[0]
    headline = HOST_WORK if record.target else record.headline
    limits = {headline if n == HEADLINE else n: limit for n, limit in record.max_regression.items()}

    def is_cleared(pair: dict[str, Pair]) -> bool:
        return judge(replace(case, pairs=[pair])).verdict == "ok"

    # A turn of a whole test or program is dear, and most suspects are only one disturbed reading.
    may_end_soon = record.subject != "callable" and not case.pairs
    return turns.Goal(limits, is_cleared if may_end_soon else None)
