"""The verdict against a saved run, where the process is the independent unit.

docs/verdicts.md explains the rule; benchmarks/baseline_rates.py measures how often it errs.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace

from pytest_clperf.core import stats
from pytest_clperf.core.quantities import format_change, format_tally
from pytest_clperf.core.records import Draw, Judgement
from pytest_clperf.judge.estimate import Estimate, decide, t_estimate

_DISTURBED = math.log(1.25)
"""A process this much slower than its side's best met a disturbance, and is left out."""

_PRIOR_FREEDOM = 4
_LEAST_SCATTER = 0.002
_OK_TAIL = 0.05
_LEAST_TO_FAIL = 3


def compare_draws(
    old: Sequence[Draw], new: Sequence[Draw], metric: str, limit: float, floor: float, suite: int
) -> Judgement:
    """Both sides must hold `metric`, above zero, in every draw."""
    before, after = _Side(old, metric), _Side(new, metric)
    change = after.level - before.level
    freedom = _PRIOR_FREEDOM + before.freedom + after.freedom
    prior = (before.prior**2 + after.prior**2) / 2
    scatter = math.sqrt((_PRIOR_FREEDOM * prior + before.squares + after.squares) / freedom)
    error = scatter * math.sqrt(1 / len(before.logs) + 1 / len(after.logs))

    # The machine's own change is set against the claim: a slower machine excuses a slowdown in
    # full, and a machine that is clearly faster may be hiding one.
    slowed, sped = _machine_change(old, new)
    proof = t_estimate(max(change - slowed, 0) if change > 0 else change, error, freedom, suite)
    reach = proof.high - proof.change
    low = min(change - reach, min(after.logs) - before.level) - slowed
    high = change + stats.t_critical(_OK_TAIL, freedom) * error + sped
    confirmed = len(new) >= _LEAST_TO_FAIL or change < 0
    evidence = f"{format_tally(len(new), 'process')} against {len(old)}"
    if slowed > 0.05 or sped > 0.05:
        machine = math.expm1(slowed if slowed > sped else -sped)
        evidence += f"; the reference kernels changed by {format_change(machine)}"
    judgement = decide(
        Estimate(change, low, high, proof.has_changed and confirmed),
        metric=metric,
        old=math.exp(before.level),
        limit=limit,
        floor=floor,
        evidence=evidence,
    )
    if judgement.verdict == "inconclusive" and low > math.log1p(limit) and not confirmed:
        reason = f"it looks slower, but fewer than {_LEAST_TO_FAIL} processes saw it ({evidence})"
        return replace(judgement, reason=reason)
    typical = min(d.levels[metric][1] for d in new) - max(d.levels[metric][1] for d in old)
    if judgement.verdict in ("ok", "faster") and typical > max(limit * before.typical, floor):
        reason = f"the quickest calls are no slower, but the median call is ({evidence})"
        return replace(judgement, verdict="inconclusive", reason=reason)
    return judgement


def level_error(draws: Sequence[Draw], metric: str) -> float:
    """The relative standard error of the level that `draws` give a baseline."""
    side = _Side(draws, metric)
    variance = (_PRIOR_FREEDOM * side.prior**2 + side.squares) / (_PRIOR_FREEDOM + side.freedom)
    return math.sqrt(variance / len(side.logs))


def resolvable(draws: Sequence[Draw], metric: str) -> float:
    """About the smallest change that a comparison of two such runs can tell from none."""
    error = level_error(draws, metric) * math.sqrt(2)
    return math.expm1(t_estimate(0, error, _PRIOR_FREEDOM + 2 * (len(draws) - 1), 1).high)


class _Side:
    """One run's quiet levels, as logarithms."""

    def __init__(self, draws: Sequence[Draw], metric: str) -> None:
        levels = [draw.levels[metric] for draw in draws]
        self.logs = _undisturbed([quiet for quiet, _ in levels])
        self.level = sum(self.logs) / len(self.logs)
        self.squares = stats.squared_deviations(self.logs)
        self.freedom = len(self.logs) - 1
        self.typical = max(median for _, median in levels)
        # A few processes say little about their own scatter. The spread within the calmest one
        # foretells it, and stands in for that many more.
        within = min(math.log(median / quiet) for quiet, median in levels)
        self.prior = max(_LEAST_SCATTER, within / 2)


def _undisturbed(levels: Sequence[float]) -> list[float]:
    logs = sorted(map(math.log, levels))
    return [value for value in logs if value <= logs[0] + _DISTURBED]


def _machine_change(old: Sequence[Draw], new: Sequence[Draw]) -> tuple[float, float]:
    """How much slower the machine may have become, and how much faster it clearly has."""
    slowed = sped = 0.0
    for name in {name for draw in old for name in draw.references}:
        sides = [
            [draw.references[name] for draw in draws if draw.references.get(name, 0) > 0]
            for draws in (old, new)
        ]
        if not all(sides):
            continue
        before, after = map(_undisturbed, sides)
        slowed = max(slowed, sum(after) / len(after) - sum(before) / len(before))
        sped = max(sped, before[0] - after[-1] - (before[-1] - before[0]) / 2)
    return slowed, sped
