"""Simulated kernels in a comparison: their verdicts for a target, and the lines to blame."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

from pytest_clperf.judge import blame, exact, simulated, watched
from pytest_clperf.judge.blame import Kernels
from pytest_clperf.judge.reasons import reason
from pytest_clperf.model.metrics import COST, SIMULATED_PREFIX, TOTAL, TRANSFERS, is_device_work
from pytest_clperf.model.records import BlamedLine, Judgement, LaunchDigests, Record
from pytest_clperf.model.simulated import HIGHER_IS_BETTER

_OF_EACH_KERNEL = (*HIGHER_IS_BETTER, "registers", "spilled_bytes")
"""These do not add up over kernels."""
_ROUGH = 2.0
"""The factor by which a cost may be off that has no counterpart to be held against. A transfer from
pinned memory and one from pageable memory differ by about as much."""


def is_simulated(found: Judgement) -> bool:
    return (found.metric or "").startswith(SIMULATED_PREFIX)


def obstacle(old: Record, new: Record, metric: str) -> Judgement | None:
    """The verdict, if the two cannot be compared on a simulated number."""
    for side, record in (("this run", new), ("the baseline", old)):
        if not watched.has(record, metric):
            why = f"{side} has no {metric}: {watched.why_not_simulated(record, metric)}"
            return reason("not-simulated", why=why).judgement(metric)
    models = {(k.target, k.model) for side in (old, new) for k in side.simulations.values()}
    if len(models) > 1 or (old.target, old.simulator) != (new.target, new.simulator):
        return reason("other-model").judgement(metric)
    return None


def kernels_of(old: Record, new: Record) -> tuple[Kernels, Kernels]:
    """In a loop of a fixed time, the baseline's kernels are launched as often as this run's."""
    before, after = dict(old.simulations), new.simulations
    for name in before.keys() & after.keys() if watched.is_timed_loop(old, new) else ():
        before[name] = before[name].scaled(after[name].launches / before[name].launches)
    return before, after


def same_code(old: Record, new: Record, name: str) -> bool:
    """By the target's build where both have one, and else by the program's source."""
    before, after = (getattr(side.simulations.get(name), "code", "") for side in (old, new))
    if before and after:
        return bool(before == after)
    return len({side.launch_digests.get(name, LaunchDigests()).source for side in (old, new)}) == 1


def costs_beside_kernels(old: Record, new: Record, metric: str) -> tuple[float, float]:
    """Each side's part of an estimate. Where one side has none, neither has."""
    if not (old.command_costs and new.command_costs):
        return 0, 0
    before, after = (
        costs.transfers + costs.overhead * (metric == TOTAL)
        for costs in (old.command_costs, new.command_costs)
    )
    if watched.is_timed_loop(old, new) and old.launches and new.launches and metric != TRANSFERS:
        # It is not known which transfers belong to the loop, so either reading may be right.
        least, most = sorted((before, before * new.launches / old.launches))
        before = min(max(after, least), most)
    return before, after


def judge_cost(old: Kernels, new: Kernels, limit: float, fill: bool = False) -> Judgement:
    if not new:
        return reason("no-kernels").judgement(COST)
    if not old:
        return reason("needs-gpu", why="the baseline launched no kernel").judgement(COST)
    return simulated.compare(old, new, limit, fill)


def judge_sum(
    metric: str,
    cost: Judgement,
    kernels: tuple[Kernels, Kernels],
    others: tuple[float, float],
    limit: float,
) -> Judgement:
    """The verdict on each side's kernels and `others` together. `cost` is that on the kernels."""
    before, after = (sum(kernel.cost for kernel in side.values()) for side in kernels)
    if cost.change is None:
        growths = _roughly(after - before)
    else:
        growths = [before * (change or 0) for change in (cost.low, cost.change, cost.high)]
    old = before + others[0]
    if not old:
        return reason("needs-gpu", why="the baseline enqueued nothing").judgement(metric)
    low, change, high = (
        max(kernel + other, -old) / old
        for kernel, other in zip(growths, _roughly(others[1] - others[0]), strict=True)
    )
    found = Judgement("ok", "", metric, change, low, high, old, old * (1 + change), limit)
    what = " with launches and waits" if metric == TOTAL else " with transfers"
    if low <= limit and cost.verdict == "inconclusive" and cost.code != "needs-gpu":
        return cost  # the kernels are in doubt for a reason that no sum takes away
    return simulated.by_interval(found, what)


def _roughly(growth: float) -> list[float]:
    return sorted((growth / _ROUGH, growth, growth * _ROUGH))


def judge_number(old: Kernels, new: Kernels, metric: str, limit: float) -> Judgement:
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


def lacks_explanation(record: Record) -> bool:
    """Whether its kernels took longer, and have not been simulated."""
    found = record.comparison
    if found is None or found.verdict != "slower" or record.target or record.simulations:
        return False
    return is_device_work(found.metric or "") and "kernel_time" in record.metrics


def with_lines(found: Judgement, old: Record, new: Record) -> Judgement:
    """Name the lines that cost more. Simulation explains a measured slowdown too."""
    before, after = kernels_of(old, new)
    changed = (n for n in after if n in before and before[n].lines != after[n].lines)
    found = replace(found, old_lines={name: before[name].lines for name in changed})
    is_in_doubt = found.code in ("needs-gpu", "unreached") and (found.change or 0) > 0
    is_worse = found.verdict == "slower" or found.code == "small-launch" or is_in_doubt
    if not (is_worse and (is_simulated(found) or is_device_work(found.metric or ""))):
        return found
    if not is_simulated(found) and (new.target or not after):
        return found
    if not before:
        return replace(found, causes=(*found.causes, *_costliest(after)))
    is_full = new.fill or found.code == "small-launch"
    findings = blame.find_causes(
        *simulated.on_full_gpu(before, after) if is_full else (before, after)
    )
    lines = tuple(BlamedLine(finding.file, finding.line, finding.text) for finding in findings)
    if is_simulated(found):
        return replace(found, lines=lines, causes=(*map(str, findings), *found.causes))
    explained = (f"{finding} (simulated)" for finding in findings)
    return replace(found, lines=lines, causes=(*found.causes, *explained))


def _costliest(kernels: Kernels) -> Iterator[str]:
    name = max(kernels, key=lambda name: kernels[name].cost)
    yield from blame.explain(name, kernels[name], most=2)
