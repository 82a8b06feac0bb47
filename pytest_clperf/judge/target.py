"""Simulated kernels in a comparison: their verdicts for a target, and the lines to blame."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import replace

from pytest_clperf.judge import exact, simulated, watched
from pytest_clperf.judge.reasons import reason
from pytest_clperf.model.metrics import (
    COST,
    HEADLINE,
    KERNEL_PREFIX,
    SIMULATED_PREFIX,
    is_device_work,
)
from pytest_clperf.model.records import BlamedLine, Check, Judgement, Record
from pytest_clperf.model.simulated import HIGHER_IS_BETTER, Simulated

Kernels = Mapping[str, Simulated]
_OF_EACH_KERNEL = (*HIGHER_IS_BETTER, "registers", "spilled_bytes")
"""These do not add up over kernels."""


def is_simulated(found: Judgement) -> bool:
    return (found.metric or "").startswith(SIMULATED_PREFIX)


def unchecked(record: Record) -> list[Check]:
    """A kernel that could not be simulated has no other verdict."""
    why = record.absent.get("simulated") if record.target else None
    if why and any(name == HEADLINE or is_device_work(name) for name in record.max_regression):
        message = f"a kernel cannot be simulated, so it is unchecked. {why}"
        return [Check("max_regression", "unmeasured", message)]
    return []


def judge(old: Record, new: Record, metric: str, limit: float) -> Judgement:
    """`metric` is `simulated:NAME`, or `kernel:NAME` for one kernel's cost."""
    kernel = metric.removeprefix(KERNEL_PREFIX) if metric.startswith(KERNEL_PREFIX) else None
    metric = COST if kernel else metric
    for side, record in (("this run", new), ("the baseline", old)):
        if not watched.has(record, metric):
            why = f"{side} has no {metric}: {watched.why_not_simulated(record, metric)}"
            return reason("not-simulated", why=why).judgement(metric)
    before, after = (
        {name: each for name, each in side.items() if kernel in (None, name)}
        for side in _kernels(old, new)
    )
    if metric == COST:
        return _judge_cost(before, after, limit)
    if len({(each.target, each.model) for each in (*before.values(), *after.values())}) > 1:
        return reason("other-model").judgement(metric)
    return _judge_number(before, after, metric, limit)


def _judge_cost(old: Kernels, new: Kernels, limit: float) -> Judgement:
    if not new:
        return reason("no-kernels").judgement(COST)
    if not old:
        return reason("needs-gpu", why="the baseline launched no kernel").judgement(COST)
    return simulated.compare(old, new, limit)


def _kernels(old: Record, new: Record) -> tuple[Kernels, Kernels]:
    """In a loop of a fixed time, the baseline's kernels are launched as often as this run's."""
    before, after = dict(old.simulations), new.simulations
    for name in before.keys() & after.keys() if watched.is_timed_loop(old, new) else ():
        before[name] = before[name].scaled(after[name].launches / before[name].launches)
    return before, after


def _judge_number(old: Kernels, new: Kernels, metric: str, limit: float) -> Judgement:
    number = metric.removeprefix(SIMULATED_PREFIX)
    before, after = ({n: getattr(k, number) for n, k in side.items()} for side in (old, new))
    if number in _OF_EACH_KERNEL and (both := sorted(before.keys() & after.keys())):
        pairs = [(before[name], after[name]) for name in both]
    else:
        total = min if number in HIGHER_IS_BETTER else max if number in _OF_EACH_KERNEL else sum
        pairs = [(total([*before.values()] or [0]), total([*after.values()] or [0]))]
    sign = -1 if number in HIGHER_IS_BETTER else 1
    was, now = max(pairs, key=lambda pair: sign * (pair[1] - pair[0]) / (pair[0] or 1e-9))
    found = exact.compare_ranges(metric, (sign * was,) * 3, (sign * now,) * 3, limit)
    change = now / was - 1 if was else None
    return replace(found, old=was, new=now, change=change, low=change, high=change)


def compare_callables(
    candidate: Kernels, reference: Kernels, why: str | None, max_ratio: float | None, limit: float
) -> Judgement:
    """For `cl_timer.compare`. `why` says that a kernel could not be simulated."""
    if why or not (candidate and reference):
        why = f"the kernels cannot be simulated: {why or 'one of the two launches none'}"
        return reason("not-simulated", why=why).judgement(COST)
    found = _judge_cost(reference, candidate, limit if max_ratio is None else max_ratio - 1)
    ratio = f"an estimated {1 + (found.change or 0):.3g} of the reference's time"
    return replace(found, reason=f"the candidate takes {ratio} (simulated: {found.reason})")


def lacks_explanation(record: Record) -> bool:
    """Whether its kernels took longer, and have not been simulated."""
    found = record.comparison
    if found is None or found.verdict != "slower" or record.target or record.simulations:
        return False
    return is_device_work(found.metric or "") and "kernel_time" in record.metrics


def with_lines(found: Judgement, old: Record, new: Record) -> Judgement:
    """Name the lines that cost more. Simulation explains a measured slowdown too."""
    before, after = _kernels(old, new)
    changed = (n for n in after if n in before and before[n].lines != after[n].lines)
    found = replace(found, old_lines={name: before[name].lines for name in changed})
    is_worse = found.verdict == "slower" or (found.code == "needs-gpu" and (found.change or 0) > 0)
    if not (is_worse and (is_simulated(found) or is_device_work(found.metric or ""))):
        return found
    if not is_simulated(found) and (new.target or not after):
        return found
    if not before:
        return replace(found, causes=(*found.causes, *_costliest(after)))
    findings = simulated.find_causes(before, after)
    lines = tuple(BlamedLine(each.file, each.line, each.text) for each in findings)
    if is_simulated(found):
        return replace(found, lines=lines, causes=(*map(str, findings), *found.causes))
    explained = (f"{each} (simulated)" for each in findings)
    return replace(found, lines=lines, causes=(*found.causes, *explained))


def _costliest(kernels: Kernels) -> Iterator[str]:
    name = max(kernels, key=lambda each: kernels[each].cost)
    yield from simulated.explain(name, kernels[name], most=2)
