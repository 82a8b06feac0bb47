"""A kernel that spins on %globaltimer has a known duration. Each test prints what it read."""

import json
import time

import numpy as np
import pyopencl as cl
import pytest

# The first measurement of a process pays for start-up, in every tool, and is not counted.
DURATIONS = pytest.mark.parametrize("ns", [50_000, 10_000, 100_000, 1_000_000])
BODY = """{
    WIDE start, now;
    asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(start));
    do asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(now)); while (now - start < ns);
}"""
CUDA = 'extern "C" __global__ void spin(WIDE ns) ' + BODY
pytestmark = pytest.mark.filterwarnings("ignore")


def tell(tool, ns, seconds, wall, median=None):
    row = {"tool": tool, "ns": ns, "read": seconds, "wall": wall, "median": median or seconds}
    print("\nfigures", json.dumps(row))


@pytest.fixture(scope="module")
def opencl_spin(cl_context):
    source = ("kernel void spin(WIDE ns) " + BODY).replace("WIDE", "ulong")
    kernel = cl.Program(cl_context, source).build().spin
    kernel.set_scalar_arg_dtypes([np.uint64])
    return kernel


@pytest.fixture(scope="module")
def cuda_spin():
    import cupy

    kernel = cupy.RawKernel(CUDA.replace("WIDE", "unsigned long long"), "spin")
    kernel.compile()
    return lambda ns: kernel((1,), (1,), (np.uint64(ns),))


@DURATIONS
def test_clperf(cl_timer, opencl_spin, ns):
    began = time.perf_counter()
    timing = cl_timer(opencl_spin, cl_timer.queue, (1,), (1,), ns)
    wall, median = time.perf_counter() - began, timing.device_time.median
    tell("pytest-clperf net_device_time", ns, timing.net_device_time, wall, median)
    tell("pytest-clperf device_time", ns, median, wall)


@DURATIONS
def test_wall_clock(benchmark, cl_queue, opencl_spin, ns):
    began = time.perf_counter()
    benchmark(lambda: opencl_spin(cl_queue, (1,), (1,), ns).wait())
    tell("plain pytest-benchmark", ns, benchmark.stats["median"], time.perf_counter() - began)


@DURATIONS
def test_triton(cuda_spin, ns):
    from triton.testing import do_bench

    began = time.perf_counter()
    milliseconds = do_bench(lambda: cuda_spin(ns), return_mode="median")
    tell("Triton do_bench", ns, milliseconds / 1e3, time.perf_counter() - began)


def test_nvidia(cuda_spin, tmp_path):
    import cupy
    from cuda import bench

    def spin(state):
        ns = state.get_int64("ns")

        def launch(context):
            with cupy.cuda.Stream.from_external(context.get_stream()):
                cuda_spin(ns)

        state.exec(launch)

    durations = DURATIONS.args[1][1:]
    bench.register(spin).add_int64_axis("ns", durations)
    bench.run_all_benchmarks(["nvbench", "--quiet", "--json", str(tmp_path / "out.json")])
    states = json.loads((tmp_path / "out.json").read_text())["benchmarks"][0]["states"]
    for ns, state in zip(durations, states, strict=True):
        read = {s["tag"]: float(s["data"][0]["value"]) for s in state["summaries"] if s.get("data")}
        tell("NVBench cold", ns, read["nv/cold/time/gpu/median"], read["nv/cold/walltime"])
        tell("NVBench batch", ns, read["nv/batch/time/gpu/mean"], read["nv/batch/walltime"])
