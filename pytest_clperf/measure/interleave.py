"""Two callables of one test, taking turns: `cl_timer.compare`."""

from __future__ import annotations

import random
from dataclasses import replace

from pytest_clperf.judge.estimated import Estimated
from pytest_clperf.judge.measured import Measured
from pytest_clperf.judge.paired import compare_blocks
from pytest_clperf.measure.assemble import Finished
from pytest_clperf.measure.attempt import BLOCK, Attempt
from pytest_clperf.measure.simulation import with_results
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
    while not any(attempt.sampler.is_futile for attempt in attempts):
        if rounds is not None and all(
            attempt.sampler.series.count >= rounds for attempt in attempts
        ):
            return
        shuffle(attempts)
        for attempt in attempts:
            attempt.block()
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


def judge_estimates(
    candidate: Finished, reference: Finished, max_ratio: float | None, limit: float
) -> Judgement:
    """The same verdict for a target."""
    for side in (candidate, reference):
        _ = side.timing.simulated_total  # reading it simulates
        if side.kept:
            side.record = with_results(side.record, side.kept.simulate())
    estimated = Estimated(Measured(reference.record, candidate.record, lambda question: None))
    found = estimated.device_time(limit if max_ratio is None else max_ratio - 1)
    if found.change is None:
        why = candidate.record.absent.get("simulated") or reference.record.absent.get("simulated")
        return replace(
            found, reason=f"a kernel cannot be simulated. {why}" if why else found.reason
        )
    ratio = f"an estimated {1 + found.change:.3g} of the reference's time"
    return replace(found, reason=f"the candidate takes {ratio} (simulated: {found.reason})")


def judge(
    candidate: Attempt, reference: Attempt, max_ratio: float | None, limit: float
) -> Judgement:
    sides = [attempt.sampler.series for attempt in (reference, candidate)]
    alike = candidate.subject.method == reference.subject.method
    alike = alike and not any(side.why_untimed for side in sides)
    metric = "device_time" if alike else "host_time"
    columns = [side.column(metric) for side in sides]
    size = BLOCK if min(map(len, columns)) >= 5 * BLOCK else 1
    old, new = ([c[i : i + size] for i in range(0, len(c), size)] for c in columns)
    return compare_blocks(old, new, metric, max_ratio, limit)
