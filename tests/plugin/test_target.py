"""`--cl-target` from end to end, for a callable, a whole test and a program."""

import sys

from harness import SAVE

KERNEL = """\
kernel void gather(global const int *in, global int *out) {
    int i = get_global_id(0), sum = 0;
    for (int j = 0; j < 32; j++) sum += in[(i * STRIDE + j * 8192) & 0x3ffff];
    out[i] = sum;
}
"""
LIBRARY = """
from pathlib import Path
import numpy as np, pyopencl as cl

def launcher(queue, size=1 << 18, edit=("", "")):
    source = Path(__file__).with_name("gather.cl").read_text().replace(*edit)
    kernel = cl.Program(queue.context, source).build().gather
    flags, data = cl.mem_flags.COPY_HOST_PTR, np.ones(size, np.int32)
    a, b = (cl.Buffer(queue.context, flags, hostbuf=data) for _ in "ab")
    return lambda: kernel(queue, (size,), (512,), a, b)

if __name__ == "__main__":
    launcher(cl.CommandQueue(cl.create_some_context(False)))().wait()
"""
TESTS = """
from library import launcher

def test_call(cl_timer):
    timing = cl_timer.measure(launcher(cl_timer.queue), rounds=3, max_simulated={"atomics": 0})
    assert timing.kernels["gather"].simulated["memory_bytes"] >= 8 << 18

def test_whole(cl_queue):
    launcher(cl_queue)().wait()
"""
# Under the default limit, noise in the host's time can look like work that moved to the device.
LIMIT = "--cl-max-regression=100%"


def write(project, stride):
    project.write("gather.cl", KERNEL.replace("STRIDE", str(stride)))
    project.write("library.py", LIBRARY)
    return project.tests(TESTS)


def test_the_line_is_named_in_every_report(pocl):
    write(pocl, 1).commit()
    reports = [f"--cl-report=report.{ending}" for ending in ("html", "md", "csv")]
    flags = "--cl-target=nvidia", "--cl-auto", "--cl-against=HEAD", "--junitxml=junit.xml"
    slower = [f"{name} is slower on h100 (simulated): cost +" for name in ("call", "whole")]
    line = "gather.cl:3 uncoalesced load: 32 sectors for each request, was 4"
    write(pocl, 33).run(*flags, *reports).expect(1, *slower, line, failed=2)
    for name in ("junit.xml", "report.html", "report.md", "report.csv"):
        assert "gather.cl:3" in (pocl.path / name).read_text(encoding="utf-8")
    assert "in[(i * 1 +" in (pocl.path / "report.html").read_text(encoding="utf-8")


def test_unchanged_launches_are_simulated_only_where_their_numbers_are_read(pocl):
    write(pocl, 1).write("ours.toml", 'like = "h100"')
    pocl.commit()
    pocl.write("ours.toml", 'like = "h100"\n[times]\nwait = 1.0')
    flags = "--cl-target=ours.toml", "--cl-auto", "--cl-against=HEAD", "--benchmark-json=run.json"
    pocl.run(*flags, "--cl-max-regression=simulated:total=0%").expect(0, "2 ok", "not simulated")
    read, unread = pocl.saved(pocl.path / "run.json").values()
    assert (read["target"], round(read["simulated_total"])) == ("ours", 1) and read["simulator"]
    assert (unread["simulations"], unread["comparison"]["code"]) == ({}, "same-launches")


def test_a_program_is_explained_saved_and_gated(pocl):
    def run(*flags):
        return pocl.clperf("run", "--cl-target=h100", *flags, "--", sys.executable, "library.py")

    write(pocl, 1)
    run(*SAVE).expect(0, "gather on h100 (simulated): an estimated", "gather.cl:3")
    (saved,) = pocl.saved().values()
    assert saved["kernels"]["gather"]["simulated"]["coalescing"] == 1
    write(pocl, 33)
    run("--cl-baseline=last", LIMIT, *SAVE).expect(1, "slower on h100 (simulated)")
    diff = pocl.clperf("diff", "1", "2", LIMIT.replace("cl-", ""))
    diff.expect(1, "slower on h100 (simulated)", "gather.cl:3")


def test_two_callables_are_compared_for_the_target(pocl):
    write(pocl, 1).tests("""
        import library

        def test_two(cl_timer):
            plain = library.launcher(cl_timer.queue)
            strided = library.launcher(cl_timer.queue, edit=("i * 1", "i * 33"))
            cl_timer.compare(strided, plain, max_ratio=1.1, rounds=2)
    """)
    pocl.run("--cl-target=nvidia").expect(1, "max_ratio: the candidate takes an estimated")


def test_an_unknown_gpu_or_a_missing_tool_is_refused_before_any_test(pocl):
    pocl.tests().run("--cl-target=voodoo").expect(4, "'voodoo' is not a GPU", "h100")
    pocl.hooks("from pytest_clperf.simulate import tools; tools.clang = lambda: None")
    pocl.run("--cl-target=amd").expect(4, "--cl-target needs the simulator", "install")
