"""The verdict against a saved run, where the process is the independent unit.

docs/verdicts.md explains the rule, and benchmarks/replay.py shows what each method is worth.
Every margin comes from the baseline alone, so a slower reading can only count against the new run.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace
from statistics import NormalDist

from pytest_clperf.judge import cpu_time
from pytest_clperf.judge.machine import MachineChange, machine_change
from pytest_clperf.judge.reasons import reason
from pytest_clperf.judge.verdict import (
    ChangeEstimate,
    Question,
    decide,
    decide_by_reading,
    lasting_noise,
    time_slice,
)
from pytest_clperf.model.metrics import HOST_WORK
from pytest_clperf.model.records import Judgement, ProcessResult, Record
from pytest_clperf.model.units import format_change, format_tally
from pytest_clperf.stats import estimators

Processes = Sequence[ProcessResult]

LEAST_PROCESSES, MOST_SAVED, MOST_PROCESSES = 3, 6, 8
_LEAST_NOISE, _SAVED_ERROR = 0.002, 0.01
_OK_ERRORS = 0.15
"""`ok` needs this many standard errors to spare, and `slower` one."""
_SUITE_TAIL = 0.02
_SAME_CLOCK = 0.02
_WHOLE_CALL = ("host_time", "outside_kernels", HOST_WORK)


def compare_records(old: Record, new: Record, final: bool, question: Question) -> Judgement | None:
    """`final`: no more processes can be had."""
    found = _allow_for_throttling(old, new, final, question)
    if found and found.verdict == "slower" and (waited := _longer_wait(old, new, question.metric)):
        floor = max(question.floor, question.limit * (found.old or 0)) + waited
        rest = _allow_for_throttling(old, new, final, replace(question, floor=floor))
        if rest and rest.verdict != "slower":
            return reason("device-busy").overrule(found)
    return found


def _longer_wait(old: Record, new: Record, metric: str) -> float:
    """How much longer the host has waited for a GPU to start what was submitted. Beside another
    user of the GPU, the call's first command waits for a time slice, and so does the first one
    after each wait."""
    before, after = (
        [
            process.levels["queue_delay"][1] - process.levels["submit_delay"][1]
            for process in side.processes
            if {"queue_delay", "submit_delay"} <= process.levels.keys()
        ]
        for side in (old, new)
    )
    if new.device.kind == "cpu" or metric not in _WHOLE_CALL or not (before and after):
        return 0
    each_wait = time_slice(estimators.median(before), estimators.median(after))
    return each_wait * (1 + new.counts.get("waits", 0))


def _allow_for_throttling(
    old: Record, new: Record, final: bool, question: Question
) -> Judgement | None:
    before, after = (usable(side.processes, question.metric) for side in (old, new))
    if not before or not after:
        return None
    # A card that is always at its power cap is as comparable as one that never is.
    shift = new.throttling if after[0].throttled else 1
    shift /= old.throttling if before[0].throttled else 1
    if abs(shift - 1) < _SAME_CLOCK:
        return compare_processes(before, after, question, final)
    widened = (1 + question.limit) * max(shift, 1) - 1
    found = compare_processes(before, after, replace(question, limit=widened), final)
    if found.verdict == "slower":
        return replace(found, evidence=f"{found.evidence}; the limit allows for throttling")
    when = "now" if shift > 1 else "when the baseline was saved"
    return reason("throttled", when=when).overrule(found)


def host_speedup(old: Record, new: Record) -> float:
    """The factor by which the host has become faster. Only a CPU's reference kernels show it."""
    if new.device.kind != "cpu" or not (before := usable(old.processes, "host_time")):
        return 1
    noise = _noise(before, "host_time")
    change = machine_change(before, new.processes, noise, on_cpu=True, by_cpu_time=False)
    return math.exp(change.speedup)


def usable(processes: Processes, metric: str) -> list[ProcessResult]:
    """Those with a level above zero; of them, only the unthrottled if there are any."""
    positive = [process for process in processes if process.quiet(metric) > 0]
    return [process for process in positive if not process.throttled] or positive


def compare_processes(
    old: Processes, new: Processes, question: Question, final: bool = False
) -> Judgement:
    """Every process must hold the metric, above zero."""
    metric = question.metric
    found = _judge(old, new, question, metric, final)
    level = run_level([process.quiet(metric) for process in old])
    best = math.log(min(process.quiet(metric) for process in new) / level)
    holds = best <= question.bound(level)
    if all(cpu_time.applies(question, _share(side, metric)) for side in (old, new)):
        by_cpu_time = _judge(old, new, question, cpu_time.CPU_TIME, final)
        found = cpu_time.reconcile(found, by_cpu_time, question, holds)
    if not question.identical or found.code == "uneven":
        return found
    if not holds and found.verdict != "ok":
        return reason("identical-but-slow").overrule(found)
    if found.verdict != "ok":
        found = decide_by_reading(best, question, level, found.evidence)
    return found if found.code == "timer-noise" else reason("identical-work").overrule(found)


def _share(side: Processes, metric: str) -> float:
    """The metric's share of the host's time. 0 without the references' CPU times."""
    if all(
        process.quiet(cpu_time.CPU_TIME) > 0 and "compute_cpu" in process.references
        for process in side
    ):
        return max(process.quiet(metric) / process.quiet("host_time") for process in side)
    return 0


def _judge(
    old: Processes, new: Processes, question: Question, clock: str, final: bool
) -> Judgement:
    """The verdict on `question.metric`, with its change read from the metric `clock`."""
    (old_level, old_next), (new_level, new_next) = _quartile(old, clock), _quartile(new, clock)
    noise = _noise(old, clock)
    error = noise * math.sqrt(1 / len(old) + 1 / len(new))
    by_cpu_time = clock != question.metric
    machine = machine_change(old, new, noise, question.on_cpu, by_cpu_time)
    least = new_level - old_next - machine.max_slowdown
    most = new_next - old_level + machine.speedup
    needed = _processes_to_fail(least - error > math.log(lasting_noise(question.on_cpu)), final)
    proof = _suite_errors(question.suite) * error
    estimate = ChangeEstimate(
        change=new_level - old_level,
        low=least - error,
        high=most + _OK_ERRORS * error,
        has_changed=most < -proof or (least > proof and len(new) >= needed),
    )
    level = run_level([process.quiet(question.metric) for process in old])
    evidence = _evidence(old, new, machine, by_cpu_time)
    found = decide(estimate, question, level, evidence)
    if found.code == "not-significant" and len(new) < needed:
        found = reason("too-few-processes", needed=format_tally(needed, "process")).overrule(found)
    elif found.code == "noisy":
        net = estimate.less(machine.likely_slowdown)
        allowed = decide(net, question, level, f"{evidence}, allowed for")
        found = replace(allowed, new=found.new) if allowed.verdict == "ok" else found
    uneven = _median_change(old, new, clock) - machine.likely_slowdown > question.bound(level)
    return (
        reason("uneven").overrule(found) if uneven and found.verdict in ("ok", "faster") else found
    )


def _quartile(side: Processes, metric: str) -> tuple[float, float]:
    """The logarithms of the lower quartile and of the next slower level. An interval runs from one
    to the other, so that no single process can turn `ok` into `slower`."""
    level, following = estimators.lower_quartile([process.quiet(metric) for process in side])
    return math.log(level), math.log(following)


def _noise(side: Processes, metric: str) -> float:
    """The relative spread within processes or between them, whichever is larger."""
    levels = [process.levels[metric] for process in side]
    within = estimators.median([math.log(median / quiet) for quiet, median in levels])
    logs = [math.log(quiet) for quiet, _ in levels]
    return max(within, sorted(logs)[(len(logs) - 1) // 2] - min(logs), _LEAST_NOISE)


def _suite_errors(suite: int) -> float:
    """The significance level is divided by the number of measurements (Bonferroni)."""
    return -NormalDist().inv_cdf(_SUITE_TAIL / max(suite, 2))


def _processes_to_fail(is_beyond_noise: bool, final: bool) -> int:
    if is_beyond_noise:
        return 1 if final else LEAST_PROCESSES
    return LEAST_PROCESSES if final else MOST_PROCESSES


def _median_change(old: Processes, new: Processes, metric: str) -> float:
    """A slowdown of only some calls leaves the quiet level as it was."""
    before, after = ([process.levels[metric][1] for process in side] for side in (old, new))
    return math.log(min(after) / max(before))


def _evidence(old: Processes, new: Processes, machine: MachineChange, by_cpu_time: bool) -> str:
    evidence = f"baseline: {format_tally(len(old), 'process')}; this run: {len(new)}"
    if by_cpu_time:
        evidence += cpu_time.EVIDENCE
    if machine.likely_slowdown or machine.speedup:
        change = format_change(math.expm1(machine.expected))
        evidence += f"; the reference kernels changed by {change}"
    return evidence


def run_level(quiet_levels: Sequence[float]) -> float:
    """The one level that a run's processes stand for, as a verdict takes it."""
    return estimators.lower_quartile(quiet_levels)[0]


def processes_to_save(results: Processes, metric: str) -> int:
    """How many processes a saved measurement should have in all, given those so far."""
    kept = usable(results, metric)
    vague = bool(kept) and _noise(kept, metric) > _SAVED_ERROR * math.sqrt(len(kept))
    return max(LEAST_PROCESSES, min(len(results) + vague, MOST_SAVED))


def resolvable(results: Processes, metric: str) -> float:
    """About the smallest change that a comparison of two such runs can tell from none."""
    return math.expm1(_suite_errors(1) * _noise(results, metric) * math.sqrt(2 / len(results)))
