"""Time the calibration's kernels and the plain commands on a real GPU."""

from __future__ import annotations

import contextlib
import re
import statistics
import warnings
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any

import numpy as np
import pyopencl as cl

from pytest_clperf.opencl import devices
from pytest_clperf.opencl.clock import now
from pytest_clperf.simulate.calibration import cases
from pytest_clperf.simulate.calibration.cases import Case
from pytest_clperf.simulate.hardware import Times

_BUSY = """kernel void k(global float *x, int n) { float v = *x; while (n--) v *= v; *x = v; }"""
_BUSY_STEPS, _WARM_UP, _ROUNDS = 100_000, 3, 9
_MANY, _SMALL_COPY, _BUS_BYTES = 200, 4, 16 << 20


def hardware_of(device: Any) -> dict[str, str | int] | None:
    """What the driver tells of the `hardware` table. None for another maker's GPU."""
    if "cl_nv_device_attribute_query" in device.extensions:
        number = f"{device.compute_capability_major_nv}{device.compute_capability_minor_nv}"
        architecture, units = f"sm_{number}", device.max_compute_units
    elif found := re.match(r"gfx\w+", device.name):  # RDNA's driver counts its units in pairs
        architecture, units = found[0], device.max_compute_units * (1 + (len(found[0]) > 6))
    else:
        return None
    return {
        "architecture": architecture,
        "units": units,
        "clock": device.max_clock_frequency * 10**6,
    }


class GpuTimer:
    def __init__(self, device: cl.Device) -> None:
        warnings.simplefilter("ignore", cl.CompilerWarning)
        self._context = context = devices.make_context(device)
        self._queue, self._kernels = devices.make_queue(context, device), dict[object, cl.Kernel]()
        flags = cl.mem_flags.COPY_HOST_PTR
        self._in, self._out = (cl.Buffer(context, flags, hostbuf=cases.data()) for _ in range(2))
        self._busy = self._kernel(_BUSY)
        self._busy.set_args(
            word := cl.Buffer(context, flags, hostbuf=np.zeros(1)), np.int32(_BUSY_STEPS)
        )
        self._word, form = word, cl.ImageFormat(cl.channel_order.R, cl.channel_type.FLOAT)
        pixels = np.zeros((cases.IMAGE_SIDE,) * 2, np.float32)
        self._image = cl.create_image(context, flags, form, hostbuf=pixels)

    def kernels(self, cases: Mapping[str, Case]) -> dict[str, float]:
        """The seconds of each that the device takes: some are for NVIDIA's alone."""
        with ThreadPoolExecutor() as pool:  # the drivers build without the GIL
            for source, options in {(case.source, case.options) for case in cases.values()}:
                pool.submit(self._kernel, source, options)
        seconds = {}
        for name, case in cases.items():
            with contextlib.suppress(cl.Error):
                seconds[name] = self._time(case)
        return seconds

    def _time(self, case: Case) -> float:
        kernel = self._kernel(case.source, case.options)
        kernel.set_args(self._in, self._out, np.int32(cases.N), *[self._image] * case.has_image)
        cl.enqueue_fill_buffer(self._queue, self._out, np.zeros(1, "f"), 0, self._out.size)
        launch = partial(cl.enqueue_nd_range_kernel, self._queue, kernel, case.size, case.local)
        return self._on_device(launch)

    def commands(self) -> Times:
        queue, size, empty = self._queue, self._out.size, self._kernel("kernel void k() {}")
        launch = partial(cl.enqueue_nd_range_kernel, queue, empty, (1,), None)
        host, word = np.ones(_BUS_BYTES, np.uint8), np.ones(_SMALL_COPY, np.uint8)
        started, plain = self._on_device(launch), cl.CommandQueue(self._context)

        def launch_and_wait(launches: int) -> float:
            began = now()
            for _ in range(launches):
                cl.enqueue_nd_range_kernel(plain, empty, (1,), None)
            plain.finish()
            return now() - began

        def rate(amount: int, command: Callable[[], cl.Event], overhead: float = 0) -> float:
            return amount / (self._on_device(command) - overhead)

        copy: Callable[..., cl.Event] = partial(cl.enqueue_copy, queue)
        fill = partial(cl.enqueue_fill_buffer, queue, self._out, np.zeros(1, "f"), 0, size)
        one, many = (_median(partial(launch_and_wait, launches)) for launches in (1, _MANY))
        enqueue = max((many - one) / (_MANY - 1) - started, started / 10)
        found = {
            "launch": started,
            "idle_launch": self._on_device(launch, is_idle=True),
            "enqueue": enqueue,
            "wait": max(one - started - enqueue, enqueue),
            "transfer": self._on_device(partial(copy, word, self._out)),
            "upload_rate": rate(_BUS_BYTES, partial(copy, self._out, host)),
            "download_rate": rate(_BUS_BYTES, partial(copy, host, self._out)),
            "copy_rate": rate(size, partial(copy, self._out, self._in), started),
            "fill_rate": rate(size, fill, started),
        }
        return Times(**{name: float(f"{value:.3g}") for name, value in found.items()})

    def _kernel(self, source: str, options: str = "") -> cl.Kernel:
        if (source, options) not in self._kernels:
            program = cl.Program(self._context, source).build(options)
            self._kernels[source, options] = cl.Kernel(program, "k")
        return self._kernels[source, options]

    def _on_device(self, command: Callable[[], cl.Event], is_idle: bool = False) -> float:
        """Usually behind a busy kernel, as the plugin's own launches are."""

        def once() -> float:
            if not is_idle:
                cl.enqueue_nd_range_kernel(self._queue, self._busy, (1,), None)
            event = command()
            self._queue.finish()
            return (event.profile.end - event.profile.start) / 1e9

        return _median(once)


def _median(measure: Callable[[], float]) -> float:
    return statistics.median([measure() for _ in range(_WARM_UP + _ROUNDS)][_WARM_UP:])
