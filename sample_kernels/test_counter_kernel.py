"""Count one kernel's duration with another, where the device has no clock to read."""

from pathlib import Path

import numpy as np
import pyopencl as cl
import pyopencl.array as cla
import pytest


def test_counter_kernel(cl_timer, sized):
    if cl_timer.device.platform.name == "Clover":
        pytest.skip("Clover's compiler aborts the process on any atomic operation")
    steps, bound = sized(cpu=(500_000, 4_000_000), gpu=(100_000, 100_000), simulator=(100, 100))
    queue, program = cl_timer.queue, cl_timer.build(Path(__file__).with_name("counter_kernel.cl"))
    # Two queues: one out-of-order queue may, and on NVIDIA does, run its kernels one by one.
    beside = cl.CommandQueue(cl_timer.context, cl_timer.device, queue.properties)
    compute, count = program.compute, program.count
    compute.set_scalar_arg_dtypes([None, None, np.int32, np.int32])
    count.set_scalar_arg_dtypes([None, None, np.int32])
    flags, counted = cla.zeros(queue, 3, np.int32), cla.zeros(queue, 1, np.int32)
    value = cla.zeros(queue, 1, np.float32)

    def both(steps):
        count(beside, (1,), (1,), flags.data, counted.data, bound)
        beside.flush()
        compute(queue, (1,), (1,), flags.data, value.data, steps, bound)

    def measure(name, steps):
        return cl_timer.measure(
            lambda: both(steps),
            setup=lambda: flags.fill(0),
            counters={"turns": lambda: counted.get()[0]},
            name=name,
        )

    def counts_anything():
        flags.fill(0).finish()
        both(10 * steps)
        for each in (queue, beside):
            each.flush()
        beside.finish()
        return counted.get()[0] > 0

    if not any(counts_anything() for _ in range(3)):
        pytest.skip("this device does not run two kernels together, so one cannot count the other")

    short, long = measure("short", steps), measure("long", 10 * steps)

    assert long.counters["turns"].max > short.counters["turns"].median
