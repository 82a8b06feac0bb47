"""Verdicts on simulated kernels. These have no noise, but a model errs."""

from __future__ import annotations

import math

from pytest_clperf.judge import model_error
from pytest_clperf.judge.blame import Finding, Kernels, find_causes
from pytest_clperf.judge.reasons import reason
from pytest_clperf.model.metrics import COST
from pytest_clperf.model.records import Judgement
from pytest_clperf.model.units import format_change, format_percent

_SMALL = 0.5
"""A launch is small if a full GPU would do its work in this share of its time."""


def compare(old: Kernels, new: Kernels, limit: float, fill: bool = False) -> Judgement:
    """Judges the total cost of each side's kernels, by name. Neither side may be empty.

    With `fill`, the costs are those on a GPU that stays full.
    """
    if len({(kernel.target, kernel.model) for kernel in (*old.values(), *new.values())}) > 1:
        return reason("other-model").judgement(COST)
    found = _judge(*(on_full_gpu(old, new) if fill else (old, new)), limit)
    may_hide = not fill and found.verdict in ("ok", "inconclusive")
    if may_hide and (finding := _hidden_fault(old, new, limit)):
        why = f"its launch is too small to show what this costs: {finding.text}"
        return reason("small-launch", why=f"{why}. Launch more, or use --cl-fill").overrule(found)
    if found.verdict in ("ok", "faster") and (name := _with_unreached_change(old, new)):
        why = f"{name} was sampled, and no simulated work-item reached some of its changed code"
        return reason("unreached", why=why).overrule(found)
    return found


def on_full_gpu(old: Kernels, new: Kernels) -> tuple[Kernels, Kernels]:
    """Each kernel's cost there. More work-items that each cost the same are no slowdown, and nor
    are fewer that each do more: of the two readings, the smaller change counts."""
    before, after = ({n: k.filled or k for n, k in side.items()} for side in (old, new))
    for name in before.keys() & after.keys():
        scaled = before[name].scaled((after[name].items or 1) / (before[name].items or 1))
        cost = after[name].cost
        before[name] = min(before[name], scaled, key=lambda k: abs(math.log(k.cost / cost)))
    return before, after


def _judge(old: Kernels, new: Kernels, limit: float) -> Judgement:
    # A launch costs more on an idle GPU. That is the price of a wait, and not of the kernels.
    overhead = next(iter(new.values())).overhead
    before = sum(k.cost + k.launches * (overhead - k.overhead) for k in old.values())
    after = sum(kernel.cost for kernel in new.values())
    ratio, error = math.log(after / before), model_error.allowed(old, new)
    change, low, high = (math.expm1(ratio + side * error) for side in (0, -1, 1))
    return by_interval(Judgement("ok", "", COST, change, low, high, before, after, limit))


def by_interval(found: Judgement, what: str = "") -> Judgement:
    """The verdict on an estimated change, as far as the model's error allows one."""
    change, low, high, limit = (n or 0 for n in (found.change, found.low, found.high, found.limit))
    size = {"change": format_change(change) + what, "limit": format_percent(limit)}
    if low > limit:
        why = reason("simulated-slower", **size)
    elif (1 + high) * (1 + limit) < 1:
        why = reason("simulated-faster", **size)
    elif high <= limit:
        why = reason("simulated-ok", **size)
    else:
        doubt = f"the model can't tell {format_change(low)} from {format_change(high)}"
        why = reason("needs-gpu", why="cost {change}, limit {limit}; ".format(**size) + doubt)
    return why.overrule(found)


def _hidden_fault(old: Kernels, new: Kernels, limit: float) -> Finding | None:
    """What would fail the change, if its launches were large enough to load the GPU."""
    before, after = on_full_gpu(old, new)
    is_small = sum(k.cost for k in after.values()) < _SMALL * sum(k.cost for k in new.values())
    if not is_small or _judge(before, after, limit).verdict != "slower":
        return None
    return next(iter(find_causes(before, after)), None)


def _with_unreached_change(old: Kernels, new: Kernels) -> str | None:
    for name, kernel in new.items():
        earlier = old.get(name)
        if not (earlier and earlier.code == kernel.code) and (
            set(kernel.unreached) - set(earlier.unreached if earlier else ())
        ):
            return name
    return None
