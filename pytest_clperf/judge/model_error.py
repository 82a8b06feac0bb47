"""How far the model may be off in the ratio of two costs. All errors are of its logarithm."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Mapping
from typing import NamedTuple

from pytest_clperf.model.simulated import Simulated

PER_CHANGED, PER_UNLIKE = 0.035, 0.16
"""`benchmarks/simulation/error.py` gives these."""
_DOUBTED_SPILLS = 0.85
"""The share of the cost of an assembler's spills that a driver may well avoid."""


class Difference(NamedTuple):
    changed: float
    """The share of the cost that lies in kernels with other code, sizes or data."""
    unlike: float
    """How much the busy times of the GPU's parts have changed, up or down, against the cost."""
    doubt: float
    """What sampling and spills leave open."""


def allowed(old: Mapping[str, Simulated], new: Mapping[str, Simulated]) -> float:
    found, factor = difference(old, new), max(kernel.error_factor for kernel in new.values())
    return PER_CHANGED * found.changed + factor * PER_UNLIKE * found.unlike + found.doubt


def difference(old: Mapping[str, Simulated], new: Mapping[str, Simulated]) -> Difference:
    same = set.intersection(*({(k.work, k.data) for k in side.values()} for side in (old, new)))
    busy: dict[tuple[str, str], float] = defaultdict(float)
    changed, sampling, without_spills = 0.0, 0.0, 0.0
    costs = [sum(kernel.cost for kernel in side.values()) for side in (old, new)]
    for sign, side, cost in zip((-1, 1), (old, new), costs, strict=True):
        edited = {name: k for name, k in side.items() if (k.work, k.data) not in same}
        for name, kernel in edited.items():
            for part, (time, _) in kernel.resources.items():
                busy[name if name in old and name in new else "", part] += sign * time
        changed = max(changed, sum(k.cost for k in edited.values()) / cost)
        sampling += (sum(k.cost * k.sampling_error for k in edited.values()) / cost) ** 2
        burdens = (burden for kernel in edited.values() for burden in kernel.burdens)
        spills = sum(b.cost for b in burdens if (b.cause, b.detail) == ("spills", "registers"))
        without_spills += sign * math.log1p(-_DOUBTED_SPILLS * spills / cost)
    unlike = sum(map(abs, busy.values())) / max(costs)
    return Difference(changed, unlike, 2 * math.sqrt(sampling) + abs(without_spills))
