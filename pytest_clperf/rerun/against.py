"""Time a test in two checkouts, in turns, until each of its measurements has a verdict."""

from __future__ import annotations

import random
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace

from pytest_clperf.model.units import format_tally
from pytest_clperf.judge import paired, regression
from pytest_clperf.model.records import Check, Judgement, Record
from pytest_clperf.rerun.workers import Message, Pool, Reply, Worker, WorkerError

_LEAST_TURNS, _MOST_TURNS = 7, 80
_TIME_PER_PAIR, _TIME_FOR_SLOW_CALLS = 0.08, 1.0


@dataclass
class _Case:
    """One measurement, and the evidence on it so far."""

    record: Record
    pairs: dict[str, list[paired.Pair]] = field(default_factory=dict)
    count: int = 0
    spent: float = 0.0
    open: bool = True

    @property
    def name(self) -> str | int:
        return self.record.key[1]

    def close(self, judgement: Judgement) -> None:
        self.record, self.open = replace(self.record, comparison=judgement), False


class _Side:
    """A worker in the middle of a test: it offers turns at a measurement, or is done."""

    def __init__(self, worker: Worker, patience: float) -> None:
        self._worker, self._patience = worker, patience
        self.offer: str | int | None = None
        self.reply: Reply | None = None

    def ask(self, message: Message) -> Message:
        if self.reply is not None:
            return {}
        try:
            answer = self._worker.ask(message, self._patience)
        except WorkerError as error:
            answer = {"outcome": "failed", "message": str(error), "records": []}
        if "outcome" in answer:
            self.offer, self.reply = None, Reply.read(answer)
        self.offer = answer.get("offer", self.offer)
        return answer

    def go_on(self) -> None:
        self.ask({"do": "go on"})


@dataclass
class Against:
    ours: Pool
    theirs: Pool
    name: str
    budget: float
    suite: int
    their_tests: Sequence[str] | None = None
    """The other side's tests that use the timer, once it has collected them."""

    def compare(
        self,
        records: Sequence[Record],
        run: Message,
        patience: float,
        keep: int,
        progress: Callable[[str], None],
    ) -> list[Record]:
        """`records`, each with its verdict. At most `keep` pairs stay alive afterwards."""
        cases = [_Case(record, open=bool(record.max_regression)) for record in records]
        for number in range(paired.LOOKS[-1]):
            if not (undecided := [case for case in cases if case.open]):
                break
            began = time.monotonic()
            self._play_pair(number, undecided, run, patience)
            if number >= keep:
                self.ours.trim(keep)
                self.theirs.trim(keep)
            each = (time.monotonic() - began) / len(undecided)
            for case in undecided:
                case.spent += each
                # The first pairs are owed to every measurement: fewer give no verdict at all.
                if number + 1 >= paired.LOOKS[0] and case.spent + each > self.budget:
                    case.open = False
            left = sum(case.open for case in cases)
            progress(f"{format_tally(number + 1, 'pair')} of processes, {left} undecided")
        return [case.record for case in cases]

    def _play_pair(self, number: int, cases: list[_Case], run: Message, patience: float) -> None:
        workers = []
        if self.their_tests is None:
            self.theirs.start([0], collect_all=True)
        for pool in (self.ours, self.theirs):
            pool.start(range(number, max(number + 1, paired.LOOKS[0])))
        for pool in (self.ours, self.theirs):
            try:
                workers.append(pool.get(number))
            except WorkerError as error:
                self._give_up(cases, Reply("failed", str(error)), pool is self.theirs)
        if self.their_tests is None and len(workers) == 2:
            self.their_tests = workers[1].tests
        # The sides may reach their measurements in different orders; each pass plays some.
        while cases and len(workers) == 2:
            new, old = (_Side(worker, patience) for worker in workers)
            left = self._play_pass(new, old, cases, run)
            cases = left if len(left) < len(cases) else []

    def _play_pass(self, new: _Side, old: _Side, cases: list[_Case], run: Message) -> list[_Case]:
        """Run the test once on each side. Returns the cases that got no turns."""
        waiting = {case.name: case for case in cases}
        errand = {
            **run,
            "turns": True,
            "wanted": list(waiting),
            "bracketed": [case.name for case in cases if case.record.capture == "bracket"],
        }
        played = {}
        for side in _shuffled(new, old):
            side.ask(errand)
        while new.reply is None or old.reply is None:
            if new.offer == old.offer and new.offer in waiting:
                played[new.offer] = _take_turns(new, old, waiting.pop(new.offer).record)
                new.go_on()
                old.go_on()
            elif new.reply is None and (old.reply or old.offer in waiting):
                new.go_on()
            else:
                old.go_on()
        for reply, is_theirs in ((old.reply, True), (new.reply, False)):
            if reply.outcome != "passed":
                self._give_up(cases, reply, is_theirs)
                return []
        for case in cases:
            self._judge(case, old.reply, played.get(case.name))
        return [case for case in waiting.values() if case.open]

    def _judge(self, case: _Case, theirs: Reply, blocks: dict[str, paired.Pair] | None) -> None:
        record, origin = case.record, self.name
        unnamed = (each for each in theirs.records if each.name is None and record.name is None)
        if (old := theirs.counterpart(record) or next(unnamed, None)) is None:
            case.close(Judgement("new", f"{origin} has no such measurement", baseline=origin))
            return
        for metric, pair in (blocks or {}).items():
            case.pairs.setdefault(metric, []).append(pair)
        case.count += blocks is not None

        def rule(metric: str, limit: float, floor: float) -> Judgement:
            if metric in case.pairs:
                return paired.compare_pairs(case.pairs[metric], metric, limit, floor, self.suite)
            if blocks is None:
                return Judgement("inconclusive", "the two sides never met at this measurement")
            return regression.judge_zero(old, record, metric)

        if case.count < paired.LOOKS[0] or case.count in paired.LOOKS:
            judgement = regression.judge_counterparts(old, record, rule, origin)
            case.record = replace(record, comparison=judgement)
            case.open = judgement.verdict == "inconclusive"

    def _give_up(self, cases: Sequence[_Case], reply: Reply, is_theirs: bool) -> None:
        what = {"absent": "does not exist", "skipped": "is skipped"}.get(reply.outcome, "fails")
        where = f"in {self.name}" if is_theirs else "in a fresh process"
        reason = f"the test {what} {where}" + (f": {reply.message}" if reply.message else "")
        for case in cases:
            if reply.outcome == "shared":
                failure = Check("--cl-against", "unmeasured", reply.message)
                case.record = replace(case.record, checks=(*case.record.checks, failure))
                reason = "both sides would time the same code"
            if not is_theirs:
                case.close(Judgement("inconclusive", reason, baseline=self.name))
            elif reply.outcome == "absent":
                case.close(Judgement("new", reason, baseline=self.name))
            else:
                case.close(Judgement("incomparable", reason, baseline=self.name))


def _shuffled(*sides: _Side) -> list[_Side]:
    # Not the shared generator, which tests and pytest-randomly seed.
    return random.SystemRandom().sample(sides, len(sides))


def _take_turns(new: _Side, old: _Side, record: Record) -> dict[str, paired.Pair]:
    """Alternate short blocks, never both sides at once. Returns the pair's result by metric."""
    metrics = sorted({*record.max_regression, "device_time", "host_time"} - {"headline"})
    blocks: dict[_Side, list[Message]] = {new: [], old: []}
    began = time.monotonic()
    for turn in range(1, _MOST_TURNS + 1):
        for side in _shuffled(new, old):
            blocks[side].append(side.ask({"do": "block", "metrics": metrics}).get("block", {}))
        elapsed = time.monotonic() - began
        exhausted = not all(each[-1].get("host_time") for each in blocks.values())
        enough = elapsed > (_TIME_PER_PAIR if turn >= _LEAST_TURNS else _TIME_FOR_SLOW_CALLS)
        if exhausted or (turn >= 2 and enough):
            break
    pairs = {
        metric: paired.pair_of(*([b.get(metric, ()) for b in blocks[side]] for side in (old, new)))
        for metric in metrics
    }
    return {metric: pair for metric, pair in pairs.items() if pair is not None}
