"""From an estimated change and its uncertainty to a verdict."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace

from pytest_clperf.judge.reasons import reason
from pytest_clperf.model.records import Judgement
from pytest_clperf.model.units import format_duration, format_percent, format_tally


def lasting_noise(on_cpu: bool) -> float:
    """The factor by which noise can slow several processes in a row. Threads of a shared CPU can
    lose half of their cores for seconds; a GPU's clock wanders by a few percent."""
    return 2.5 if on_cpu else 1.25


def time_slice(before: float, after: float) -> float:
    """What another user of the device has added to a short wait. Noise adds nothing here, since
    the result is multiplied by a number of waits."""
    return after - before if after > lasting_noise(on_cpu=True) * before else 0


@dataclass(frozen=True, kw_only=True)
class Question:
    """What a rule is asked about one metric."""

    metric: str
    limit: float
    floor: float = 0.0
    """The difference, in the metric's unit, that timer noise can make by itself."""
    suite: int = 1
    """How many measurements the run compares."""
    on_cpu: bool = False
    """The time passes on a CPU: it is the host's, or a CPU device's."""
    same_kernels: bool | None = None
    """Both sides ran the same code, geometry and launch counts. None if unknown."""
    same_commands: bool = False
    """The kernels' arguments and all counts are the same too."""
    identical: bool = False
    """The metric is the device's work, and the digests prove that work identical."""
    excused: float = 0.0
    """For identical work, a difference of readings that is no sign of a change."""

    def bound(self, old: float) -> float:
        """The logarithm of the greatest ratio that is allowed, from a level of `old`."""
        return math.log1p(max(self.limit, self.floor / old))


@dataclass(frozen=True)
class ChangeEstimate:
    """Natural logarithms of new over old."""

    change: float
    low: float
    high: float
    has_changed: bool
    """The evidence excludes "no change", even allowing for the size of the suite."""

    def less(self, amount: float) -> ChangeEstimate:
        return ChangeEstimate(self.change - amount, self.low - amount, self.high - amount, False)


def decide(estimate: ChangeEstimate, question: Question, old: float, evidence: str) -> Judgement:
    bound = question.bound(old)
    change, low, high = (
        math.expm1(min(logarithm, 50))
        for logarithm in (estimate.change, estimate.low, estimate.high)
    )
    if estimate.low > bound:
        code = "past-limit" if estimate.has_changed else "not-significant"
    elif estimate.high < -bound and estimate.has_changed:
        code = "speed-up"
    elif estimate.high <= bound:
        code = "timer-noise" if change > question.limit else "within-limit"
    else:
        code = "noisy"
    why = reason(
        code,
        limit=format_percent(question.limit),
        floor=format_duration(question.floor),
        measurements=format_tally(question.suite, "measurement"),
    )
    numbers = change, low, high, old, old * (1 + change), question.limit
    return why.overrule(Judgement("ok", "", question.metric, *numbers, evidence=evidence))


def decide_by_reading(change: float, question: Question, old: float, evidence: str) -> Judgement:
    """The same for a change whose uncertainty is not known. It gets no interval."""
    found = decide(ChangeEstimate(change, change, change, False), question, old, evidence)
    return replace(found, low=None, high=None)
