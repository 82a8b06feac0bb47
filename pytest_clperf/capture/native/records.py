"""From the C library's records to an `Activity`."""

from __future__ import annotations

import struct
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyopencl as cl
from numpy.typing import NDArray

from pytest_clperf.capture import problems
from pytest_clperf.capture.native import library, target
from pytest_clperf.capture.native.library import CallFlag, CallTotals
from pytest_clperf.model.calls import Activity, Command
from pytest_clperf.model.metrics import COUNTS

RECORD = np.dtype(
    [("what", "u4"), ("queue", "u4"), ("status", "i4")]
    + [("has_children", "u1"), ("is_drawn", "u1"), ("untimed", "u2")]
    + [(name, "u8") for name in ("queued", "submit", "start", "end")]
    + [("links", "u8", 2)]
)
_COMMAND = struct.Struct("II6xH4Q16x")
_BYTES = ("bytes_to_device", "bytes_from_device", "bytes_on_device")
_OF_COMMANDS = ("launches", "transfers", *_BYTES, "markers")

NO_PROFILING = (
    "the call used a queue without profiling, which was made before the first OpenCL test or on a "
    "driver that refuses profiling. Make the queue in the test or in a fixture, or with "
    "CL_QUEUE_PROFILING_ENABLE"
)
UNSEEN_COMMAND = (
    "the call may have run commands that the recorder cannot see: a native kernel, the commands "
    "of an extension that it does not know or that clGetExtensionFunctionAddressForPlatform did "
    "not hand out, or those of an OpenCL loader that the call loaded"
)
LOG_FULL = "the record could not be written: make room in the temporary folder"
_BLIND_SPOTS = (
    (
        CallFlag.UNKNOWN_DIRECTION,
        _BYTES,
        "the direction or size of a copy is unknown, as between two host pointers",
    ),
    (
        CallFlag.UNSEEN_MEMORY,
        ("allocations", "allocated_bytes", "unreleased_bytes", "transfers", "bytes_to_device"),
        "the call made memory through an extension that the recorder does not know",
    ),
    (
        CallFlag.USED_COMMAND_BUFFER,
        _OF_COMMANDS,
        "the call ran a command buffer, whose commands are timed as one and are not counted",
    ),
    (CallFlag.UNSEEN_COMMAND, (*_OF_COMMANDS, "waits"), UNSEEN_COMMAND),
)


@dataclass(frozen=True, slots=True)
class Commands:
    """Records that become `Command`s only while they are iterated."""

    names: Sequence[str]
    """By a record's `what`. The transfers come first, and a kernel's name may repeat."""
    blocks: Callable[[], Iterable[bytes | memoryview]]

    def __iter__(self) -> Iterator[Command]:
        names, first_kernel, new = self.names, self.first_kernel, tuple.__new__
        for block in self.blocks():
            for what, queue, untimed, queued, submit, start, end in _COMMAND.iter_unpack(block):
                kind = "transfer" if what < first_kernel else "kernel"
                yield new(Command, (kind, names[what], queue, queued, submit, start, end, untimed))

    @property
    def first_kernel(self) -> int:
        return len(library.transfer_names())

    def launches(self) -> Counter[str]:
        """How often each kernel was launched."""
        found: Counter[str] = Counter()
        for block in self.blocks():
            table = np.frombuffer(block, RECORD)
            counts = np.bincount(table["what"], np.maximum(table["untimed"], 1))
            for what in np.flatnonzero(counts).tolist():
                if what >= self.first_kernel:
                    found[self.names[what]] += int(counts[what])
        return found


def first_failure(table: NDArray[Any]) -> tuple[int, int] | None:
    """The `what` and the status of the first command that failed."""
    return next(iter(table[table["status"] < 0][["what", "status"]].tolist()), None)


def activity_of(
    call: CallTotals, commands: Commands, failed: tuple[int, int] | None, missed: str | None = None
) -> Activity:
    """`missed` says why work of any kind may be missing from the record."""
    flags, untimed, error = call.flags, missed, None
    counts = dict(zip(COUNTS, call.counts[:], strict=True))
    unseen = dict.fromkeys(COUNTS, missed) if missed else _unseen_counts(flags)
    for name in unseen:
        del counts[name]
    if call.other_device:
        untimed = problems.other_device(cl.Device.from_int_ptr(call.other_device).name)
    elif flags & CallFlag.UNSEEN_COMMAND:
        untimed = UNSEEN_COMMAND
    elif flags & CallFlag.LOG_FULL:
        untimed = LOG_FULL
    elif flags & CallFlag.NO_PROFILING:
        untimed = NO_PROFILING
    if flags & CallFlag.KERNEL_FAULT:
        error = target.last_fault()
    elif failed:
        error = problems.failed_command(commands.names[failed[0]], failed[1])
    elif call.status:
        error = problems.failed_command("clFinish", call.status)
    is_described = not (missed or flags & (CallFlag.NO_SEQUENCE | CallFlag.UNSEEN_COMMAND))
    sequence = call.sequence if is_described else None
    more = {name: getattr(call, name) for name in ("own_time", "created_bytes", "filled_bytes")}
    return Activity(commands, counts, untimed, error, sequence, unseen=unseen, **more)


def _unseen_counts(flags: int) -> dict[str, str]:
    return {name: reason for flag, names, reason in _BLIND_SPOTS if flags & flag for name in names}
