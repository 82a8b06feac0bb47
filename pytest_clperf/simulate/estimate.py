"""The model: from one launch's counts to the time that each part of the GPU is busy, and why."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass

from pytest_clperf.model.simulated import Burden, Cause
from pytest_clperf.simulate.compilers import Compiled
from pytest_clperf.simulate.oclgrind import Counts, Place, Site
from pytest_clperf.simulate.gpus import KB, Gpu

VERSION = 1
SECTOR, LINE = 32, 128


@dataclass(frozen=True)
class Constants:
    """Fitted on an H100, to benchmarks/simulation. Times are in cycles, but for the first."""

    launch: float = 3e-6
    group: float = 157
    """A unit's time between the starts of two work-groups."""
    overlap: float = 3
    """The power of the norm that joins the busy times: 1 would add them, infinity take the most."""
    l2_sector: float = 1
    l2_line: float = 2
    """A unit's time to load a sector, and the least for each line that the sectors lie in."""
    l2_store: float = 2
    """A unit's time to store a sector, and again for each line."""
    l2_share: float = 0.6
    """The part of the last cache that a launch's data can keep between launches."""
    dram_share: float = 0.9
    dram_partial: float = 2.5
    l2_latency: float = 280
    dram_latency: float = 600
    queueing: float = 0.5
    """How much longer a miss takes while the unit's other warps keep it busy."""
    spill_latency: float = 30
    spill_l2: float = 7
    """A warp's wait, and a unit's time at L2, for each load or store of a spilled register."""
    group_latency: float = 300
    atomic: float = 1.45


FITTED = Constants()


@dataclass(frozen=True)
class Estimate:
    cost: float
    occupancy: float
    resources: dict[str, tuple[float, float]]
    burdens: list[tuple[Place, Burden]]


def residents(counts: Counts, compiled: Compiled | None, gpu: Gpu) -> tuple[int, str]:
    """How many groups a unit runs at once, and what keeps out more."""
    warps = math.ceil(counts.items / gpu.warp)
    limits = {
        "work-group size": min(gpu.groups, gpu.warps // warps),
        "local memory": gpu.local_memory // (counts.local_memory + (KB if gpu.is_nvidia else 1)),
        "too few work-groups": math.ceil(counts.groups / gpu.units),
    }
    if compiled:
        granted = 8 * math.ceil(max(compiled.registers, 1) / 8) * gpu.warp
        limits["registers"] = gpu.registers // 4 // granted * 4 // warps
    limit = min(limits, key=limits.__getitem__)
    return max(1, limits[limit]), limit


def _missed(needed: float, capacity: float) -> float:
    """No cache fills exactly, so misses rise from none to all over a factor of two."""
    return min(1, max(0, math.log2(max(needed, 1) / capacity) + 0.5))


def _refetched(site: Site, groups: float, capacity: float) -> float:
    """The sectors that were used before, but have left a cache that `groups` share."""
    spans = (0.7 * 2**bucket * LINE * groups for bucket in range(len(site.reuse)))
    return sum(n * _missed(span, capacity) for n, span in zip(site.reuse, spans, strict=True) if n)


def estimate(
    counts: Counts, compiled: Compiled | None, gpu: Gpu, k: Constants = FITTED
) -> Estimate:
    resident, limit = residents(counts, compiled, gpu)
    turns = math.ceil(counts.groups / gpu.units)
    busiest = turns / counts.groups  # the share of all work that falls to the busiest unit
    running = min(counts.groups, resident * gpu.units)
    l1 = gpu.l1 - gpu.is_nvidia * min(resident * (counts.local_memory + KB), gpu.local_memory)
    l2 = gpu.last_cache * k.l2_share
    fresh: dict[tuple[int, bool], float] = defaultdict(float)
    for site in counts.sites:
        fresh[site.buffer, site.kind.endswith("load")] += site.fresh * SECTOR
    sizes = {  # the bytes of each buffer that the launch uses
        site.buffer: min(
            site.extent, (fresh[site.buffer, True] + fresh[site.buffer, False]) * (1 - site.shared)
        )
        for site in counts.sites
    } | {0: 0}
    footprint = sum(sizes.values())
    cold = _missed(footprint, l2)
    spilled = compiled.spill_accesses / counts.length if compiled else 0

    # Each site's demand on each part, in cycles of the whole launch.
    demands: dict[str, list[tuple[Site, float]]] = defaultdict(list)
    for site in counts.sites:
        if not site.kind:
            pipes = {
                "instructions": site.slots * (1 + spilled) / gpu.floats,
                "integers": site.integer / gpu.integers,
                "doubles": site.doubles / gpu.doubles,
                "functions": site.special / gpu.specials,
                "L1": site.slots * spilled / 32,
                "L2": site.slots * spilled * k.spill_l2 / 32,
            }
            for name, cycles in pipes.items():
                demands[name].append((site, cycles * gpu.warp * busiest))
            continue
        demands["L1"].append((site, site.passes * busiest))
        if not site.sectors:
            continue
        is_load, is_private = site.kind.endswith("load"), site.kind.startswith("private")
        all_fresh = max(1, fresh[site.buffer, is_load])
        size = sizes[site.buffer]
        distinct = min(1, size / all_fresh)  # groups fetch the same data
        missed = _refetched(site, resident, l1)
        if is_load or is_private:
            kept = 1 - _missed(size, l1)  # a small table stays in each unit's L1
            missed += site.fresh * (not is_private) * (1 - kept * max(0, 1 - distinct * gpu.units))
        lines = site.lines / site.sectors
        if is_load:
            cycles = missed * max(k.l2_sector, k.l2_line * lines)
        else:
            cycles = (site.sectors - site.merged) * (1 + lines) * k.l2_store
        demands["L2"].append((site, cycles * busiest))
        # Memory moves two sectors at once. Groups that share data are taken to run together, unless
        # each asks for lone sectors, once.
        lone = 2 * site.bursts / site.fresh - 1 if site.fresh else 1
        unshared = lone * site.fresh / site.sectors * max(0, 1 - l2 / max(footprint, 1))
        near = min(distinct * (1 + lone), site.extent / all_fresh)
        first = site.fresh * (near * (1 - unshared) + (1 + lone) * unshared)
        again = _refetched(site, running, l2) * (is_private or _missed(size, l2))
        if not is_load:  # a part of a sector has to be read before it is written
            first *= 1 + (k.dram_partial - 1) * max(0, 1 - site.asked / max(site.fresh, 1) / SECTOR)
            again *= k.dram_partial
        moved = (first * cold + again) * SECTOR
        demands["memory"].append((site, moved * gpu.clock / gpu.bandwidth / k.dram_share))
    atomics = [site for site in counts.sites if site.kind == "global atomic"]
    cycles = counts.hottest * k.atomic
    demands["atomics"] = _spread(cycles, [(site, site.atomics) for site in atomics])

    miss = k.l2_latency + cold * (k.dram_latency - k.l2_latency)
    others = [sum(cycles for _, cycles in demands[name]) for name in ("L1", "instructions")]
    misses = sum(n * misses for n, _, _, misses in counts.samples) / counts.groups
    waited = misses * miss * turns / resident
    miss *= 1 + k.queueing * min(1, max(others) / max(waited, 1))
    slots = sum(site.slots for site in counts.sites) / counts.groups
    refills = spilled * slots / math.ceil(counts.items / gpu.warp) * k.spill_latency
    chains = [
        (n, k.group_latency + refills + cycles + misses * miss)
        for n, _, cycles, misses in counts.samples
    ]
    mean = sum(n * cycles for n, cycles in chains) / counts.groups
    cycles = max(mean * turns / resident, *(cycles for _, cycles in chains))
    demands["latency"] = _spread(cycles, [(site, site.waits) for site in counts.sites])

    busy = {name: sum(cycles for _, cycles in each) / gpu.clock for name, each in demands.items()}
    busy["dispatch"] = turns * k.group / gpu.clock
    power = sum(time**k.overlap for time in busy.values())
    total = power ** (1 / k.overlap)
    parts = {name: total * time**k.overlap / power for name, time in busy.items()}

    occupancy = min(1, running * math.ceil(counts.items / gpu.warp) / (gpu.units * gpu.warps))
    in_use = 1 / (busiest * gpu.units)
    costs: dict[int, float] = defaultdict(float)
    idle = spills = 0.0
    contended = demands.pop("atomics")
    for name, each in demands.items():
        useful = occupancy if name == "latency" else 1 if name == "memory" else in_use
        idle += parts[name] * (1 - useful)
        for site, cost in _spread(parts[name] * useful, each):
            if name in ("L1", "L2") and not site.kind:
                spills += cost
            else:
                costs[id(site)] += cost
    costliest = max(counts.sites, key=lambda site: costs[id(site)])
    place = counts.declared if limit == "local memory" else costliest
    private = compiled.private_bytes if compiled and spills else 0
    burdens: list[tuple[Place, Burden]] = [
        (counts.declared, Burden("launches", "", k.launch, 1)),
        (counts.declared, Burden("work-groups", "", parts["dispatch"], counts.groups)),
        (place, Burden("occupancy", limit, idle, total * gpu.clock, total * gpu.clock * occupancy)),
        (costliest, Burden("spills", "", spills, private * counts.groups * counts.items)),
    ]
    burdens += [
        (site, Burden("contention", "", share * parts["atomics"], share * counts.hottest))
        for site, share in _spread(1, contended)
    ]
    lanes = {(*site.file, site.line): site for site in counts.sites if not site.kind}
    divergence = 0.0
    for site in counts.sites:
        for each_burden in _causes(site, lanes[(*site.file, site.line)], costs[id(site)], gpu):
            if each_burden.cause == "divergence":
                divergence += each_burden.cost
            else:
                burdens.append((site, each_burden))
    each_lane = divergence / max(1, sum(site.idle for site in counts.sites))
    burdens += [  # it is laid on the branch that parts the lanes
        (
            site,
            Burden("divergence", "", site.idle * each_lane, site.steered, site.steered - site.idle),
        )
        for site in lanes.values()
    ]
    resources = {name: (busy[name], parts[name]) for name in busy if busy[name]}
    return Estimate(k.launch + total, occupancy, resources, burdens)


def _spread(amount: float, weights: list[tuple[Site, float]]) -> list[tuple[Site, float]]:
    total = sum(weight for _, weight in weights)
    return [(site, amount * weight / total) for site, weight in weights if weight]


def _causes(site: Site, line: Site, cost: float, gpu: Gpu) -> Iterator[Burden]:
    """Each kind of waste takes its share of a site's cost. What is left is the work itself."""
    space, _, use = site.kind.partition(" ")
    if space == "private":
        yield Burden("spills", "", cost, site.asked)
        return
    if use == "atomic":
        yield Burden("atomics", space, cost, site.atomics)
        return
    wastes: list[tuple[Cause, float, float]] = []
    if space in ("local", "constant"):
        wastes.append(
            ("bank conflicts" if space == "local" else "uncoalesced", site.passes, site.phases)
        )
    elif space:
        wastes.append(("uncoalesced", site.sectors, max(site.requests, site.asked / SECTOR)))
    for cause, total, needed in wastes:
        detail = site.kind if space == "constant" else use
        yield Burden(cause, detail, cost * (1 - needed / total), total, needed, site.requests)
        cost *= needed / total
    if line.slots:
        own, wide = not space, line.slots * gpu.warp
        partial, divergent = (
            cost * (1 - line.present / wide),
            cost * (line.present - line.active) / wide,
        )
        yield Burden("partial warps", "", partial, own * wide, own * line.present)
        yield Burden("divergence", "", divergent, 0)
        cost -= partial + divergent
    if space:
        moved = site.sectors * SECTOR or site.passes * LINE
        yield Burden("memory traffic", "local" if space == "local" else "global", cost, moved)
    elif site.slots:
        doubles, barriers = (
            min(1, 2 * each / site.slots) for each in (site.doubles, site.barriers)
        )
        yield Burden("double precision", "", cost * doubles, site.doubles)
        yield Burden("barriers", "", cost * (1 - doubles) * barriers, site.barriers)
        cost *= (1 - doubles) * (1 - barriers)
    if not space:
        yield Burden("instructions", "", cost, site.slots)
