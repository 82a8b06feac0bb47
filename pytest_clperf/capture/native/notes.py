"""Read the notes in which the C library describes devices, builds and kernels (src/bytes.c)."""

from __future__ import annotations

import ctypes
import os
import re
import struct
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from pytest_clperf.capture.native.library import Launched
from pytest_clperf.capture.standin import binaries
from pytest_clperf.capture.wire import fields, text, words
from pytest_clperf.config.naming import POCL
from pytest_clperf.model.calls import KernelFacts
from pytest_clperf.opencl import kernels
from pytest_clperf.opencl.kernels import Code, Unit

_PTX_VARIABLE = re.compile(
    rb"(?m)^(?:\.\w+\s+)?\.global\s+\.(?!(?:tex|sampler|surf)ref)(?!.*\$str)"
)


def units_of(recipe: bytes) -> tuple[Unit, ...]:
    units = []
    for kind, options, folder, body, *rest in map(fields, fields(recipe)):
        headers = zip(map(text, rest[::2]), (h.rstrip(b"\0") for h in rest[1::2]), strict=True)
        body = body if kind == b"binary" else body.rstrip(b"\0")
        units.append(Unit(text(kind), text(options), os.fsdecode(folder), body, (*headers,)))
    return tuple(units)


class Build(NamedTuple):
    units: tuple[Unit, ...] = ()
    binary: bytes = b""
    variables: int = -1
    """Bytes of program scope, or -1 where the driver does not say."""

    @classmethod
    def of(cls, note: Sequence[bytes]) -> tuple[int, Build]:
        """Its serial number comes with it."""
        numbers, recipe, binary = note
        serial, variables = struct.unpack("=Qq", numbers)
        return serial, cls(units_of(recipe), binary, variables)

    def has_variables(self, platform: str) -> bool:
        """Whether it may keep data between launches, in variables of program scope."""
        is_truthful = platform not in (POCL, kernels.NVIDIA) or binaries.decode(self.binary)
        if self.variables > 0 or (self.variables == 0 and is_truthful):
            return self.variables > 0
        # These drivers may say 0 whatever there is. OpenCL C 1 has no such variables.
        return bool(platform == kernels.NVIDIA and _PTX_VARIABLE.search(self.binary)) or any(
            re.search(r"(?i)-cl-std=CL(?!1)", unit.options)
            or (platform == POCL and unit.kind not in ("source", "link"))
            for unit in self.units
        )


@dataclass(frozen=True, slots=True)
class TargetCode(Code):
    """One kernel, as a target's compiler made it."""

    source: str = ""
    code: str = ""

    def digest(self, kernel: str) -> str | None:
        return self.code

    def source_digest(self) -> str | None:
        return self.source


class Kernel(NamedTuple):
    """The launches of one name from one build."""

    name: str
    slot: Launched
    build: Build
    platform: str
    device: str

    @property
    def code(self) -> Code:
        if made := binaries.decode(self.build.binary):
            digests = made.source_digest, f"{self.slot.code:016x}"
            return TargetCode("", self.build.units, b"", {}, *digests)
        return Code(self.platform, self.build.units, self.build.binary)


class Notes:
    """Those of one process. A later note of a kernel replaces an earlier one."""

    def __init__(self, data: bytes) -> None:
        self.devices: dict[int, tuple[str, str]] = {}
        """By handle, the platform's and the device's name."""
        self.binaries: dict[str, None] = {}
        self._builds = {0: Build()}
        self._slots: dict[int, tuple[str, Launched]] = {}
        for kind, *note in map(fields, fields(data, may_be_cut=True)):
            if kind == b"device":
                self.devices[words(note[0])[0]] = text(note[1]).strip(), text(note[2]).strip()
            elif kind == b"binaries":
                self.binaries |= dict.fromkeys(map(os.fsdecode, note))
            elif kind == b"build":
                self._builds.update([Build.of(note)])
            elif kind == b"kernel" and len(note[1]) == ctypes.sizeof(Launched):
                slot = Launched.from_buffer_copy(note[1])
                self._slots[slot.slot] = text(note[0]), slot
            else:
                raise ValueError("a note is of no known kind")

    def kernels(self) -> Iterator[Kernel]:
        """In the order of their slots."""
        for name, slot in (self._slots[number] for number in range(len(self._slots))):
            yield Kernel(name, slot, self._builds[slot.build], *self.devices[slot.device])


def facts_of(
    launched: Mapping[str, Sequence[Kernel]], code_of: Callable[[Kernel], Code]
) -> dict[str, KernelFacts]:
    """`code_of` may be slow, and is asked once for each build."""
    codes: dict[tuple[str, Build, int], tuple[Code, str | None]] = {}

    def facts(kernel: Kernel) -> KernelFacts:
        slot, key = kernel.slot, (kernel.device, kernel.build, kernel.slot.code)
        if key not in codes:
            codes[key] = code_of(kernel), kernel.code.source_digest()
        code, source = codes[key]
        found = code.facts(
            kernel.name,
            slot.global_size[: slot.dimensions],
            slot.local_size[: slot.dimensions] if slot.local_size[0] else None,
            None if slot.private_memory < 0 else slot.private_memory,
            None if slot.local_memory < 0 else slot.local_memory,
            slot.local_arguments,
        )
        arguments = f"{slot.arguments:016x}" if slot.arguments else None
        return replace(found, source=source, arguments=arguments)

    return {name: kernels.combined([*map(facts, group)]) for name, group in launched.items()}
