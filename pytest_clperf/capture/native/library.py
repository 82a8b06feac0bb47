"""The C library's functions and structures, as src/recorder.h declares them."""

from __future__ import annotations

import ctypes
import enum
import sys
from ctypes import POINTER, c_char_p, c_int, c_int64, c_size_t, c_uint64, c_void_p
from functools import cache
from typing import Any

from pytest_clperf.capture.early import RECORDER
from pytest_clperf.model.errors import MeasurementError
from pytest_clperf.model.metrics import COUNTS

PATH = RECORDER
COMMAND_BUFFER = "(command buffer)"
"""It is timed as if it were one kernel of this name."""


class CallFlag(enum.IntEnum):
    NO_SEQUENCE = 1
    NO_INPUTS = 2
    NO_PROFILING = 4
    UNSEEN_COMMAND = 8
    UNKNOWN_DIRECTION = 16
    LOG_FULL = 32
    UNSEEN_MEMORY = 64
    USED_COMMAND_BUFFER = 128
    REFUSED_DEVICE_TYPE = 256
    KERNEL_FAULT = 512


class CallTotals(ctypes.Structure):
    """The library's `Call`."""

    _fields_ = (
        ("counts", c_uint64 * len(COUNTS)),
        *((name, c_uint64) for name in ("commands", "queues", "flags", "sequence", "inputs")),
        ("other_device", c_uint64),
        ("status", c_int64),
        ("empty", c_uint64),
        ("empty_dimensions", c_uint64),
        ("empty_size", c_uint64 * 3),
        ("own_time", c_uint64),
        ("own_since", c_uint64),
        *((name, c_uint64) for name in ("untimed", "created_bytes", "filled_bytes")),
    )


class SlotFacts(ctypes.Structure):
    _fields_ = (
        ("global_size", c_uint64 * 3),
        ("local_size", c_uint64 * 3),
        ("dimensions", c_uint64),
        ("private_memory", c_int64),
        ("local_memory", c_int64),
        *((name, c_uint64) for name in ("local_arguments", "arguments", "code", "build")),
        *((name, c_uint64) for name in ("device", "compute_units", "call", "slot")),
    )


_FUNCTIONS: dict[str, tuple[Any, ...]] = {  # the result, then the parameters
    "begin": (None, c_int, c_char_p),
    "chunk": (c_void_p, c_size_t),
    "digest_with": (None, c_void_p, c_void_p, c_void_p, c_size_t),
    "enter": (None, c_void_p),
    "exit": (None,),
    "forked_commands": (c_uint64,),
    "install": (c_int, c_void_p, c_void_p),
    "is_build": (c_int, c_void_p, c_uint64),
    "is_done": (c_int,),
    "is_in_program": (c_int,),
    "keep_sources": (None, c_char_p),
    "kernel_name": (c_char_p, c_size_t),
    "loader": (c_char_p, c_size_t),
    "loads": (c_uint64,),
    "locate": (c_int, c_void_p, POINTER(c_char_p)),
    "next_child": (c_int, POINTER(c_int)),
    "notes": (c_size_t, c_int, POINTER(c_void_p)),
    "read": (c_size_t, POINTER(POINTER(CallTotals)), POINTER(c_size_t)),
    "refusal": (c_char_p, c_int),
    "see_real_device": (c_int, c_int),
    "show": (None, c_void_p, c_size_t),
    "spread_threads": (None, c_void_p),
    "stand_in": (None, c_char_p),
    "stray_commands": (c_uint64,),
    "take_program": (c_void_p, c_uint64),
    "wait": (None,),
    "watch_driver": (None, c_char_p),
    "watch_earlier_look_ups": (None, c_void_p),
    "watch_global_look_ups": (None,),
    "watch_look_ups": (None, c_void_p),
    "watch_platforms": (None, c_void_p),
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
    return tuple((c_char_p.in_dll(load(), "clperf_transfer_names").value or b"").decode().split())


def fixed_names() -> list[str]:
    """A record's `what` is an index into these, followed by the names of the kernels' slots."""
    return [*transfer_names(), COMMAND_BUFFER]


@cache
def chunk_records() -> int:
    return c_size_t.in_dll(load(), "clperf_chunk_records").value
