"""A driver's answers as bytes, also to queries that pyopencl does not know."""

from __future__ import annotations

import ctypes
import ctypes.util
import functools

import pyopencl as cl

from pytest_clperf.model.errors import MeasurementError


@functools.cache
def _loader() -> ctypes.CDLL:
    try:
        loader = ctypes.CDLL(ctypes.util.find_library("OpenCL") or "libOpenCL.so.1")
    except OSError as error:
        raise MeasurementError(f"{error}. Install the system's OpenCL loader.") from None
    loader.clGetPlatformIDs(0, None, ctypes.byref(ctypes.c_uint()))  # which starts it
    return loader


def answer(subject: cl.Platform | cl.Device, query: int) -> bytes | None:
    loader = _loader()
    ask = loader.clGetDeviceInfo if isinstance(subject, cl.Device) else loader.clGetPlatformInfo
    value, size = ctypes.create_string_buffer(1 << 16), ctypes.c_size_t()
    room = ctypes.c_size_t(len(value))
    failed = ask(ctypes.c_void_p(subject.int_ptr), query, room, value, ctypes.byref(size))
    return None if failed else value.raw[: size.value]
