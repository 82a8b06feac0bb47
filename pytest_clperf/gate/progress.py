"""A line now and then while measuring again takes long, for a terminal and a CI log alike."""

from __future__ import annotations

from collections.abc import Callable

from pytest_clperf.config.ids import short_name
from pytest_clperf.gate.inquiry import Inquiry
from pytest_clperf.gate.loop import Budget
from pytest_clperf.model.units import format_tally
from pytest_clperf.opencl.clock import now

_EVERY = 10.0


class Progress:
    def __init__(self, budget: Budget, say: Callable[[str], None]) -> None:
        self._budget, self._say, self._due = budget, say, _EVERY
        self._start: tuple[float, int] | None = None
        """When measuring again began, and how many tests were decided. Builds came before."""

    def __call__(self, inquiry: Inquiry, decided: int) -> None:
        """`decided` is how many of the run's tests have their verdicts."""
        budget = self._budget
        began, before = self._start = self._start or (now(), decided)
        if budget.spent < self._due:
            return
        self._due = budget.spent + _EVERY
        parts = [f"{decided} of {format_tally(budget.tests, 'test')} decided"]
        if decided > before:
            left = (now() - began) / (decided - before) * (budget.tests - decided)
            parts.append(f"about {_roughly(left)} to go")
        if budget.total < float("inf"):
            parts.append(f"{_roughly(budget.left())} of the budget left")
        self._say(f"measuring {short_name(inquiry.job.test)} again: {', '.join(parts)}")


def _roughly(seconds: float) -> str:
    return f"{seconds:.0f} s" if seconds < 100 else f"{seconds / 60:.0f} min"
