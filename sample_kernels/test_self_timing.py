"""A kernel that reads a clock itself, and hands the ticks back as a counter."""

from pathlib import Path

import numpy as np
import pyopencl.array as cla
import pytest


def test_self_timing(cl_timer):
    if not cl_timer.has_kernel_clock:
        pytest.skip("this device has no clock that a kernel can read")
    queue = cl_timer.queue
    chain = cl_timer.build(Path(__file__).with_name("self_timing.cl")).timed_chain
    chain.set_scalar_arg_dtypes([None, None, np.int32])
    value, ticks = cla.zeros(queue, 1, np.float32), cla.zeros(queue, 1, np.uint64)

    def measure(name, steps):
        return cl_timer.measure(
            lambda: chain(queue, (1,), (1,), value.data, ticks.data, steps),
            counters={"ticks": lambda: ticks.get()[0]},
            name=name,
            primed=False,  # so that the ticks and the event are of the same launch
        )

    def ticks_per_second(timing):
        """On a busy machine, an event also holds the wait for a core, which lowers the rate."""
        return np.max(np.divide(timing.counters["ticks"].samples, timing.device_time.samples))

    # Ticks are not seconds. But if they keep time with the events, both runs give one rate.
    long, short = measure("long", 6_000_000), measure("short", 1_500_000)
    assert ticks_per_second(short) == pytest.approx(ticks_per_second(long), rel=0.05)
