"""The `hardware` and `times` tables of a target file."""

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
