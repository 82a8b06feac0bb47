"""The one loop that measures again: the worst first, until nothing is missing or time is up."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import NamedTuple, get_args

from pytest_clperf.gate import policy
from pytest_clperf.gate.inquiry import Inquiry
from pytest_clperf.gate.policy import Need, Saving
from pytest_clperf.judge import paired
from pytest_clperf.judge.evidence import Evidence, judge
from pytest_clperf.judge.reasons import reason
from pytest_clperf.model.units import format_duration
from pytest_clperf.opencl.clock import now

MOST_ROUNDS = 60
"""For one test. It is more than any policy asks for, and ends the loop whatever a policy says."""


@dataclass
class Budget:
    """Seconds for measuring again, over a whole run."""

    each: float = 20.0
    """For the pairs of one measurement. What the others leave goes to those that look slower."""
    total: float = math.inf
    tests: int = 1
    settled: int = 0
    spent: float = 0.0
    _round_began: float | None = field(default=None, repr=False)

    def left(self) -> float:
        in_round = 0 if self._round_began is None else now() - self._round_began
        return self.total - self.spent - in_round

    def refusal(self, wish: _Wish, spent: float, at_hand: int) -> str | None:
        """The flag that forbids another round, for a measurement that has had `spent`.

        Tests come one by one, and a later one may look worse. So until the last test, what looks
        unchanged has half of the time, and the rest is kept for what looks slower.
        """
        pairs, is_urgent = len(wish.case.pairs), wish.need == "look" or wish.severity > 0
        share = (self.settled + at_hand) / self.tests
        share = share / 2 if share < 1 else 1
        if self.left() <= 0 or not (is_urgent or self.spent < self.total * share):
            return f"--cl-budget={format_duration(self.total)}"
        is_over = (
            wish.need == "pair" and pairs >= paired.LOOKS[0] and spent * (1 + 1 / pairs) > self.each
        )
        if is_over and not (is_urgent and self.spent < self.each * self.tests):
            return f"--cl-against-budget={format_duration(self.each)}"
        return None

    def spend(self, work: Callable[[], None]) -> float:
        self._round_began = began = now()
        try:
            work()
        finally:
            self._round_began = None
            self.spent += now() - began
        return now() - began


class _Wish(NamedTuple):
    case: Evidence
    need: Need
    sure: int
    """How many rounds of it are sure to be needed."""
    severity: float

    @property
    def rank(self) -> tuple[bool, float]:
        return self.need != "look", -self.severity


def settle(
    inquiries: Sequence[Inquiry],
    saving: Saving | None,
    budget: Budget,
    progress: Callable[[Inquiry, int], None] = lambda inquiry, decided: None,
) -> None:
    """Add to the evidence of each inquiry's cases. `progress` is told before each round."""
    spent: dict[int, float] = defaultdict(float)
    rounds = [0] * len(inquiries)

    def wishes_of(inquiry: Inquiry) -> list[_Wish]:
        found = []
        for case in inquiry.cases:
            judged = judge(case)
            if lacking := policy.missing(case, judged, saving):
                found.append(_Wish(case, *lacking, policy.severity(judged)))
        return found

    wishes = dict(enumerate(map(wishes_of, inquiries)))
    while wishes := {at: some for at, some in wishes.items() if some and rounds[at] < MOST_ROUNDS}:
        at = min(wishes, key=lambda at: min(wish.rank for wish in wishes[at]))
        inquiry, granted = inquiries[at], []
        need = min((wish.need for wish in wishes[at]), key=get_args(Need).index)
        for wish in (wish for wish in wishes[at] if wish.need == need):
            if flag := budget.refusal(wish, spent[id(wish.case)], len(inquiries)):
                wish.case.close(reason("out-of-budget", budget=flag))
            else:
                granted.append(wish)
        if granted:
            progress(inquiry, budget.settled + len(inquiries) - len(wishes))
            cases, sure = [wish.case for wish in granted], max(wish.sure for wish in granted)
            inquiry.time_left, rounds[at] = budget.left, rounds[at] + 1
            took = budget.spend(partial(inquiry.gather, need, sure, cases))
            for case in cases if need == "pair" else ():
                spent[id(case)] += took / len(cases)
        wishes[at] = wishes_of(inquiry)
    budget.settled += len(inquiries)
