"""How many work-groups a unit runs at once, by its maker's rules."""

from __future__ import annotations

import math

from pytest_clperf.simulate.hardware import Hardware
from pytest_clperf.simulate.profile import Profile

RESERVED = 1024
"""The local memory that NVIDIA's GPUs keep for each group, from Ampere on."""
_USUAL_REGISTERS = 32
"""Where they were not counted. So few never limit a unit."""


def _rounded_up(amount: int, step: int) -> int:
    return -(-amount // step) * step


def local_bytes(profile: Profile, hardware: Hardware) -> int:
    """What one group takes of a unit's local memory."""
    if hardware.maker == "amd":
        return _rounded_up(profile.local_bytes, 512)
    return _rounded_up(profile.local_bytes, 128) + RESERVED * (hardware.architecture >= "sm_80")


def residents(profile: Profile, hardware: Hardware) -> tuple[int, str]:
    """And what keeps out more, however many groups there are."""
    warps, is_amd = math.ceil(profile.items / hardware.warp), hardware.maker == "amd"
    # Each of a unit's schedulers has its own registers, and RDNA's units have two.
    schedulers = 2 if is_amd and hardware.warp == 32 else 4
    granted = _rounded_up(profile.registers or _USUAL_REGISTERS, 32 // schedulers) * hardware.warp
    # On AMD's GPUs it is the barriers that run out, and a group of one wave needs none.
    groups = hardware.warps if is_amd and warps == 1 else hardware.groups
    limits = {
        "work-group size": min(groups, hardware.warps // warps),
        "local memory": hardware.local_memory // max(local_bytes(profile, hardware), 1),
        "registers": hardware.registers // schedulers // granted * schedulers // warps,
    }
    limit = min(limits, key=limits.__getitem__)
    return max(limits[limit], 1), limit
