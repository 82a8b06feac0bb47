"""Run a program to its end, with a time limit and with bounded memory for its output."""

from __future__ import annotations

import contextlib
import os
import selectors
import signal
import subprocess
import threading
import time
from collections import deque
from collections.abc import Callable, Collection, Iterator, Sequence
from pathlib import Path
from typing import IO, Any, NamedTuple

from pytest_clperf.capture.native import child_work
from pytest_clperf.opencl.children import child
from pytest_clperf.opencl.clock import now_ns

KEPT_OUTPUT = 8 << 20
"""Of each output, this many bytes are kept from its start, and as many from its end."""
_GRACE = 2.0
"""The seconds for which a process that the program left behind is watched."""


class Ended(NamedTuple):
    result: subprocess.CompletedProcess[str]
    timed_out: bool
    begin: int
    done: int
    left_behind: dict[int, str]
    """By id, the names of its processes that outlived it. Those of its group have been killed."""
    has_escaped: bool


class _Output:
    def __init__(self) -> None:
        self._head, self._tail = bytearray(), deque[bytes]()
        self._tail_size = self._left_out = 0

    def add(self, data: bytes) -> None:
        room = KEPT_OUTPUT - len(self._head)
        self._head += data[:room]
        if rest := data[room:]:
            self._tail.append(rest)
            self._tail_size += len(rest)
        while self._tail and self._tail_size - len(self._tail[0]) >= KEPT_OUTPUT:
            self._tail_size -= (size := len(self._tail.popleft()))
            self._left_out += size

    def __str__(self) -> str:
        gap = f"\n[{self._left_out} bytes are left out]\n".encode() if self._left_out else b""
        return b"".join([self._head, gap, *self._tail]).decode(errors="replace")


def run(
    command: Sequence[str],
    timeout: float | None,
    extra_time: Callable[[], float],
    writers: Callable[[], Collection[int]],
    *,
    mark: str,
    is_patient: bool = False,
    stderr: int = subprocess.PIPE,
    **options: Any,
) -> Ended:
    """`extra_time` gives seconds that do not count towards the timeout. `writers` gives the ids
    of its processes that use OpenCL. `mark` is an entry of its environment that only it has."""
    outputs, ended, expired = (_Output(), _Output()), threading.Event(), threading.Event()

    def kill_when_late(pid: int) -> None:
        while timeout is not None and not ended.is_set():
            if (left := timeout + extra_time() - (now_ns() - begin) / 1e9) <= 0:
                expired.set()
                with contextlib.suppress(ProcessLookupError):
                    os.killpg(pid, signal.SIGKILL)  # type: ignore[attr-defined, unused-ignore]
                return
            ended.wait(max(left, 0.05))

    begin = now_ns()
    with child(command, stdout=subprocess.PIPE, stderr=stderr, **options) as process:
        streams = zip((process.stdout, process.stderr), outputs, strict=True)
        pipes = {pipe: output for pipe, output in streams if pipe}
        threading.Thread(target=kill_when_late, args=(process.pid,), daemon=True).start()
        with _drained(pipes):
            try:
                process.wait()
            finally:
                ended.set()
            done = now_ns()
            left_behind = (
                {} if expired.is_set() else _left_behind(process.pid, mark, writers, is_patient)
            )
        has_escaped = child_work.has_escaped(process.pid)
    result = subprocess.CompletedProcess(command, process.returncode, *map(str, outputs))
    return Ended(result, expired.is_set(), begin, done, left_behind, has_escaped)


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
                for key in (each for each in ready if each.data):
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


def _left_behind(
    group: int, mark: str, writers: Callable[[], Collection[int]], is_patient: bool
) -> dict[int, str]:
    """Each gets the time to show whether it uses OpenCL: while it is busy, or else if patient."""
    found: dict[int, str] = {}
    began, calm = time.monotonic(), 0
    while (is_patient or calm < 3) and time.monotonic() - began < _GRACE:
        using = writers()
        living = [*_living(group, mark, using)]
        found |= {pid: name for pid, name, _ in living}
        if not living or found.keys() & using:
            break
        calm = 0 if any(state in "RD" for _, _, state in living) else calm + 1
        time.sleep(0.01)
    return found


def _living(group: int, mark: str, writers: Collection[int]) -> Iterator[tuple[int, str, str]]:
    """The id, name and state of each of the program's processes, also outside its group."""
    entry = os.fsencode(mark) + b"\0"
    for folder in Path("/proc").glob("[0-9]*"):
        with contextlib.suppress(OSError, ValueError):
            pid, stat = int(folder.name), (folder / "stat").read_text(errors="replace")
            name, _, rest = stat.partition("(")[2].rpartition(")")
            state, _, its_group, *_ = rest.split()
            is_known = int(its_group) == group or pid in writers
            if state not in "ZX" and (is_known or entry in (folder / "environ").read_bytes()):
                yield pid, name, state
