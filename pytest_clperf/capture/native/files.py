"""Read the logs and notes that the processes of a program leave. src/files.c writes them."""

from __future__ import annotations

import ctypes
import io
import tempfile
import weakref
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import pyopencl as cl

from pytest_clperf.capture.native import library, records
from pytest_clperf.capture.native.library import Call, Flag, Launched
from pytest_clperf.capture.native.records import RECORD, Commands
from pytest_clperf.model.calls import Activity, KernelFacts
from pytest_clperf.opencl import kernels

_FIELDS = {b"device": 2, b"kernel": 7}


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


class ProgramRecord:
    """All of a program's processes as one call, in the order in which they began to use OpenCL."""

    def __init__(self, folder: Path, known: Sequence[cl.Device]) -> None:
        self.devices: dict[tuple[str, str], None] = {}
        self._known = {(each.platform.name.strip(), each.name.strip()): each for each in known}
        self._total = Call(flags=Flag.NO_SEQUENCE)
        self._launched: dict[str, list[tuple[Launched, kernels.Code]]] = {}
        self._whats: dict[str, int] = {}
        self._spool = _Spool()
        self._failed: tuple[int, int] | None = None
        self._unfinished = 0
        try:
            for log in sorted(folder.glob("*.log")):
                self._add_log(log, self._add_notes(log.with_suffix(".notes")))
        except OSError:
            self._total.flags |= Flag.LOG_FULL

    def activity(self) -> Activity:
        commands = Commands([*library.transfer_names(), *self._whats], self._spool.blocks)
        return records.activity_of(self._total, commands, self._failed)

    def kernels(self) -> dict[str, KernelFacts]:
        return {name: records.facts_of(name, each) for name, each in self._launched.items()}

    def unseen(self) -> dict[str, str]:
        return records.unseen_counts(self._total.flags)

    def incomplete(self) -> str | None:
        if self._total.flags & Flag.LOG_FULL:
            return records.LOG_FULL
        if self._total.flags & Flag.UNSEEN_COMMAND:
            return records.UNSEEN_COMMAND
        if self._unfinished:
            return (
                f"a process ended before it had waited for {self._unfinished} of its commands, so "
                "they have no times. Call clFinish before it ends"
            )
        return None

    def _add_notes(self, path: Path) -> list[int]:
        """Gives, for each `what` of this process, that of the whole program."""
        whats = [*range(len(library.transfer_names()))]
        codes: dict[int, kernels.Code] = {}
        for fields in _notes(path):
            device, platform = (_text(each).strip() for each in fields[:2])
            self.devices[platform, device] = None
            if len(fields) == _FIELDS[b"device"]:
                continue
            name, slot = _text(fields[2]), Launched.from_buffer_copy(fields[3])
            if slot.build not in codes:
                code = kernels.Code(platform, _text(fields[5]), _text(fields[4]), fields[6])
                if known := self._known.get((platform, device)):
                    code = kernels.add_registers(code, known)
                codes[slot.build] = code
            self._launched.setdefault(name, []).append((slot, codes[slot.build]))
            next_what = len(library.transfer_names()) + len(self._whats)
            whats.append(self._whats.setdefault(name, next_what))
        return whats

    def _add_log(self, path: Path, whats: list[int]) -> None:
        total, step, renamed = self._total, library.chunk_records(), np.array(whats, np.uint32)
        with path.open("rb") as log:
            call = Call()
            if log.readinto(call) < ctypes.sizeof(call):
                call.flags = Flag.LOG_FULL
            log.seek(step * RECORD.itemsize)
            for start in range(0, call.commands, step):
                table = np.fromfile(log, RECORD, min(step, call.commands - start))
                table["what"] = renamed[table["what"]]
                table["queue"] += total.queues
                if (status := table["status"]).any():
                    failed = table[status < 0][["what", "status"]].tolist()
                    self._failed = self._failed or next(iter(failed), None)
                    self._unfinished += int(np.count_nonzero(status > 0))
                    table = table[status == 0]
                self._spool.file.write(table.data)
        path.unlink()
        total.flags |= call.flags
        total.queues += call.queues
        total.counts[:] = [a + b for a, b in zip(total.counts, call.counts, strict=True)]


def _notes(path: Path) -> Iterator[list[bytes]]:
    """The fields of each note. A crash may have cut the last one short."""
    fields = _fields(io.BytesIO(path.read_bytes() if path.exists() else b""))
    for kind in fields:
        note = [each for _, each in zip(range(_FIELDS[kind]), fields, strict=False)]
        if len(note) == _FIELDS[kind]:
            yield note


def _fields(notes: io.BytesIO) -> Iterator[bytes]:
    length = ctypes.c_uint64()
    while notes.readinto(length) == ctypes.sizeof(length):
        if len(field := notes.read(length.value)) == length.value:
            yield field


def _text(field: bytes) -> str:
    return field.rstrip(b"\0").decode(errors="replace")
