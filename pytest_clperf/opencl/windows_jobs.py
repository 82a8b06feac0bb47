"""Windows has job objects in place of process groups."""

from __future__ import annotations

import contextlib
import ctypes
import sys
from collections.abc import Iterator
from ctypes import c_size_t, c_uint32, c_uint64, c_void_p

assert sys.platform == "win32"

_EXTENDED_LIMITS, _KILL_ON_CLOSE, _SET_QUOTA_AND_TERMINATE = 9, 0x2000, 0x101
_kernel = ctypes.WinDLL("kernel32")
_kernel.CreateJobObjectW.restype = _kernel.OpenProcess.restype = c_void_p


class _Limits(ctypes.Structure):
    """JOBOBJECT_EXTENDED_LIMIT_INFORMATION, on 64 bits."""

    _fields_ = (("times", c_uint64 * 2), ("flags", c_uint32), ("rest", c_size_t * 15))


@contextlib.contextmanager
def job(leader: int) -> Iterator[None]:
    """The process and its later descendants are killed on the way out, or if this process dies."""
    handle = c_void_p(_kernel.CreateJobObjectW(None, None))
    process = c_void_p(_kernel.OpenProcess(_SET_QUOTA_AND_TERMINATE, False, leader))
    size = ctypes.sizeof(limits := _Limits(flags=_KILL_ON_CLOSE))
    try:
        _kernel.SetInformationJobObject(handle, _EXTENDED_LIMITS, ctypes.byref(limits), size)
        _kernel.AssignProcessToJobObject(handle, process)
        yield
    finally:
        _kernel.TerminateProcess(process, 1)  # also where it could not join the job
        _kernel.CloseHandle(process)
        _kernel.CloseHandle(handle)
