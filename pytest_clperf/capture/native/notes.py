"""Read the notes in which the C library describes devices, builds and kernels (src/bytes.c)."""

from __future__ import annotations

import ctypes
import os
import struct
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from pytest_clperf.capture.native.library import SlotFacts
from pytest_clperf.capture.standin import binaries
from pytest_clperf.capture.wire import fields, text, words
from pytest_clperf.model.calls import KernelFacts
from pytest_clperf.opencl import kernels
from pytest_clperf.opencl.kernels import Build, Unit


def units_of(recipe: bytes) -> tuple[Unit, ...]:
    units = []
    for kind, options, folder, body, *rest in map(fields, fields(recipe)):
        headers = zip(map(text, rest[::2]), (h.rstrip(b"\0") for h in rest[1::2]), strict=True)
        body = body if kind == b"binary" else body.rstrip(b"\0")
        units.append(Unit(text(kind), text(options), os.fsdecode(folder), body, (*headers,)))
    return tuple(units)


def build_in(note: Sequence[bytes]) -> tuple[int, Build]:
    """Its serial number comes with it."""
    numbers, recipe, binary = note
    serial, variables = struct.unpack("=Qq", numbers)
    return serial, Build(units=units_of(recipe), binary=binary, variables=variables)


@dataclass(frozen=True)
class _TargetBuild(Build):
    """One kernel's, as a target's compiler made it. It has no platform, so no driver's quirks."""

    code: int = 0

    def digest(self, kernel: str) -> str | None:
        return f"{self.code:016x}"

    @property
    def source_digest(self) -> str | None:
        made = binaries.decode(self.binary)
        return made.source_digest if made else None


class LaunchedKernel(NamedTuple):
    """The launches of one name from one build."""

    name: str
    slot: SlotFacts
    build: Build
    device: str


class Notes:
    """Those of one process. A later note of a kernel replaces an earlier one."""

    def __init__(self, data: bytes) -> None:
        self.devices: dict[int, tuple[str, str]] = {}
        """By handle, the platform's and the device's name."""
        self.binaries: dict[str, None] = {}
        self._builds = {0: Build()}
        self._slots: dict[int, tuple[str, SlotFacts]] = {}
        for kind, *note in map(fields, fields(data, may_be_cut=True)):
            if kind == b"device":
                self.devices[words(note[0])[0]] = text(note[1]).strip(), text(note[2]).strip()
            elif kind == b"binaries":
                self.binaries |= dict.fromkeys(map(os.fsdecode, note))
            elif kind == b"build":
                self._builds.update([build_in(note)])
            elif kind == b"kernel" and len(note[1]) == ctypes.sizeof(SlotFacts):
                slot = SlotFacts.from_buffer_copy(note[1])
                self._slots[slot.slot] = text(note[0]), slot
            else:
                raise ValueError("a note is of no known kind")

    def kernels(self) -> Iterator[LaunchedKernel]:
        """In the order of their slots."""
        for name, slot in (self._slots[number] for number in range(len(self._slots))):
            build, (platform, device) = self._builds[slot.build], self.devices[slot.device]
            if binaries.decode(build.binary):
                build = _TargetBuild("", build.units, build.binary, build.variables, code=slot.code)
            else:
                build = replace(build, platform=platform)
            yield LaunchedKernel(name, slot, build, device)


def facts_of(
    launched: Mapping[str, Sequence[LaunchedKernel]],
    completed: Callable[[LaunchedKernel], Build] = lambda kernel: kernel.build,
) -> dict[str, KernelFacts]:
    """`completed` adds to a kernel's build what is slow to get, and is asked once for each."""
    builds: dict[tuple[str, Build], Build] = {}

    def facts(kernel: LaunchedKernel) -> KernelFacts:
        slot, key = kernel.slot, (kernel.device, kernel.build)
        if key not in builds:
            builds[key] = completed(kernel)
        found = builds[key].facts(
            kernel.name,
            slot.global_size[: slot.dimensions],
            slot.local_size[: slot.dimensions] if slot.local_size[0] else None,
            None if slot.private_memory < 0 else slot.private_memory,
            None if slot.local_memory < 0 else slot.local_memory,
            slot.local_arguments,
        )
        return replace(found, arguments=f"{slot.arguments:016x}" if slot.arguments else None)

    return {name: kernels.combined([*map(facts, group)]) for name, group in launched.items()}
