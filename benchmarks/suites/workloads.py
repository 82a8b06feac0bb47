"""Compute-bound, memory-bound and multi-kernel workloads.

Their sizes run from the knob `size` to `span` times that. `work` scales the work of all, or of
those whose numbers are in `changed`. The kernels write only a part of the output buffer; the rest
holds whatever the allocator left there.
"""

import json
from pathlib import Path

import numpy as np
import pyopencl as cl
import pytest

KNOBS = json.loads(Path(__file__).with_name("knobs.json").read_text())
KINDS = ("compute", "memory", "multi")
SOURCE = """
kernel void iterate(global float *out, int steps) {
    float x = get_global_id(0) * 1e-6f;
    for (int i = 0; i < steps; i++) x = x * x * 0.25f + 0.5f;
    out[get_global_id(0)] = x;
}
kernel void scale(global float *out, global const float *in) {
    out[get_global_id(0)] = 2 * in[get_global_id(0)];
}
"""


@pytest.fixture(scope="module")
def kernels(cl_context):
    program = cl.Program(cl_context, SOURCE).build()
    iterate = program.iterate
    iterate.set_scalar_arg_dtypes([None, np.int32])
    return iterate, program.scale


@pytest.mark.filterwarnings("ignore::pyopencl.CompilerWarning")
@pytest.mark.parametrize("number", range(KNOBS["count"]), ids=lambda n: f"{KINDS[n % 3]}-{n}")
def test_workload(cl_timer, kernels, number):
    queue, (iterate, scale) = cl_timer.queue, kernels
    on_gpu = cl_timer.device.type & cl.device_type.GPU
    items, steps, floats = (2**18, 8000, 2**25) if on_gpu else (2**11, 400, 2**22)
    size = KNOBS.get("size", 1) * (1 + (KNOBS.get("span", 2) - 1) * (number // 3 % 4) / 3)
    kind = KINDS[number % 3]
    work = KNOBS["work"] if number in KNOBS.get("changed", [number]) else 1
    share = size * work * (0.4 if kind == "multi" else 1)
    steps, streamed = round(steps * share), round(floats * share / 256) * 256
    # The buffers do not depend on `work`: only the kernels' work does.
    length = items if kind == "compute" else round(floats * size * KNOBS.get("room", 1.6)) + 256
    assert kind == "compute" or streamed <= length, "the buffers allow `work` up to 1.6"
    out, source = (cl.Buffer(cl_timer.context, cl.mem_flags.READ_WRITE, 4 * length) for _ in "ab")
    value = np.random.default_rng().uniform(1, 2) if KNOBS.get("unseeded") else 1
    cl.enqueue_fill_buffer(queue, source, np.float32(value), 0, source.size)

    def compute():
        iterate(queue, (items,), (256 if on_gpu else 64,), out, steps)

    def memory():
        scale(queue, (streamed,), (256,), out, source)

    def multi():
        compute()
        memory()
        compute()

    cl_timer({"compute": compute, "memory": memory, "multi": multi}[kind])
