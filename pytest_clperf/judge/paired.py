"""The verdict on two things that took turns on one device."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from pytest_clperf.judge import cpu_time
from pytest_clperf.judge.verdict import Estimate, Question, decide
from pytest_clperf.model.records import Judgement, VerdictName
from pytest_clperf.model.units import format_tally
from pytest_clperf.stats import estimators, intervals

Blocks = Sequence[Sequence[float]]

LOOKS = (3, 4, 5, 6, 8, 10, 12, 15, 18, 22, 27, 33, 40)
"""The numbers of pairs at which a verdict may be drawn. Each is a chance to err: they thin out."""

_SLOWER_TAIL, _OK_TAIL = 0.01, 0.05
_SUITE_TAIL = 0.005
"""The chance, at one look, that any unchanged measurement of a suite is taken to have changed."""
_CPU_SCATTER, _GPU_SCATTER = 0.025, 0.002
"""Pairs are taken to differ by at least this much, however well a few of them happen to agree."""
_RATIO_TAIL = 0.002
"""Each end of `compare()`'s 99% interval. The rest allows for stopping at one of several looks."""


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
    pairs = pairs_by_metric[question.metric]
    evidence = f"{format_tally(len(pairs), 'pair')} of processes, in turns"
    old = estimators.median([pair.old for pair in pairs])
    found = _judge(pairs, question, old, evidence)
    host, cpu = (pairs_by_metric.get(name, ()) for name in ("host_time", cpu_time.CPU_TIME))
    if len(pairs) == len(host) == len(cpu) and cpu_time.applies(question, _share(pairs, host)):
        by_cpu_time = _judge(cpu, question, old, evidence + cpu_time.EVIDENCE)
        return cpu_time.reconcile(found, by_cpu_time, question, found.change or 0)
    return found


def _share(pairs: Sequence[Pair], host: Sequence[Pair]) -> float:
    """The metric's share of the host's time, on the side where that is less."""
    both = list(zip(pairs, host, strict=True))
    before = max(part.old / whole.old for part, whole in both)
    after = max(part.old / whole.old * math.exp(part.change - whole.change) for part, whole in both)
    return min(before, after)


def _judge(pairs: Sequence[Pair], question: Question, old: float, evidence: str) -> Judgement:
    change = estimators.median([pair.change for pair in pairs])
    if len(pairs) < LOOKS[0]:
        found = decide(Estimate(change, change, change, False), question, old, evidence)
        reason = f"only {evidence}, and a verdict takes {LOOKS[0]}"
        return replace(found, verdict="inconclusive", reason=reason, low=None, high=None)
    found = decide(_estimate(pairs, change, question), question, old, evidence)
    if found.verdict in ("ok", "faster") and min(p.typical for p in pairs) > question.bound(old):
        reason = f"the quickest calls are no slower, but the mean call is ({evidence})"
        return replace(found, verdict="inconclusive", reason=reason)
    return found


def _estimate(pairs: Sequence[Pair], change: float, question: Question) -> Estimate:
    changes = [pair.change for pair in pairs]
    within = estimators.median([pair.error for pair in pairs])
    scatter = max(within, _CPU_SCATTER if question.on_cpu else _GPU_SCATTER)
    low = intervals.lower_bound(changes, _SLOWER_TAIL, scatter)
    high = intervals.upper_bound(changes, _OK_TAIL, within)
    bound = intervals.lower_bound if change > 0 else intervals.upper_bound
    has_changed = change * bound(changes, _SUITE_TAIL / question.suite, scatter) > 0
    return Estimate(min(max(change, low), high), low, high, has_changed)


def compare_blocks(
    reference: Blocks, candidate: Blocks, metric: str, max_ratio: float | None, limit: float
) -> Judgement:
    """Two callables of one process. Without `max_ratio`, the verdict is held against `limit`."""
    rounds = [(a, b) for a, b in zip(reference, candidate, strict=False) if a and b]
    ratios = [math.log(estimators.median(b) / estimators.median(a)) for a, b in rounds]
    change, low, high = intervals.batch_medians(ratios, _RATIO_TAIL)
    found = decide(
        Estimate(change, low, high, has_changed=True),
        Question(metric=metric, limit=limit),
        estimators.median([estimators.median(a) for a, _ in rounds]),
        format_tally(len(ratios), "turn"),
    )
    figures = f"the candidate takes {math.exp(change):.3g} of the reference's time"
    if math.isfinite(high):
        figures += f" ({math.exp(low):.3g} to {1 + (found.high or 0):.3g})"
    if max_ratio is None:
        return replace(
            found, reason=f"{figures}: {found.reason.replace(': refresh the baseline', '')}"
        )
    verdict: VerdictName
    if low > math.log(max_ratio) or high <= math.log(max_ratio):
        verdict = "slower" if low > math.log(max_ratio) else "ok"
        reason = f"{figures}; the limit is {max_ratio:g}"
    else:
        why = "too noisy" if math.isfinite(high) else "too few rounds"
        verdict, reason = "inconclusive", f"{figures}: {why} to hold against {max_ratio:g}"
    return replace(found, verdict=verdict, reason=reason, limit=max_ratio - 1)
