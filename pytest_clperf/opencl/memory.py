"""The host memory that this process holds."""

from __future__ import annotations

import ctypes
import mmap
import sys
from pathlib import Path


def release_free_memory() -> None:
    """Return freed blocks to the system, where the C library can.

    A CPU runtime takes its buffers from the heap. The whole pages of a new one then start as zeros,
    as they would in a new process, and not as an earlier test's data.
    """
    if sys.platform == "linux" and (trim := getattr(ctypes.CDLL(None), "malloc_trim", None)):
        trim(ctypes.c_size_t(0))


def resident_bytes() -> int:
    """Those that are no file's. Where the system does not tell, 1."""
    try:
        _, resident, shared, *_ = map(int, Path("/proc/self/statm").read_bytes().split())
    except OSError:
        return 1
    return (resident - shared) * mmap.PAGESIZE
