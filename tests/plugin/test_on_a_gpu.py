"""What only a real GPU shows."""

import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from pytest_clperf.simulate import targets, tools

from harness import SAVE, SPIN

UPLOAD = """
def test_upload(cl_timer):
    queue, size = cl_timer.queue, 2**26
    flags = cl.mem_flags.READ_WRITE
    target = cl.Buffer(cl_timer.context, flags, size)
    pinned = cl.Buffer(cl_timer.context, flags | cl.mem_flags.ALLOC_HOST_PTR, size)
    source, _ = cl.enqueue_map_buffer(queue, pinned, cl.map_flags.WRITE, 0, size, np.uint8)
    source[:] = 1
    if Path(__file__).with_name("work.txt").read_text() != "1":
        source = source.copy()
    cl_timer(cl.enqueue_copy, queue, target, source, is_blocking=False)
"""
GATHER = """
def test_gather(cl_timer):
    kernel = cl_timer.build(Path(__file__).with_name("gather.cl").read_text()).gather
    a, b = (cl.Buffer(cl_timer.context, cl.mem_flags.READ_WRITE, 2**27) for _ in "ab")
    cl_timer(kernel, cl_timer.queue, (2**22,), (256,), a, b)
"""
KERNEL = """kernel void gather(global const int *in, global int *out) {
    out[get_global_id(0)] = in[%d * get_global_id(0)];
}"""
NEIGHBOUR = f"""
import numpy as np, pyopencl as cl
(device, *_) = (d for p in cl.get_platforms() for d in p.get_devices() if d.type & 4)
queue = cl.CommandQueue(cl.Context([device]))
spin = cl.Program(queue.context, {SPIN!r}).build().spin
out = cl.Buffer(queue.context, cl.mem_flags.READ_WRITE, 2**22)
print(flush=True)
while True:
    spin(queue, (2**20,), None, out, np.int32(20_000)).wait()
"""


@pytest.fixture
def gpu(project, machine_devices):
    if not (slugs := [each["slug"] for each in machine_devices if each["kind"] == "gpu"]):
        pytest.skip("needs a GPU")
    project.slug = slugs[0]
    project.ini()
    return project


def test_the_samples_pass(gpu):
    shutil.copytree(Path(__file__).parents[2] / "sample_kernels", gpu.path / "samples")
    assert gpu.run("samples").expect(0).counts["passed"] >= 9


def test_the_simulator_names_the_line_of_a_slower_kernel_with_no_flag(gpu):
    if why := tools.missing(targets.find_target("h100")):
        pytest.skip(why)
    gpu.write("gather.cl", KERNEL % 1)
    gpu.tests(GATHER).commit()
    gpu.write("gather.cl", KERNEL % 8)
    gpu.run("--cl-against=HEAD").expect(1, "test_gather is slower", "gather.cl:2 uncoalesced load")


def test_an_upload_that_lost_its_pinned_memory_is_slower(gpu):
    gpu.tests(UPLOAD).commit()
    gpu.work(2).run("--cl-against=HEAD").expect(1, "test_upload is slower")


def test_a_kernel_without_local_memory_holds_a_limit_of_none(gpu):
    gpu.tests("def test_k(cl_timer, spin):\n    cl_timer.measure(spin, max_local_memory='0B')\n")
    gpu.run().expect(0, passed=1)


def test_waiting_for_another_process_fails_no_short_call(gpu):
    gpu.tests(
        """
        @pytest.mark.parametrize("launches", [1, 2, 4, 8])
        def test_short(cl_timer, spin, launches):
            cl_timer(lambda: [spin(0) for _ in range(launches)])
        """
    )
    gpu.run(*SAVE).expect(0)
    with subprocess.Popen([sys.executable, "-c", NEIGHBOUR], stdout=subprocess.PIPE) as other:
        try:
            assert other.stdout.readline()
            gpu.run("--cl-baseline=last").expect(0, passed=4)
        finally:
            other.kill()
