"""A kernel launch, kept from the real run with all that a simulator needs to repeat it."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

from msgspec import Meta, Struct

Whole = Annotated[int, Meta(ge=0, le=2**62)]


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


class Value(Struct, frozen=True, tag_field="kind", tag="value"):
    """A scalar, a vector or a structure, as `clSetKernelArg` got it."""

    data: bytes


class Local(Struct, frozen=True, tag_field="kind", tag="local"):
    size: Whole


class Buffer(Struct, frozen=True, tag_field="kind", tag="buffer"):
    """A global or constant pointer. Arguments that alias have the same `memory`."""

    memory: Whole | None
    """An index into `Launch.memories`. None for a null pointer."""
    origin: Whole = 0
    """Where a sub-buffer, or an SVM pointer, starts in its allocation."""


class Image(Struct, frozen=True, tag_field="kind", tag="image"):
    """Its pixels lie in `memory` with no padding between rows. Constants are OpenCL's own."""

    memory: Whole
    type: Whole
    channel_order: Whole
    channel_type: Whole
    width: Whole
    height: Whole = 1
    depth: Whole = 1
    array_size: Whole = 1


class Sampler(Struct, frozen=True, tag_field="kind", tag="sampler"):
    """The values of `CL_SAMPLER_NORMALIZED_COORDS`, `_ADDRESSING_MODE` and `_FILTER_MODE`."""

    normalized: bool
    addressing: Whole
    filter: Whole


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
