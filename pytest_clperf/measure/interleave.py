"""Two callables of one test, taking turns: `cl_timer.compare`."""

from __future__ import annotations

import random

from pytest_clperf.judge.paired import compare_blocks
from pytest_clperf.measure.attempt import BLOCK, Attempt
from pytest_clperf.model.records import Judgement
from pytest_clperf.opencl.clock import now

__tracebackhide__ = True  # an exception in the timed callable is the user's to read

_FIRST_LOOK, _MOST_TURNS = 12, 600
_FOR_PRECISION, _FOR_A_VERDICT = 0.3, 3.0


def alternate(
    candidate: Attempt, reference: Attempt, max_ratio: float | None, limit: float
) -> None:
    """Take turns in random order until the ratio is known well enough, or time is up."""
    attempts, rounds = [candidate, reference], candidate.sampler.plan.rounds
    shuffle, began, turns, look = random.SystemRandom().shuffle, now(), 0, _FIRST_LOOK
    while not any(each.sampler.is_futile for each in attempts):
        if rounds is not None and all(each.sampler.series.count >= rounds for each in attempts):
            return
        shuffle(attempts)
        for each in attempts:
            each.block()
        turns, elapsed = turns + 1, now() - began
        out_of_time = turns >= _MOST_TURNS or (turns >= 5 and elapsed > _FOR_A_VERDICT)
        if rounds is None and out_of_time:
            return
        if rounds is None and turns >= look:
            look += look // 2
            verdict = judge(candidate, reference, max_ratio, limit)
            precise = 1 + (verdict.high or 0) < 1.02 * (1 + (verdict.low or 0))
            if verdict.verdict != "inconclusive" and (precise or elapsed > _FOR_PRECISION):
                return


def judge(
    candidate: Attempt, reference: Attempt, max_ratio: float | None, limit: float
) -> Judgement:
    sides = [each.sampler.series for each in (reference, candidate)]
    alike = candidate.subject.method == reference.subject.method
    alike = alike and not any(side.why_untimed for side in sides)
    metric = "device_time" if alike else "host_time"
    columns = [side.column(metric) for side in sides]
    size = BLOCK if min(map(len, columns)) >= 5 * BLOCK else 1
    old, new = ([c[i : i + size] for i in range(0, len(c), size)] for c in columns)
    return compare_blocks(old, new, metric, max_ratio, limit)
