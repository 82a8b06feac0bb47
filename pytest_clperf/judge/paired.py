"""The verdict on two things that took turns on one device."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from pytest_clperf.model.units import format_tally
from pytest_clperf.judge.verdict import TAIL, Estimate, Question, decide
from pytest_clperf.model.records import Judgement
from pytest_clperf.stats import estimators

Blocks = Sequence[Sequence[float]]

LOOKS = (3, 4, 5, 6, 8, 10, 12, 15, 18, 22, 27, 33, 40)
"""The numbers of pairs at which a verdict may be drawn. Each look is a chance to err, so they
thin out: at `TAIL` apiece they add up to under 7% for a change right at the limit."""

_OK_TAIL = 0.05
_SUITE_TAIL = 0.005
"""The chance, at one look, that any unchanged measurement of a suite is taken to have changed."""


@dataclass(frozen=True)
class Pair:
    """What one pair of processes saw. `change` and `typical` are logarithms of new over old."""

    change: float
    error: float
    typical: float
    """The same for the mean call, which a slowdown of only some calls also moves."""
    old: float


def pair_of(old: Blocks, new: Blocks) -> Pair | None:
    """Block `i` of each side ran next to the other's. None where nothing is above zero."""
    rounds = [(a, b) for a, b in zip(old, new, strict=False) if a and b and min(*a, *b) > 0]
    if not rounds:
        return None
    ratios = [math.log(min(b) / min(a)) for a, b in rounds]
    low, high = estimators.median_interval(ratios, z=1)
    return Pair(
        change=estimators.median(ratios),
        error=(high - low) / 2,
        typical=estimators.median(
            [math.log(sum(b) * len(a) / (sum(a) * len(b))) for a, b in rounds]
        ),
        old=estimators.median([min(a) for a, _ in rounds]),
    )


def compare_pairs(pairs_by_metric: Mapping[str, Sequence[Pair]], question: Question) -> Judgement:
    metric, limit, floor, suite = question.metric, question.limit, question.floor, question.suite
    pairs = pairs_by_metric[metric]
    evidence = f"{format_tally(len(pairs), 'pair')} of processes, in turns"
    old = estimators.median([pair.old for pair in pairs])
    if len(pairs) < LOOKS[0]:
        change = math.expm1(estimators.median([pair.change for pair in pairs]))
        reason = f"only {evidence}, and a verdict takes {LOOKS[0]}"
        return Judgement(
            "inconclusive", reason, metric, change, old=old, new=old * (1 + change), limit=limit
        )
    least = estimators.median([pair.error for pair in pairs])
    estimate = _robust_estimate([pair.change for pair in pairs], least, suite)
    judgement = decide(
        estimate, metric=metric, old=old, limit=limit, floor=floor, evidence=evidence
    )
    typical = [pair.typical for pair in pairs]
    bound = math.log1p(max(limit, floor / old))
    if judgement.verdict in ("ok", "faster") and min(typical) > bound:
        reason = f"the quickest calls are no slower, but the mean call is ({evidence})"
        return replace(judgement, verdict="inconclusive", reason=reason)
    return judgement


def _robust_estimate(changes: Sequence[float], least_scatter: float, suite: int) -> Estimate:
    """Tukey and McLaughlin's interval for the trimmed mean: one odd process cannot stall it."""
    ordered, count = sorted(changes), len(changes)
    cut = count // 6
    kept = ordered[cut : count - cut]
    winsorized = [kept[0]] * cut + kept + [kept[-1]] * cut
    error = math.sqrt(estimators.squared_deviations(winsorized) / (len(kept) * (len(kept) - 1)))
    error = max(error, least_scatter / math.sqrt(count))
    change, freedom = sum(kept) / len(kept), len(kept) - 1
    low = change - estimators.t_critical(TAIL, freedom) * error
    high = change + estimators.t_critical(_OK_TAIL, freedom) * error
    proof = estimators.t_critical(_SUITE_TAIL / max(suite, 1), freedom) * error
    return Estimate(change, low, high, abs(change) > proof)


def compare_blocks(
    reference: Blocks, candidate: Blocks, metric: str, max_ratio: float | None, limit: float
) -> Judgement:
    """Two callables of one process. Without `max_ratio`, the verdict is held against `limit`."""
    rounds = [(a, b) for a, b in zip(reference, candidate, strict=False) if a and b]
    ratios = [math.log(estimators.median(b) / estimators.median(a)) for a, b in rounds]
    low, high = estimators.median_interval(ratios, z=2.58)
    judgement = decide(
        Estimate(estimators.median(ratios), low, high, has_changed=len(ratios) >= 3),
        metric=metric,
        old=estimators.median([estimators.median(a) for a, _ in rounds]),
        limit=limit,
        floor=0,
        evidence=format_tally(len(ratios), "turn"),
    )
    figures = (
        f"the candidate takes {math.exp(estimators.median(ratios)):.3g} of the reference's time"
    )
    if len(ratios) >= 3:
        figures += f" ({math.exp(low):.3g} to {math.exp(high):.3g})"
    if max_ratio is None:
        reason = judgement.reason.replace(": refresh the baseline", "")
        return replace(judgement, reason=f"{figures}: {reason}")
    bound = math.log(max_ratio)
    judgement = replace(judgement, limit=max_ratio - 1)
    if len(ratios) >= 3 and low > bound:
        return replace(judgement, verdict="slower", reason=f"{figures}; the limit is {max_ratio:g}")
    if len(ratios) >= 3 and high <= bound:
        return replace(judgement, verdict="ok", reason=f"{figures}; the limit is {max_ratio:g}")
    why = "too noisy" if len(ratios) >= 3 else "too few rounds"
    reason = f"{figures}: {why} to hold against {max_ratio:g}"
    return replace(judgement, verdict="inconclusive", reason=reason)
