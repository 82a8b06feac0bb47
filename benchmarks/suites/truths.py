"""Readings beside an independent truth. A test whose library or device is missing is skipped."""

import json
import statistics

import numpy as np
import pyopencl as cl
import pyopencl.array as cla
import pytest

TURNS = 15
SPIN = """kernel void spin(ulong ns) {
    ulong start, now;
    asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(start));
    do asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(now)); while (now - start < ns);
}"""
CHAIN = """#include <clperf_clock.h>
kernel void chain(volatile global float *x, global ulong *ticks, int steps) {
    ulong start = clperf_clock();
    float v = *x;
    for (int i = 0; i < steps; i++) v = v * 0.999f + 1;
    *x = v;
    *ticks = clperf_clock() - start;
}"""


def tell(what, figure):
    print("\nfigures", json.dumps({"what": what, "figure": figure}))


@pytest.fixture
def nvidia(cl_device):
    if "NVIDIA" not in cl_device.platform.name:
        pytest.skip("needs an NVIDIA GPU")


def back_to_back(queue, call):
    """The call's device time without the host: all of it is enqueued before any of it may run."""
    times = []
    for _ in range(20):
        gate = cl.UserEvent(queue.context)
        cl.enqueue_barrier(queue, wait_for=[gate])
        before = cl.enqueue_marker(queue)
        call()
        after = cl.enqueue_marker(queue)
        gate.set_status(cl.command_execution_status.COMPLETE)
        queue.finish()
        times.append((after.profile.start - before.profile.end) / 1e9)
    return statistics.median(times)


@pytest.mark.parametrize("routine", ["pyclblast dot", "pyclblast gemm", "pyvkfft fft"])
def test_native(cl_timer, routine):
    queue, library = cl_timer.queue, pytest.importorskip(routine.split()[0])
    if routine.endswith("dot"):
        x, out = cla.zeros(queue, 2**21, np.float32) + 1, cla.zeros(queue, (1, 1), np.float32)
        function, arguments = library.dot, (queue, x.size, x, x, out)
    elif routine.endswith("gemm"):
        a, c = (cla.zeros(queue, (256, 256), np.float32) + 1 for _ in range(2))
        function, arguments = library.gemm, (queue, 256, 256, 256, a, a, c, 256, 256, 256)
    else:
        from pyvkfft.opencl import VkFFTApp

        x = cla.zeros(queue, (512, 512), np.complex64)
        function, arguments = VkFFTApp(x.shape, x.dtype, queue).fft, (x,)
    ratios = []
    for _ in range(TURNS):
        timing = cl_timer(function, *arguments)
        truth = back_to_back(queue, lambda: function(*arguments))
        ratios.append(timing.device_time.median / truth)
    how = f"{truth * 1e3:.1f} ms, {timing.capture}"
    tell(
        f"{routine}, over its time with the queue held", f"{statistics.median(ratios):.3f} ({how})"
    )


@pytest.mark.parametrize("queues", [2, 1])
def test_overlap(cl_timer, nvidia, queues):
    spin, first = cl_timer.build(SPIN).spin, cl_timer.queue
    second = cl.CommandQueue(first.context, properties=first.properties) if queues == 2 else first
    spin.set_scalar_arg_dtypes([np.uint64])
    t = cl_timer(lambda: [spin(queue, (1,), (1,), 1_000_000) for queue in (first, second)])
    summed, united = t.kernel_time.median * 1e3, t.device_time.median * 1e3
    times = f"kernel_time {summed:.3f} ms, device_time {united:.3f} ms"
    tell(f"two 1 ms kernels on {queues} queue(s)", f"{times}, overlap {t.overlap:.2f}")


def copy_of(cl_timer, size):
    out, source = (cla.zeros(cl_timer.queue, size // 4, np.float32) + 1 for _ in range(2))
    return lambda: cl.enqueue_copy(cl_timer.queue, out.data, source.data)


def test_cold(cl_timer):
    copy = copy_of(cl_timer, 8 * 2**20)
    warm, cold = (cl_timer.measure(copy, cache=c).device_time.median for c in ("warm", "cold"))
    tell(
        "an 8 MB copy, cold over warm",
        f"{cold / warm:.2f} ({cold * 1e6:.1f} µs, {warm * 1e6:.1f} µs)",
    )


def test_bandwidth(cl_timer, nvidia):
    cupy, size = pytest.importorskip("cupy"), 2**30
    from cupyx.profiler import benchmark

    timing = cl_timer.measure(copy_of(cl_timer, size), bytes=2 * size)
    out, source = cupy.ones(size // 4, "f"), cupy.ones(size // 4, "f")
    times = benchmark(lambda: out.data.copy_from_device_async(source.data, size), n_repeat=50)
    theirs = 2 * size / np.median(times.gpu_times)
    rates = f"{timing.bandwidth / 1e12:.2f} TB/s, {timing.bandwidth_share:.0%} of the measured peak"
    tell("a 1 GB copy's bandwidth, over CuPy's", f"{timing.bandwidth / theirs:.3f} ({rates})")


def test_self_timing(cl_timer):
    queue, chain = cl_timer.queue, cl_timer.build(CHAIN).chain
    x, ticks = cla.zeros(queue, 1, np.float32), cla.zeros(queue, 1, np.uint64)

    def rate(steps):
        timing = cl_timer.measure(
            lambda: chain(queue, (1,), (1,), x.data, ticks.data, np.int32(steps)),
            counters={"ticks": lambda: ticks.get()[0]},
        )
        return np.median(np.divide(timing.counters["ticks"].samples, timing.device_time.samples))

    ticks_per_second = rate(50_000_000)
    ratio = rate(1_000_000) / ticks_per_second
    tell(
        "a kernel's own clock over its event", f"{ratio:.3f} (at {ticks_per_second / 1e9:.3f} GHz)"
    )
