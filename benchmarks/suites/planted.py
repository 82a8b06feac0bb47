"""Regressions of the kinds that bug trackers hold, each with a harmless twin.

The knob `version` is `base`, `regressed` or `twin`. The knob `subject` says how each case is timed:
as a `callable`, a `program` or a whole `test`, or by the `peer`, pytest-benchmark.
"""

import json
import sys
import time
from pathlib import Path

import numpy as np
import pyopencl as cl

KNOBS = json.loads(Path(__file__).with_name("knobs.json").read_text())
ITEMS, FLOATS = 2**12, 2**20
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


def pick(base, regressed, twin):
    return {"base": base, "regressed": regressed, "twin": twin}[KNOBS["version"]]


class Library:
    def __init__(self, queue):
        self.queue, self.host = queue, np.ones(FLOATS, np.float32)
        self.program = self.build()
        self.kernel, self.scaler = self.made(self.program), cl.Kernel(self.program, "scale")
        self.x, self.y = self.buffer(), self.buffer()
        self.upload()

    def build(self, source=SOURCE, options=""):
        return cl.Program(self.queue.context, source).build(options)

    def made(self, program):
        kernel = cl.Kernel(program, "iterate")
        kernel.set_scalar_arg_dtypes([None, np.int32])
        return kernel

    def buffer(self, floats=FLOATS):
        return cl.Buffer(self.queue.context, cl.mem_flags.READ_WRITE, 4 * floats)

    def iterate(self, kernel=None, steps=100, items=ITEMS):
        return (kernel or self.kernel)(self.queue, (items,), (64,), self.y, steps)

    def scale(self, out=None, floats=FLOATS, local=256):
        self.scaler(self.queue, (floats,), (local,), out or self.y, self.x)

    def upload(self, floats=FLOATS):
        cl.enqueue_copy(self.queue, self.x, self.host[:floats], is_blocking=False)

    def download(self, floats=FLOATS):
        cl.enqueue_copy(self.queue, self.host[:floats], self.y)


BUILT = {}


def rebuild(lib):
    def cached():
        if (context := lib.queue.context) not in BUILT:
            BUILT[context] = lib.made(lib.build())
        return BUILT[context]

    kernel = pick(lambda: lib.kernel, lambda: lib.made(lib.build()), cached)
    return lambda: lib.iterate(kernel())


def kernel_object(lib):
    by_name = {"iterate": lib.kernel}
    kernel = pick(lambda: lib.kernel, lambda: lib.made(lib.program), lambda: by_name["iterate"])
    return lambda: lib.iterate(kernel())


def lost_pool(lib):
    roomy = lib.buffer(2 * FLOATS)
    out = pick(lambda: lib.y, lambda: lib.buffer(16 * FLOATS), lambda: roomy)
    return lambda: lib.scale(out())


def uploads(lib):
    times, floats = pick((1, 2**18), (20, 2**18), (1, 2**17))
    return lambda: ([lib.upload(floats) for _ in range(times)], lib.iterate())


def read_back(lib):
    return lambda: (lib.iterate(), lib.download(pick(ITEMS, FLOATS, 1)))


def device_copy(lib):
    def call():
        lib.iterate()
        for _ in range(pick(1, 4, 0)):
            cl.enqueue_copy(lib.queue, lib.x, lib.y)

    return call


def waits(lib):
    after_each = pick(lambda: None, lib.queue.finish, lib.queue.flush)
    return lambda: [(lib.iterate(steps=4), after_each()) for _ in range(30)]


def host_fallback(lib):
    def on_host():
        lib.download(ITEMS)
        for _ in range(1000):
            np.sqrt(lib.host[:ITEMS], out=lib.host[:ITEMS])
        lib.upload(ITEMS)

    stage = pick(lambda: lib.iterate(steps=200), on_host, lambda: lib.iterate(steps=150))
    return lambda: (lib.iterate(), stage())


def code(lib):
    edit = pick(("", ""), ("x * x", "x * sqrt(x)"), ("float x =", "/* the seed */ float x ="))
    kernel = lib.made(lib.build(SOURCE.replace(*edit)))
    return lambda: lib.iterate(kernel)


def build_options(lib):
    kernel = lib.made(lib.build(options=pick("", "-cl-opt-disable", "-DUNUSED=1")))
    return lambda: lib.iterate(kernel)


def local_size(lib):
    return lambda: lib.scale(local=pick(256, 1, 512))


def global_size(lib):
    return lambda: lib.iterate(items=pick(ITEMS, 2 * ITEMS, ITEMS // 2))


def launches(lib):
    parts, steps = pick((1, 100), (64, 100), (2, 80))
    return lambda: [lib.iterate(steps=steps, items=ITEMS // parts) for _ in range(parts)]


def host_work(lib):
    check = pick(lambda: None, lambda: time.sleep(0.005), lambda: isinstance(lib.x, cl.Buffer))
    return lambda: (check(), lib.iterate())


def host_time(lib):
    seconds = pick(0.010, 0.015, 0.010)

    def call():
        until = time.perf_counter() + seconds
        while time.perf_counter() < until:
            pass
        lib.iterate()

    return call


def oversleep(lib):
    def call():
        event = lib.iterate()
        lib.queue.flush()
        while (pause := pick(1e-4, 1e-2, 0)) and event.command_execution_status > 0:
            time.sleep(pause)

    return call


def to_device(lib):
    def on_host():
        for _ in range(20):
            np.sqrt(lib.host, out=lib.host)

    stage = pick(on_host, on_host, lambda: lib.iterate(steps=200))
    return lambda: (lib.iterate(), stage())


def batches(lib):
    parts = pick(16, 16, 2)
    return lambda: [lib.iterate(items=4 * ITEMS // parts) for _ in range(parts)]


# How often a program or a whole test makes the call, so that it does more than start up.
CASES = {
    **dict.fromkeys((kernel_object, waits), 1000),
    **dict.fromkeys((uploads, read_back, device_copy, host_fallback), 200),
    **dict.fromkeys((code, build_options, local_size, global_size, launches), 200),
    **dict.fromkeys((batches, host_time, host_work), 200),
    to_device: 60,
    **dict.fromkeys((rebuild, lost_pool, oversleep), 30),
}


def repeat(call, queue, times):
    for _ in range(times):
        call()
        queue.finish()


if __name__ == "__main__":
    queue = cl.CommandQueue(cl.create_some_context(interactive=False))
    case = globals()[sys.argv[1]]
    repeat(case(Library(queue)), queue, CASES[case])
    sys.exit()

import pytest  # noqa: E402 - a program does without

pytestmark = pytest.mark.filterwarnings("ignore::pyopencl.CompilerWarning")


@pytest.fixture(params=CASES)
def case(request):
    return request.param


@pytest.fixture
def call(case, cl_queue):
    return case(Library(cl_queue))


def as_callable(cl_timer, call):
    cl_timer(call)


def as_program(cl_timer, case):
    cl_timer.run([sys.executable, __file__, case.__name__])


def as_test(cl_queue, case, call):
    repeat(call, cl_queue, CASES[case] // 10)


def as_peer(benchmark, cl_queue, call):
    benchmark(repeat, call, cl_queue, 1)


test_planted = globals()[f"as_{KNOBS['subject']}"]
