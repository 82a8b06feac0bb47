"""Run a program to its end, with a time limit and with bounded memory for its output."""

from __future__ import annotations

import contextlib
import os
import selectors
import signal
import subprocess
import threading
import time
from collections.abc import Collection, Iterator, Mapping, Sequence
from pathlib import Path
from typing import IO, Any, NamedTuple

from pytest_clperf.capture.native import child_work, files, target
from pytest_clperf.model.calls import Activity, KernelFacts
from pytest_clperf.model.launches import Launch, LostLaunch
from pytest_clperf.opencl.children import child
from pytest_clperf.opencl.clock import now_ns

KEPT_OUTPUT = 8 << 20
"""Of each output, this many bytes are kept from its start, and as many from its end."""
_GRACE = 2.0
"""The seconds for which a process that the program left behind is watched."""


class ProgramRun(NamedTuple):
    begin: int
    done: int
    cpu: int
    """Of the program and of the children that it waited for."""
    result: subprocess.CompletedProcess[str]
    timed_out: bool
    incomplete: str | None
    """Why commands are missing from the activity, if any are."""
    warnings: Sequence[str]
    activity: Activity = Activity(())
    kernels: Mapping[str, KernelFacts] = {}
    """The registers, and on PoCL the code's digest, are there only after an inspected run."""
    devices: Sequence[tuple[str, str]] = ()
    """The platform's and the device's name, for each device that got commands."""
    binaries: Sequence[str] = ()
    """The real paths of the executable and the libraries of each process that enqueued commands."""
    launches: Sequence[Launch | LostLaunch] = ()
    """Only after a run that kept them."""


class _Output:
    def __init__(self) -> None:
        self._head, self._tail, self._left_out = bytearray(), bytearray(), 0

    def add(self, data: bytes) -> None:
        room = KEPT_OUTPUT - len(self._head)
        self._head += data[:room]
        self._tail += data[room:]
        self._left_out += max(len(self._tail) - KEPT_OUTPUT, 0)
        del self._tail[:-KEPT_OUTPUT]

    def __str__(self) -> str:
        gap = f"\n[{self._left_out} bytes are left out]\n".encode() if self._left_out else b""
        return (self._head + gap + self._tail).decode(errors="replace")


def run(
    command: Sequence[str],
    folder: Path,
    timeout: float | None,
    is_patient: bool,
    options: Mapping[str, Any],
) -> ProgramRun:
    """Gives all but the record, which it leaves in `folder`. `options` are for `Popen`."""
    outputs, ended, expired = (_Output(), _Output()), threading.Event(), threading.Event()
    simulating = target.stopwatch()

    def kill_when_late(pid: int) -> None:
        while timeout is not None and not ended.is_set():
            allowed = timeout + files.recorders_time(folder) + simulating()
            if (left := allowed - (now_ns() - begin) / 1e9) <= 0:
                expired.set()
                with contextlib.suppress(ProcessLookupError):
                    os.killpg(pid, signal.SIGKILL)  # type: ignore[attr-defined, unused-ignore]
                return
            ended.wait(max(left, 0.05))

    cpu, begin = _children_cpu(), now_ns()
    with child(command, stdout=subprocess.PIPE, **options) as process:
        streams = zip((process.stdout, process.stderr), outputs, strict=True)
        pipes = {pipe: output for pipe, output in streams if pipe}
        threading.Thread(target=kill_when_late, args=(process.pid,), daemon=True).start()
        with _drained(pipes):
            try:
                process.wait()
            finally:
                ended.set()
            done = now_ns()
            left_behind = {} if expired.is_set() else _left_behind(process.pid, folder, is_patient)
        has_escaped = child_work.has_escaped(process.pid)
    cpu, names = _children_cpu() - cpu, ", ".join(dict.fromkeys(left_behind.values()))
    incomplete, warnings = None, []
    if has_escaped:
        incomplete = child_work.ESCAPED
    elif any(pid in left_behind or began > done for pid, began in files.writers(folder).items()):
        incomplete = (
            f"ended while a process that it had started ({names or 'unknown'}) was using OpenCL, "
            "so that work is not recorded. Make the program wait for it"
        )
    elif names:
        warnings = [
            f"the program ended before {names}, which it had started. Later work is not recorded"
        ]
    result = subprocess.CompletedProcess(command, process.returncode, *map(str, outputs))
    return ProgramRun(begin, done, cpu, result, expired.is_set(), incomplete, warnings)


def _children_cpu() -> int:
    import resource  # not on Windows

    usage = resource.getrusage(resource.RUSAGE_CHILDREN)  # type: ignore[attr-defined, unused-ignore]
    return round(float(usage.ru_utime + usage.ru_stime) * 1e9)


@contextlib.contextmanager
def _drained(pipes: dict[IO[bytes], _Output]) -> Iterator[None]:
    """A thread reads the pipes. It does not wait for their end: a child may keep them open."""
    stop, stopper = os.pipe()

    def read() -> None:
        with selectors.DefaultSelector() as selector:
            selector.register(stop, selectors.EVENT_READ)
            for pipe, output in pipes.items():
                selector.register(pipe, selectors.EVENT_READ, output)
            while True:
                ready = [key for key, _ in selector.select()]
                for key in (key for key in ready if key.fd != stop):
                    key.data.add(data := os.read(key.fd, 1 << 20))  # all that a pipe can hold
                    if not data:
                        selector.unregister(key.fileobj)
                if any(key.fd == stop for key in ready):
                    return

    thread = threading.Thread(target=read, daemon=True)
    thread.start()
    try:
        yield
    finally:
        os.write(stopper, b".")
        thread.join()
        os.close(stop)
        os.close(stopper)


def _left_behind(group: int, folder: Path, is_patient: bool) -> dict[int, str]:
    """By id, the names of the processes that outlived the program. Each gets the time to show
    whether it uses OpenCL: while it is busy, or else if patient."""
    found: dict[int, str] = {}
    began, calm = time.monotonic(), 0
    while (is_patient or calm < 3) and time.monotonic() - began < _GRACE:
        using = files.writers(folder)
        living = [*_living(group, folder, using)]
        found |= {pid: name for pid, name, _ in living}
        if not living or found.keys() & using:
            break
        calm = 0 if any(state in "RD" for _, _, state in living) else calm + 1
        time.sleep(0.01)
    return found


def _living(group: int, folder: Path, writers: Collection[int]) -> Iterator[tuple[int, str, str]]:
    """The id, name and state of each of the program's processes, also outside its group."""
    entry = os.fsencode(f"CLPERF_RECORD_FOLDER={folder}\0")
    for process in Path("/proc").glob("[0-9]*"):
        with contextlib.suppress(OSError, ValueError):
            pid, stat = int(process.name), (process / "stat").read_text(errors="replace")
            name, _, rest = stat.partition("(")[2].rpartition(")")
            state, _, its_group, *_ = rest.split()
            is_known = int(its_group) == group or pid in writers
            if state not in "ZX" and (is_known or entry in (process / "environ").read_bytes()):
                yield pid, name, state
