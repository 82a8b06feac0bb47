"""The verdict on two things that took turns on one device."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from pytest_clperf.judge import cpu_time
from pytest_clperf.judge.reasons import Reason, reason
from pytest_clperf.judge.verdict import ChangeEstimate, Question, decide, decide_by_reading
from pytest_clperf.model.records import Check, Judgement, ProcessResult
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
_PAIRS_TO_OVERRULE_CPU_TIME = 10
"""A process can keep two threads on one core throughout, but not on one side of this many pairs."""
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


def unpaired(old: ProcessResult, new: ProcessResult) -> dict[str, Pair]:
    """By metric, for two processes that did not take turns."""
    both = old.levels.keys() & new.levels.keys()
    found = {metric: pair_of([old.levels[metric]], [new.levels[metric]]) for metric in both}
    return {metric: pair for metric, pair in found.items() if pair}


def compare_pairs(played: Sequence[Mapping[str, Pair]], question: Question) -> Judgement | None:
    looked_at = played[: max((n for n in LOOKS if n <= len(played)), default=len(played))]
    pairs, host, cpu = (
        [by_metric[name] for by_metric in looked_at if name in by_metric]
        for name in (question.metric, "host_time", cpu_time.CPU_TIME)
    )
    if not pairs:
        return None
    evidence = f"{format_tally(len(pairs), 'pair')} of processes, in turns"
    old = estimators.median([pair.old for pair in pairs])
    has_two_clocks = len(pairs) == len(host) == len(cpu)
    has_two_clocks = has_two_clocks and cpu_time.applies(question, _share(pairs, host))
    found = _judge(pairs, question, old, evidence)
    if found.verdict == "inconclusive" and _agree(pairs, cpu if has_two_clocks else (), question):
        early = decide_by_reading(_change(pairs), question, old, "")
        code = "identical-work" if question.identical else "same-commands"
        if early.code != "timer-noise" and abs(_change(pairs)) > question.bound(old):
            early = replace(early, change=None)  # excused, so it is noise
        return early if early.code == "timer-noise" else reason(code).overrule(early)
    if not has_two_clocks or (
        found.verdict == "slower" and len(pairs) >= _PAIRS_TO_OVERRULE_CPU_TIME
    ):
        return found
    by_cpu_time = _judge(cpu, question, old, evidence + cpu_time.EVIDENCE)
    return cpu_time.reconcile(found, by_cpu_time, question, _change(pairs) <= question.bound(old))


def _change(pairs: Sequence[Pair]) -> float:
    return estimators.median([pair.change for pair in pairs])


def _agree(pairs: Sequence[Pair], cpu: Sequence[Pair], question: Question) -> bool:
    """Whether the work looks unchanged, and the readings bear that out."""
    old = estimators.median([pair.old for pair in pairs])
    added = old * math.expm1(max(_change(pairs), min(pair.typical for pair in pairs)))
    if (
        question.identical
        and question.excused
        and -2 * question.excused < added <= question.excused
    ):
        return True
    bound = question.bound(old)
    if max(abs(_change(pairs)), min(pair.typical for pair in pairs)) > bound:
        return False
    # Without a digest of the data, a disturbed reading on the other side could hide a slowdown.
    is_close = abs(_change(cpu or pairs)) <= bound / 2
    return question.identical or (question.same_commands and is_close)


def _share(pairs: Sequence[Pair], host: Sequence[Pair]) -> float:
    """The metric's share of the host's time, on the side where that is less."""
    both = list(zip(pairs, host, strict=True))
    before = max(part.old / whole.old for part, whole in both)
    after = max(part.old / whole.old * math.exp(part.change - whole.change) for part, whole in both)
    return min(before, after)


def _judge(pairs: Sequence[Pair], question: Question, old: float, evidence: str) -> Judgement:
    change = _change(pairs)
    if len(pairs) < LOOKS[0]:
        found = decide_by_reading(change, question, old, evidence)
        return reason("too-few-processes", needed=f"{LOOKS[0]} pairs").overrule(found)
    found = decide(_estimate(pairs, change, question), question, old, evidence)
    is_uneven = min(pair.typical for pair in pairs) > question.bound(old)
    return (
        reason("uneven").overrule(found)
        if is_uneven and found.verdict in ("ok", "faster")
        else found
    )


def _estimate(pairs: Sequence[Pair], change: float, question: Question) -> ChangeEstimate:
    changes = [pair.change for pair in pairs]
    within = estimators.median([pair.error for pair in pairs])
    scatter = max(within, _CPU_SCATTER if question.on_cpu else _GPU_SCATTER)
    low = intervals.lower_bound(changes, _SLOWER_TAIL, scatter)
    high = intervals.upper_bound(changes, _OK_TAIL, within)
    bound = intervals.lower_bound if change > 0 else intervals.upper_bound
    has_changed = change * bound(changes, _SUITE_TAIL / question.suite, scatter) > 0
    return ChangeEstimate(min(max(change, low), high), low, high, has_changed)


def compare_blocks(
    reference: Blocks, candidate: Blocks, metric: str, max_ratio: float | None, limit: float
) -> Judgement:
    """Two callables of one process. Without `max_ratio`, the verdict is held against `limit`."""
    rounds = [(a, b) for a, b in zip(reference, candidate, strict=False) if a and b]
    ratios = [math.log(estimators.median(b) / estimators.median(a)) for a, b in rounds]
    change, low, high = intervals.batch_medians(ratios, _RATIO_TAIL)
    found = decide(
        ChangeEstimate(change, low, high, has_changed=True),
        Question(metric=metric, limit=limit if max_ratio is None else max_ratio - 1),
        estimators.median([estimators.median(a) for a, _ in rounds]),
        format_tally(len(ratios), "turn"),
    )
    figures = f"the candidate takes {math.exp(change):.3g} of the reference's time"
    if math.isfinite(high):
        figures += f" ({math.exp(low):.3g} to {1 + (found.high or 0):.3g})"
    if max_ratio is None:
        return replace(found, reason=f"{figures}: {found.reason} ({found.evidence})")
    if low > math.log(max_ratio) or high <= math.log(max_ratio):
        code = "past-limit" if low > math.log(max_ratio) else "within-limit"
        return Reason(code, f"{figures}; the limit is {max_ratio:g}").overrule(found)
    why = "too noisy" if math.isfinite(high) else "too few rounds"
    return Reason("noisy", f"{figures}: {why} to hold against {max_ratio:g}").overrule(found)


def ratio_check(found: Judgement) -> Check:
    message = f"max_ratio: {found.reason}"
    if found.verdict == "slower":  # taking turns has already allowed for a slow machine
        return Check("max_ratio", "broken", message, miss=0.0)
    if found.verdict == "incomparable":
        return Check("max_ratio", "unmeasured", message)
    return Check(
        "max_ratio", "inconclusive" if found.verdict == "inconclusive" else "held", message
    )
