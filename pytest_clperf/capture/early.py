"""What a target needs before any library is imported. This loads neither pyopencl nor numpy."""

from __future__ import annotations

import contextlib
import ctypes
from collections.abc import Callable
from pathlib import Path

RECORDER = Path(__file__).with_name("native") / "_recorder.abi3.so"
NO_CACHES = {
    "PYOPENCL_NO_CACHE": "1",
    "OPENCV_OPENCL_CACHE_ENABLE": "0",
    "CLESPERANTO_NO_CACHE": "1",
}
"""These switch off the libraries' caches of binaries."""
_callbacks: list[object] = []


def before_first_use(start: Callable[[], None]) -> None:
    """Call `start` just before any library lists the platforms through the system's loader."""
    with contextlib.suppress(OSError, AttributeError):  # a missing recorder is told of later
        recorder, loader = ctypes.CDLL(str(RECORDER)), ctypes.CDLL("libOpenCL.so.1")
        _callbacks.append(callback := ctypes.CFUNCTYPE(None)(start))
        recorder.clperf_watch_platforms(loader["clGetPlatformIDs"])
        recorder.clperf_on_first_use(callback)
