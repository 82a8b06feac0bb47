"""C code with its own context and queue, timed as a library and as a whole program."""

import ctypes
import math
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

STEPS = 8
SHARE = pytest.approx(math.comb(2 * STEPS, STEPS) / 4**STEPS, abs=1e-5)

pytestmark = pytest.mark.skipif(
    sys.platform != "linux" or not shutil.which("cc"), reason="needs Linux and a C compiler"
)


@pytest.fixture
def cells(sized):
    return sized(cpu=2**18, gpu=2**24, simulator=2**6)


def compile_heat(target, *flags):
    """Links with the loader that pyopencl uses, which needs no development package."""
    mapped = (
        line.split(maxsplit=5)[-1] for line in Path("/proc/self/maps").read_text().splitlines()
    )
    loader = next(Path(path) for path in mapped if "/libOpenCL" in path)
    source = Path(__file__).with_name("heat") / "heat.c"
    command = ["cc", "-O2", *flags, source, loader, f"-Wl,-rpath,{loader.parent}", "-o", target]
    subprocess.run(command, check=True)
    return target


@pytest.mark.clperf(max_counts={"builds": 0, "allocations": 0})
def test_heat_library(cl_timer, cells, tmp_path):
    heat = ctypes.CDLL(str(compile_heat(tmp_path / "libheat.so", "-shared", "-fPIC")))
    assert heat.heat_open(ctypes.c_void_p(cl_timer.device.int_ptr), ctypes.c_size_t(cells)) == 0
    share = ctypes.c_float()

    timing = cl_timer(heat.heat_solve, STEPS, ctypes.byref(share))

    assert (timing.result, share.value) == (0, SHARE)
    assert timing.counts["launches"] == 1 + STEPS


def test_heat_program(cl_timer, cells, tmp_path):
    heat = compile_heat(tmp_path / "heat")

    timing = cl_timer.run([heat, str(cells), str(STEPS)], max_counts={"builds": 1})

    assert float(timing.result.stdout) == SHARE
    assert timing.counts["launches"] == 1 + STEPS
