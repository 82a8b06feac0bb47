"""From an estimated change and its uncertainty to a verdict."""

from __future__ import annotations

import math
from dataclasses import dataclass

from pytest_clperf.model.records import Judgement, VerdictName
from pytest_clperf.model.units import format_percent

NOISE_AT_MOST = 2.5
"""The factor by which noise can slow several processes in a row."""


@dataclass(frozen=True, kw_only=True)
class Question:
    """What a rule is asked about one metric."""

    metric: str
    limit: float
    floor: float = 0.0
    """The difference, in the metric's unit, that timer noise can make by itself."""
    suite: int = 1
    """How many measurements the run compares."""
    final: bool = False
    """No more processes can be had."""
    on_cpu: bool = False
    same_kernels: bool | None = None
    """Both sides ran the same code, geometry and launch counts. None if unknown."""

    def bound(self, old: float) -> float:
        """The logarithm of the greatest ratio that is allowed, from a level of `old`."""
        return math.log1p(max(self.limit, self.floor / old))


@dataclass(frozen=True)
class Estimate:
    """Natural logarithms of new over old."""

    change: float
    low: float
    high: float
    has_changed: bool
    """The evidence excludes "no change", even allowing for the size of the suite."""

    def less(self, amount: float) -> Estimate:
        return Estimate(self.change - amount, self.low - amount, self.high - amount, False)


def decide(estimate: Estimate, question: Question, old: float, evidence: str) -> Judgement:
    metric, limit, floor = question.metric, question.limit, question.floor
    bound = question.bound(old)
    what = f"the {format_percent(limit)} limit"
    if floor / old > limit:
        what += f", widened to {format_percent(floor / old)} because less is timer noise"
    verdict: VerdictName
    if estimate.low > bound and estimate.has_changed:
        verdict, reason = "slower", f"the whole interval is past {what}"
    elif estimate.high < -bound and estimate.has_changed:
        verdict, reason = "faster", f"the speed-up is past {what}: refresh the baseline"
    elif estimate.high <= bound:
        verdict, reason = "ok", f"no slowdown past {what}"
    elif estimate.low > bound:
        verdict, reason = "inconclusive", "noise could do this to one measurement of such a suite"
    else:
        verdict, reason = "inconclusive", f"too noisy to tell: the interval straddles {what}"
    change, low, high = (
        math.expm1(min(each, 50)) for each in (estimate.change, estimate.low, estimate.high)
    )
    return Judgement(
        verdict, f"{reason} ({evidence})", metric, change, low, high, old, old * (1 + change), limit
    )
