"""What a driver says of a kernel and of its program."""

from __future__ import annotations

import contextlib
import hashlib
import re
import uuid
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import pyopencl as cl
from pyopencl import _cl

from pytest_clperf.config.naming import POCL
from pytest_clperf.model.calls import KernelFacts

NVIDIA = "NVIDIA CUDA"
_NOT_COMPARABLE = re.compile(r'(?<!\S)(?:-I\s*(?:"[^"]*"|\S+)|-D\s*CLPERF_\S*)')
_REGISTERS = re.compile(r"entry function '([^']+)'(?:(?!entry function).)*?Used (\d+) reg", re.S)
_registers: dict[tuple[cl.Device, str, str], Mapping[str, int]] = {}


@dataclass(frozen=True, slots=True)
class Code:
    """One build of a program for one device."""

    platform: str
    options: str | None = None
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
        return digest(code) if code else None

    def facts(
        self,
        name: str,
        global_size: Sequence[int],
        local_size: Sequence[int] | None,
        private_memory: int | None,
        local_memory: int | None,
    ) -> KernelFacts:
        options = self.options and " ".join(_NOT_COMPARABLE.sub("", self.options).split())
        return KernelFacts(
            global_size=tuple(map(int, global_size)),
            local_size=None if local_size is None else tuple(map(int, local_size)),
            private_memory=None if self.platform == POCL else private_memory,  # PoCL's is constant
            local_memory=local_memory,
            registers=self.registers.get(name),
            code=self.digest(name),
            build_options=options,
        )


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
    code = code_of(kernel.program, device, quick)
    return code.facts(kernel.function_name, global_size or (), local_size, private, local)


def code_of(
    program: cl.Program, device: cl.Device, quick: bool = False, with_registers: bool = True
) -> Code:
    platform, query = device.platform.name, cl.program_build_info
    options = _ask(program.get_build_info, device, query.OPTIONS)
    if quick and platform == POCL:  # it compiles every kernel again to make a binary
        return Code(platform, options)
    devices = _ask(program.get_info, cl.program_info.DEVICES) or ()
    binaries = _ask(program.get_info, cl.program_info.BINARIES) or ()
    binary = dict(zip(devices, binaries, strict=False)).get(device, b"")
    code = Code(platform, options, binary)
    if re.search(r"-cl-std=CL(?!1)", options or ""):
        size = _ask(program.get_build_info, device, query.GLOBAL_VARIABLE_TOTAL_SIZE)
        code = replace(code, has_variables=size != 0)
    if quick or not with_registers or platform != NVIDIA:
        return code
    source = _ask(program.get_info, cl.program_info.SOURCE) or ""
    context = _ask(program.get_info, cl.program_info.CONTEXT)
    return replace(code, registers=registers(device, source, binary, options or "", context))


def digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:16]


def registers(
    device: cl.Device, source: str, binary: bytes, options: str, context: cl.Context | None = None
) -> Mapping[str, int]:
    """By kernel, from the log of NVIDIA's assembler. The driver's cache would leave the log
    empty, so the program is built with an addition that makes it new."""
    key, new = (device, digest(binary or source.encode()), options), f"clperf_{uuid.uuid4().hex}"
    if key not in _registers:
        _registers[key] = {}
        with contextlib.suppress(cl.Error):
            context = context or cl.Context([device])
            program: Any
            if source.strip("\0"):
                program = _cl._Program(context, f"{source}\nkernel void {new}() {{}}\n")
            else:  # the binary is PTX, which is text
                text = binary.rstrip(b"\0") + f"\n.entry {new}() {{ ret; }}\n\0".encode()
                program = _cl._Program(context, [device], [text])
            program._build(options=f"{options} -cl-nv-verbose".encode(), devices=[device])
            _registers[key] = registers_in(program.get_build_info(device, cl.program_build_info.LOG))
    return _registers[key]


def registers_in(log: str) -> dict[str, int]:
    return {name: int(count) for name, count in _REGISTERS.findall(log)}


def _ask(query: Callable[..., Any], *arguments: object) -> Any:
    try:
        return query(*arguments)
    except (cl.Error, UnicodeDecodeError):
        return None
