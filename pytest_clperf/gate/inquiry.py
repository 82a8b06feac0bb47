"""Gather more evidence on one test's measurements, one round of fresh processes at a time."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from pytest_clperf.gate.policy import Need
from pytest_clperf.judge.evidence import Evidence
from pytest_clperf.judge.reasons import reason
from pytest_clperf.measure import simulation
from pytest_clperf.measure.job import Job
from pytest_clperf.model.metrics import HEADLINE
from pytest_clperf.model.records import Record
from pytest_clperf.workers import turns
from pytest_clperf.workers.messages import Done
from pytest_clperf.workers.pool import Side, WorkerError

_LOOK_EFFORT, _COPY_EFFORT = 0.1, 0.25
_USUAL_PROCESSES = 5


@dataclass
class Inquiry:
    cases: Sequence[Evidence]
    job: Job
    timeout: float
    """The longest that a worker may take to answer."""
    ours: Side
    theirs: Side | None = None
    time_left: Callable[[], float] = lambda: float("inf")
    failures: int = 0

    def gather(self, need: Need, count: int, cases: Sequence[Evidence]) -> None:
        """One round. `count` such rounds are sure to come, so their workers start together."""
        both = [side for side in (self.ours, self.theirs) if side]
        sides = {"look": both[1:], "pair": both}.get(need, both[:1])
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
            self._run_alone(cases, job, *sides)
        for side in sides:
            side.used += need != "look"
            side.pool.trim()

    def simulate(self, cases: Sequence[Evidence]) -> None:
        """Give each side's records their simulations. A side that fails to goes without."""
        job = replace(self._job("look", cases), effort=0, with_simulation=True, first_run=False)
        for side in filter(None, (self.ours, self.theirs)):
            with contextlib.suppress(WorkerError):
                (player := self._player(side, job, 0)).start()
                for case in cases:
                    if found := player.done and player.done.counterpart(case.ours[0]):
                        own = case.theirs if side.name else case.ours
                        own[:] = (each.replace(simulations=found.simulations) for each in own)

    def _job(self, need: Need, cases: Sequence[Evidence]) -> Job:
        job, own = self.job, [case.ours[0] for case in cases]
        job = replace(job, wanted={record.key[1]: record.method for record in own})
        has_digest = any(each.work_digest for case in cases for each in case.ours)
        first_run = any(record.first_run for record in own)
        if need == "look":
            with_proof = job.with_proof and has_digest
            changes = {"with_references": False, "with_proof": with_proof, "first_run": first_run}
            return replace(job, effort=_LOOK_EFFORT, **changes)  # type: ignore[arg-type]
        # A whole test's digest takes a run of its own, which only a fresh process can add.
        with_proof = job.with_proof and job.with_references and first_run and not has_digest
        # A test with a timer may read the simulated numbers. Any other needs them just once.
        simulates = job.with_simulation and not (first_run and not cases[0].ours[-1].first_run)
        job = replace(job, with_proof=with_proof, with_facts=first_run, with_simulation=simulates)
        if need == "pair":
            return replace(job, effort=0, turns=True)
        if need == "copy":  # processes differ by more than a longer look at one would gain
            return replace(job, effort=_COPY_EFFORT)
        # Outlast a burst of noise: late processes, which only doubt calls for, look longer.
        return replace(job, effort=1 if self.ours.used < _USUAL_PROCESSES else 3)

    def _player(self, side: Side, job: Job, number: int | None = None) -> turns.Player:
        if side.name and job.turns:  # only our side's records are saved
            job = replace(job, with_references=False, with_proof=False)
        worker = side.pool.get(side.used if number is None else number)
        timeout = self.timeout + job.with_simulation * simulation.LONGEST
        return turns.Player(worker, side.translate(job), lambda: min(timeout, self.time_left()))

    def _run_alone(self, cases: Sequence[Evidence], job: Job, side: Side) -> None:
        player = self._player(side, job)
        player.start()
        assert player.done is not None
        if self._passed(side, cases, player.done, may_retry=job.with_proof):
            for case in cases:
                self._add(side, case, player.done)

    def _play_pair(self, cases: list[Evidence], job: Job, ours: Side, theirs: Side) -> None:
        # The sides may reach their measurements in different orders; each pass plays some.
        while cases:
            new, old = self._player(ours, job), self._player(theirs, job)
            played = turns.play(new, old, {c.ours[0].key[1]: _limits(c.ours[0]) for c in cases})
            assert new.done is not None and old.done is not None
            if not self._passed(theirs, cases, old.done, may_retry=False):
                return
            if not self._passed(ours, cases, new.done, may_retry=job.with_proof):
                return
            left = [case for case in cases if not played.get(case.ours[0].key[1])]
            for case in cases:
                if pair := played.get(case.ours[0].key[1]):
                    self._add(ours, case, new.done)
                    self._add(theirs, case, old.done)
                    case.pairs.append(pair)
                elif len(left) == len(cases):
                    # A first run may have done work that earlier tests have done in a worker.
                    case.close(None if case.ours[0].first_run else reason("not-reached"))
            cases = [case for case in left if not case.is_final]

    def _add(self, side: Side, case: Evidence, done: Done) -> None:
        own = case.ours[0]
        found = done.counterpart(own)
        if side.name:
            unnamed = (each for each in done.records if each.name is None and own.name is None)
            if found := found or next(unnamed, None):
                case.theirs.append(found)
            else:
                case.close(reason("absent", baseline=side.name))
        elif found and (found.method, found.unnamed) == (own.method, own.unnamed):
            case.ours.append(found)
        else:
            case.close(reason("fails-again", why="the test did not make this measurement there"))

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


def _limits(record: Record) -> dict[str, float]:
    """On the metrics that a pair should know well."""
    given = record.max_regression.items()
    headline = "outside_kernels" if record.target else record.headline
    return {headline if name == HEADLINE else name: limit for name, limit in given}
