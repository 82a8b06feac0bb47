"""The model: from a launch's profile to the time that each part of the GPU is busy, and in all."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from pytest_clperf.simulate import occupancy
from pytest_clperf.simulate.hardware import Hardware, Model
from pytest_clperf.simulate.machine import state
from pytest_clperf.simulate.machine.state import LINE, SECTOR
from pytest_clperf.simulate.profile import Profile, Table

VERSION = 2
_DISTANCES = 0.75 * 2.0 ** np.arange(state.BUCKETS) * (np.arange(state.BUCKETS) > 0)
"""The middle of each bucket of a histogram."""
_LATELY = 2
"""A sector has just been asked for, if no more than so many groups' lines lie between."""
_NVIDIA_ISSUE, _L1_LANES = 128, 32
"""The lanes that a unit's schedulers serve in a cycle, and that its L1 does."""


class Demand(NamedTuple):
    """The cycles that a part of the GPU spends on each of a profile's lines and sites."""

    lines: Table | float = 0
    sites: Table | float = 0
    is_shared: bool = False
    """All units use the one part, and the cycles are that part's. Otherwise each has its own."""

    @property
    def total(self) -> float:
        return float(np.sum(self.lines) + np.sum(self.sites))


class Estimate(NamedTuple):
    cost: float
    """In seconds, as all its times, and without the overhead of the launch."""
    busy: dict[str, float]
    parts: dict[str, float]
    """Each part's share of the cost."""
    demands: dict[str, Demand]
    occupancy: float
    limit: str
    """What keeps the occupancy from being higher."""
    in_use: float
    """The mean unit's work over the busiest one's."""
    waits: Table
    """How often a warp waits for each site."""


class _Misses(NamedTuple):
    """For each site."""

    l1: Table
    """Sectors that go to L2."""
    lately: Table
    """Those of them that a neighbouring group has just asked for."""
    l2: Table
    """Sectors that go on to memory."""
    moved: Table
    """The same, weighted by what each costs there."""


def missed(needed: Table | float, capacity: float) -> Table:
    """No cache fills exactly, so misses rise from none to all over a factor of two."""
    return np.clip(np.log2(np.maximum(needed, 1) / capacity) + 0.5, 0, 1)


def estimate(
    profile: Profile,
    hardware: Hardware,
    k: Model,
    distances: Sequence[float] | None = None,
    fill: bool = False,
) -> Estimate:
    """`distances` has, for each region, the bytes that the call has used since it last used that
    one; by default the launch repeats by itself. With `fill`, the GPU stays full of such groups."""
    room, limit = occupancy.residents(profile, hardware)
    turns = profile.groups / hardware.units if fill else math.ceil(profile.groups / hardware.units)
    resident = room if fill else min(room, int(turns))
    warps = math.ceil(profile.items / hardware.warp)
    running = resident * hardware.units if fill else min(resident * hardware.units, profile.groups)
    misses = _misses(profile, hardware, k, resident, running, distances)
    demands = _demands(profile, hardware, k, misses)
    demands["latency"], waits = _latency(profile, hardware, k, misses)
    busy = {
        name: demand.total * (1 if demand.is_shared else turns / profile.groups)
        for name, demand in demands.items()
    }
    busy["dispatch"] = max(profile.groups * k.dispatch, turns * warps * k.warp_start)
    own_time = k.start + busy.pop("latency") / turns / warps * profile.waiting
    work = _norm(list(busy.values()), k.overlap)

    def wave(groups: float) -> float:
        return _norm([work * groups / turns, own_time], k.hiding) if groups else 0

    waves, last = (turns / resident, 0.0) if fill else divmod(turns, resident)
    cycles = waves * wave(resident) + wave(last)
    if not fill:  # the slowest group may start at any time, and it is half way on average
        excess = own_time * (profile.longest - 1)
        cycles += max(excess - cycles / 2, 0) + min(excess, cycles / 2) ** 2 / cycles
        cycles += min(k.ramp, own_time, work) + k.fetch * profile.length
    hidden = min(work / cycles, 1) ** k.hiding
    parts = {name: cycles * hidden * (time / work) ** k.overlap for name, time in busy.items()}
    parts["latency"], busy["latency"] = cycles * (1 - hidden), own_time * (waves + bool(last))
    return Estimate(
        cycles / hardware.clock,
        {name: time / hardware.clock for name, time in busy.items()},
        {name: time / hardware.clock for name, time in parts.items()},
        demands,
        running * warps / (hardware.units * hardware.warps),
        limit if running == room * hardware.units else "too few work-groups",
        profile.groups / turns / hardware.units,
        waits,
    )


def _norm(times: Sequence[float], power: float) -> float:
    most = max(times)
    return float(most * sum((time / most) ** power for time in times) ** (1 / power))


def _misses(
    profile: Profile,
    hardware: Hardware,
    k: Model,
    resident: int,
    running: int,
    distances: Sequence[float] | None,
) -> _Misses:
    sites, footprints = profile.sites, np.array(profile.footprints) * LINE
    region, is_load = sites["region"].astype(int), sites["use"] == state.LOAD
    whole, warps = footprints.sum(), math.ceil(profile.items / hardware.warp)
    taken = resident * occupancy.local_bytes(profile, hardware) * (hardware.maker == "nvidia")
    l1 = (hardware.l1 - min(taken, hardware.local_memory)) * k.l1_share
    l2 = hardware.last_cache * k.l2_share
    # What one group uses between two uses of a sector, and so what a unit and the GPU do.
    spans = np.minimum(_DISTANCES * warps, profile.group_lines) * LINE
    again = sites["again"] @ missed(np.minimum(spans * resident, whole), l1)
    evicted = sites["again"] @ missed(np.minimum(spans * running, whole), l2)
    # Of the groups that used it lately, one may have run on this unit.
    is_elsewhere = np.exp(-_DISTANCES / hardware.units)
    is_gone = missed(np.minimum(footprints[region], profile.group_lines * LINE * resident), l1)
    known = sites["shared"].sum(axis=1)
    known = known * is_gone + sites["shared"] @ is_elsewhere * (1 - is_gone)
    is_cached = is_load & (sites["is_uncached"] == 0)
    from_l2 = np.where(is_cached, sites["cold"] + known + again, sites["sectors"])
    is_joinable = sites["follows_store"] * (1 - sites["is_uncached"])
    from_l2 -= is_joinable * (sites["again"] @ (1 - missed(_DISTANCES, k.store_window)))
    lately = (
        np.minimum(sites["far"] @ (_LATELY * profile.group_lines > _DISTANCES), known) * is_cached
    )
    since = np.full(len(footprints), whole) if distances is None else np.array(distances)
    is_cold = missed(since, l2)[region]
    evicted += sites["far"] @ missed(np.minimum(_DISTANCES * LINE, whole), l2 * k.l2_common)
    # Memory moves two sectors at once, and reads a sector before it writes a part of it.
    sectors, cold = np.maximum(sites["sectors"], 1), sites["cold"] * is_cold
    unpaired = np.maximum(2 * sites["bursts"] - sites["cold"], 0) * is_cold
    unpaired += evicted * np.maximum(2 * sites["lines"] / sectors - 1, 0)
    covered = np.minimum(sites["asked"] / SECTOR / np.maximum(sites["cold"] + evicted, 1), 1)
    is_filled = np.bincount(region, sites["asked"] * ~is_load, len(footprints)) >= footprints / 2
    partial = (1 - covered) * (evicted + cold * ~is_filled[region]) * k.memory_partial
    moved = cold + evicted + unpaired * k.memory_lone
    moved = np.where(is_load, moved, moved * k.memory_store + partial)
    return _Misses(from_l2, lately, cold + evicted, moved)


def _demands(profile: Profile, hardware: Hardware, k: Model, misses: _Misses) -> dict[str, Demand]:
    lines, sites, warp = profile.lines, profile.sites, hardware.warp
    space, is_load = sites["space"], sites["use"] == state.LOAD
    is_atomic, is_global = sites["use"] == state.ATOMIC, space == state.GLOBAL
    is_counter = sites["is_counter"] > 0
    spills = lines["slots"] * profile.spills * k.spill
    issued = lines["slots"] + spills + lines["barriers"] * k.barrier
    floats = lines["slots"] - lines["integers"] - lines["doubles"] - lines["specials"]
    schedulers = _NVIDIA_ISSUE if hardware.maker == "nvidia" else hardware.floats
    floats *= 1 - sites["requests"].sum() / max(floats.sum(), 1)
    issued = max(issued / schedulers, floats / hardware.floats, key=np.sum)
    passes = np.select(
        [is_global, space == state.LOCAL, space == state.PRIVATE],
        [
            np.maximum(sites["passes"] * k.l1_pass, sites["lines"] * k.l1_line),
            np.where(
                is_atomic & ~is_counter,
                sites["turns"] * k.local_atomic,
                sites["passes"] * k.local_pass,
            ),
            np.maximum(sites["passes"], sites["asked"] / 4) * k.l1_pass,
        ],
    )
    passes = np.maximum(passes, (passes > 0) * sites["requests"] * warp / hardware.loads)
    private, private_stores = _private(profile, hardware, k, spills)
    if profile.registers and not profile.private_bytes:  # its small arrays fit in registers
        passes, private_stores = passes * (space != state.PRIVATE), 0 * private_stores
    lines_missed = misses.l1 * sites["lines"] / np.maximum(sites["sectors"], 1)
    port = np.where(
        is_load,
        np.maximum(misses.l1 * k.l2_sector, lines_missed * k.l2_line),
        misses.l1 * k.l2_store + lines_missed * k.l2_store_line,
    )
    slices = misses.l1 - misses.lately * (1 - k.l2_joined)
    slices *= np.where(is_load, k.l2_total, k.l2_total_store)
    slices += is_atomic * is_global * sites["sectors"] * k.atomic_sector
    atomics = is_atomic * is_global * sites["turns"]
    byte = hardware.clock / hardware.bandwidth / k.memory_share
    lanes = lines["active"] / np.maximum(lines["slots"], 1)
    wide = warp / _L1_LANES
    return {
        "instructions": Demand(issued * warp * k.issue),
        "printf": Demand(lines["prints"] * lanes * k.printf, is_shared=True),
        "integers": Demand(lines["integers"] * warp / hardware.integers * k.integer),
        "doubles": Demand(lines["doubles"] * warp / hardware.doubles * k.double),
        "functions": Demand(lines["specials"] * warp / hardware.specials * k.special),
        "L1": Demand((lines["shuffles"] * k.shuffle + spills) * wide, passes),
        "constants": Demand(0, (space == state.CONSTANT) * sites["passes"] * k.constant_pass),
        "textures": Demand(lines["textures"] * k.texture * wide),
        "L2": Demand(private * k.l2_store, port + private_stores * k.l2_store),
        "L2 slices": Demand(
            private * k.l2_total_store / hardware.units,
            (slices + private_stores * k.l2_total_store) / hardware.units,
            is_shared=True,
        ),
        "memory": Demand(0, misses.moved * SECTOR * byte, is_shared=True),
        "atomics": Demand(0, atomics * profile.hottest * k.atomic / max(atomics.sum(), 1), True),
    }


def _private(profile: Profile, hardware: Hardware, k: Model, spills: Table) -> tuple[Table, Table]:
    """The sectors that spills and private arrays send to L2, by line and by site. L1 holds them
    while they fit."""
    sites, resident = profile.sites, occupancy.residents(profile, hardware)[0]
    resident = min(resident, math.ceil(profile.groups / hardware.units))
    taken = resident * occupancy.local_bytes(profile, hardware) * (hardware.maker == "nvidia")
    l1 = (hardware.l1 - min(taken, hardware.local_memory)) * k.l1_share
    lost = missed(profile.private_bytes * profile.items * resident, l1)
    whole = hardware.warp * 4 / SECTOR
    words = np.maximum(
        sites["asked"] / 4 / sites["passes"], 1
    )  # the lanes' copies of a word lie side by side
    sectors = np.ceil(sites["lanes"] / sites["requests"] / 8) * sites["passes"]
    sectors = np.minimum(sectors, sites["lanes"]) * words * k.private
    share = np.where(sites["use"] == state.LOAD, lost, 1) * (sites["space"] == state.PRIVATE)
    return spills * whole * (1 + lost) / 2, sectors * share


def _latency(
    profile: Profile, hardware: Hardware, k: Model, misses: _Misses
) -> tuple[Demand, Table]:
    """The time of all warps, if each had its unit to itself; and the waits at each site."""
    lines, sites, batch = profile.lines, profile.sites, profile.sites["batch"].astype(int)
    runs = np.zeros(batch.max(initial=0) + 1)
    np.maximum.at(runs, batch, sites["requests"] / sites["overlap"] * (batch > 0))

    def waits(sectors: Table) -> Table:
        """A warp waits once for a batch, if any of its requests misses."""
        requests = sectors * np.minimum(sites["lines"] / np.maximum(sites["sectors"], 1), 1)
        leaders = np.maximum(sites["lines"] - sites["followed"], 1)  # the others wait with them
        requests = np.minimum(
            requests * (1 + k.follow * sites["followed"] / leaders), sites["requests"]
        )
        in_batch = np.bincount(batch, requests, len(runs))
        share = np.minimum(in_batch, runs) / np.maximum(in_batch, 1e-9)
        return np.asarray(requests * share[batch])

    for_l2 = waits(misses.l1)
    stalls = for_l2 * k.l2_latency + waits(misses.l2) * k.memory_latency
    extra = np.maximum(sites["passes"], sites["lines"]) - sites["requests"]
    extra *= np.where(sites["space"] == state.GLOBAL, k.own_line, k.own_pass)
    slow = lines["doubles"] / hardware.doubles + lines["specials"] / hardware.specials
    own = lines["path"] * k.path + (lines["slots"] + slow * hardware.warp) * k.own_issue
    return Demand(own, stalls + extra), for_l2
