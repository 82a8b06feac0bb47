"""When warm-up is over, and when there are samples enough."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from pytest_clperf.stats import estimators


@dataclass(frozen=True)
class Plan:
    """How long to measure. Times are wall-clock seconds."""

    warmup: int | None = None
    rounds: int | None = None
    precision: float = 0.005
    """Stop once the median's 95% interval is this narrow, on either side."""
    budget: float = 0.1
    least_time: float = 0.024
    least_rounds: int = 10
    fewest_rounds: int = 5
    """What a slow call settles for, once it has had ten times the budget."""
    most_rounds: int = 1000
    least_warmup: int = 3
    warmup_budget: float = 1.0

    @property
    def may_start_again(self) -> bool:
        """No number of calls is fixed."""
        return self.warmup is None and self.rounds is None


def is_warm(times: Sequence[float], elapsed: float, plan: Plan) -> bool:
    """`times` holds every call so far; the first is the cold one, and is left out of the trend."""
    if plan.warmup is not None:
        return len(times) >= plan.warmup
    if len(times) < plan.least_warmup:
        return False
    if elapsed >= plan.warmup_budget or len(times) >= plan.most_rounds:
        return True
    window = max(3, len(times) // 3)
    if len(times) <= 2 * window:
        return False
    before, lately = estimators.median(times[-2 * window : -window]), times[-window:]
    shift = estimators.median(lately) - before
    one_way = sum((time - before) * shift > 0 for time in lately) >= 0.9 * window
    return not (one_way and abs(shift) > 0.01 * before)


def is_falling(times: Sequence[float]) -> bool:
    """Whether the last of a few long runs is the quickest by over 5%: warm-up is not over."""
    return len(times) > 1 and times[-1] < 0.95 * min(times[:-1])


def is_enough(times: Sequence[float], count: int, elapsed: float, plan: Plan) -> bool:
    """`times` are the sound ones of `count` timed calls."""
    if plan.rounds is not None:
        return count >= plan.rounds
    if count >= plan.most_rounds:
        return True
    if count < plan.least_rounds:
        return count >= plan.fewest_rounds and elapsed >= 10 * plan.budget
    if elapsed >= plan.budget:
        return not (plan.budget and is_falling(times))
    if elapsed < plan.least_time or len(times) < plan.least_rounds or not plan.precision:
        return False
    low, high = estimators.median_interval(times)
    return high - low <= plan.precision * (low + high)
