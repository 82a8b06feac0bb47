"""Count a series of launches of one kernel and one size: all of them, or past a budget a sample."""

from __future__ import annotations

import bisect
import itertools
import math
import random
import statistics
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field

import msgspec
import numpy as np

from pytest_clperf.model.launches import Launch, Memory
from pytest_clperf.simulate.engine import Ready, Running
from pytest_clperf.simulate.machine import state
from pytest_clperf.simulate.machine.launching import Bytes
from pytest_clperf.simulate.places import LANES, RUNS, line_table, site_table
from pytest_clperf.simulate.profile import Profile, Table
from pytest_clperf.simulate.ptx.parser import Place

BUDGET = 3_000_000_000
"""Steps of single work-items, for one series. A third as many more go into a sample of the rest."""
_LEAST_SAMPLES, _MOST_SAMPLES = 4, 64
_TOTALS = ("time", "own_time", "group_lines", "hottest")


class Counted(msgspec.Struct, frozen=True):
    profiles: list[Profile]
    """Launches that do about as much work share one, which is their mean."""
    choices: list[int]
    """For each launch, its profile."""
    error: float
    """The standard error that sampling leaves in the amount of work, as a fraction."""
    unreached: list[Place]
    """If it was sampled: the places of the code that no work-item got to."""


@dataclass
class _Sums:
    parts: list[Table] = field(default_factory=list)
    groups: float = 0
    longest: float = 0
    places: Table | None = None
    """Each site's space and region, which are not summed."""


class _Launch:
    """One launch on the machine. Each piece of it is added to some sums."""

    def __init__(self, ready: Ready, launch: Launch, lengths: Table) -> None:
        self.running = Running(ready, launch, [*map(_mapped, launch.memories)], is_counting=True)
        self._lengths, self._before = lengths, self._read()

    def steps(self) -> int:
        return int(self.running.session.visits[:, LANES] @ self._lengths)

    def add_to(self, sums: _Sums, groups: int, weight: float) -> None:
        now, sites = self._read(), self.running.session.sites
        parts = [weight * (a - b) for a, b in zip(now, self._before, strict=True)]
        sums.parts = [*map(np.add, sums.parts, parts)] if sums.parts else parts
        sums.groups, self._before = sums.groups + weight * groups, now
        sums.longest = max(sums.longest, self.running.machine.longest)
        places = sites[:, state.Site.space.offset // 8 :][:, :2]
        sums.places = places if sums.places is None else np.maximum(places, sums.places)

    def _read(self) -> list[Table]:
        machine, session = self.running.machine, self.running.session
        footprints = [region.footprint for region in machine.regions[: machine.region_count]]
        totals = [getattr(machine, name) for name in _TOTALS]
        return [
            np.array(part, float) for part in (session.visits, session.sites, footprints, totals)
        ]


def count(ready: Ready, launches: Sequence[Launch], budget: int = BUDGET) -> Counted:
    """The launches have the same sizes and the same number of memories."""
    lengths = np.array([len(block.body) + 1 for block in ready.loaded.code.linked.blocks])
    sums: dict[int, _Sums] = defaultdict(_Sums)
    kinds: list[int] = []
    spent = 0
    for launch in launches:
        current, done = _Launch(ready, launch, lengths), 0
        groups = current.running.groups
        while done < groups and spent + current.steps() < budget:
            affordable = (budget - spent - current.steps()) * done // max(current.steps(), 1)
            current.running.run(done, done := min(done + 1 + min(affordable, 4 * done), groups))
        kinds.append((current.steps() * groups // max(done, 1)).bit_length())
        current.add_to(sums[kinds[-1]], done, launch.count)
        if (spent := spent + current.steps()) >= budget:
            break
    error, number = 0.0, len(kinds) - 1
    start = number * groups + done
    if is_sampled := start < len(launches) * groups:
        kinds += [kinds[-1]] * (len(launches) - len(kinds))
        rest = _Rest(ready, launches, lengths, {number: current}, sums[kinds[-1]])
        error = rest.sample(start, start * budget // 3 // spent, spent)
    unreached = _unreached(ready, np.sum([part.parts[0] for part in sums.values()], axis=0))
    is_sampled |= any(launch.is_sample for launch in launches)
    return Counted(
        [_profile(ready, current.running, part) for part in sums.values()],
        [*map([*sums].index, kinds)],
        error,
        unreached if is_sampled else [],
    )


@dataclass
class _Rest:
    ready: Ready
    launches: Sequence[Launch]
    lengths: Table
    begun: dict[int, _Launch]
    sums: _Sums

    def sample(self, start: int, affordable: int, spent: int) -> float:
        """A run of groups from each of some equal parts of all that follow the group `start`.
        Neighbours run together, so that the data which they share shows. Gives the error."""
        groups = next(iter(self.begun.values())).running.groups
        ends = [*itertools.accumulate(groups * launch.count for launch in self.launches)]
        first = (
            ends[start // groups] - (groups - start % groups) * self.launches[start // groups].count
        )
        left, chance = ends[-1] - first, random.Random(0)
        parts = min(max(math.isqrt(affordable), _LEAST_SAMPLES), _MOST_SAMPLES, left)
        length, works = min(max(affordable // parts, 1), left // parts), []
        for part in range(parts):
            at = first + left * part // parts + chance.randrange(left // parts - length + 1)
            number = bisect.bisect(ends, at)
            if number not in self.begun:
                self.begun = {number: _Launch(self.ready, self.launches[number], self.lengths)}
            current = self.begun[number]
            group = groups + (at - ends[number]) // self.launches[number].count
            before, ran = current.steps(), min(length, groups - group)
            current.running.run(group, group + ran)
            current.add_to(self.sums, ran, left / parts / ran)
            works.append((current.steps() - before) / ran * left)
        spread = statistics.stdev([*works, spent / start * left]) / math.sqrt(parts)
        return spread / (spent + statistics.mean(works))


def _mapped(memory: Memory) -> Bytes:
    """Writes to it do not reach the file."""
    if memory.file and memory.size:
        return np.memmap(memory.file, np.uint8, "c", shape=memory.size)
    return np.zeros(memory.size, np.uint8)


def _unreached(ready: Ready, visits: Table) -> list[Place]:
    """The compiler copies code, as it does to unroll a loop. It is enough to reach one copy."""
    places: dict[bool, set[Place]] = {False: set(), True: set()}
    for block, runs in zip(ready.loaded.code.linked.blocks, visits[:, RUNS].tolist(), strict=True):
        places[runs > 0] |= {step.place for step in block.body if step.place.line}
    return sorted(places[False] - places[True])


def _profile(ready: Ready, running: Running, sums: _Sums) -> Profile:
    session, kernel = running.session, ready.program.kernel(ready.name)
    visits, sites, footprints, totals = (part * running.groups / sums.groups for part in sums.parts)
    time, own_time, group_lines, hottest = totals.tolist()
    lengths = np.array([sum(price.slots for _, price in block) for block in ready.timetable.prices])
    sizes = [-(-len(memory) // state.LINE) for memory in session.memory]
    # Here the first group empties a queue of work. On a GPU all groups take from it at once.
    longest = max(sums.longest * running.groups / time, 1) if time else 1
    is_shared_out = ready.timetable.draws_tickets and longest > running.groups / 2
    assert sums.places is not None
    sites[:, state.Site.space.offset // 8 :][:, :2] = sums.places
    return Profile(
        groups=running.groups,
        items=math.prod(session.size),
        local_bytes=session.local_bytes,
        registers=kernel.registers,
        private_bytes=kernel.private_bytes,
        spills=kernel.spills,
        length=float(lengths @ (visits[:, RUNS] > 0)),
        footprints=np.minimum(footprints, sizes).tolist(),
        hottest=hottest,
        waiting=time * session.warps / own_time if own_time else 1,
        longest=1 if is_shared_out else longest,
        group_lines=group_lines / running.groups,
        line_table=line_table(ready, visits, lengths).tobytes(),
        site_table=site_table(
            ready, sites, np.minimum(sizes / np.maximum(footprints, 1), 1)
        ).tobytes(),
    )
