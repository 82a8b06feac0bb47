"""What code learns of the device, beside what an H100 told."""

import importlib.util
import json
import sys
from pathlib import Path

import pyopencl as cl
import pytest

from pytest_clperf.capture import native
from pytest_clperf.capture.native.program import record_program
from pytest_clperf.opencl import devices
from pytest_clperf.opencl.answers import answer
from pytest_clperf.simulate import tools

DATA = Path(__file__).parents[1] / "data"
TRIALS = json.loads((DATA / "h100_trials.json").read_text())
MEMORY_SIZES, POINTERS = {0x1010: 1 << 30, 0x101F: 4 << 30}, (0x1031, 0x1042)
DIFFERENT = {
    # The card accepts these when they are made.
    "a buffer of 107374182400": -4,
    "a buffer of 1073741824000": -4,
    "an image of (32769, 2)": -40,
    "an image of (2, 32769)": -40,
    "an image of (2, 2, 16385)": -40,
    "an image of (16385, 2, 2)": -40,
    "a rare format": -10,
    # A CPU's runtime has its own alignment.
    "a sub-buffer at 4": -13,
    # Projects write these, for other versions of the driver.
    "-cl-nv-maxrregcount 32": 0,
    "-cl-nv-opt-level 2": 0,
    # It is refused at its launch.
    "a missing function": 0,
}


def test_every_query_is_answered_as_on_the_card(gpu):
    recorded = json.loads((DATA / "h100_answers.json").read_text())
    recorded["device"] |= {
        f"{n:#06x}": v.to_bytes(8, "little").hex() for n, v in MEMORY_SIZES.items()
    }
    asked = {
        "platform": (gpu.device.platform, range(0x900, 0x908)),
        "device": (gpu.device, {*range(0x1000, 0x1080), *range(0x4000, 0x4010)} - {*POINTERS}),
    }
    for table, (subject, numbers) in asked.items():
        told = {f"{number:#06x}": answer(subject, number) for number in numbers}
        assert {n: data.hex() for n, data in told.items() if data is not None} == recorded[table]


def test_only_the_target_is_seen_and_the_plugin_still_sees_the_real_device(cpu, meet):
    before = devices.discover()
    meet("amd")
    (platform,) = cl.get_platforms()
    assert (platform.get_devices(), platform.get_devices(cl.device_type.CPU)) == ([cpu], [])
    assert cl.Context(dev_type=cl.device_type.GPU).devices[0].name == "gfx1030"
    assert devices.discover() == before
    native.step_down()
    assert cpu.name.strip() == before[cpu].info.name


@pytest.mark.parametrize("kind", TRIALS)
def test_a_program_is_answered_and_refused_as_on_the_card(gpu, kind):
    if kind == "registers" and not tools.ptxas():
        pytest.skip("needs ptxas")
    command = [sys.executable, str(Path(__file__).with_name("trials.py")), kind]
    result = record_program(command, device=gpu.device).result
    assert result.returncode == 0, result.stderr
    expected = {name: DIFFERENT.get(name, outcome) for name, outcome in TRIALS[kind].items()}
    assert json.loads(result.stdout)[kind] == expected
    limits = {"sizes": "1 to 1,024 work-items", "registers": "64 registers", "memory": "49,152"}
    assert limits.get(kind, "") in result.stderr


def test_a_library_that_looks_as_it_is_imported_meets_a_target_of_the_users_own(project, cpu):
    project.write("ours.toml", 'like = "h100"\n[device]\nname = "Ours"')
    project.write(
        "conftest.py",
        """
        import ctypes, os, sys
        assert "pyopencl" not in sys.modules
        loader, gpu = ctypes.CDLL("libOpenCL.so.1"), ctypes.c_uint64(4)
        platform, device = ctypes.c_void_p(), ctypes.c_void_p()
        assert loader.clGetPlatformIDs(1, ctypes.byref(platform), None) == 0
        assert loader.clGetDeviceIDs(platform, gpu, 1, ctypes.byref(device), None) == 0
        """,
    )
    project.tests("""
        def test_it(cl_timer):
            assert cl_timer.device.name == "Ours"
            k = cl_timer.build("kernel void k(global int *x) { *x = __NV_CL_C_VERSION; }").k
            cl_timer(k, cl_timer.queue, (1,), None, cl.Buffer(cl_timer.context, 1, 4))
    """)
    project.run("--cl-target=ours.toml", "--benchmark-autosave", "--cl-processes=1").expect(0)
    (saved,) = project.saved().values()
    assert saved["device"]["name"] == project.device["name"] and saved["kernels"]["k"]["simulated"]


@pytest.mark.skipif(not importlib.util.find_spec("cv2"), reason="needs OpenCV")
def test_opencv_meets_the_target_though_its_cache_is_warm(project, cpu, monkeypatch, tmp_path):
    monkeypatch.setenv("OPENCV_OPENCL_DEVICE", ":ALL:")
    monkeypatch.setenv("OPENCV_OPENCL_CACHE_DIR", str(tmp_path))
    project.tests("""
        import cv2
        def work(): cv2.threshold(cv2.UMat(np.zeros((64, 64), np.uint8)), 1, 9, 0), cv2.ocl.finish()
        def test_it(cl_timer): cl_timer(work)
    """)
    project.command(sys.executable, "-c", "import test_it; test_it.work()").expect(0)
    assert (cached := sorted(tmp_path.rglob("*.bin")))
    project.run("--cl-target=h100", "--benchmark-autosave", "--cl-processes=1").expect(0)
    assert project.saved()["test_it"]["kernels"]["threshold"]["simulated"]
    assert sorted(tmp_path.rglob("*.bin")) == cached
