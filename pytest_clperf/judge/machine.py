"""Tell a slow machine from a slow kernel, by the reference kernels that ran between the samples."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass

from pytest_clperf.model.records import ProcessResult
from pytest_clperf.stats import estimators

_CALM_SPREAD, _MEMORY_SPREAD = 0.03, 0.23
"""Median over quiet level, on a shared CPU, of a compute-bound and of a memory-bound kernel."""

_MEMORY_WANDER = 0.15
"""A spell of contention for memory outlasts all of one measurement's processes."""

_STEADY = 0.03
_SLIGHT = 0.1
_MOST_CREDIT, _MOST_EXTRA = 0.2, 0.25


@dataclass(frozen=True)
class MachineChange:
    """Natural logarithms, each 0 where there are no references."""

    expected: float = 0.0
    """The best guess at what the machine alone did to this measurement."""
    excuse: float = 0.0
    """The most that it may have slowed it."""
    wander: float = 0.0
    """How far such a kernel's level strays between runs, unseen by the references."""

    @property
    def credit(self) -> float:
        """What may be taken off a slowdown on the way to `ok`."""
        return min(max(self.expected, 0), _MOST_CREDIT)

    @property
    def head_start(self) -> float:
        """What a clearly faster machine may be hiding."""
        return max(-self.expected - _SLIGHT, 0)


def machine_change(
    old: Sequence[ProcessResult], new: Sequence[ProcessResult], metric: str
) -> MachineChange:
    compute, _ = _reference_change(old, new, "compute")
    memory, memory_scatter = _reference_change(old, new, "memory")
    # Neighbours contend for caches and memory from one call to the next, so how much a kernel's
    # own samples spread tells how far it leans on them.
    levels = (draw.levels[metric] for draw in (*old, *new))
    spread = estimators.median([math.log(median / quiet) for quiet, median in levels])
    leaning = min(max((spread - _CALM_SPREAD) / (_MEMORY_SPREAD - _CALM_SPREAD), 0), 1)
    # A short reference slips between a busy neighbour's time slices, and a small one stays in the
    # cache: a real kernel can suffer more than either.
    by_compute = compute + min(max(compute - _SLIGHT, 0), _MOST_EXTRA)
    by_memory = memory * max(0.4 + 0.9 * leaning, memory_scatter < _STEADY)
    expected = leaning * memory + (1 - leaning) * compute
    return MachineChange(expected, max(by_compute, by_memory, 0), leaning * _MEMORY_WANDER)


def _reference_change(
    old: Sequence[ProcessResult], new: Sequence[ProcessResult], name: str
) -> tuple[float, float]:
    """How much slower the reference became, and its scatter between processes."""
    before, after = (
        [math.log(draw.references[name]) for draw in draws if draw.references.get(name, 0) > 0]
        for draws in (old, new)
    )
    if not before or not after:
        return 0, 0
    squares = estimators.squared_deviations(before) + estimators.squared_deviations(after)
    scatter = math.sqrt(squares / max(len(before) + len(after) - 2, 1))
    return sum(after) / len(after) - sum(before) / len(before), scatter
