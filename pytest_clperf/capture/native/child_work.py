"""Notice OpenCL work in this process's children, which its recorder cannot see.

Nothing is changed for the children. The kernel tells a waiting thread whenever any process opens a
driver's library, and the thread then looks for descendants that have loaded OpenCL.
"""

from __future__ import annotations

import _thread
import contextlib
import ctypes
import os
import time
from collections.abc import Iterable, Iterator
from pathlib import Path

from pytest_clperf.capture.native import library
from pytest_clperf.opencl import children

MISSED = (
    "a child process used OpenCL during the call, and its work is not recorded. Do that work in "
    "this process, or time the program with cl_timer.run or `clperf run`"
)
_IN_OPEN = 0x20
_watched: set[str] = set()
_users: dict[int, int] = {}
"""By id, the CPU time of each living child that has loaded OpenCL, when it was last read."""
_changes = 0


def watch(drivers: Iterable[str]) -> None:
    if not (new := {os.path.realpath(each) for each in drivers} - _watched):
        return
    _watched.update(new)
    libc = ctypes.CDLL(None)
    if (events := libc.inotify_init1(os.O_CLOEXEC)) >= 0:  # type: ignore[attr-defined, unused-ignore]
        for path in new:
            libc.inotify_add_watch(events, os.fsencode(path), _IN_OPEN)
        _thread.start_new_thread(_wait, (events,))  # which `threading` does not list
    _find_users()


def so_far() -> int:
    """A number that grows whenever a child may have used OpenCL."""
    global _changes
    for pid, before in [*_users.items()]:
        try:
            cpu_clock = ~pid << 3 | 2
            _users[pid] = time.clock_gettime_ns(cpu_clock)  # type: ignore[attr-defined, unused-ignore]
            _changes += _users[pid] != before
        except OSError:
            _changes += 1
            del _users[pid]
    return _changes + int(library.load().clperf_forked_commands())


def _wait(events: int) -> None:
    with contextlib.suppress(OSError):
        while os.read(events, 1 << 16):
            _find_users()  # a loader is mapped before it opens a driver,
            time.sleep(0.02)  # but a program may have one of its own built in
            _find_users()


def _find_users() -> None:
    for pid in descendants(os.getpid(), but=children.running):
        with contextlib.suppress(OSError):
            maps = "" if pid in _users else os.fsdecode(Path(f"/proc/{pid}/maps").read_bytes())
            # A process that has the recorder is a fork of this one, which tells of its own work.
            if library.PATH.name not in maps and any(
                each in maps for each in ("/libOpenCL", *_watched)
            ):
                _users[pid] = -1


def descendants(pid: int, but: set[int]) -> Iterator[int]:
    with contextlib.suppress(OSError):
        for thread in Path(f"/proc/{pid}/task").iterdir():
            with contextlib.suppress(OSError):
                for child in {*map(int, (thread / "children").read_bytes().split())} - but:
                    yield child
                    yield from descendants(child, but)
