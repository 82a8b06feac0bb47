"""What a driver says of a kernel and of its program."""

from __future__ import annotations

import contextlib
import hashlib
import re
import struct
import uuid
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cache
from typing import Any

import pyopencl as cl
from pyopencl import _cl

from pytest_clperf.config.naming import POCL
from pytest_clperf.model.calls import KernelFacts

NVIDIA, INTEL_CPU = "NVIDIA CUDA", "Intel(R) OpenCL"
_NOT_COMPARABLE = re.compile(r'(?<!\S)(?:-I\s*(?:"[^"]*"|\S+)|-D\s*CLPERF_\S*)')
_REGISTERS = re.compile(r"entry function '([^']+)'(?:(?!entry function).)*?Used (\d+) reg", re.S)
_registers: dict[tuple[cl.Device, str, str], Mapping[str, int]] = {}


@dataclass(frozen=True, slots=True)
class Code:
    """One build of a program for one device."""

    platform: str
    source: str = field(default="", repr=False)
    options: str = ""
    binary: bytes = field(default=b"", repr=False)
    registers: Mapping[str, int] = field(default_factory=dict)
    has_variables: bool = False
    """Whether it may keep data between launches, in variables of program scope."""

    def digest(self, kernel: str) -> str | None:
        """Of the kernel's own code, where the binary's format tells it from the others'."""
        name, code = re.escape(kernel.encode()), self.binary
        if self.platform == POCL:
            # An archive of its cache: temporary names, and a variant for each local size used.
            files = re.finditer(rb"/%b/\d+-\d+-\d+/%b\.so(....)" % (name, name), code, re.S)
            ends = ((file.end(), int.from_bytes(file[1], "little")) for file in files)
            code = b"".join(sorted(self.binary[at : at + size] for at, size in ends))
        elif self.platform == NVIDIA:
            code = re.sub(rb"(?ms)\.entry (?!%b\()\w+\(.*?^}" % name, b"", code)
        elif self.platform == INTEL_CPU:  # all but the object code has the build's serial number
            code = _loaded_sections(code[code.find(b"\x7fELF", 1) :])
        return digest(code) if code else None

    def facts(
        self,
        name: str,
        global_size: Sequence[int],
        local_size: Sequence[int] | None,
        private_memory: int | None,
        local_memory: int | None,
    ) -> KernelFacts:
        options = " ".join(_NOT_COMPARABLE.sub("", self.options).split())
        if local_memory == 0 and not tells_local_memory(self.platform):
            local_memory = None
        return KernelFacts(
            global_size=tuple(map(int, global_size)),
            local_size=None if local_size is None else tuple(map(int, local_size)),
            private_memory=None if self.platform == POCL else private_memory,  # PoCL's is constant
            local_memory=local_memory,
            registers=self.registers.get(name),
            code=self.digest(name),
            build_options=options if self.source else None,  # a binary has lost its own
        )


@cache
def tells_local_memory(platform: str) -> bool:
    """PoCL 3 does, and PoCL 5 answers 0 for every kernel."""
    versions = (each.version for each in cl.get_platforms() if each.name == platform == POCL)
    return all(re.search(r"(?i)pocl [0-3]\.", version) for version in versions)


def describe(
    kernel: cl.Kernel,
    device: cl.Device,
    global_size: Sequence[int] | None,
    local_size: Sequence[int] | None,
    quick: bool = False,
) -> KernelFacts:
    """`quick` leaves out what takes a second build: registers, and on PoCL the code's digest."""
    query = cl.kernel_work_group_info
    private, local = (
        _ask(kernel.get_work_group_info, name, device)
        for name in (query.PRIVATE_MEM_SIZE, query.LOCAL_MEM_SIZE)
    )
    program = _ask(kernel.get_info, cl.kernel_info.PROGRAM)  # Intel forgets a released one
    code = code_of(program, device, quick) if program else Code(device.platform.name)
    return code.facts(kernel.function_name, global_size or (), local_size, private, local)


def code_of(
    program: Any, device: cl.Device, quick: bool = False, with_registers: bool = True
) -> Code:
    platform, query = device.platform.name, cl.program_build_info
    options = _ask(program.get_build_info, device, query.OPTIONS) or ""
    source = _ask(program.get_info, cl.program_info.SOURCE) or ""
    binary, variables = b"", 0
    if not (quick and platform == POCL):  # it compiles every kernel again to make a binary
        devices = _ask(program.get_info, cl.program_info.DEVICES) or ()
        binaries = _ask(program.get_info, cl.program_info.BINARIES) or ()
        binary = dict(zip(devices, binaries, strict=False)).get(device, b"")
    if re.search(r"-cl-std=CL(?!1)", options):
        variables = _ask(program.get_build_info, device, query.GLOBAL_VARIABLE_TOTAL_SIZE)
    code = Code(platform, source, options, binary, has_variables=variables != 0)
    if quick or not with_registers:
        return code
    return add_registers(code, device, _ask(program.get_info, cl.program_info.CONTEXT))


def digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:16]


def add_registers(code: Code, device: cl.Device, context: cl.Context | None = None) -> Code:
    """From the log of NVIDIA's assembler. The driver's cache would leave the log empty, so the
    program is built with one more kernel, which makes it new."""
    if code.platform != NVIDIA or not code.binary:
        return code
    key, new = (device, digest(code.binary), code.options), f"clperf_{uuid.uuid4().hex}"
    if key not in _registers:
        _registers[key] = {}
        with contextlib.suppress(cl.Error):
            context = context or cl.Context([device])
            program: Any
            if code.source:
                program = _cl._Program(context, f"{code.source}\nkernel void {new}() {{}}\n")
            else:  # the binary is PTX, which is text
                text = code.binary.rstrip(b"\0") + f"\n.entry {new}() {{ ret; }}\n\0".encode()
                program = _cl._Program(context, [device], [text])
            program._build(options=f"{code.options} -cl-nv-verbose".encode(), devices=[device])
            log = program.get_build_info(device, cl.program_build_info.LOG)
            _registers[key] = registers_in(log)
    return replace(code, registers=_registers[key])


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
