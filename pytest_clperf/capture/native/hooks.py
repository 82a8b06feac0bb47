"""Hook every driver of this process, and prove through every loader that commands are seen."""

from __future__ import annotations

import contextlib
import ctypes
import itertools
import os
from collections.abc import Sequence
from ctypes import byref, c_int, c_size_t, c_uint, c_void_p
from functools import cache
from pathlib import Path

import pyopencl as cl

from pytest_clperf.capture.native import library, target
from pytest_clperf.model.errors import MeasurementError
from pytest_clperf.opencl.devices import discover
from pytest_clperf.opencl.view import real_device

_IN_PROGRAM = "this process is itself being recorded as a program"
_UNWRITABLE = "the driver's dispatch table cannot be changed"
_LATE = (
    "C code used this driver before the first OpenCL test. If it looked up the functions of "
    "unified shared memory then, their work may be missing. Start that code in a test or a fixture"
)


class _Process:
    def __init__(self) -> None:
        self.library = library.load()
        if self.library.clperf_is_in_program():
            raise MeasurementError(_IN_PROGRAM)
        self.loads = 0
        self.mapped_before = os.fsdecode(Path("/proc/self/maps").read_bytes())
        self.loaders: dict[str, ctypes.CDLL] = {}
        self.platforms: set[int] = set()
        with contextlib.suppress(cl.Error), real_device():
            self.platforms = {platform.int_ptr for platform in cl.get_platforms()}
        self.tested: dict[tuple[cl.Device, int], str | None] = {}
        """By device and number of loaders, why the self-test failed."""

    def hook(self) -> bool:
        """Whether a table had no hooks yet. It takes a microsecond if no library was loaded."""
        if self.loads == self.library.clperf_loads():
            return False
        return self._hook()

    @real_device()
    def _hook(self) -> bool:
        paths = itertools.takewhile(bool, map(self.library.clperf_loader, itertools.count()))
        for path in (new := set(map(os.fsdecode, paths)) - self.loaders.keys()):
            with contextlib.suppress(OSError, AttributeError):  # not a loader, despite its name
                loader = ctypes.CDLL(path, os.RTLD_NOLOAD)  # type: ignore[attr-defined, unused-ignore]
                # This starts the loader, which may make its own tables and find other drivers.
                found, length = (c_void_p * 64)(), c_uint()
                if loader.clGetPlatformIDs(len(found), found, byref(length)) == 0:
                    self.platforms.update(filter(None, found[: length.value]))
                # Khronos' loader cuts this list short in place, and children would lose drivers.
                if drivers := os.environ.get("OCL_ICD_FILENAMES"):
                    os.putenv("OCL_ICD_FILENAMES", drivers)
                self.loaders[path] = loader
                self.library.clperf_watch_look_ups(loader.clGetExtensionFunctionAddress)
        self.hide_platforms()
        self.loads = self.library.clperf_loads()
        patched = max((self.library.clperf_install(p, p) for p in self.platforms), default=0) > 0
        self.library.clperf_watch_global_look_ups()
        for platform in self.platforms if new else ():
            self.library.clperf_watch_earlier_look_ups(platform)
        for path, index in map(locate, self.platforms if patched else ()):
            if index >= 0:
                self.library.clperf_watch_driver(os.fsencode(os.path.realpath(path)))
        return patched

    def hide_platforms(self) -> None:
        for loader in self.loaders.values() if target.is_standing_in() else ():
            self.library.clperf_watch_platforms(loader["clGetPlatformIDs"])

    def obstacle(self, device: cl.Device, context: cl.Context | None) -> str | None:
        self.hook()
        key = device, len(self.loaders)
        if key not in self.tested:
            self.library.clperf_spread_threads(device.int_ptr)
            self.tested[key] = self._test(cl.CommandQueue(context or cl.Context([device]), device))
        return self.tested[key]

    def _test(self, queue: cl.CommandQueue) -> str | None:
        """One write through pyopencl and one through each loader must reach the hooks."""
        data = ctypes.create_string_buffer(4)
        buffer = cl.Buffer(queue.context, cl.mem_flags.READ_WRITE, len(data))
        platform = queue.device.platform.int_ptr
        for made in queue.device, queue.context, queue, buffer:
            if self.library.clperf_install(platform, made.int_ptr) < 0:
                return _UNWRITABLE
        watched = c_void_p.in_dll(self.library, "clperf_test_queue")
        writes = c_int.in_dll(self.library, "clperf_test_writes")
        watched.value, writes.value = queue.int_ptr, 0
        try:
            cl.enqueue_copy(queue, buffer, data.raw)
            if writes.value != 1:
                return "its self-test did not see a command that pyopencl enqueued"
            handles = c_void_p(queue.int_ptr), c_void_p(buffer.int_ptr)
            for path, loader in self.loaders.items():
                writes.value, span = 0, (c_size_t(0), c_size_t(len(data)))
                loader.clEnqueueWriteBuffer(*handles, True, *span, data, 0, None, None)
                if writes.value != 1:
                    return f"its self-test did not see a command that went through {path}"
        finally:
            watched.value = None
        return None


_process = cache(_Process)


def locate(platform: int) -> tuple[str, int]:
    """The library of a hooked platform's driver, and the platform's index in it, or -1."""
    path = ctypes.c_char_p()
    index = library.load().clperf_locate(platform, byref(path))
    return os.path.abspath(os.fsdecode(path.value or b"")), index  # noqa: PTH100 - keeps links


def hook() -> bool:
    """Whether commands may have gone unseen until now. Raises `MeasurementError`."""
    return _process().hook()


def stand_in(described: object, devices: Sequence[cl.Device]) -> None:
    """Code then meets a target in place of `devices`. Raises `MeasurementError`."""
    hook()
    target.stand_in(described, devices)
    _process().hide_platforms()


def prepare() -> None:
    """From now on, new queues get profiling. `obstacle` tells if that failed."""
    with contextlib.suppress(MeasurementError):
        hook()


def obstacle(queue: cl.CommandQueue) -> str | None:
    """Why the recorder would miss commands on the queue's device, if it would."""
    try:
        return _process().obstacle(queue.device, queue.context)
    except MeasurementError as error:
        return str(error)
    except cl.Error as error:
        return f"its self-test could not run ({error})"


def install_everywhere() -> str | None:
    """As `obstacle`, for every device that can be opened."""
    try:
        hook()
    except MeasurementError as error:
        return str(error)
    for device, listed in discover().items():
        with contextlib.suppress(cl.Error):
            if reason := _process().obstacle(device, None):
                return f"on {listed.info.name}, {reason}"
    return None


@cache
@real_device()
def doubt(device: cl.Device) -> str | None:
    """A library keeps its own way to a driver's extension if it was there before the hooks."""
    before, driver = _process().mapped_before, os.path.realpath(locate(device.platform.int_ptr)[0])
    loaders = {line.split()[-1] for line in before.splitlines() if "/libOpenCL" in line}
    is_late = driver in before and any("pyopencl" not in path for path in loaders)
    return _LATE if is_late and "cl_intel_unified_shared_memory" in device.extensions else None
