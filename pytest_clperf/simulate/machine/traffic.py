"""Count what a request asks of the memory system. It only listens. native.py compiles this.

Warps run one after another here, and side by side on a GPU. So reuse within a work-group is counted
by each warp's own clock, and the model scales that by the warps that run at once. No count depends
on the size of a cache.
"""

from __future__ import annotations

from pytest_clperf.simulate.machine.native import at_once
from pytest_clperf.simulate.machine.state import (
    ATOMIC,
    BUCKETS,
    CONSTANT,
    GLOBAL,
    LINE,
    LOAD,
    LOCAL,
    PATTERNS,
    PRIVATE,
    SECTOR,
    WARP,
    CacheLine,
    Machine,
    Pattern,
    Region,
    Site,
    Step,
    Warp,
)

_BANKS = 32
_SPOT_LINES = 4
"""So many lines in a row lie in one slice of L2, which does one atomic at a time."""
_NEAR_LINES, _NEAR_LINES_IN_ALL, _NEAR_GROUPS = 8, 1 << 12, 1 << 11
"""What is used again within these distances takes no more room in a cache."""


def lowest_lane(mask: int) -> int:
    return (mask & -mask).bit_length() - 1


def bucket(distance: int) -> int:
    return min(distance.bit_length(), BUCKETS - 1)


def count_request(machine: Machine, warp: Warp, step: Step, number: int, lanes: int) -> None:
    """`machine.offsets` has each lane's place in the region, or -1."""
    region = machine.regions[number]
    space = step.space or region.space
    if not region.space:
        return
    offsets, weights = machine.offsets, machine.weights
    first = offsets[lowest_lane(lanes)] // LINE
    key = lanes * weights[0] + step.size * weights[1] + space
    for lane in at_once(WARP):
        distance = offsets[lane] - first * LINE & ~(offsets[lane] >> 63)
        key += (distance & 0xFFFFFFFF) * (weights[lane] & 0xFFFFFFFF)
    pattern = machine.patterns[(key ^ key >> 29) & (PATTERNS - 1)]
    if pattern.key != key:
        pattern.key = key
        find_passes(machine, pattern, step.size, space)
        if space == GLOBAL:
            find_sectors(machine, pattern, first)
    site = machine.sites[step.number]
    site.space, site.region = space, number
    site.requests += 1
    site.lanes += lanes.bit_count()
    site.passes += pattern.passes
    site.phases += pattern.phases
    site.asked += pattern.asked
    site.turns += 1 if step.is_joined else pattern.turns
    if space == GLOBAL:
        count_lines(machine, warp, site, region, pattern, first, step)


def find_passes(machine: Machine, pattern: Pattern, size: int, space: int) -> None:
    """Wide accesses are served a part of the warp at a time. In local memory that part doubles if
    each lane shares its address with a neighbour. Constant and private memory have one bank."""
    offsets, chain, repeats = machine.offsets, machine.chain, machine.repeats
    width = min(max(size, 4), 16)
    is_serial = (space == CONSTANT) | (space == PRIVATE)
    shift, banks = width.bit_length() - 1, 1 if is_serial else _BANKS * 4 // width
    together = (
        WARP if is_serial else banks * (1 + (width > 4 and space == LOCAL and is_paired(machine)))
    )
    pattern.passes, pattern.phases, pattern.turns = 0, 0, 0
    distinct, active = 0, 0
    for phase in range(WARP // together):
        for bank in range(banks):
            machine.banks[bank], machine.queues[bank] = -1, 0
        deepest, turns = 0, 0
        for lane in range(phase * together, (phase + 1) * together):
            if offsets[lane] < 0:
                continue
            word, depth = offsets[lane] >> shift, 1
            other = machine.banks[word & (banks - 1)]
            while other >= 0 and offsets[other] >> shift != word:
                other, depth = chain[other], depth + 1
            active += 1
            machine.queues[word & (banks - 1)] += 1
            turns = max(turns, machine.queues[word & (banks - 1)])
            if other >= 0:
                repeats[other], repeats[lane] = repeats[other] + 1, 0
                continue
            chain[lane], repeats[lane] = machine.banks[word & (banks - 1)], 1
            machine.banks[word & (banks - 1)] = lane
            deepest, distinct = max(deepest, depth), distinct + 1
        pattern.passes += deepest
        pattern.turns += turns
        pattern.phases += deepest > 0
    pattern.asked = min(distinct * width, active * size)


def is_paired(machine: Machine) -> int:
    offsets, by_one, by_two = machine.offsets, 1, 1
    for lane in range(WARP):
        own, next_one, next_but_one = offsets[lane], offsets[lane ^ 1], offsets[lane ^ 2]
        by_one &= own == next_one or own < 0 or next_one < 0
        by_two &= own == next_but_one or own < 0 or next_but_one < 0
    return by_one | by_two


def find_sectors(machine: Machine, pattern: Pattern, first: int) -> None:
    count = 0
    for lane in range(WARP):
        offset = machine.offsets[lane]
        if offset < 0:
            continue
        line, place = offset // LINE - first, count - 1
        while place >= 0 and pattern.lines[place] != line:
            place -= 1
        if place < 0:
            place, count = count, count + 1
            pattern.lines[place], pattern.sectors[place], pattern.queues[place] = line, 0, 0
        sector = offset % LINE // SECTOR
        pattern.sectors[place] |= 1 << sector
        longer = machine.repeats[lane] - (pattern.queues[place] >> 8 * sector & 255)
        pattern.queues[place] += max(longer, 0) << 8 * sector
    pattern.count = count


def count_lines(
    machine: Machine,
    warp: Warp,
    site: Site,
    region: Region,
    pattern: Pattern,
    first: int,
    step: Step,
) -> None:
    now, after = warp.clock, warp.clock
    site.lines += pattern.count
    for place in range(pattern.count):
        line = region.lines[first + pattern.lines[place]]
        if line.group != machine.group:
            is_recent = line.group and machine.group - line.group < _NEAR_GROUPS
            line.sharers = line.sharers + 1 if is_recent else 0
            line.group, line.first, line.last, line.masks = (
                machine.group,
                now,
                now,
                line.masks & ~15,
            )
            machine.group_lines += 1
            after += 1
        elif max(now - line.last, line.first - now) > _NEAR_LINES:
            after += 1
        else:  # it follows another warp, and so keeps that one's time
            after = max(after, line.first + 1)
            site.followed += now <= line.first
        distance = max(max(now - line.last, line.first - now), 0) + pattern.count
        count_sectors(machine, site, region, line, pattern.sectors[place], distance, step.use)
        if step.use == ATOMIC:
            spot = region.lines[first + pattern.lines[place] & -_SPOT_LINES]
            spot.atomics += 1 if step.is_joined else pattern.queues[place] * 0x01010101 >> 24 & 255
            machine.hottest = max(machine.hottest, spot.atomics)
    for place in range(pattern.count):
        region.lines[first + pattern.lines[place]].last = after
    warp.clock = after


def count_sectors(
    machine: Machine,
    site: Site,
    region: Region,
    line: CacheLine,
    sectors: int,
    distance: int,
    use: int,
) -> None:
    own, seen, written = line.masks & 15, line.masks >> 4 & 15, line.masks >> 8
    before = seen if use == LOAD else written
    cold = sectors & ~before
    again, known = sectors & own & ~cold, (sectors & ~own & ~cold).bit_count()
    site.sectors += sectors.bit_count()
    site.again[bucket(distance)] += again.bit_count()
    if again == sectors:
        return
    site.cold += cold.bit_count()
    site.bursts += ((cold | cold >> 1) & ~(before | before >> 1) & 5).bit_count()
    since = (machine.stamp - line.stamp) & 0xFFFFFFFF
    site.shared[bucket(line.sharers)] += known
    site.far[bucket(since)] += known
    region.footprint += not seen
    machine.stamp += not seen or since > _NEAR_LINES_IN_ALL
    line.stamp = machine.stamp
    line.masks |= sectors * (0x11 if use == LOAD else 0x111)
