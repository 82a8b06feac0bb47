"""The `hardware`, `times` and `model` tables of a target file."""

from __future__ import annotations

from typing import Annotated, Literal

import msgspec

Count = Annotated[int, msgspec.Meta(gt=0)]
Amount = Annotated[float, msgspec.Meta(gt=0)]


class Hardware(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """The maker's figures. A unit is an SM or a compute unit. Sizes are in bytes."""

    maker: Literal["nvidia", "amd"]
    architecture: str
    """As the compiler names it: `sm_90` or `gfx1030`."""
    units: Count
    clock: Amount
    """In hertz."""
    warp: Literal[32, 64]
    floats: Amount
    """This and the next three are the lanes that a unit serves in a cycle."""
    integers: Amount
    doubles: Amount
    specials: Amount
    """Reciprocals, roots, sines and conversions."""
    loads: Amount = 32
    """The lanes whose loads and stores a unit takes in a cycle."""
    warps: Count
    """This and the next three are the most that a unit holds at once."""
    groups: Count
    registers: Count
    local_memory: Count
    l1: Count
    """With local memory, where the two share their storage."""
    last_cache: Count
    bandwidth: Amount
    """Of the GPU's memory, in bytes a second."""


class Times(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """What commands take, in seconds and in bytes a second."""

    launch: Amount
    """The device's time for an empty kernel."""
    idle_launch: Amount
    """The same, when nothing is queued before it."""
    enqueue: Amount
    """What one more command adds to the host's wait, beyond its own device time."""
    wait: Amount
    """What one more wait for the device adds."""
    transfer: Amount
    """The device's time for the smallest transfer over the bus."""
    upload_rate: Amount
    download_rate: Amount
    copy_rate: Amount
    """Bytes copied within the GPU's memory."""
    fill_rate: Amount


class Model(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """The constants that `clperf calibrate` fits. Times are in cycles of one unit.

    The defaults are where a fit starts.
    """

    start: Amount = 150
    """From a work-group's start to its first instruction, and from its last to its end."""
    dispatch: Amount = 1.2
    warp_start: Amount = 8
    """Between the starts of two work-groups on the GPU, and of two warps on a unit."""
    fetch: Amount = 0.5
    """For each instruction of the code, the first time."""
    overlap: Amount = 3.3
    """The power of the norm that joins the busy times: 1 would add them, infinity take the most."""
    hiding: Amount = 3.8
    """The same for joining those with a work-group's own time."""
    ramp: Amount = 800
    """The most of a group's time that nothing hides, as the launch starts and ends."""
    issue: Amount = 1.1
    """This and the next four scale the prices of instructions."""
    integer: Amount = 0.85
    double: Amount = 1.3
    special: Amount = 1
    path: Amount = 0.61
    own_issue: Amount = 1.9
    """What each instruction adds to its own warp's time."""
    own_pass: Amount = 2.9
    own_line: Amount = 4
    """What each extra pass through the banks, and each extra line, add to that."""
    barrier: Amount = 2.8
    shuffle: Amount = 0.99
    texture: Amount = 7.9
    printf: Amount = 1000
    local_pass: Amount = 1
    local_atomic: Amount = 1.1
    constant_pass: Amount = 2.1
    l1_pass: Amount = 1.1
    l1_line: Amount = 0.31
    l1_share: Amount = 1
    """The part of the first cache that data can keep."""
    l2_sector: Amount = 0.43
    l2_line: Amount = 1.8
    l2_store: Amount = 1.6
    l2_store_line: Amount = 2.8
    """These four are for a unit's own way to L2, and the next two for all units together."""
    l2_total: Amount = 1
    l2_total_store: Amount = 0.87
    l2_joined: Amount = 0.42
    """The share of a sector's cost that is left when other groups have just asked for it."""
    store_window: Amount = 7.9
    """Stores to one sector leave a unit as one, if no more lines than this lie between them."""
    l2_share: Amount = 0.89
    l2_common: Amount = 0.49
    """The share of that which is left for data that many units use, as each half keeps a copy."""
    l2_latency: Amount = 280
    follow: Amount = 0.7
    """The share of a miss's wait that the warps have which ask for the same line."""
    memory_share: Amount = 0.92
    """Of the bandwidth that the maker states."""
    memory_store: Amount = 1.2
    memory_lone: Amount = 1.3
    """The extra for a sector that is fetched without its neighbour."""
    memory_partial: Amount = 1.7
    """The extra for writing a part of a sector."""
    memory_latency: Amount = 540
    """Beyond that of L2."""
    atomic: Amount = 1.4
    """Between two atomics at one spot."""
    atomic_sector: Amount = 2.1
    spill: Amount = 2
    private: Amount = 1.8
