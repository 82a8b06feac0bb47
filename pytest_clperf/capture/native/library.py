"""The C library's functions and structures, as src/recorder.h declares them."""

from __future__ import annotations

import ctypes
import enum
import sys
from ctypes import POINTER, c_char_p, c_int, c_int64, c_size_t, c_uint64, c_void_p
from functools import cache
from pathlib import Path
from typing import Any

from pytest_clperf.model.errors import MeasurementError
from pytest_clperf.model.metrics import COUNTS

PATH = Path(__file__).with_name("_recorder.abi3.so")


class Flag(enum.IntEnum):
    NO_SEQUENCE = 1
    NO_INPUTS = 2
    NO_PROFILING = 4
    UNSEEN_COMMAND = 8
    UNKNOWN_DIRECTION = 16
    LOG_FULL = 32


class Call(ctypes.Structure):
    _fields_ = (
        ("counts", c_uint64 * len(COUNTS)),
        *((name, c_uint64) for name in ("commands", "queues", "flags", "sequence", "inputs")),
        ("other_device", c_uint64),
        ("status", c_int64),
        ("empty", c_uint64),
        ("empty_dimensions", c_uint64),
        ("empty_size", c_uint64 * 3),
    )


class Launched(ctypes.Structure):
    _fields_ = (
        ("global_size", c_uint64 * 3),
        ("local_size", c_uint64 * 3),
        ("dimensions", c_uint64),
        ("private_memory", c_int64),
        ("local_memory", c_int64),
        *((name, c_uint64) for name in ("program", "build", "device", "call", "name", "identity")),
        ("private", c_uint64 * 2),
    )


_FUNCTIONS: dict[str, tuple[Any, ...]] = {  # the result, then the parameters
    "begin": (None, c_int),
    "build_of": (c_uint64, c_void_p),
    "chunk": (c_void_p, c_size_t),
    "device": (c_void_p, c_size_t),
    "digest_with": (None, c_void_p, c_void_p, c_void_p, c_size_t),
    "enter": (None, c_void_p),
    "exit": (None,),
    "force_profiling": (None, c_int),
    "has_loaders_table": (c_int, c_void_p),
    "install": (c_int, c_void_p, c_void_p),
    "is_done": (c_int,),
    "is_in_program": (c_int,),
    "launched": (POINTER(Launched), c_size_t),
    "loader": (c_char_p, c_size_t),
    "loads": (c_uint64,),
    "locate": (c_int, c_void_p, POINTER(c_char_p)),
    "read": (c_size_t, POINTER(POINTER(Call)), POINTER(c_size_t)),
    "wait": (None,),
}


@cache
def load() -> ctypes.CDLL:
    """Raises `MeasurementError` with the reason where there is no library."""
    if sys.platform != "linux":
        raise MeasurementError("the native recorder works only on Linux")
    if not PATH.exists():
        raise MeasurementError(
            "the native recorder was not built when pytest-clperf was installed (install a C "
            "compiler, then reinstall pytest-clperf with pip's --no-cache-dir)"
        )
    try:
        library = ctypes.CDLL(str(PATH))
        for name, (result, *parameters) in _FUNCTIONS.items():
            function = getattr(library, f"clperf_{name}")
            function.restype, function.argtypes = result, parameters
    except (OSError, AttributeError) as error:
        raise MeasurementError(
            f"the native recorder cannot be loaded ({error}; reinstall pytest-clperf)"
        ) from None
    return library


@cache
def transfer_names() -> tuple[str, ...]:
    """A record's `what` is an index into these, followed by the names of the kernels' slots."""
    return tuple((c_char_p.in_dll(load(), "clperf_transfer_names").value or b"").decode().split())


@cache
def chunk_records() -> int:
    return c_size_t.in_dll(load(), "clperf_chunk_records").value
