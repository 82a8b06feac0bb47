"""Tell a slow machine from a slow kernel, by the reference kernels that ran between the samples."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass

from pytest_clperf.model.records import ProcessResult
from pytest_clperf.stats import estimators

_COMPUTE_NOISE, _MEMORY_NOISE = 0.03, 0.15
"""The noise, on a shared CPU, of a compute-bound and of a memory-bound kernel."""
_WEIGHT_ERROR = 0.4
_LOST_CORES = 1.5
"""A short reference can run between other processes' time slices, so a real kernel loses more."""
_SLIGHT, _MOST_CREDIT = 0.05, 0.3


@dataclass(frozen=True)
class MachineChange:
    """What the machine alone did to a measurement, as natural logarithms."""

    expected: float
    greatest: float

    @property
    def max_slowdown(self) -> float:
        """What is taken off a slowdown before it is called `slower`."""
        return max(self.greatest - _SLIGHT, 0)

    @property
    def likely_slowdown(self) -> float:
        """What may be taken off it on the way to `ok`."""
        return min(max(self.expected - _SLIGHT, 0), _MOST_CREDIT)

    @property
    def speedup(self) -> float:
        """What a faster machine may be hiding."""
        return max(-self.expected - _SLIGHT, 0)


def machine_change(
    old: Sequence[ProcessResult],
    new: Sequence[ProcessResult],
    noise: float,
    on_cpu: bool,
    by_cpu_time: bool,
) -> MachineChange:
    suffix = "_cpu" if by_cpu_time else ""
    compute, memory = (_change(old, new, name + suffix) for name in ("compute", "memory"))

    def mixed(weight: float) -> float:
        return compute + min(max(weight, 0), 1) * (memory - compute)

    # Other programs compete for caches and memory, so noise shows how memory-bound a kernel is.
    weight = min(max((noise - _COMPUTE_NOISE) / (_MEMORY_NOISE - _COMPUTE_NOISE), 0), 1)
    greatest = max(mixed(weight - _WEIGHT_ERROR), mixed(weight + _WEIGHT_ERROR))
    if on_cpu and not by_cpu_time:
        # The baseline's level is from its quicker processes, which had all their cores.
        logs = _logs(old, "compute") or [0]
        lost_before = max(sum(logs) / len(logs) - estimators.lower_quartile(logs)[0], 0)
        greatest += lost_before + (_LOST_CORES - 1) * max(compute + lost_before, 0)
        # Work on the host runs for longer than a reference does, so it meets more of the load.
        greatest = max(greatest, *(math.log(process.load) for process in new))
    return MachineChange(mixed(weight), greatest)


def _logs(side: Sequence[ProcessResult], name: str) -> list[float]:
    return [
        math.log(process.references[name])
        for process in side
        if process.references.get(name, 0) > 0
    ]


def _change(old: Sequence[ProcessResult], new: Sequence[ProcessResult], name: str) -> float:
    """How much slower a reference became. 0 where a side has none."""
    before, after = _logs(old, name), _logs(new, name)
    return sum(after) / len(after) - sum(before) / len(before) if before and after else 0
