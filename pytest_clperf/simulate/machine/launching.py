"""Set a machine up for one launch: its memory, its arguments, and each warp's registers."""

from __future__ import annotations

import ctypes
import functools
import math
import struct
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from pytest_clperf.model.launches import Buffer, Image, Launch, Local, Sampler, Value
from pytest_clperf.simulate.errors import NotSimulatedError
from pytest_clperf.simulate.machine import core, handlers, native, state
from pytest_clperf.simulate.machine.assembler import Code
from pytest_clperf.simulate.machine.state import Machine, Region, Site, Step, Visits, Warp
from pytest_clperf.simulate.ptx import layout
from pytest_clperf.simulate.signatures import Signature

Bytes = NDArray[np.uint8]
_LOCAL_ALIGNMENT = 128
_CL_ADDRESS_NONE, _CL_FILTER_NEAREST = 0x1130, 0x1140
_WEIGHTS = np.random.default_rng(0).integers(1 << 62, size=state.MOST_LANES) | 1
"""For a hash of a request's addresses."""


class Loaded(NamedTuple):
    """A kernel that is ready to be launched."""

    code: Code
    layout: layout.Layout
    signature: Signature
    warp: int
    steps: Any
    """An array of `Step`."""


def load(code: Code, places: layout.Layout, signature: Signature, warp: int) -> Loaded:
    addresses = handlers.addresses_of(filter(None, code.forms))
    for step, form in zip(code.steps, code.forms, strict=True):
        step.handler = state.Handler(addresses[form] if form else 0)
    return Loaded(code, places, signature, warp, (Step * len(code.steps))(*code.steps))


@functools.cache
def _run_groups(warp: int) -> Callable[..., int]:
    return native.compiled(core.run_groups, WARP=warp)


class Session:
    """One thread's machine. It owns all that the machine points to."""

    def __init__(
        self,
        kernel: Loaded,
        launch: Launch,
        size: Sequence[int],
        memories: Sequence[Bytes],
        is_counting: bool,
    ) -> None:
        self.kernel, code, self._held = kernel, kernel.code, list[object]()
        self.size = (*size, 1, 1)[:3]
        self.groups = [a // b for a, b in zip((*launch.global_size, 1, 1), self.size, strict=False)]
        self.warps = -(-math.prod(size) // kernel.warp)
        self.local_bytes, self._descriptors = kernel.layout.local_bytes, bytearray()
        arguments = self._arguments(launch)
        self.machine = machine = Machine(
            warp_count=self.warps,
            entry=code.entry,
            group_id=code.group_id,
            pointers=code.pointers,
            clock=code.clock,
            across=self.groups[0],
            down=self.groups[1],
            is_counting=is_counting,
            code=kernel.steps,
        )
        machine.weights[:] = _WEIGHTS.tolist()
        self.visits, machine.visits = self._table(Visits, len(code.ends))
        self.sites, machine.sites = self._table(Site, len(code.sites) * is_counting)
        _, machine.patterns = self._table(state.Pattern, state.PATTERNS * is_counting)
        self._set_regions(launch, arguments, memories)
        self._set_warps(launch, arguments)

    def run(self, first: int, last: int) -> int:
        """The work-groups in that range. Gives 0, or a fault."""
        return _run_groups(self.kernel.warp)(ctypes.addressof(self.machine), first, last)

    def _table(self, row: Any, count: int) -> tuple[NDArray[np.int64], Any]:
        table = np.zeros((count, -(-ctypes.sizeof(row) // 8)), np.int64)
        self._held.append(table)
        return table, ctypes.cast(table.ctypes.data, ctypes.POINTER(row))

    def _arguments(self, launch: Launch) -> bytes:
        parameters = self.kernel.code.linked.parameters
        if len(parameters) != len(launch.arguments):
            raise NotSimulatedError("not all of its arguments were seen")
        places, size = layout.pack(parameters, layout.NOWHERE)
        packed, declared = bytearray(size), self.kernel.signature.parameters
        for parameter, written, given in zip(parameters, declared, launch.arguments, strict=True):
            match given:
                case Value(data):
                    value = int.from_bytes(data, "little")
                case Local(length) if written.kind == "local":
                    self.local_bytes += -self.local_bytes % _LOCAL_ALIGNMENT + length
                    value = layout.address(layout.LOCAL, self.local_bytes - length)
                case Buffer(int(memory), origin):
                    value = layout.address(layout.FIRST_BUFFER + memory, origin)
                case Image():
                    value = layout.address(layout.DESCRIPTORS, len(self._descriptors))
                    self._descriptors += _descriptor(given, launch.memories[given.memory].size)
                case Sampler():
                    value = given.normalized + 2 * (given.addressing - _CL_ADDRESS_NONE)
                    value += 16 << given.filter - _CL_FILTER_NEAREST
                case _:
                    value = 0
            start, length = places[parameter.name], parameter.size
            packed[start : start + length] = (value % 256**length).to_bytes(length, "little")
        return bytes(packed)

    def _set_regions(self, launch: Launch, arguments: bytes, memories: Sequence[Bytes]) -> None:
        def copy(data: bytes | bytearray) -> Bytes:
            return np.frombuffer(bytearray(data), np.uint8)

        frame, places = self.kernel.code.linked.frame, self.kernel.layout
        is_kept = launch.variables is not None
        variables = memories[launch.variables or 0] if is_kept else copy(places.variables)
        private = np.zeros(frame * self.warps * self.kernel.warp, np.uint8)
        regions = [
            (copy(b""), state.UNCOUNTED),
            (copy(arguments), state.CONSTANT),
            (copy(self._descriptors), state.UNCOUNTED),
            (np.zeros(self.local_bytes, np.uint8), state.LOCAL),
            (private, state.PRIVATE),
            (copy(places.constants), state.GLOBAL),
            (variables, state.GLOBAL),
            *((memory, state.GLOBAL) for memory in memories),
        ]
        self.memory = [data for data, _ in regions]
        _, self.machine.regions = self._table(Region, len(regions))
        self.machine.region_count = len(regions)
        for number, (data, space) in enumerate(regions):
            region = self.machine.regions[number]
            region.start, region.size, region.space = data.ctypes.data, len(data), space
            if space == state.PRIVATE:
                region.size = region.stride = frame
            elif space == state.GLOBAL and self.machine.is_counting:
                _, region.lines = self._table(state.CacheLine, len(data) // state.LINE + 1)

    def _set_warps(self, launch: Launch, arguments: bytes) -> None:
        code, width, (across, down, _) = self.kernel.code, self.kernel.warp, self.size
        item = np.arange(self.warps * width, dtype=np.uint64).reshape(self.warps, width)
        own = np.uint64(1) << item % width
        offset = (*(launch.offset or ()), 0, 0, 0)
        known: dict[int | str, Any] = {"%laneid": item % width, "%warpid": item // width}
        known |= {"%tid.x": item % across, "%tid.y": item // across % down}
        known |= {"%tid.z": item // (across * down), "%envreg6": len(launch.global_size)}
        known |= {"%lanemask_eq": own, "%lanemask_lt": own - 1, "%lanemask_le": 2 * own - 1}
        known |= {"%lanemask_ge": ~(own - 1), "%lanemask_gt": ~(2 * own - 1)}
        for axis, name in enumerate("xyz"):
            known |= {f"%ntid.{name}": self.size[axis], f"%nctaid.{name}": self.groups[axis]}
            known |= {f"%envreg{axis}": 0, f"%envreg{3 + axis}": offset[axis]}
        for name, (start, length, signed) in code.linked.inputs.items():
            value = int.from_bytes(arguments[start : start + length], "little", signed=signed)
            known[name] = code.comebacks.get(name, value % 2**64)
        storage = np.zeros(self.warps * code.size + 64, np.uint8)
        self._held.append(storage)
        registers = storage[-storage.ctypes.data % 64 :][: self.warps * code.size]
        registers = registers.reshape(self.warps, code.size)
        for (given, bits), start in code.constants.items():
            if bits == 1:
                registers[:, start : start + 8] = 255 * bool(given)
            else:
                lanes = registers[:, start : start + bits * width // 8].view(f"u{bits // 8}")
                lanes[:] = np.asarray(known.get(given, given), np.uint64)
        _, self.machine.warps = self._table(Warp, self.warps)
        for number in range(self.warps):
            warp, left = self.machine.warps[number], math.prod(self.size) - number * width
            warp.registers, warp.first_item = registers[number].ctypes.data, number * width
            warp.present = 2 ** min(left, width) - 1


def _descriptor(image: Image, size: int) -> bytes:
    """As include/images.h declares it."""
    shape = image.width, image.height, image.depth, image.array_size
    form = image.channel_order, image.channel_type, size // math.prod(shape)
    return struct.pack("<Q8i", layout.address(layout.FIRST_BUFFER + image.memory), *shape, *form, 0)
