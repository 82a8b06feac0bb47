"""What one call of the timed function did, as raw timestamps in nanoseconds."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass
from typing import Literal, NamedTuple

Capture = Literal["events", "bracket", "host"]
RecorderName = Literal["native", "pyopencl"]


class Command(NamedTuple):
    """One OpenCL command, on the device's clock, whose origin is not the host's.

    A `bracket` stands for all that ran on one queue between two stamps. Only its `start` and
    `end` mean anything.
    """

    kind: Literal["kernel", "transfer", "bracket"]
    name: str
    """The kernel's name, or the transfer's: `write_buffer`, `read_image`, `unmap` and so on."""
    queue: int
    """Queues are numbered from 0 within one call; 0 is the timer's own."""
    queued: int
    submit: int
    start: int
    end: int
    untimed: int = 0
    """If not 0, it stands for this many launches that were only counted, and its times are an
    estimate of theirs together."""


class Activity(NamedTuple):
    """What a recorder saw during one call."""

    commands: Iterable[Command]
    """In the order of enqueueing. It can be iterated again, and may be read from a file."""
    counts: Mapping[str, int] = {}
    """By the names in `metrics.COUNTS`. A count that the recorder cannot see is left out."""
    untimed: str | None = None
    """Why the commands have no usable timestamps, with the remedy."""
    error: str | None = None
    """Why the call has no time at all: a command failed, or a launch was empty."""
    sequence: int | None = None
    """A digest of the commands in order, with their geometry, sizes and scalar arguments. None
    where that would not describe the device's work, as with SVM or a second thread."""
    inputs: str | None = None
    """For an inspected call, a digest of `sequence`, the kernels' binaries and all data that the
    commands could read. None where any of it is unknown or too large."""
    unseen: Mapping[str, str] = {}
    """For each count that was left out, why."""
    unattributed: Collection[str] = ()
    """Kernels whose own time is unknown, though the time of their untimed launches together is."""
    own_time: int = 0
    """What is not the call's: inspecting it, keeping its launches, or collecting garbage."""
    created_bytes: int = 0
    """Of the bytes to the device, those of `COPY_HOST_PTR`, which is no command."""
    filled_bytes: int = 0
    """Of the bytes on the device, those of fills."""


class Call(NamedTuple):
    """One call, on the host's monotonic clock."""

    begin: int
    returned: int
    done: int
    cpu: int
    """CPU time that the process used from `begin` to `done`."""
    activity: Activity
    counters: Mapping[str, float] = {}
    """The user's counters, as the call left them."""
    lead: int = 0
    """How long before `begin` a bracket was opened."""


class TracedCall(NamedTuple):
    """The part of a call that `--cl-trace` draws."""

    begin: int
    returned: int
    done: int
    commands: list[Command]
    lead: int = 0


@dataclass(frozen=True, slots=True, kw_only=True)
class KernelFacts:
    """What the driver says of a kernel. None where it does not.

    The geometry is that of the first launch in a call. Each resource is the most that any launch
    took.
    """

    global_size: tuple[int, ...] | None = None
    local_size: tuple[int, ...] | None = None
    private_memory: int | None = None
    local_memory: int | None = None
    registers: int | None = None
    code: str | None = None
    """A digest of the compiled code."""
    build_options: str | None = None
    arguments: str | None = None
    """A digest of the plain arguments of the first launch: scalars, vectors and structures."""
    source: str | None = None
    """A digest of the program's source, headers and options. It is cheap on every driver, and
    equal digests mean equal code, but it also changes with a comment or with another kernel."""
    namesakes: tuple[KernelFacts, ...] = ()
    """Where different kernels share this name, the facts of each, in the order of their first
    launches. The other fields then cover them all."""
