"""A loop of pyopencl launches, whose gaps under load must not be taken for unseen work."""

import json

import numpy as np
import pyopencl as cl
import pytest


@pytest.mark.parametrize("number", range(5))
def test_loop(cl_timer, number):
    kernel = cl_timer.build("kernel void k(global float *x) { x[get_global_id(0)] = 1; }").k
    x = cl.Buffer(cl_timer.context, cl.mem_flags.READ_WRITE, np.float32().nbytes * 256)

    def loop():
        for _ in range(300):
            kernel(cl_timer.queue, (256,), None, x)

    timing = cl_timer.measure(loop, max_launches=300)
    print("figures", json.dumps({"capture": timing.capture}))
