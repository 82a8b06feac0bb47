"""Build programs from source text, source files and device binaries."""

from __future__ import annotations

import os
import platform as platform_module
import re
import shlex
import warnings
from collections.abc import Sequence
from pathlib import Path

import pyopencl as cl

from pytest_clperf.config.naming import POCL
from pytest_clperf.model import text
from pytest_clperf.model.errors import BuildError
from pytest_clperf.opencl.sources import inline_includes, relocate

_BINARIES = (".aocx", ".xclbin", ".awsxclbin", ".bin")
_SPIRV_MAGIC = (b"\x03\x02\x23\x07", b"\x07\x23\x02\x03")
_LOOKS_LIKE_A_PATH = re.compile(r"[^\n;{#]*\.(cl|ocl|spv|aocx|xclbin|bin)")
_MACRO_INCLUDE = re.compile(r"^\s*#\s*include\s+\w", re.M)
_OLD_POCL = (
    "This PoCL is older than the processor. Install your system's (apt install pocl-opencl-icd), "
    "or conda-forge's, in its place."
)
HEADERS = Path(__file__).with_name("include")


def split_options(options: str | Sequence[str]) -> list[str]:
    if isinstance(options, str):
        return shlex.split(options, posix=os.name == "posix")
    return [os.fspath(option) for option in options]


def without_folders(options: Sequence[str]) -> str:
    """The options that are worth comparing between runs: `-I` differs with the checkout."""
    rest = iter(_include_folders(options)[1])
    return " ".join(option for option in rest if option != "-I" or not next(rest))


def build(
    context: cl.Context, device: cl.Device, source: object, options: Sequence[str] = ()
) -> cl.Program:
    if isinstance(source, str):
        if _LOOKS_LIKE_A_PATH.fullmatch(source):
            raise BuildError(f"build() reads a str as source text: pass Path({source!r}).")
        return _from_text(context, device, source.lstrip("\ufeff"), None, options)
    if not isinstance(source, os.PathLike):
        raise BuildError(f"build() takes a str of source or a Path, not {type(source).__name__}.")
    path = Path(source)
    try:
        data = path.read_bytes()
    except OSError as error:
        raise BuildError(f"cannot read {path}: {error.strerror}. Check the path.") from error
    is_spirv = data.startswith(_SPIRV_MAGIC)
    if not is_spirv and path.suffix.lower() not in (*_BINARIES, ".spv"):
        decoded = text.decode(data)
        if "\0" not in decoded:
            return _from_text(context, device, decoded, path, options)
    if is_spirv and "SPIR-V" not in _il_versions(device):
        raise BuildError(f"{path} is SPIR-V, which {device.name} cannot load. Build from source.")
    try:
        program = cl.Program(context, data) if is_spirv else cl.Program(context, [device], [data])
        return _compile(program, device, options)
    except cl.Error as error:
        raise BuildError(
            f"{path} is not a binary that {device.name} can load ({error}). Compile it for this "
            "device and driver."
        ) from error


def _il_versions(device: cl.Device) -> str:
    try:
        return str(device.il_version)
    except (cl.Error, AttributeError):
        return ""


def _from_text(
    context: cl.Context, device: cl.Device, source: str, path: Path | None, options: Sequence[str]
) -> cl.Program:
    name = str(path) if path else "the source text"
    if not device.compiler_available:
        raise BuildError(f"cannot build {name}: {device.name} has no compiler. Pass a binary.")
    folders, options = _include_folders(options)
    whole = inline_includes(source, path, [*folders, HEADERS])
    if path and _MACRO_INCLUDE.search(whole):  # only the compiler can tell which file that is
        options = [*options, *_include_folders([f"-I{path.parent.resolve()}"])[1]]
    if (define := _clock_define(device)) and "CLPERF_" in whole:
        options = [*options, define]
        # The extension's functions are declared only from OpenCL C 3.0, and the default is 1.2.
        if define.endswith("KHR") and not any("-cl-std" in option for option in options):
            options.append("-cl-std=CL3.0")
    try:
        return _compile(cl.Program(context, whole), device, options)
    except cl.Error as error:
        log = re.sub(r"(?s)^.*?Build on [^\n]*|\n\((?:options|source saved)[^\n]*", "", str(error))
        log = relocate(log, whole).strip()
        if "unknown target CPU" in log:
            log = f"{_OLD_POCL}\n{log}"
        raise BuildError(f"cannot build {name} for {device.name}:\n{log or error}") from None


def _include_folders(options: Sequence[str]) -> tuple[list[Path], list[str]]:
    """The `-I` folders, and the options less the folders that a compiler would misread."""
    folders, kept, rest = [], [], iter(options)
    for option in rest:
        if not option.startswith("-I"):
            kept.append(option)
            continue
        folder = (option[2:].strip() or next(rest, "")).strip('"')
        folders.append(Path(folder))
        if folder.isascii() and " " not in folder:
            kept += ["-I", folder]
    return folders, kept


def _clock_define(device: cl.Device) -> str | None:
    """Tells clperf_clock.h which clock is safe. Mesa exits on the wrong one."""
    platform = device.platform.name
    if "cl_khr_kernel_clock" in device.extensions:
        return "-DCLPERF_CLOCK_KHR"
    if platform == "NVIDIA CUDA":
        return "-DCLPERF_CLOCK_PTX"
    on_x86 = platform_module.machine().lower() in ("x86_64", "amd64")
    if platform == POCL and device.type & cl.device_type.CPU and on_x86:
        return "-DCLPERF_CLOCK_CYCLES"
    return None


def has_kernel_clock(device: cl.Device) -> bool:
    return _clock_define(device) is not None


def _compile(program: cl.Program, device: cl.Device, options: Sequence[str]) -> cl.Program:
    with warnings.catch_warnings():
        # Several drivers write a log for a clean build, which would break `-W error`.
        warnings.simplefilter("ignore", cl.CompilerWarning)
        warnings.filterwarnings("ignore", "PyOpenCL compiler caching failed")
        program.build(list(options), devices=[device])
    return program
