"""Count a call's launches, a series of alike ones at a time, and say what each finds in L2."""

from __future__ import annotations

import hashlib
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from pytest_clperf.model.launches import Launch, Memory
from pytest_clperf.simulate import cache, counting, engine
from pytest_clperf.simulate.compiler import Program
from pytest_clperf.simulate.counting import Counted
from pytest_clperf.simulate.machine.state import LINE
from pytest_clperf.simulate.profile import Profile, Table
from pytest_clperf.simulate.ptx.layout import FIRST_BUFFER


@dataclass(eq=False)
class KernelLaunches:
    """The launches of one kernel with one size. Those that are equal in all stand once."""

    program: Program
    name: str
    launches: dict[tuple[str, str], Launch] = field(default_factory=dict)
    """By the digests of their arguments and of their data."""
    counted: Counted = field(init=False)
    distances: dict[int, list[Table]] = field(default_factory=lambda: defaultdict(list))
    """By profile, for each of its launches: the bytes that the call uses between one use of each
    region and the next."""

    def add(self, launch: Launch) -> tuple[str, str]:
        sizes = [memory.size for memory in launch.memories]
        shape = launch.global_size, launch.local_size, launch.offset, launch.arguments, sizes
        key = cache.digest(shape), cache.digest([*map(_digest, launch.memories)])
        earlier = self.launches.get(key)
        self.launches[key] = (
            replace(launch, count=launch.count + earlier.count) if earlier else launch
        )
        return key

    def count(self, budget: int) -> None:
        """Raises `NotSimulatedError`."""

        def run() -> Counted:
            ready = engine.prepare(self.program, self.name)
            return counting.count(ready, [*self.launches.values()], budget)

        weights = [(launch.count, launch.is_sample) for launch in self.launches.values()]
        key = self.program.key, self.name, [*self.launches], weights, budget
        self.counted = cache.cached(Counted, key, run)

    def parts(self) -> list[tuple[int, Profile, Table]]:
        """How many launches have each profile, and their usual distances."""
        launches: dict[int, int] = defaultdict(int)
        for choice, launch in zip(self.counted.choices, self.launches.values(), strict=True):
            launches[choice] += launch.count
        return [
            (count, self.counted.profiles[choice], np.median(self.distances[choice], axis=0))
            for choice, count in launches.items()
        ]


def find_distances(launches: Sequence[tuple[Launch, KernelLaunches, tuple[str, str]]]) -> None:
    """The call is taken to repeat, so its first launch follows its last."""
    choices = {
        series: dict(zip(series.launches, series.counted.choices, strict=True))
        for series in {series for _, series, _ in launches}
    }
    recent: dict[object, float] = {}  # the bytes in use of each allocation, the latest last
    for is_second_round in (False, True):
        for launch, series, key in launches:
            choice = choices[series][key]
            used = np.array(series.counted.profiles[choice].footprints) * LINE
            own = [(series, region) for region in range(len(used))]
            names = [
                m.identity or name
                for m, name in zip(launch.memories, own[FIRST_BUFFER:], strict=True)
            ]
            sizes = dict(zip([*own[:FIRST_BUFFER], *names], used.tolist(), strict=True))
            since = dict(
                zip(reversed(recent), np.cumsum([*reversed(recent.values())]), strict=True)
            )
            distances = np.maximum([since.get(name, 0) for name in sizes], used.sum())
            series.distances[choice] += [distances] * is_second_round
            for name, size in sizes.items():
                if size:
                    recent.pop(name, None)
                    recent[name] = size


def _digest(memory: Memory) -> str:
    if memory.digest or not memory.file:
        return memory.digest
    return hashlib.sha256(memory.file.read_bytes()).hexdigest()
