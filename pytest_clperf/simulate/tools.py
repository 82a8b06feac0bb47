"""Find and run the compilers: those of the extra `simulate`, or else the system's."""

from __future__ import annotations

import functools
import importlib.metadata
import re
import shutil
import subprocess
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from pytest_clperf.simulate.errors import NotSimulatedError
from pytest_clperf.simulate.targets import Target

INSTALL = "pip install 'pytest-clperf[simulate]'"
_OLDEST_CLANG, _NEWEST_CLANG = 15, 30
_LAST_WITH_TYPED_POINTERS = 16
_LONGEST = 600
_CUDA = Path("/usr/local/cuda")


class Tool(NamedTuple):
    path: Path
    version: str


def _from_wheel(package: str, file: str) -> Tool | None:
    try:
        wheel = importlib.metadata.distribution(package)
    except importlib.metadata.PackageNotFoundError:
        return None
    found = Path(str(wheel.locate_file(""))).glob(file)
    return next((Tool(path, f"{package} {wheel.version}") for path in found), None)


def _from_system(*names: str) -> Tool | None:
    path = next(filter(None, map(shutil.which, names)), None)
    return _asked(Path(path)) if path else None


def _asked(path: Path, *words: str) -> Tool | None:
    number = re.search(r"\d+\.\d+\.\d+", run([path, *words, "--version"]).stdout)
    return Tool(path, number[0]) if number else None


@functools.cache
def clang() -> Tool | None:
    numbered = (f"clang-{major}" for major in range(_NEWEST_CLANG, _OLDEST_CLANG - 1, -1))
    wheel = _from_wheel("ziglang", "ziglang/zig")
    tool = _asked(wheel.path, "clang") if wheel else _from_system(*numbered, "clang")
    return tool if tool and int(tool.version.partition(".")[0]) >= _OLDEST_CLANG else None


@functools.cache
def nvvm() -> Tool | None:
    """NVIDIA's optimiser. It reads typed pointers alone, which later clangs cannot write."""
    if not (tool := clang()) or int(tool.version.partition(".")[0]) > _LAST_WITH_TYPED_POINTERS:
        return None
    return _from_wheel("nvidia-nvvm", "nvidia/*/**/libnvvm.so*")


@functools.cache
def libdevice() -> Tool | None:
    """NVIDIA's maths library."""
    installed = (Tool(path, path.name) for path in _CUDA.glob("nvvm/libdevice/*.bc"))
    return _from_wheel("nvidia-nvvm", "nvidia/*/nvvm/libdevice/*.bc") or next(installed, None)


@functools.cache
def ptxas() -> Tool | None:
    """NVIDIA's assembler, which assigns the registers."""
    wheel = _from_wheel("nvidia-cuda-nvcc", "nvidia/*/bin/ptxas")
    return wheel or _from_system("ptxas", str(_CUDA / "bin/ptxas"))


def missing(target: Target) -> str | None:
    """Why nothing can be simulated, with what to install."""
    return None if clang() else f"there is no clang {_OLDEST_CLANG} or later. Run {INSTALL}"


def versions(target: Target) -> dict[str, str]:
    """Of every tool that has a part in the numbers."""
    found = {"clang": clang(), "nvvm": nvvm(), "libdevice": libdevice(), "ptxas": ptxas()}
    return {name: tool.version for name, tool in found.items() if tool}


def run(
    command: Sequence[str | Path], text: str = "", folder: Path | None = None
) -> subprocess.CompletedProcess[str]:
    try:
        return subprocess.run(
            command,
            input=text,
            cwd=folder,
            capture_output=True,
            encoding="utf-8",
            errors="surrogateescape",
            timeout=_LONGEST,
        )
    except (OSError, subprocess.TimeoutExpired) as error:
        raise NotSimulatedError(
            f"{Path(command[0]).name} did not run to its end: {error}"
        ) from None


def run_clang(
    arguments: Sequence[str | Path], text: str, folder: Path | None = None
) -> subprocess.CompletedProcess[str]:
    """It reads `text`, and writes to its standard output."""
    if not (tool := clang()):
        raise NotSimulatedError(f"there is no clang. Run {INSTALL}")
    start: list[str | Path] = [tool.path, "clang"] if tool.path.name == "zig" else [tool.path]
    usual = ["-target", "nvptx64-nvidia-nvcl", "-march=sm_80", "-nogpulib", "-Wno-everything"]
    usual += ["-Xclang", "-target-feature", "-Xclang", "+ptx75"]
    return run([*start, *usual, *arguments, "-o", "-", "-"], text, folder)
