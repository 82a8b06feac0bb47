"""The GPUs that code can be judged for. Only the H100's row has been checked on the hardware."""

from __future__ import annotations

import re
from dataclasses import dataclass

from pytest_clperf.model.errors import SettingError

KB, MB = 1 << 10, 1 << 20


@dataclass(frozen=True, kw_only=True)
class Gpu:
    """Its maker's figures. A unit is an SM or a compute unit; rates are for one unit and cycle."""

    name: str
    device: str
    """A pattern for the name that its driver gives it."""
    architecture: str
    units: int
    clock: float
    warp: int
    floats: int
    integers: int
    doubles: int
    specials: int
    """Reciprocals, roots, sines and conversions."""
    warps: int
    groups: int
    registers: int
    local_memory: int
    l1: int
    """With local memory, where the two share their storage."""
    last_cache: int
    bandwidth: float

    @property
    def is_nvidia(self) -> bool:
        return self.architecture.startswith("sm_")


# fmt: off
GPUS = (
    Gpu(name="h100", device=r"\bH100\b", architecture="sm_90", units=132, clock=1.98e9, warp=32,
        floats=128, integers=64, doubles=64, specials=16, warps=64, groups=32, registers=65536,
        local_memory=228 * KB, l1=256 * KB, last_cache=50 * MB, bandwidth=3.35e12),
    Gpu(name="rtx4090", device=r"\bRTX 4090\b", architecture="sm_89", units=128, clock=2.52e9,
        warp=32, floats=128, integers=64, doubles=2, specials=16, warps=48, groups=24,
        registers=65536, local_memory=100 * KB, l1=128 * KB, last_cache=72 * MB, bandwidth=1008e9),
    Gpu(name="rx6900xt", device=r"\bgfx1030\b|\bRX 69\d0", architecture="gfx1030", units=80,
        clock=2.25e9, warp=32, floats=64, integers=64, doubles=4, specials=16, warps=32, groups=16,
        registers=65536, local_memory=64 * KB, l1=16 * KB, last_cache=128 * MB, bandwidth=512e9),
    Gpu(name="mi210", device=r"\bgfx90a\b|\bMI210\b", architecture="gfx90a", units=104,
        clock=1.7e9, warp=64, floats=64, integers=64, doubles=64, specials=16, warps=32, groups=16,
        registers=131072, local_memory=64 * KB, l1=16 * KB, last_cache=8 * MB, bandwidth=1.6384e12),
)
# fmt: on
_MAKERS = {"nvidia": "h100", "amd": "rx6900xt"}


def find_gpu(name: str) -> Gpu:
    """`nvidia`, `amd` or a row's name."""
    plain = re.sub(r"[\s_-]", "", name).lower()
    for gpu in GPUS:
        if gpu.name == _MAKERS.get(plain, plain):
            return gpu
    known = ", ".join([*_MAKERS, *(gpu.name for gpu in GPUS)])
    raise SettingError(f"{name!r} is not a GPU that can be simulated. Choose one of {known}.")


def gpu_of_device(name: str) -> Gpu | None:
    """The row for a real device, by `CL_DEVICE_NAME`, or else its maker's first row."""
    rows = [gpu for gpu in GPUS if re.search(gpu.device, name)]
    makers = (("nvidia", r"NVIDIA|GeForce|Tesla|Quadro"), ("amd", r"\bgfx\d|Radeon|Instinct"))
    rows += [find_gpu(maker) for maker, pattern in makers if re.search(pattern, name)]
    return next(iter(rows), None)


def choose_local_size(global_size: tuple[int, ...], gpu: Gpu) -> tuple[int, ...]:
    """The largest divisor up to 256. NVIDIA's driver divides only the first dimension."""
    room, sizes = 256, []
    for size in global_size:
        sizes.append(next(each for each in range(room, 0, -1) if size % each == 0))
        room = 1 if gpu.is_nvidia else room // sizes[-1]
    return tuple(sizes)
