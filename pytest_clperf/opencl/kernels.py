"""What a driver says of a kernel and of its program."""

from __future__ import annotations

import contextlib
import hashlib
import os
import re
import struct
import uuid
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cache, cached_property
from pathlib import Path
from typing import Any, NamedTuple

import pyopencl as cl
from pyopencl import _cl

from pytest_clperf.config.naming import POCL
from pytest_clperf.model.calls import KernelFacts
from pytest_clperf.model.secrets import concealed_options
from pytest_clperf.model.text import split_words
from pytest_clperf.opencl.view import real_device

NVIDIA, INTEL_CPU = "NVIDIA CUDA", "Intel(R) OpenCL"
_NOT_COMPARABLE = re.compile(r'(?<!\S)(?:-I\s*(?:"[^"]*"|\S+)|-D\s*CLPERF_\S*)')
_REGISTERS = re.compile(r"entry function '([^']+)'(?:(?!entry function).)*?Used (\d+) reg", re.S)
_INCLUDE = re.compile(
    rb"^(?:\xef\xbb\xbf)?[ \t]*#[ \t]*include\b[ \t]*(?:[<\"]([^>\"\n]+)[>\"])?", re.M
)
_SHARED = re.compile(
    rb"\.shared\s+(?:\.align \d+\s+)?(?:\.v(\d)\s*)?\.[a-z]+(\d+)\s+[^\s;[]+(?:\[(\d+)\])?"
)
_PTX_VARIABLE = re.compile(
    rb"(?m)^(?:\.\w+\s+)?\.global\s+\.(?!(?:tex|sampler|surf)ref)(?!.*\$str)"
)
_MOST_KERNELS_FOR_POCL = 32
_registers: dict[tuple[cl.Device, str, str], Mapping[str, int]] = {}


class Unit(NamedTuple):
    """One thing that the compiler was given. A linked program has several."""

    kind: str
    """`source`, `binary`, `link` or `other`."""
    options: str
    folder: str
    """The working folder at the build."""
    text: bytes
    """The source, or a digest of the binary."""
    headers: tuple[tuple[str, bytes], ...] = ()


@dataclass(frozen=True)
class Build:
    """One build of a program for one device."""

    platform: str = ""
    units: tuple[Unit, ...] = field(default=(), repr=False)
    binary: bytes = field(default=b"", repr=False)
    variables: int = -1
    """Bytes of program scope, or -1 where the driver does not say."""
    registers: Mapping[str, int] = field(default_factory=dict, compare=False)

    @property
    def options(self) -> str:
        return " ".join(dict.fromkeys(unit.options for unit in self.units if unit.options))

    @property
    def comparable_options(self) -> str:
        return " ".join(_NOT_COMPARABLE.sub("", self.options).split())

    def digest(self, kernel: str) -> str | None:
        """Of the kernel's own code, where the binary's format tells it from the others'."""
        name, code = re.escape(kernel.encode()), self.binary
        if self.platform == POCL:
            # An archive of its cache: temporary names, and a variant for each local size used.
            files = re.finditer(rb"/%b/0-0-0/%b\.so(....)" % (name, name), code, re.S)
            ends = ((file.end(), int.from_bytes(file[1], "little")) for file in files)
            code = b"".join(sorted(self.binary[at : at + size] for at, size in ends))
        elif self.platform == NVIDIA:
            code = self._ptx_of(kernel)
        elif self.platform == INTEL_CPU:  # all but the object code has the build's serial number
            code = _loaded_sections(code[code.find(b"\x7fELF", 1) :])
        return digest(code) if code else None

    def _ptx_of(self, kernel: str) -> bytes:
        return re.sub(
            rb"(?ms)\.entry (?!%b\()\w+\(.*?^}" % re.escape(kernel.encode()), b"", self.binary
        )

    @cached_property
    def source_digest(self) -> str | None:
        """None where a header cannot be found, or a macro names it."""
        texts = [_with_headers(unit) for unit in self.units]
        if not texts or None in texts or any(unit.kind == "other" for unit in self.units):
            return None
        return digest(repr((texts, self.comparable_options)).encode())

    def has_variables(self) -> bool:
        """Whether it may keep data between launches, in variables of program scope."""
        if self.variables > 0 or (self.variables == 0 and self.platform not in (POCL, NVIDIA)):
            return self.variables > 0
        # These drivers may say 0 whatever there is. OpenCL C 1 has no such variables.
        if self.platform == NVIDIA and _PTX_VARIABLE.search(self.binary):
            return True
        if self.platform == POCL and any(u.kind not in ("source", "link") for u in self.units):
            return True
        return bool(re.search(r"(?i)-cl-std=CL(?!1)", self.options))

    def facts(
        self,
        name: str,
        global_size: Sequence[int],
        local_size: Sequence[int] | None,
        private_memory: int | None,
        local_memory: int | None,
        local_arguments: int = 0,
    ) -> KernelFacts:
        from_source = self.units and all(unit.kind in ("source", "link") for unit in self.units)
        return KernelFacts(
            global_size=tuple(map(int, global_size)),
            local_size=None if local_size is None else tuple(map(int, local_size)),
            private_memory=None if self.platform == POCL else private_memory,  # PoCL's is constant
            local_memory=self._local_memory(name, local_memory, local_arguments),
            registers=self.registers.get(name),
            code=self.digest(name),
            source=self.source_digest,
            # A binary has lost the options that it was compiled with.
            build_options=concealed_options(self.comparable_options) if from_source else None,
        )

    def _local_memory(self, kernel: str, told: int | None, arguments: int) -> int | None:
        if told == 0 and self.platform == POCL and not tells_local_memory(self.platform):
            return None
        if self.platform != NVIDIA or told is None:
            return told
        # NVIDIA's driver adds a byte of its own, and pads it to the alignment of what follows.
        arrays = _SHARED.findall(self._ptx_of(kernel))
        declared = sum(int(v or 1) * int(bits) // 8 * int(n or 1) for v, bits, n in arrays)
        return declared + arguments if 0 < told - declared - arguments <= 4 else told


def _with_headers(unit: Unit) -> list[bytes] | None:
    """The unit's text and that of every header that it can reach."""
    try:
        words = split_words(unit.options)
    except ValueError:
        return None
    options = zip(words, [*words[1:], ""], strict=False)
    given = [word[2:] or following for word, following in options if word.startswith("-I")]
    folders = [Path(unit.folder, folder) for folder in (".", *given)]
    named, seen = dict(unit.headers), set[Path]()
    texts = [(text, folders[0]) for text in (unit.text, *named.values())]
    for text, home in texts:  # the list grows
        for name in map(os.fsdecode, _INCLUDE.findall(text.replace(b"\r", b"\n"))):
            try:
                # Drivers search in different orders, so each header of that name counts.
                paths = [p.resolve() for f in (home, *folders) if (p := f / name).is_file()]
                new = [path for path in dict.fromkeys(paths) if path not in seen]
                texts += ((path.read_bytes(), path.parent) for path in new)
            except (OSError, ValueError):
                return None
            if not paths and name not in named:
                return None
            seen.update(new)
    return [text for text, _ in texts]


def combined(launched: Sequence[KernelFacts]) -> KernelFacts:
    """The facts of one name, from those of each build that has a kernel of that name."""
    alike: dict[object, list[KernelFacts]] = {}
    for facts in launched:
        alike.setdefault((facts.code or facts.source, facts.build_options), []).append(facts)
    distinct = tuple(map(_merged, alike.values()))
    return replace(_merged(distinct), namesakes=distinct if len(distinct) > 1 else ())


def _merged(every: Sequence[KernelFacts]) -> KernelFacts:
    """The first's geometry, a digest of all their code, and the most of each resource."""
    merged: dict[str, Any] = {}
    for name in "code", "source", "private_memory", "local_memory", "registers":
        values = {getattr(facts, name) for facts in every}
        if None in values:
            merged[name] = None
        elif len(values) > 1 and name in ("code", "source"):
            merged[name] = digest(" ".join(sorted(values)).encode())
        else:
            merged[name] = max(values)
    return replace(every[0], **merged)


@cache
@real_device()
def tells_local_memory(platform: str) -> bool:
    """PoCL 3 does, and PoCL 5 answers 0 for every kernel."""
    versions = (found.version for found in cl.get_platforms() if found.name == platform == POCL)
    return all(re.search(r"(?i)pocl [0-3]\.", version) for version in versions)


def describe(
    kernel: cl.Kernel,
    device: cl.Device,
    global_size: Sequence[int],
    local_size: Sequence[int] | None,
    local_memory: int | None,
) -> KernelFacts:
    private = _ask(kernel.get_work_group_info, cl.kernel_work_group_info.PRIVATE_MEM_SIZE, device)
    build = Build(device.platform.name)
    if program := _ask(kernel.get_info, cl.kernel_info.PROGRAM):  # Intel forgets a released one
        options = _ask(program.get_build_info, device, cl.program_build_info.OPTIONS) or ""
        source = (_ask(program.get_info, cl.program_info.SOURCE) or "").encode()
        unit = Unit("source" if source else "other", options, ".", source)
        build = Build(build.platform, (unit,), binary_of(program, device))
        build = add_registers(build, device, _ask(program.get_info, cl.program_info.CONTEXT))
    return build.facts(kernel.function_name, global_size, local_size, private, local_memory)


def binary_of(program: Any, device: cl.Device) -> bytes:
    """To make a binary, PoCL compiles each of the program's kernels once more."""
    count = _ask(program.get_info, cl.program_info.NUM_KERNELS)
    if device.platform.name == POCL and (count or 0) > _MOST_KERNELS_FOR_POCL:
        return b""
    devices = _ask(program.get_info, cl.program_info.DEVICES) or ()
    binaries = _ask(program.get_info, cl.program_info.BINARIES) or [b""]
    binary: bytes = dict(zip(devices, binaries, strict=False)).get(device, binaries[0])
    return binary


def digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:16]


@real_device()
def add_registers(build: Build, device: cl.Device, context: cl.Context | None = None) -> Build:
    """From the log of NVIDIA's assembler. The driver's cache would leave the log empty, so the
    program is built with one more kernel, which makes it new."""
    if build.platform != NVIDIA or not build.binary:
        return build
    key, new = (device, digest(build.binary), build.options), f"clperf_{uuid.uuid4().hex}"
    if key not in _registers:
        _registers[key] = {}
        with contextlib.suppress(cl.Error):
            context = context or cl.Context([device])
            program: Any
            if [(unit.kind, unit.headers) for unit in build.units] == [("source", ())]:
                source = build.units[0].text.decode(errors="replace")
                program = _cl._Program(context, f"{source}\nkernel void {new}() {{}}\n")
            else:  # the binary is PTX, which is text
                text = build.binary.rstrip(b"\0") + f"\n.entry {new}() {{ ret; }}\n\0".encode()
                program = _cl._Program(context, [device], [text])
            program._build(options=f"{build.options} -cl-nv-verbose".encode(), devices=[device])
            log = program.get_build_info(device, cl.program_build_info.LOG)
            _registers[key] = registers_in(log)
    return replace(build, registers=_registers[key])


def registers_in(log: str) -> dict[str, int]:
    return {name: int(count) for name, count in _REGISTERS.findall(log)}


def _loaded_sections(elf: bytes) -> bytes:
    """The code and the constants of a 64-bit ELF object; empty for anything else."""
    try:
        start, size, count = struct.unpack_from("<40xQ10xHH", elf)
        headers = [struct.unpack_from("<8xQ8xQQ", elf, start + size * i) for i in range(count)]
    except (struct.error, OverflowError):
        return b""
    return b"".join(elf[at : at + length] for flags, at, length in headers if flags & 2)


def _ask(query: Callable[..., Any], *arguments: object) -> Any:
    try:
        return query(*arguments)
    except (cl.Error, UnicodeDecodeError):
        return None
