"""Compile a program as the target would: the front end once, and the rest for each kernel.

Counts, lines, registers and spills all come from the PTX that is made here.
"""

from __future__ import annotations

import functools
import re
import struct
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import msgspec

from pytest_clperf.model.launches import Expanded
from pytest_clperf.simulate import backend, cache, library, tools
from pytest_clperf.simulate.errors import CompileError, NotSimulatedError
from pytest_clperf.simulate.machine.assembler import assemble
from pytest_clperf.simulate.preprocessor import expand, supported, with_names
from pytest_clperf.simulate.ptx import parser
from pytest_clperf.simulate.ptx.layout import lay_out
from pytest_clperf.simulate.signatures import Signature, bytes_in_space, signatures_in
from pytest_clperf.simulate.targets import Target

__all__ = ["CompileError", "Kernel", "Program", "build", "expand"]

_FOR_CLANG = re.compile(
    r"-cl-(std=.*|fast-relaxed-math|unsafe-math-optimizations|finite-math-only|no-signed-zeros"
    r"|single-precision-constant|fp32-correctly-rounded-divide-sqrt)"
)
_NEWEST = "sm_90"
"""That the optimiser knows. AMD's code is run as its PTX too."""
_COOPERATION = re.compile(
    r"^\s*(?:@\S+ +)?(?:bar|barrier|atom|red|shfl|vote|match|redux|activemask)\b"
    r"|\.shared\b|%laneid|%clock",
    re.M,
)
_ASSEMBLY = re.compile(r"\b(?:asm|__asm|__asm__)\b")
_LINES = re.compile(r"^\s*(?:\.loc\b|\.file|//).*\n|^\s*\.section(?s:.*)", re.M)
_LOCAL, _CONSTANT = 3, 4
_EXECUTABLE = 4


class Kernel(msgspec.Struct, frozen=True, kw_only=True):
    ptx: str = ""
    digest: str
    """Of the code without its lines."""
    registers: int | None = None
    private_bytes: int = 0
    """Of each work-item, in memory: spilled registers, and arrays that need an address."""
    spills: float = 0
    """Loads and stores of spilled registers, for each other instruction."""
    local_bytes: int = 0
    constant_bytes: int = 0
    cooperates: bool = False
    """Its result may depend on how its work-items are run together."""
    refusal: str | None = None
    """Why the simulator cannot run it."""


class _Front(msgspec.Struct, frozen=True):
    code: str
    signatures: dict[str, Signature]
    local_bytes: int
    constant_bytes: int


class Program:
    """Raises `CompileError`."""

    def __init__(self, expanded: Expanded, target: Target) -> None:
        self.expanded, self.target, hardware = expanded, target, target.hardware
        self._architecture = hardware.architecture if hardware.maker == "nvidia" else _NEWEST
        machine = hardware.maker, hardware.warp, self._architecture, tools.versions(target)
        self.key = cache.digest(expanded.text, expanded.options, machine)
        self._front = front = cache.cached(_Front, self.key, self._read)
        self.signatures = front.signatures
        self.variable_names = frozenset(backend.changing_variables(front.code).values())
        self.kernel = functools.cache(self._kernel)
        self._check("local", target.driver.largest_local_arrays)
        self._check("constant", target.device["max_constant_buffer_size"])

    @functools.cached_property
    def variables(self) -> bytes:
        """The first contents of its variables of program scope."""
        if not self.variable_names:
            return b""
        ptx = cache.cached(str, self.key, lambda: self._ptx(self._front.code, None))
        return lay_out(parser.parse(ptx), self.variable_names).variables

    def _check(self, space: str, limit: int) -> None:
        for name in self.signatures if getattr(self._front, f"{space}_bytes") > limit else ():
            if (used := getattr(self.kernel(name), f"{space}_bytes")) > limit:
                raise CompileError(
                    f"kernel {name} uses {used:,} bytes of {space} memory, and "
                    f"{self.target.name} allows {limit:,}"
                )

    def _read(self) -> _Front:
        code = self._front_end(f"WARP={self.target.hardware.warp}")
        sizes = (bytes_in_space(code, space) for space in (_LOCAL, _CONSTANT))
        return _Front(code, signatures_in(code), *sizes)

    def _front_end(self, *given_macros: str) -> str:
        hardware, text = self.target.hardware, self.expanded.text
        flags = ["-x", "cl", "-cl-no-stdinc", "-fgnu-keywords", "-fno-jump-tables", "-O3"]
        halves = ",+cl_khr_fp16" * ("cl_khr_fp16" in text)  # NVIDIA's driver has them, unlisted
        extensions = f"{supported(self.target)},+cl_khr_fp64,+__opencl_c_fp64{halves}"
        flags += ["-Xclang", f"-cl-ext={extensions}"]
        given = filter(_FOR_CLANG.fullmatch, self.expanded.options)
        flags += [re.sub(r"CL1\.[01]", "CL1.2", option) for option in given]  # for `static`
        macros = [*given_macros, *["AMD"] * (hardware.maker == "amd")]
        macros += ["EXACT_SQRT"] * self._has("-cl-fp32-correctly-rounded-divide-sqrt")
        functions = _library((*flags, *(f"-DCLPERF_{name}" for name in macros)), self._key_of_tools)
        flags += ["-S", "-emit-llvm", "-Xclang", "-disable-llvm-passes", "-cl-kernel-arg-info"]
        flags += ["-gline-directives-only", "-fdebug-compilation-dir=."]
        flags += ["-Xclang", "-ffp-contract=fast-honor-pragmas"]
        flags += [
            "-fno-discard-value-names",
            *["-Xclang", "-no-opaque-pointers"] * bool(tools.nvvm()),
        ]
        done = tools.run_clang(flags, library.prelude(functions, text) + text)
        if done.returncode:
            raise CompileError(with_names(done.stderr, self.expanded))
        return done.stdout

    @property
    def _key_of_tools(self) -> str:
        return cache.digest(tools.versions(self.target))

    def _has(self, *options: str) -> bool:
        return not set(options).isdisjoint(self.expanded.options)

    def _kernel(self, name: str) -> Kernel:
        return cache.cached(Kernel, (self.key, name), lambda: self._compile(name))

    def _compile(self, name: str) -> Kernel:
        try:
            ptx = self._ptx(self._front.code, name)
        except CompileError as error:
            return Kernel(digest=self.key, refusal=str(error))
        refusal, local, constant = None, 0, 0
        with ThreadPoolExecutor(1) as beside:
            assigned = beside.submit(self._registers, name, ptx)
            try:
                module = parser.parse(ptx)
                layout = lay_out(module, self.variable_names)
                local, constant = layout.local_bytes, layout.constant_bytes
                assemble(module, name, layout, self.target.hardware.warp)
            except NotSimulatedError as error:
                refusal = str(error)
        registers, private, spills = assigned.result()
        has_assembly = _ASSEMBLY.search(self.expanded.text)
        return Kernel(
            ptx=ptx,
            digest=cache.digest(_LINES.sub("", ptx), registers),
            registers=registers,
            private_bytes=private,
            spills=spills,
            local_bytes=local,
            constant_bytes=constant,
            cooperates=bool(self.variable_names or has_assembly or _COOPERATION.search(ptx)),
            refusal=refusal,
        )

    def _ptx(self, code: str, kernel: str | None) -> str:
        architecture = min(self._architecture, _NEWEST, key=lambda name: int(name[3:]))
        ptx = backend.to_ptx(code, kernel, self.expanded.options, architecture)
        required = self.signatures[kernel].required_size if kernel else None
        if not required or ".reqntid" in ptx:
            return ptx
        directive = f"\n.reqntid {', '.join(map(str, required))}"  # ptxas picks registers by it
        return re.sub(r"\.entry [^)]*\)", lambda head: head[0] + directive, ptx)

    def _registers(self, name: str, ptx: str) -> tuple[int | None, int, float]:
        if not (ptxas := tools.ptxas()):
            return None, 0, 0
        is_wide = self.target.hardware.warp != 32 and re.search(r"\b(shfl|vote|activemask)\b", ptx)
        if is_wide or "__clperf_image_" in ptx:
            ptx = self._ptx(self._front_end("WARP=32", "FOR_PTXAS"), name)
        asked = (option for option in self.expanded.options if "maxrregcount" in option)
        limits = [option.replace("-cl-nv", "") for option in asked]
        command = [str(ptxas.path), "-v", f"-arch={self._architecture}", *limits, "-", "-o"]
        pattern = (
            rf"for {re.escape(name)}\n\s*(\d+) bytes stack frame, (\d+) bytes spill stores, "
            r"(\d+) bytes spill loads\n.*Used (\d+) registers"
        )
        with tempfile.NamedTemporaryFile() as binary:
            log = tools.run([*command, binary.name], _LINES.sub("", ptx)).stderr
            if not (found := re.search(pattern, log)):
                return None, 0, 0
            private, stores, loads, registers = map(int, found.groups())
            spills = (stores + loads) / 4
            code = Path(binary.name).read_bytes()  # empty for local arrays that only a driver takes
            others = _instructions_in(code) - spills if code else ptx.count(";")
        return registers, private, spills / max(others, spills / 2, 1)


def _instructions_in(binary: bytes) -> int:
    """Each takes 16 bytes, in the executable sections of the ELF file."""
    start, size, count = struct.unpack_from("<40xQ10xHH", binary)
    sections = (struct.unpack_from("<8xQ16xQ", binary, start + n * size) for n in range(count))
    return sum(length for flags, length in sections if flags & _EXECUTABLE) // 16


def build(expanded: Expanded, target: Target) -> Program:
    """Raises `CompileError`."""
    return _build(expanded, msgspec.msgpack.encode(target))


@functools.lru_cache(64)
def _build(expanded: Expanded, target: bytes) -> Program:
    return Program(expanded, msgspec.msgpack.decode(target, type=Target))


@functools.cache
def _library(flags: tuple[str, ...], tools_used: str) -> str:
    def preprocess() -> str:
        done = tools.run_clang([*flags, "-E", "-P", f"-I{library.INCLUDE}"], '#include "library.h"')
        if done.returncode:
            raise CompileError(done.stderr)
        return done.stdout

    return cache.cached(str, (flags, tools_used), preprocess)
