"""Read the logs and notes that the processes of a program leave. src/call.c writes them."""

from __future__ import annotations

import contextlib
import ctypes
import io
import os
import tempfile
import time
import weakref
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pyopencl as cl
from numpy.typing import NDArray

from pytest_clperf.capture import wire
from pytest_clperf.capture.native import estimates, library, notes, records, target
from pytest_clperf.capture.native.library import CallFlag, CallTotals
from pytest_clperf.capture.native.notes import LaunchedKernel, Notes
from pytest_clperf.capture.native.records import RECORD, Commands
from pytest_clperf.model.calls import Activity, KernelFacts
from pytest_clperf.opencl import kernels

DAMAGED = (
    "the record of one of its processes is damaged. Make room in the temporary folder, and check "
    "that the program writes neither to that folder nor past the end of its own arrays"
)


class _Spool:
    """Records in memory, or in a file without a name once they are many."""

    def __init__(self) -> None:
        self.step = library.chunk_records() * RECORD.itemsize
        self.file = tempfile.SpooledTemporaryFile(self.step)  # noqa: SIM115 - lives with self
        weakref.finalize(self, self.file.close)

    def blocks(self) -> Iterator[bytes]:
        for start in range(0, self.file.seek(0, io.SEEK_END), self.step):
            self.file.seek(start)
            yield self.file.read(self.step)


def writers(folder: Path) -> dict[int, int]:
    """By process id, when it began its record, on the monotonic clock."""
    stems = (path.stem.partition("-") for path in folder.glob("*.log"))
    return {int(pid): int(began) for began, _, pid in stems if (began + pid).isdecimal()}


def recorders_time(folder: Path) -> float:
    """The seconds that the recorder has spent on inspecting the program so far."""
    total = 0
    for path in folder.glob("*.log"):
        with contextlib.suppress(OSError), path.open("rb") as log:
            log.readinto(call := CallTotals())
            total += call.own_time + (call.own_since and time.monotonic_ns() - call.own_since)
    return total / 1e9


class ProgramRecord:
    """All of a program's processes as one call, in the order in which they began to use OpenCL."""

    def __init__(self, folder: Path) -> None:
        self.devices: dict[tuple[str, str], None] = {}
        self.binaries: dict[str, None] = {}
        self._total = CallTotals(flags=CallFlag.NO_SEQUENCE)
        self._launched: dict[str, list[LaunchedKernel]] = {}
        self._kernel_whats: dict[str, int] = {}
        self._spool = _Spool()
        self._failed: tuple[int, int] | None = None
        self._unfinished, self._is_damaged = 0, False
        self._unattributed: set[int] = set()
        try:
            written = (*folder.glob("*.log"), *folder.glob("*.notes"))
            for log in sorted({path.with_suffix(".log") for path in written}):
                self._add_log(log, self._add_notes(log.with_suffix(".notes")))
        except (FileNotFoundError, *wire.DAMAGE):
            self._is_damaged = True
        except OSError:
            self._total.flags |= CallFlag.LOG_FULL

    @property
    def was_refused_a_device(self) -> bool:
        """Whether it asked for a type of device that its one device is not."""
        return bool(self._total.flags & CallFlag.REFUSED_DEVICE_TYPE)

    def activity(self) -> Activity:
        commands = Commands([*library.fixed_names(), *self._kernel_whats], self._spool.blocks)
        missed = DAMAGED if self._is_damaged else None
        activity = records.activity_of(self._total, commands, self._failed, missed)
        return activity._replace(unattributed={commands.names[n] for n in self._unattributed})

    def kernels(self, device: cl.Device | None = None) -> dict[str, KernelFacts]:
        """The registers are asked for only if the program's device is given."""
        if device is None:
            return notes.facts_of(self._launched)
        return notes.facts_of(self._launched, lambda k: kernels.add_registers(k.build, device))

    def incomplete(self) -> str | None:
        if self._total.flags & CallFlag.KERNEL_FAULT:
            return target.last_fault()
        if self._total.flags & CallFlag.LOG_FULL:
            return records.LOG_FULL
        if self._is_damaged:
            return DAMAGED
        if self._total.flags & CallFlag.UNSEEN_COMMAND:
            return records.UNSEEN_COMMAND
        if self._unfinished:
            return (
                f"a process ended before it had waited for {self._unfinished} of its commands, so "
                "they have no times. Call clFinish before it ends"
            )
        return None

    def _add_notes(self, path: Path) -> list[int]:
        """Gives, for each `what` of this process, that of the whole program."""
        seen = Notes(path.read_bytes() if path.exists() else b"")
        self.devices |= dict.fromkeys(seen.devices.values())
        self.binaries |= seen.binaries
        whats = [*range(fixed := len(library.fixed_names()))]
        for kernel in seen.kernels():
            self._launched.setdefault(kernel.name, []).append(kernel)
            whats.append(
                self._kernel_whats.setdefault(kernel.name, fixed + len(self._kernel_whats))
            )
        return whats

    def _add_log(self, path: Path, whats: list[int]) -> None:
        total, step, renamed = self._total, library.chunk_records(), np.array(whats, np.uint32)

        def tables() -> Iterator[NDArray[Any]]:
            log.seek(step * RECORD.itemsize)
            for start in range(0, call.commands, step):
                table = np.fromfile(log, RECORD, min(step, call.commands - start))
                if (table["queue"] >= call.queues).any():
                    raise ValueError("a record names a queue that there was not")
                table["what"] = renamed[table["what"]]
                table["queue"] += total.queues
                yield table

        with path.open("rb") as log:
            call = CallTotals()
            if log.readinto(call) < ctypes.sizeof(call):
                call = CallTotals(flags=CallFlag.LOG_FULL)
            total.flags |= call.flags
            room = os.fstat(log.fileno()).st_size // RECORD.itemsize - step
            if call.commands > max(room, 0) or call.queues > call.commands + 1:
                raise ValueError("the log is shorter than it says")
            untimed = self._estimated(tables() if call.untimed else ())
            self._unfinished += call.untimed - int(untimed["untimed"].sum())
            for table in tables():
                if (status := table["status"]).any():
                    self._failed = self._failed or records.first_failure(table)
                    self._unfinished += int(np.count_nonzero(table[status > 0]["untimed"] == 0))
                    table = table[status == 0]
                places = np.flatnonzero(table["untimed"])
                table[places], untimed = untimed[: len(places)], untimed[len(places) :]
                self._spool.file.write(table.data)
        path.unlink()
        total.queues += call.queues
        total.own_time += call.own_time
        total.created_bytes += call.created_bytes
        total.filled_bytes += call.filled_bytes
        total.counts[:] = [a + b for a, b in zip(total.counts, call.counts, strict=True)]

    def _estimated(self, tables: Iterable[NDArray[Any]]) -> NDArray[Any]:
        """The records of untimed launches that have ended, with times."""
        parts = (t[(t["status"] == 0) & (t["untimed"] | t["is_drawn"] > 0)] for t in tables)
        both = np.concatenate([np.empty(0, RECORD), *parts])
        if len(untimed := both[both["untimed"] > 0]):
            self._unattributed |= estimates.fill_in(untimed, both[both["untimed"] == 0])
        return untimed
