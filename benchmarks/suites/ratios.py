"""`compare()` on two callables that do the same work, whose true ratio is 1."""

import json
from pathlib import Path

import numpy as np
import pyopencl as cl
import pytest

KNOBS = json.loads(Path(__file__).with_name("knobs.json").read_text())
SOURCE = """
kernel void iterate(global float *out, int steps) {
    float x = get_global_id(0) * 1e-6f;
    for (int i = 0; i < steps; i++) x = x * x * 0.25f + 0.5f;
    out[get_global_id(0)] = x;
}
"""


@pytest.mark.parametrize("rounds", KNOBS["rounds"])
def test_ratio(cl_timer, rounds):
    kernel = cl_timer.build(SOURCE).iterate
    kernel.set_scalar_arg_dtypes([None, np.int32])
    out = cl.Buffer(cl_timer.context, cl.mem_flags.READ_WRITE, 4 * 2**11)

    def call():
        kernel(cl_timer.queue, (2**11,), (64,), out, 100)

    for _ in range(KNOBS["trials"]):
        found = cl_timer.compare(call, call, rounds=rounds)
        print("figures", json.dumps({"rounds": rounds, "low": found.low, "high": found.high}))
