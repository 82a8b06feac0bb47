"""Builds the simulator in src/ against Oclgrind, and runs one launch in a process of its own."""

from __future__ import annotations

import functools
import hashlib
import os
import re
import shlex
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path

import filelock
import msgspec

from pytest_clperf.model import launches
from pytest_clperf.model.errors import ClperfError
from pytest_clperf.model.launches import Launch
from pytest_clperf.opencl.children import child
from pytest_clperf.simulate import cache
from pytest_clperf.simulate.gpus import Gpu, choose_local_size
from pytest_clperf.simulate.oclgrind_prices import prices
from pytest_clperf.simulate.program import Program

GROUP_STEPS = 40_000_000
"""The most instructions that the work-items of one group may need to have run."""
_MEMORY = 4 << 30
_SECONDS = 600  # only a compiler that hangs can take this long
_SOURCES = Path(__file__).with_name("src")
_INSTALL = "apt install g++ liboclgrind-dev opencl-c-headers"
_PASSES = (
    "always-inline,default<O3>,function(sroa,instcombine,separate-const-offset-from-gep,early-cse,"
    "loop-mssa(licm),load-store-vectorizer,loop(loop-reduce),early-cse,dce,loop-simplify),globaldce"
)
_PLAIN_PASSES = "always-inline,function(sroa,simplifycfg,loop-simplify),globaldce"
_REASONS = {
    "limit": f"one work-group runs over {GROUP_STEPS:,} instructions, or waits for another group "
    "(give the test a smaller problem)",
    "memory": f"it needs over {_MEMORY >> 30} GB to simulate (give the test a smaller problem)",
}


class NotSimulatedError(ClperfError):
    """Says why a kernel has no simulated numbers."""


class OutOfBoundsError(NotSimulatedError):
    """Its arguments are the compiler's name for the file, and the line."""


class Place(msgspec.Struct):
    file: list[int]
    line: int


class Site(Place):
    """One line's counts over a whole launch: its arithmetic, or one kind of its accesses."""

    kind: str
    buffer: int
    extent: int
    shared: float
    slots: float
    active: float
    present: float
    integer: float
    doubles: float
    special: float
    waits: float
    barriers: float
    atomics: float
    requests: float
    asked: float
    sectors: float
    lines: float
    passes: float
    phases: float
    fresh: float
    bursts: float
    merged: float
    steered: float
    idle: float
    """Lanes times slots of all that ran while this line's branch kept lanes idle, and those."""
    reuse: list[float]


class Counts(msgspec.Struct):
    items: int
    groups: int
    local_memory: int
    declared: Place
    """The largest local array, or else the kernel."""
    length: float
    reads_data: bool
    error: float
    steps: int
    hottest: float
    samples: list[tuple[float, float, float, float]]
    """How many groups each stands for, its work, and its longest chain's cycles and misses."""
    sites: list[Site]


def run(command: Sequence[object], given: str = "") -> tuple[int, str, str]:
    """A tool's status and both of its outputs."""
    env = {name: value for name, value in os.environ.items() if not name.startswith("OCLGRIND_")}
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    with child(list(map(str, command)), cwd="/", env=env, **pipes) as process:
        try:
            out, errors = process.communicate(given.encode(errors="surrogateescape"), _SECONDS)
        except subprocess.TimeoutExpired:
            raise NotSimulatedError(
                f"{Path(str(command[0])).name} took over {_SECONDS} s"
            ) from None
    return process.returncode, out.decode(errors="replace"), errors.decode(errors="replace")


def first_error(log: str) -> str:
    lines = [line.strip() for line in log.splitlines() if line.strip()]
    errors = (line for line in lines if re.search(r"error:|Undefined|cannot find|fatal", line))
    return next(errors, " ".join(lines[:3]))[:300]


def build(output: Path, *flags: str) -> None:
    compiler = shlex.split(os.environ.get("CXX") or "c++")
    if sys.platform != "linux":
        raise NotSimulatedError("the simulator works only on Linux")
    if not shutil.which(compiler[0]):
        raise NotSimulatedError(f"the simulator needs a C++ compiler and Oclgrind ({_INSTALL})")
    with tempfile.TemporaryDirectory(dir=output.parent) as scratch:
        stub = Path(scratch, "llvm/ADT/StringRef.h")  # all that Oclgrind's headers need of LLVM's
        stub.parent.mkdir(parents=True)
        stub.write_text("namespace llvm { class StringRef; }\n")
        options = ["-std=c++17", "-O1", "-fno-rtti", "-fno-access-control", "-I", scratch, *flags]
        linked = ["-Wl,--copy-dt-needed-entries", "-loclgrind", "-o", f"{scratch}/draft"]
        status, _, log = run([*compiler, *options, _SOURCES / "main.cpp", *linked])
        if status:
            raise NotSimulatedError(
                f"the simulator cannot be built ({_INSTALL}): {first_error(log)}"
            )
        Path(scratch, "draft").replace(output)


@functools.cache
def _version() -> str:
    """Changes with the simulator's source, and with the Oclgrind that it would be linked to."""
    folders = os.environ.get("LIBRARY_PATH", "").split(":")
    folders += [
        "/usr/local/lib",
        "/usr/lib64",
        "/usr/lib",
        *map(str, Path("/usr/lib").glob("*-gnu")),
    ]
    found = [path for each in folders if (path := Path(each, "liboclgrind.so")).exists()]
    libraries = [(path.resolve().name, path.stat().st_size) for path in found]
    return cache.digest([path.read_bytes() for path in sorted(_SOURCES.iterdir())], libraries)


def executable() -> Path:
    """Built on first use, which takes a few seconds."""
    path = cache.folder() / f"simulator-{_version()}"
    with filelock.FileLock(f"{path}.lock"):
        if not os.access(path, os.X_OK):
            build(path)
        os.utime(path)
    return path


def count(launch: Launch, program: Program, gpu: Gpu, budget: int) -> Counts:
    """`budget` is how many instructions to spend on sampling groups that are all alike."""
    table = prices(program.options)
    local = launch.local_size or choose_local_size(launch.global_size, gpu)
    settings = [gpu.warp, GROUP_STEPS, budget, len(table), *(x for row in table for x in row)]
    passes = _PLAIN_PASSES if "-cl-opt-disable" in program.options else _PASSES
    settings += [program.text, *_attempts(program), launch.kernel, passes, len(launch.memories)]
    rest = [len(launch.arguments), *(x for each in launch.arguments for x in _fields(each))]
    rest += [len(launch.global_size), *(*(launch.offset or ()), 0, 0, 0)[:3]]
    rest += [*(*launch.global_size, 1, 1)[:3], *(*local, 1, 1)[:3]]
    sizes = [memory.size for memory in launch.memories]
    # Most kernels take the same path whatever their data is, and are then cached without it.
    key = cache.digest(_version(), settings, rest, sizes, list(program.headers.values()))
    if not (answer := cache.read(key) or cache.read(data_key := _with_data(key, launch))):
        files = [x for memory in launch.memories for x in (memory.size, memory.file or "")]
        job = "".join(f"{field}\0" for field in (_MEMORY + sum(sizes), *settings, *files, *rest))
        status, out, log = run([executable()], job)
        if status not in (0, 3):
            said = first_error(log) or "the kernel may use what it lacks, such as inline assembly"
            raise NotSimulatedError(f"Oclgrind failed with status {status}: {said}")
        answer = msgspec.json.encode(out) if status else out.encode()
        cache.write(key if '"reads_data":false' in out else data_key, answer)
    counts: Counts | str = msgspec.json.decode(answer, type=Counts | str)
    if isinstance(counts, str):
        head, _, log = counts.partition("\n")
        if head == "bounds":
            file, _, line = log.rpartition(":")
            raise OutOfBoundsError(file, int(line))
        raise NotSimulatedError(_REASONS.get(head) or f"{head} {first_error(log)}".strip())
    return counts


def _attempts(program: Program) -> list[str]:
    """Sets of options, of which the first that builds is taken. Oclgrind runs 1.2 best."""
    base = " ".join(["-O3 -disable-llvm-passes -w", *(f'"{word}"' for word in program.includes)])
    more = ["", *re.findall(r"-cl-std=\S+", program.options)]
    if "-cl-single-precision-constant" in program.options:  # which Oclgrind ignores
        more.insert(0, "-cl-ext=-cl_khr_fp64")
    return [str(len(more)), *(f"{base} {each}" for each in more)]


def _with_data(key: str, launch: Launch) -> str:
    digests = []
    for memory in launch.memories:
        contents = hashlib.blake2b(memory.digest.encode())
        if memory.file and not memory.digest:
            with memory.file.open("rb") as file:
                while block := file.read(1 << 20):
                    contents.update(block)
        digests.append(contents.digest())
    return cache.digest(key, digests)


def _fields(argument: launches.Argument) -> Iterator[object]:
    match argument:
        case launches.Value(data):
            yield from ("value", len(data), *data)
        case launches.Local(size):
            yield from ("local", size)
        case launches.Buffer(None):
            yield "null"
        case launches.Buffer(memory, origin):
            yield from ("buffer", memory, origin)
        case launches.Sampler(normalized=normalized, addressing=addressing, filter=mode):
            # The host's constants become OpenCL C's.
            wrap = {0x1131: 2, 0x1132: 4, 0x1133: 6, 0x1134: 8}.get(addressing, 0)
            yield from ("sampler", normalized | wrap | (0x20 if mode == 0x1141 else 0x10))
        case launches.Image() as image:
            yield from ("image", image.memory, image.channel_order, image.channel_type, image.type)
            yield from (image.width, image.height, image.depth, image.array_size)
