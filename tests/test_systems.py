"""What must work on macOS and Windows, which have the pyopencl recorder alone.

scripts/windows and scripts/opencl-1.2 run these, so they use no shell and little work.
"""

import csv
import json
import os
import re
import subprocess
import sys

import pytest

from pytest_clperf.capture.native import library
from pytest_clperf.opencl.children import child, remove_folder

from harness import SAVE, SLOW, WIDE

elsewhere = pytest.mark.skipif(
    sys.platform == "linux" and library.PATH.exists(), reason="other tests cover this on Linux"
)

KERNEL = """#include "steps.h"
kernel void spin(global float *out) {
    float x = out[0];
    for (int i = 0; i < STEPS; i++) x = x * 0.999f + 1.0f;
    out[0] = x;
}
"""
TESTS = """
@pytest.mark.clperf(max_counts={"launches": 1})
def test_spin(cl_timer):
    here = Path(__file__).parent
    kernel = cl_timer.build(here / "spin.cl", f'-I "{here / "the headers"}"').spin
    out = cl.Buffer(cl_timer.context, cl.mem_flags.READ_WRITE, 4)

    def call():
        cl.enqueue_copy(cl_timer.queue, out, np.zeros(1, np.float32))
        kernel(cl_timer.queue, (1,), (1,), out)

    timing = cl_timer(call)
    assert timing.recorder == "pyopencl" and timing.counts["bytes_to_device"] == 4
    assert timing.kernels["spin"].time.median > 0
    assert os.name != "nt" or "host_cpu_time" in timing.absent
"""
# pyopencl's wheel for macOS is built for OpenCL 1.2, and lacks all of these.
AS_ON_A_MAC = """
import re
import pyopencl as cl, pyopencl.tools
from pytest_clperf.capture.native import library

LATER = re.compile("svm|pipe|sub_group|_timer|il_version|with_il|^clone$|numeric_version", re.I)
classes = [each for each in vars(cl._cl).values() if isinstance(each, type)]
for owner in (cl, cl._cl, cl.tools, *classes):
    for name in filter(LATER.search, list(vars(owner))):
        delattr(owner, name)
cl.get_cl_header_version = cl._cl.get_cl_header_version = lambda: (1, 2)
library.PATH = library.PATH.with_name("absent")
"""


@pytest.fixture
def spinning(project):
    """`spinning(n)` gives the project a kernel of n units of work."""
    project.tests(TESTS, "the tests/test_é.py").write("the tests/spin.cl", KERNEL)
    unit = 200 if project.device["kind"] == "simulator" else 20_000

    def work(factor):
        project.write("the tests/the headers/steps.h", f"#define STEPS {unit * factor}\n")
        return project

    return work


def test_a_call_is_timed_and_saved_with_the_pyopencl_of_a_mac(spinning):
    project = spinning(1)
    project.write("conftest.py", AS_ON_A_MAC)
    project.run(*SAVE).expect(0, passed=1)
    assert project.saved()["test_spin"]["recorder"] == "pyopencl"


@elsewhere
def test_limits_are_checked(spinning):
    spinning(1).run("--cl-max-device-time=10s").expect(0, passed=1)
    spinning(SLOW).run("--cl-max-device-time=1us").expect(1, "1.00 µs", failed=1)


@elsewhere
def test_a_saved_run_gates_and_is_reported(spinning):
    project = spinning(1)
    project.commit()
    project.run("--benchmark-autosave", "--cl-processes=2").expect(0, passed=1)
    [record] = project.saved().values()
    assert record["test"] == "the tests/test_é.py::test_spin"
    spinning(1).run("--cl-baseline=last", WIDE, "-n1").expect(0, passed=1)

    reports = [f"--cl-report=out/report.{ending}" for ending in ("md", "html", "csv")]
    files = "--benchmark-json=new.json", "--junitxml=junit.xml", "--cl-trace=trace.json"
    spinning(SLOW).run("--cl-baseline=last", WIDE, *reports, *files).expect(1, failed=1)
    assert project.verdicts() == {"test_spin": "slower"}
    written = {each.suffix: each.read_text("utf-8-sig") for each in project.path.glob("out/*")}
    assert "→" in written[".md"] and "test_spin" in written[".html"]
    assert [row["verdict"] for row in csv.DictReader(written[".csv"].splitlines())] == ["slower"]
    assert "spin" in str(json.loads((project.path / "trace.json").read_bytes()))

    project.clperf("diff", project.saved_files()[0], "new.json").expect(1, "slower", "→")
    project.clperf("history", "--report=history.html").expect(0, "test_spin")
    assert "test_spin" in (project.path / "history.html").read_text("utf-8")


@elsewhere
def test_another_commit_is_built_and_compared(spinning):
    project = spinning(1)
    project.write("build.py", "import os\nos.close(os.open('built', os.O_CREAT, 0o444))\n")
    project.commit()
    flags = "--cl-against=HEAD", f'--cl-against-setup="{sys.executable}" build.py', WIDE
    project.run(*flags).expect(0, "building", passed=1)
    (project.path / "built").chmod(0o644)
    project.write("build.py", "")
    spinning(SLOW).run(*flags[::2]).expect(1, "slower", failed=1)
    kept = os.environ["CLPERF_CHECKOUT_DIR"]
    assert any("built" in names for _, _, names in os.walk(kept))
    project.clperf("prune", "--checkouts", "--delete").expect(0)
    assert not any("built" in names for _, _, names in os.walk(kept))


@elsewhere
def test_bisect_names_the_commit(spinning):
    commits = [spinning(work).commit() for work in (1, 1, SLOW, SLOW)]
    done = spinning(SLOW).clperf("bisect", commits[0], "--", WIDE).expect(0)
    assert done.raw.splitlines()[-1] == f"first slower commit: {commits[2]}"


@elsewhere
def test_what_needs_the_native_recorder_says_so(spinning):
    project = spinning(1)
    project.tests("def test_plain():\n    pass\n")
    assert "native recorder" in project.clperf("run", "--", sys.executable, "-V").text
    for flag in ("--cl-auto", "--cl-recorder=native", "--cl-target=h100"):
        done = project.run(flag)
        assert done.code == 4 and re.search("native recorder|Linux", done.text), done.raw
        assert "Traceback" not in done.raw


def test_the_descendants_of_a_child_end_with_it():
    sleeper = "import time; print(flush=True); time.sleep(600)"
    parent = f"import subprocess, sys; subprocess.run([sys.executable, '-c', {sleeper!r}])"
    read, write = os.pipe()
    with os.fdopen(read, "rb") as output:
        with child([sys.executable, "-c", parent], stdout=write, stdin=subprocess.DEVNULL):
            os.close(write)
            assert output.readline()
        assert output.read() == b""  # the pipe has no writer left


def test_a_folder_with_read_only_files_is_removed(tmp_path):
    (tmp_path / "tree").mkdir()
    (tmp_path / "tree/object").touch(0o444)
    remove_folder(tmp_path / "tree")
    assert not [*tmp_path.iterdir()]
