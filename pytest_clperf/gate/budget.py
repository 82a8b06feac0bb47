"""The time that a run may spend on measuring again, and a line now and then on how it goes."""

from __future__ import annotations

import contextlib
import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

from pytest_clperf.config.ids import short_name
from pytest_clperf.gate.policy import MissingEvidence
from pytest_clperf.judge import paired
from pytest_clperf.model.units import format_duration, format_tally
from pytest_clperf.opencl.clock import now

_PROGRESS_EVERY = 10.0


@dataclass
class Budget:
    """Seconds for measuring again, over a whole run."""

    per_measurement: float = 20.0
    """For the pairs of one measurement. What the others leave goes to those that look slower."""
    total: float = math.inf
    tests: int = 1
    settled: int = 0
    spent: float = 0.0
    _round_began: float | None = field(default=None, repr=False)

    def left(self) -> float:
        in_round = 0 if self._round_began is None else now() - self._round_began
        return self.total - self.spent - in_round

    def refusal(self, lack: MissingEvidence, spent: float, at_hand: int) -> str | None:
        """The flag that forbids another round, for a measurement that has had `spent`.

        Tests come one by one, and a later one may look worse. So until the last test, what looks
        unchanged has half of the time, and the rest is kept for what looks slower.
        """
        pairs, is_urgent = len(lack.case.pairs), lack.need == "look" or lack.severity > 0
        share = (self.settled + at_hand) / self.tests
        share = share / 2 if share < 1 else 1
        if self.left() <= 0 or not (is_urgent or self.spent < self.total * share):
            return f"--cl-budget={format_duration(self.total)}"
        is_over = (
            lack.need == "pair"
            and pairs >= paired.LOOKS[0]
            and spent * (1 + 1 / pairs) > self.per_measurement
        )
        if is_over and not (is_urgent and self.spent < self.per_measurement * self.tests):
            return f"--cl-against-budget={format_duration(self.per_measurement)}"
        return None

    @contextlib.contextmanager
    def spending(self) -> Iterator[None]:
        self._round_began = began = now()
        try:
            yield
        finally:
            self._round_began = None
            self.spent += now() - began


class Progress:
    def __init__(self, budget: Budget, say: Callable[[str], None]) -> None:
        self._budget, self._say, self._due = budget, say, _PROGRESS_EVERY
        self._start: tuple[float, int] | None = None
        """When measuring again began, and how many tests were decided. Builds came before."""

    def __call__(self, test: str, decided: int) -> None:
        """`decided` is how many of the run's tests have their verdicts."""
        budget = self._budget
        began, before = self._start = self._start or (now(), decided)
        if budget.spent < self._due:
            return
        self._due = budget.spent + _PROGRESS_EVERY
        parts = [f"{decided} of {format_tally(budget.tests, 'test')} decided"]
        if decided > before:
            left = (now() - began) / (decided - before) * (budget.tests - decided)
            parts.append(f"about {_roughly(left)} to go")
        if budget.total < float("inf"):
            parts.append(f"{_roughly(budget.left())} of the budget left")
        self._say(f"measuring {short_name(test)} again: {', '.join(parts)}")


def _roughly(seconds: float) -> str:
    return f"{seconds:.0f} s" if seconds < 100 else f"{seconds / 60:.0f} min"
