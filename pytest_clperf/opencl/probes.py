"""The plugin's own kernels. A device may be unable to build them, so each is optional."""

from __future__ import annotations

import warnings
from collections.abc import Callable
from functools import cached_property, partial
from typing import Any

import numpy as np
import pyopencl as cl

from pytest_clperf.model.errors import BuildError, MeasurementError
from pytest_clperf.opencl import programs
from pytest_clperf.opencl.errors import explain
from pytest_clperf.opencl.view import real_device

Launch = Callable[[], object]
Digester = tuple[cl.Kernel, cl.Buffer]
"""A kernel that digests a buffer on the device, and its output."""
MB = 2**20


@real_device()
def can_fill(device: cl.Device) -> bool:
    """OpenCL 1.1 has no fill, and asking for one may crash the loader."""
    versions = device.version, device.platform.version
    return not any(version.startswith(("OpenCL 1.0", "OpenCL 1.1")) for version in versions)


def _kernel(program: cl.Program, name: str, *arguments: Any) -> cl.Kernel:
    with warnings.catch_warnings():  # pytools warns when it generates one function twice
        warnings.simplefilter("ignore")
        kernel = cl.Kernel(program, name)
        kernel.set_scalar_arg_dtypes([getattr(value, "dtype", None) for value in arguments])
    return kernel


class Probes:
    """Each method returns ready launches, or raises `MeasurementError` with the reason."""

    def __init__(self, queue: cl.CommandQueue, kind: str) -> None:
        self._queue, self._device = queue, queue.device
        self._is_cpu, self._is_simulator = kind == "cpu", kind == "simulator"
        self._programs: dict[object, cl.Program | str] = {}

    def empty(self) -> Launch:
        # A program of its own: this is the only one that a plain run on a CPU needs.
        kernel = _kernel(self._program("kernel void clperf_empty() {}"), "clperf_empty")
        return partial(kernel, self._queue, (1,), (1,))

    def tiny_fill(self) -> Launch:
        """A real command that needs no compiler."""
        return partial(self._fill, self._buffer(64))

    def compute_reference(self) -> Launch:
        items, steps = (2048, 300) if self._is_cpu else (2**18, 4000)
        return self._launch("chain", items, self._buffer(4 * items), np.int32(steps))

    def busy(self) -> Callable[[int], None]:
        """Starts one work item for the given number of steps. It touches four bytes of memory."""
        out = self._buffer(64)
        kernel = self._probe("chain", out, np.int32(0))

        def launch(steps: int) -> None:
            kernel(self._queue, (1,), (1,), out, steps)
            self._queue.flush()

        return launch

    def memory_reference(self) -> Launch:
        size = self._affordable((8 if self._is_cpu else 64) * MB)
        return self._launch("copy", size // 16, self._buffer(size), self._buffer(size))

    def peak_bandwidth(self) -> list[tuple[float, Launch]]:
        """Launches that move the given bytes through memory, not through a cache."""
        size = self._affordable(self._beyond_the_caches * (1 if self._is_cpu else 4))
        out, source = self._buffer(size), self._buffer(size)
        return [
            (2 * size, self._launch("copy", size // 16, out, source)),
            (size, self._launch("scan", size // 64, out, source)),
        ]

    @real_device()
    def peak_flops(self) -> list[tuple[float, Launch]]:
        """A launch that does the given single-precision operations."""
        lanes, steps = (16, 512) if self._is_cpu else (1, 1024)
        items = self._device.max_compute_units * (1024 if self._is_cpu else 8192)
        out = self._buffer(4 * lanes * items)
        launch = self._launch("flops", items, out, np.float32(0.5), np.float32(1), np.int32(steps))
        return [(64.0 * lanes * steps * items, launch)]

    def digester(self) -> Digester:
        """The native recorder sets the other arguments, and launches it."""
        out = self._buffer(MB // 2)
        kernel = self._probe("digest", out, out, np.uint32(0))
        kernel.set_arg(0, out)
        return kernel, out

    @real_device()
    def evictor(self) -> tuple[Launch, str | None]:
        """A launch that pushes everything else out of the caches, and a warning if it may not."""
        wanted = MB if self._is_simulator else self._beyond_the_caches
        size = self._affordable(wanted)
        junk = self._buffer(size)
        warning = None
        if size < min(wanted, 2 * self._device.global_mem_cache_size):
            warning = f"the cache may stay partly warm: the device can spare only {size // MB} MiB"
        try:
            return self._launch("evict", size // 16, junk), warning
        except MeasurementError:
            half = size // 2
            launch = partial(cl.enqueue_copy, self._queue, junk, junk)
            return partial(launch, byte_count=half, dst_offset=half), warning

    @cached_property
    @real_device()
    def _beyond_the_caches(self) -> int:
        """An H100 reports 4 MB of its 50, so the reported size is only a lower bound."""
        least = (128 if self._is_cpu else 256) * MB
        return min(max(4 * int(self._device.global_mem_cache_size), least), 1024 * MB)

    @real_device()
    def _affordable(self, size: int) -> int:
        size = min(size, self._device.global_mem_size // 8, self._device.max_mem_alloc_size)
        return max(size // 2**16 * 2**16, 2**16)

    @real_device()
    def _buffer(self, size: int) -> cl.Buffer:
        try:
            buffer = cl.Buffer(self._queue.context, cl.mem_flags.READ_WRITE, size)
            self._fill(buffer).wait()
        except cl.Error as error:
            raise MeasurementError(explain(error)) from error
        return buffer

    def _fill(self, buffer: cl.Buffer) -> cl.Event:
        if not can_fill(self._device):
            return cl.enqueue_copy(self._queue, buffer, np.ones(buffer.size // 4, np.float32))
        return cl.enqueue_fill_buffer(self._queue, buffer, np.ones(1, np.float32), 0, buffer.size)

    def _probe(self, name: str, *arguments: Any) -> cl.Kernel:
        if self._is_simulator:
            raise MeasurementError("a simulator's speed says nothing about hardware")
        wide = "-DWIDE=float16" if self._is_cpu else "-DWIDE=float"
        return _kernel(self._program(programs.HEADERS / "probes.cl", wide), name, *arguments)

    def _launch(self, name: str, items: int, *arguments: Any) -> Launch:
        kernel = self._probe(name, *arguments)
        most = kernel.get_work_group_info(cl.kernel_work_group_info.WORK_GROUP_SIZE, self._device)
        local = 64 if self._is_cpu and items < 2**16 else 256
        return partial(
            kernel, self._queue, (items,), (local,) if local <= most else None, *arguments
        )

    @real_device()
    def _program(self, source: object, *options: str) -> cl.Program:
        if source not in self._programs:
            try:
                built = programs.build(self._queue.context, self._device, source, options)
                self._programs[source] = built
            except BuildError as error:
                self._programs[source] = " ".join(str(error).split())[:300]
        program = self._programs[source]
        if isinstance(program, str):
            raise MeasurementError(f"the plugin's own kernels cannot be built ({program})")
        return program
