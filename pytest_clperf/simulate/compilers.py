"""Asks the target's own compiler for a kernel's registers and spills."""

from __future__ import annotations

import functools
import os
import re
import shutil
import sysconfig
from pathlib import Path

import msgspec

from pytest_clperf.simulate import cache
from pytest_clperf.simulate.oclgrind import NotSimulatedError, first_error, run
from pytest_clperf.simulate.gpus import Gpu
from pytest_clperf.simulate.program import Program

_KEPT = r"-cl-(?:std=\S+|fast-relaxed-math|mad-enable|single-precision-constant|opt-disable)"
_INLINED = ("-mllvm", "-inline-threshold=100000")  # as drivers do, or a helper hides its spills
_NATIVE = "sin cos tan exp exp2 exp10 log log2 log10"


class Compiled(msgspec.Struct):
    compiler: str
    registers: int
    private_bytes: int
    """Of each work-item, in memory: spilled registers, and arrays that need an address."""
    spill_accesses: float
    """Loads and stores of spilled registers in the code."""


def _first(*patterns: str) -> Path | None:
    return next((path for each in patterns for path in sorted(Path("/").glob(each[1:]))), None)


@functools.cache
def tools(gpu: Gpu) -> tuple[Path, Path, Path | None]:
    """Clang, the target's library of built-in functions, and NVIDIA's assembler."""
    names = ["clang", *(f"clang-{version}" for version in range(30, 13, -1))]
    clang, ptxas = next(filter(None, map(shutil.which, names)), None), None
    if gpu.is_nvidia:
        library = _first(
            "/usr/lib*/clc/nvptx64--nvidiacl.bc", "/usr/share/clc/nvptx64--nvidiacl.bc"
        )
        wheel = f"{sysconfig.get_path('purelib')}/nvidia/*/bin/ptxas"
        ptxas = shutil.which("ptxas") or _first(wheel, "/usr/local/cuda/bin/ptxas")
        remedy = "apt install clang-15 libclc-15; pip install nvidia-cuda-nvcc"
    else:
        library = _first("/usr/lib/*/amdgcn/bitcode", "/opt/rocm/amdgcn/bitcode")
        remedy = "apt install clang-15 rocm-device-libs"
    if not clang or not library or (gpu.is_nvidia and not ptxas):
        raise NotSimulatedError(f"the compiler for {gpu.name} is not installed ({remedy})")
    return Path(clang), library, Path(ptxas) if ptxas else None


@functools.cache
def _version(gpu: Gpu) -> str:
    clang, _, ptxas = tools(gpu)
    said = {tool.name.split("-")[0]: run([tool, "--version"])[1] for tool in (clang, ptxas) if tool}
    numbers = {name: re.findall(r"\d+\.\d+\.\d+", out)[:1] for name, out in said.items()}
    return ", ".join(" ".join([name, *number]) for name, number in numbers.items())


def compile_kernel(program: Program, kernel: str, gpu: Gpu) -> Compiled:
    flags = [*_INLINED, *program.includes, *re.findall(_KEPT, program.options)]
    most = re.findall(r"-cl-nv-maxrregcount=(\d+)", program.options)
    inputs = program.text, list(program.headers.values()), flags, most
    key = cache.digest(_version(gpu), _NATIVE, gpu.architecture, *inputs)
    if (kept := cache.read(key)) is None:
        cache.write(key, kept := _report(program, gpu, flags, most).encode())
    report, name = kept.decode(), re.escape(kernel)
    if gpu.is_nvidia:
        pattern = (
            rf"for {name}\n\s*(?P<private>\d+) bytes stack frame, (?P<stores>\d+) bytes spill "
        )
        pattern += r"stores, (?P<loads>\d+) bytes spill loads\n.*Used (?P<registers>\d+) registers"
    else:
        pattern = rf"(?s)\.name: +{name}\n +\.private_segment_fixed_size: (?P<private>\d+).*?"
        pattern += r"\.vgpr_count: +(?P<registers>\d+)\s+\.vgpr_spill_count: (?P<words>\d+)"
    if not (found := re.search(pattern, report)):
        raise NotSimulatedError(f"the compiler for {gpu.name} failed: {first_error(report)}")
    n = {key: int(value) for key, value in found.groupdict().items()}
    accesses = (n["stores"] + n["loads"]) / 4 if gpu.is_nvidia else 2 * n["words"]
    return Compiled(_version(gpu), n["registers"], n["private"], accesses)


def _report(program: Program, gpu: Gpu, flags: list[str], most: list[str]) -> str:
    clang, library, ptxas = tools(gpu)
    command = [clang, "-x", "cl", "-cl-std=CL1.2", "-O3", "-w", "-S", "-o", "-", "-", *flags]
    if ptxas:
        command += ["-target", "nvptx64-nvidia-nvcl", "-march=sm_80", "-nogpulib"]
        command += ["-Xclang", "-mlink-builtin-bitcode", "-Xclang", library]
        # LLVM cannot compile these for NVIDIA. Another special function needs the same registers.
        command += [f"-Dnative_{name}=native_sqrt" for name in _NATIVE.split()]
        command += ["-Dnative_powr=native_divide"]
    else:
        command += ["-target", "amdgcn-amd-amdhsa", f"-mcpu={gpu.architecture}"]
        command += [f"--rocm-device-lib-path={library}"]
    status, assembly, log = run(command, program.text)
    if status or not ptxas:
        return log if status else assembly.partition(".amdgpu_metadata")[2]
    limits = [f"-maxrregcount={count}" for count in most]
    command = [ptxas, "-v", f"-arch={gpu.architecture}", *limits, "-o", os.devnull, "-"]
    return "".join(run(command, assembly)[1:])
