"""The verdict against a saved run, where the process is the independent unit.

docs/verdicts.md explains the rule. Its constants were tuned with benchmarks/replay.py, and
benchmarks/baseline_rates.py measures how often it errs.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace

from pytest_clperf.model.units import format_change, format_tally
from pytest_clperf.judge.machine import machine_change
from pytest_clperf.judge.verdict import TAIL, Estimate, Question, decide
from pytest_clperf.model.records import Judgement, ProcessResult
from pytest_clperf.stats import estimators

MOST_PROCESSES = 8
"""For one verdict, counting the first."""

NOISE_AT_MOST = 2.5
"""The factor by which a spell of noise can slow several processes in a row."""

_LEAST_TO_FAIL = 3
_DISTURBED = math.log(1.25)
"""A process this much slower than its side's best met a disturbance, and is left out."""

_PRIOR_FREEDOM = 4
_LEAST_SCATTER, _NOISY_SCATTER = 0.002, 0.03
_BEYOND_A_SLOW_PROCESS, _BEYOND_NOISE = math.log(2.2), math.log(NOISE_AT_MOST)
_SHARED_BY_A_RUN = 0.5
"""Processes of one run meet the same minute, so this share of their scatter never averages out."""

_OK_TAIL, _SUITE_TAIL = 0.1, 0.02


def compare_processes(
    old: Sequence[ProcessResult], new: Sequence[ProcessResult], question: Question
) -> Judgement:
    """Every process must hold the metric, above zero."""
    metric, limit, floor = question.metric, question.limit, question.floor
    suite, final = question.suite, question.final
    before, after = _Side(old, metric), _Side(new, metric)
    change = after.level - before.level
    freedom = _PRIOR_FREEDOM + before.freedom + after.freedom
    prior = (before.prior**2 + after.prior**2) / 2
    scatter = math.sqrt((_PRIOR_FREEDOM * prior + before.squares + after.squares) / freedom)
    error = scatter * math.sqrt(1 / len(before.logs) + 1 / len(after.logs))
    run_error = math.hypot(error, _SHARED_BY_A_RUN * scatter)
    machine = machine_change(before.calm, after.calm, metric)

    # Not even the best new process may be within the limit, whatever the machine can excuse.
    low = min(change - estimators.t_critical(TAIL, freedom) * run_error, after.best - before.level)
    low -= machine.excuse
    high = change + estimators.t_critical(_OK_TAIL, freedom) * error + machine.head_start
    unexplained = change - machine.excuse if change > 0 else -change - machine.head_start
    proof = estimators.t_critical(_SUITE_TAIL / max(suite, 2), freedom)
    proven = unexplained > proof * math.hypot(run_error, machine.wander)
    # Noise comes in spells. Where there is much of it, only a slowdown that lasts is believed.
    in_doubt = scatter > _NOISY_SCATTER and low < _BEYOND_NOISE
    needed = MOST_PROCESSES if in_doubt else _LEAST_TO_FAIL
    if final:
        needed = 1 if low > _BEYOND_A_SLOW_PROCESS else _LEAST_TO_FAIL
    confirmed = change < 0 or len(new) >= needed

    evidence = f"{format_tally(len(new), 'process')} against {len(old)}"
    if disturbed := len(old) + len(new) - len(before.calm) - len(after.calm):
        evidence += f", {disturbed} of them set aside as disturbed"
    if abs(machine.expected) > 0.05:
        evidence += (
            f"; the reference kernels changed by {format_change(math.expm1(machine.expected))}"
        )

    def verdict(estimate: Estimate, evidence: str) -> Judgement:
        old = math.exp(before.level)
        return decide(estimate, metric=metric, old=old, limit=limit, floor=floor, evidence=evidence)

    found = verdict(Estimate(change, low, high, proven and confirmed), evidence)
    if found.verdict == "inconclusive" and low > math.log1p(limit) and not confirmed:
        reason = f"it looks slower, but fewer than {needed} processes saw it ({evidence})"
        return replace(found, reason=reason)
    if found.verdict == "inconclusive" and len(new) > 1:
        net = Estimate(change - machine.credit, low - machine.credit, high - machine.credit, False)
        allowed = verdict(net, f"{evidence}; the change is net of the machine's")
        found = replace(allowed, new=found.new) if allowed.verdict == "ok" else found
    typical = min(d.levels[metric][1] for d in new) - before.typical
    if found.verdict in ("ok", "faster") and typical > max(limit * before.typical, floor):
        reason = f"the quickest calls are within the limit, but the median call is not ({evidence})"
        return replace(found, verdict="inconclusive", reason=reason)
    return found


def run_level(quiet_levels: Sequence[float]) -> float:
    """The one level that a run's processes stand for, as a verdict takes it."""
    bound = math.log(min(quiet_levels)) + _DISTURBED
    calm = [each for each in map(math.log, quiet_levels) if each <= bound]
    return math.exp(sum(calm) / len(calm))


def processes_to_save(results: Sequence[ProcessResult], metric: str) -> int:
    """How many processes a saved measurement should have in all, given those so far."""
    usable = [each for each in results if each.levels.get(metric, (0.0,))[0] > 0]
    vague = bool(usable) and level_error(usable, metric) > 0.01
    return max(3, min(len(results) + vague, 6))


def level_error(draws: Sequence[ProcessResult], metric: str) -> float:
    """The relative standard error of the level that `draws` give a baseline."""
    side = _Side(draws, metric)
    variance = (_PRIOR_FREEDOM * side.prior**2 + side.squares) / (_PRIOR_FREEDOM + side.freedom)
    return math.sqrt(variance / len(side.logs))


def resolvable(draws: Sequence[ProcessResult], metric: str) -> float:
    """About the smallest change that a comparison of two such runs can tell from none."""
    error = level_error(draws, metric) * math.sqrt(2 + _SHARED_BY_A_RUN**2 * len(draws))
    return math.expm1(estimators.t_critical(TAIL, _PRIOR_FREEDOM + 2 * (len(draws) - 1)) * error)


class _Side:
    """One run's quiet levels, as logarithms."""

    def __init__(self, draws: Sequence[ProcessResult], metric: str) -> None:
        levels = [draw.levels[metric] for draw in draws]
        self.best = math.log(min(quiet for quiet, _ in levels))
        self.calm = [d for d in draws if math.log(d.levels[metric][0]) <= self.best + _DISTURBED]
        self.logs = [math.log(draw.levels[metric][0]) for draw in self.calm]
        self.level = sum(self.logs) / len(self.logs)
        self.squares = estimators.squared_deviations(self.logs)
        self.freedom = len(self.logs) - 1
        self.typical = max(median for _, median in levels)
        # A few processes say little about their own scatter. The spread within the calmest one
        # foretells it, and stands in for that many more.
        within = min(math.log(median / quiet) for quiet, median in levels)
        self.prior = max(_LEAST_SCATTER, within / 2)
