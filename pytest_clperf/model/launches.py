"""A kernel launch, kept from the real run with all that a simulator needs to repeat it."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True, kw_only=True)
class Source:
    """What the driver's compiler was given."""

    text: str
    options: str = ""
    folder: Path
    """The working folder at the build. Headers on disk are found from it and from `options`."""
    headers: tuple[tuple[str, str], ...] = ()
    """The name and text of each header that `clCompileProgram` was handed."""


@dataclass(frozen=True)
class Expanded:
    """A source with its headers and macros put in, as a target's compiler saw it at the build."""

    text: str
    """The same in every checkout of the same code: its line markers name files by number."""
    options: tuple[str, ...]
    """Those that change the code."""
    files: tuple[tuple[str, str], ...]
    """Each file's path and text. The text that was handed to the driver is called `source`."""


@dataclass(frozen=True, kw_only=True)
class Memory:
    """One allocation, as it was just before the launch."""

    size: int
    file: Path | None = None
    """Holds the `size` bytes. The simulator maps it and never writes to it. None means zeros."""
    digest: str = ""
    """Equal only for equal bytes, in any process. If empty, the simulator digests the file."""
    identity: int = 0
    """The same for one allocation in all launches of a call. 0 if it is not known."""


@dataclass(frozen=True)
class Value:
    """A scalar, a vector or a structure, as `clSetKernelArg` got it."""

    data: bytes


@dataclass(frozen=True)
class Local:
    size: int


@dataclass(frozen=True)
class Buffer:
    """A global or constant pointer. Arguments that alias have the same `memory`."""

    memory: int | None
    """An index into `Launch.memories`. None for a null pointer."""
    origin: int = 0
    """Where a sub-buffer, or an SVM pointer, starts in its allocation."""


@dataclass(frozen=True, kw_only=True)
class Image:
    """Its pixels lie in `memory` with no padding between rows. Constants are OpenCL's own."""

    memory: int
    type: int
    channel_order: int
    channel_type: int
    width: int
    height: int = 1
    depth: int = 1
    array_size: int = 1


@dataclass(frozen=True, kw_only=True)
class Sampler:
    """The values of `CL_SAMPLER_NORMALIZED_COORDS`, `_ADDRESSING_MODE` and `_FILTER_MODE`."""

    normalized: bool
    addressing: int
    filter: int


Argument = Value | Local | Buffer | Image | Sampler


@dataclass(frozen=True, kw_only=True)
class Launch:
    kernel: str
    source: Source | Expanded
    global_size: tuple[int, ...]
    local_size: tuple[int, ...] | None = None
    offset: tuple[int, ...] | None = None
    arguments: tuple[Argument, ...] = ()
    memories: tuple[Memory, ...] = ()
    variables: int | None = None
    """The memory that holds the program's variables of program scope."""
    finds_idle_gpu: bool = False
    """The call waits so often that a GPU would have nothing queued."""
    count: int = 1
    """How many alike launches of one call this launch stands for."""
    is_sample: bool = False
    """Past the recorder's budget: it may stand for unlike launches, or have earlier data."""


@dataclass(frozen=True)
class LostLaunch:
    """A launch that could not be kept. Its kernel then has no simulated numbers at all."""

    kernel: str
    reason: str
    """The cause and the remedy: the program came from a binary, its data is past a limit."""
    known: Launch | None = None
    """The launch without its source, where all else was kept."""
