"""Notice OpenCL work in this process's children, which its recorder cannot see.

Nothing is changed for the children. src/children.c finds those that have loaded OpenCL.
"""

from __future__ import annotations

import time
from ctypes import c_int

from pytest_clperf.capture.native import library
from pytest_clperf.opencl import children

MISSED = (
    "a child process used OpenCL during the call, and its work is not recorded. Do that work in "
    "this process, or time the program with cl_timer.run or `clperf run`"
)
ESCAPED = (
    "started a process that loaded OpenCL past the recorder, so that work is not recorded. Let its "
    "children inherit OCL_ICD_VENDORS and the variables that begin with CLPERF_"
)
_DRIVER, _RECORDER = 2, 3
_users: dict[int, int] = {}
"""By id, the CPU time of each living child that has loaded OpenCL, when it was last read."""
_changes = 0


def _take_found() -> set[int]:
    """Gives the children under which a process has loaded a driver, and not the recorder."""
    found = set()
    while library.load().clperf_next_child(user := (c_int * 3)()):
        pid, ancestor, loaded = user
        if loaded == _DRIVER:
            found.add(ancestor)
        if loaded != _RECORDER and ancestor not in children.running:
            _users.setdefault(pid, -1)
    return found


def has_escaped(program: int) -> bool:
    """Whether one of a recorded program's processes has reached a driver past the recorder."""
    return program in _take_found()


def so_far() -> int:
    """A number that grows whenever a child may have used OpenCL."""
    global _changes
    _take_found()
    for pid, before in [*_users.items()]:
        try:
            cpu_clock = ~pid << 3 | 2
            _users[pid] = time.clock_gettime_ns(cpu_clock)  # type: ignore[attr-defined, unused-ignore]
            _changes += _users[pid] != before
        except OSError:
            _changes += 1
            del _users[pid]
    return _changes + int(library.load().clperf_forked_commands())
