"""The structures that the machine works on."""

from __future__ import annotations

from ctypes import CFUNCTYPE, POINTER, Structure, c_int64, c_uint32, c_void_p
from typing import Any

WARP = 32
"""The machine is compiled once for each size."""
MOST_LANES, BUCKETS, PATTERNS = 64, 24, 2048
SECTOR, LINE = 32, 128

COMPUTE, ACCESS, BRANCH, RETURN, BARRIER = range(5)
"""A step's kind. The last three end a block."""
LOAD, STORE, ATOMIC = range(3)
UNCOUNTED, GLOBAL, LOCAL, CONSTANT, PRIVATE = range(5)
"""The part of the GPU that serves an access."""
RUNNING, WAITING, FINISHED, OUT_OF_BOUNDS, ENDLESS = range(5)

Handler = CFUNCTYPE(None, c_void_p, c_void_p, c_int64)
"""It takes a warp's registers, the step, and the mask of the lanes that take part."""
Numbers = c_int64 * MOST_LANES


def _fields(numbers: str, kind: Any = c_int64, **others: Any) -> list[tuple[str, Any]]:
    return [*others.items(), *((name, kind) for name in numbers.split())]


class Step(Structure):
    """One instruction. Registers are named by their offsets.

    guard, flip: it applies to the lanes of the guard's mask, with those of `flip` inverted.
    address, offset, size, use, space: of an access. A `space` of 0 leaves it to the region.
    is_joined: the assembler makes one atomic of the whole warp's.
    taken, next, cycles: where a block's lanes go, and how long a warp takes over the block.
    number: of the access's `Site`, or of the block's `Visits`.
    """

    _fields_ = _fields(
        "kind guard address size use space is_joined taken next cycles number",
        c_uint32,
        handler=Handler,
        flip=c_int64,
        offset=c_int64,
        slots=c_uint32 * 16,
    )


class Visits(Structure):
    """A block's counts: runs by a warp, the lanes that took part, and the lanes that exist.

    parted: the lanes that a branch sent another way than the rest.
    """

    _fields_ = _fields("runs lanes present parted")


class Site(Structure):
    """An access's counts. The histograms count sectors, by the logarithm of a distance.

    passes: through the banks, or the constant cache. phases: the least that would do.
    asked: the distinct bytes. turns: the passes, if lanes at one address follow each other.
    followed: lines that another warp of the group asks for at the same time.
    cold: sectors that the launch had not yet read, or written. bursts: pairs that hold them.
    again: sectors that the work-group had used, by the lines that the warp has met since.
    shared: sectors that other groups had used, by how many did so lately.
    far: the same sectors, by the lines that the whole launch has met since.
    """

    _fields_ = _fields(
        "requests lanes passes phases asked turns sectors lines followed cold bursts space region",
        again=c_int64 * BUCKETS,
        shared=c_int64 * BUCKETS,
        far=c_int64 * BUCKETS,
    )


class CacheLine(Structure):
    """What has happened to 128 bytes of global memory.

    group: the last to use it, from 1. first, last: its clock at its first and last use.
    atomics: the turns at the spot of memory that starts with this line.
    masks: four bits each for the sectors that it used, that any used, and that any wrote.
    """

    _fields_ = _fields("group first last sharers stamp atomics masks", c_uint32)


class Region(Structure):
    """stride: between the copies of neighbouring work-items. footprint: the lines used."""

    _fields_ = _fields("start size stride space is_written footprint", lines=POINTER(CacheLine))


class Pattern(Structure):
    """What follows from the distances between a request's addresses. Most requests repeat one.

    queues: a byte for each sector of a line, with the most lanes at one of its addresses.
    """

    _fields_ = _fields(
        "key passes phases asked turns count", lines=Numbers, sectors=Numbers, queues=Numbers
    )


class Warp(Structure):
    """mask, at: the lanes that run, and their step. The others wait in a stack, earliest on top.

    time: the cycles that it would have taken alone. clock: the lines that it has met.
    """

    _fields_ = _fields(
        "registers present mask at depth state time clock first_item",
        places=Numbers,
        masks=Numbers,
    )


class Machine(Structure):
    """One thread's part of a launch.

    group_id, pointers: the registers of the group's place, and of an access's real addresses.
    clock: the register for a warp's time, or 0 if the kernel reads none.
    stamp: the lines that the launch has met. hottest: the most turns at one spot.
    steps, time, longest, own_time, group_lines: sums over the groups that have run.
    """

    _fields_ = _fields(
        "warp_count region_count entry group_id pointers clock across down is_counting most_steps "
        "group stamp hottest steps time longest own_time group_lines fault_step fault_address",
        code=POINTER(Step),
        warps=POINTER(Warp),
        regions=POINTER(Region),
        visits=POINTER(Visits),
        sites=POINTER(Site),
        patterns=POINTER(Pattern),
        offsets=Numbers,
        weights=Numbers,
        banks=Numbers,
        queues=Numbers,
        chain=Numbers,
        repeats=Numbers,
        nowhere=Numbers,
    )
