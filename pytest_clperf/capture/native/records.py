"""From the C library's records to an `Activity` and `KernelFacts`."""

from __future__ import annotations

import struct
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pyopencl as cl

from pytest_clperf.capture import problems
from pytest_clperf.capture.native import library
from pytest_clperf.capture.native.library import Call, Flag, Launched
from pytest_clperf.model.calls import Activity, Command, KernelFacts
from pytest_clperf.model.metrics import COUNTS
from pytest_clperf.opencl import kernels

RECORD = np.dtype(
    [("what", "u4"), ("queue", "u4"), ("status", "i4"), ("unused", "u4")]
    + [(name, "u8") for name in ("queued", "submit", "start", "end")]
    + [("links", "u8", 2)]
)
_COMMAND = struct.Struct("II8x4Q16x")
_BYTES = ("bytes_to_device", "bytes_from_device", "bytes_on_device")
_OF_COMMANDS = ("launches", "transfers", *_BYTES, "waits")

NO_PROFILING = (
    "the call used a queue without profiling, which was made before the first OpenCL test or on a "
    "driver that refuses profiling. Make the queue in the test or in a fixture, or with "
    "CL_QUEUE_PROFILING_ENABLE"
)
UNSEEN_COMMAND = (
    "the call may have run commands that the recorder cannot see: a native kernel, an extension's "
    "commands (command buffers, say), or those of an OpenCL loader that it loaded itself"
)
UNKNOWN_DIRECTION = "the direction or size of a copy is unknown, as between two host pointers"
LOG_FULL = "the record could not be written: make room in the temporary folder"


@dataclass(frozen=True, slots=True)
class Commands:
    """Records that become `Command`s only while they are iterated."""

    names: Sequence[str]
    """By a record's `what`. The transfers come first, and a kernel's name may repeat."""
    blocks: Callable[[], Iterable[bytes | memoryview]]

    def __iter__(self) -> Iterator[Command]:
        names, first_kernel, new = self.names, self.first_kernel, tuple.__new__
        for block in self.blocks():
            for what, queue, queued, submit, start, end in _COMMAND.iter_unpack(block):
                kind = "transfer" if what < first_kernel else "kernel"
                yield new(Command, (kind, names[what], queue, queued, submit, start, end))

    @property
    def first_kernel(self) -> int:
        return len(library.transfer_names())

    def arrays(self) -> Iterator[np.ndarray[Any, np.dtype[np.void]]]:
        """The same commands, as `RECORD` arrays of bounded size."""
        return (np.frombuffer(block, RECORD) for block in self.blocks())


def unseen_counts(flags: int) -> dict[str, str]:
    if flags & Flag.UNSEEN_COMMAND:
        return dict.fromkeys(_OF_COMMANDS, UNSEEN_COMMAND)
    return dict.fromkeys(_BYTES, UNKNOWN_DIRECTION) if flags & Flag.UNKNOWN_DIRECTION else {}


def activity_of(call: Call, commands: Commands, failed: tuple[int, int] | None) -> Activity:
    """`failed` is the `what` and the status of the first command that failed."""
    flags, untimed, error = call.flags, None, None
    counts = dict(zip(COUNTS, call.counts[:], strict=True))
    for name in unseen_counts(flags):
        del counts[name]
    if call.other_device:
        untimed = problems.other_device(cl.Device.from_int_ptr(call.other_device).name)
    elif flags & Flag.UNSEEN_COMMAND:
        untimed = UNSEEN_COMMAND
    elif flags & Flag.LOG_FULL:
        untimed = LOG_FULL
    elif flags & Flag.NO_PROFILING:
        untimed = NO_PROFILING
    if failed:
        error = problems.failed_command(commands.names[failed[0]], failed[1])
    elif call.status:
        error = problems.failed_command("clFinish", call.status)
    sequence = None if flags & (Flag.NO_SEQUENCE | Flag.UNSEEN_COMMAND) else call.sequence
    return Activity(commands, counts, untimed, error, sequence)


def facts_of(name: str, launches: Iterable[tuple[Launched, kernels.Code]]) -> KernelFacts:
    """Several programs may each have a kernel of this name. The geometry is the first's, and of
    each resource the most that any takes."""
    every = [
        code.facts(
            name,
            slot.global_size[: slot.dimensions],
            slot.local_size[: slot.dimensions] if slot.local_size[0] else None,
            *(None if size < 0 else size for size in (slot.private_memory, slot.local_memory)),
        )
        for slot, code in launches
    ]
    if len(every) == 1:
        return every[0]

    def combined(field: str, combine: Callable[[list[Any]], Any]) -> Any:
        values = [getattr(each, field) for each in every]
        return None if None in values else combine(values)

    most = {
        field: combined(field, max) for field in ("private_memory", "local_memory", "registers")
    }
    code = combined("code", lambda codes: kernels.digest(" ".join(sorted({*codes})).encode()))
    return replace(every[0], code=code, **most)
