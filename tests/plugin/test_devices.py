import json
import re

import pytest

from harness import ONE_TEST


def test_a_run_with_no_opencl_test_pays_and_prints_nothing(project, monkeypatch):
    monkeypatch.setenv("PYTEST_DISABLE_PLUGIN_AUTOLOAD", "1")  # other plugins may import numpy
    project.write("conftest.py", "")
    project.write(
        "test_plain.py",
        """
        import sys, pytest
        @pytest.fixture
        def cl_device():
            return "a project's own fixture"
        def test_plain(cl_device, request):
            assert request.node.name == "test_plain"
            assert not {"numpy", "pyopencl", "scipy", "filelock"} & set(sys.modules)
        """,
    )
    found = project.run("-q", "-pbenchmark", "-pclperf").expect(0, passed=1)
    assert "clperf" not in found.text


def test_pytest_does_not_compile_the_installed_package_again(project):
    project.hooks("pytest.register_assert_rewrite('pytest_clperf.measure')")  # as for a wheel
    project.tests(
        """
        import inspect
        def test_k(cl_timer):
            assert "@pytest_ar" in globals()
            assert "@pytest_ar" not in vars(inspect.getmodule(cl_timer))
        """
    )
    project.run().expect(0, passed=1)


def test_each_device_gets_the_test_and_its_own_fixtures(pocl, monkeypatch):
    monkeypatch.setenv("POCL_DEVICES", "basic pthread pthread")
    pocl.tests(
        """
        @pytest.fixture(scope="module")
        def shared(cl_queue):
            return cl_queue
        @pytest.mark.parametrize("n", [1])
        def test_k(cl_timer, cl_device, cl_context, shared, n):
            assert cl_timer.device is cl_device and cl_timer.context is cl_context
            assert cl_timer.queue is shared and shared.device == cl_device
            assert shared.properties & cl.command_queue_properties.PROFILING_ENABLE
        """
    )
    ids = re.findall(r"test_k\[(.*)-1\] PASSED", pocl.run("-v", "--cl-device=POCL").expect(0).raw)
    listed = json.loads(pocl.clperf("devices", "--json").expect(0).raw)
    assert ids == [device["slug"] for device in listed if device["slug"].startswith("pocl")]
    assert {pocl.slug, f"{pocl.slug}-2", pocl.slug.replace("cpu", "basic", 1)} <= set(ids)


def test_the_flag_comes_before_pyopencls_variables_and_those_before_the_ini(project, monkeypatch):
    project.tests().ini("cl_device = from-the-ini", device=False)
    project.run().expect(4, "ini key cl_device: 'from-the-ini' matches no device", project.slug)
    for variable in ("PYOPENCL_CTX", "PYOPENCL_TEST"):
        monkeypatch.setenv(variable, "nothing")
        project.run().expect(4, f"{variable}: 'nothing'")
    project.run(f"--cl-device={project.device['index']}").expect(0, passed=1)


def test_without_a_runtime_tests_skip_unless_something_was_asked_for(project):
    project.tests().ini(device=False)
    project.hooks("cl.get_platforms = lambda: []")
    project.run().expect(0, "no OpenCL device was found", "pocl", skipped=1)
    project.run("--cl-strict").expect(1, "--cl-strict")
    project.run("--cl-device=gpu").expect(4, "no OpenCL device was found")
    project.commit()
    project.run("--cl-against=HEAD").expect(1, "nothing was compared")


def test_hooks(project):
    project.tests(ONE_TEST + "    assert cl_timer.context is pytest.made\n")
    project.hooks(
        """
        def pytest_clperf_modify_devices(config, devices):
            print("offered", len(devices))
        def pytest_clperf_make_context(config, device):
            pytest.made = cl.Context([device])
            return pytest.made
        def pytest_clperf_measured(item, timing, verdict):
            print("measured", item.originalname, timing.launches, verdict)
        """
    )
    project.run("-s", "--benchmark-autosave").expect(0, "offered 1", "measured test_k 1 None")
    found = project.run("-s", "--cl-max-regression=900%").expect(0)
    assert re.findall(r"measured test_k 1 (\w+)", found.text) in (["ok"], ["inconclusive"])
    project.hooks("def pytest_clperf_modify_devices(devices): devices.clear()")
    project.run().expect(0, "pytest_clperf_modify_devices", skipped=1)


@pytest.mark.parametrize(
    ("sabotage", "headline", "reason"),
    [
        ("cl.Device.compiler_available = False", "device_time", "has no compiler"),
        (
            "class Refusing(cl.CommandQueue):\n"
            "    def __init__(self, context, device=None, properties=None):\n"
            "        if properties: raise cl.LogicError('INVALID_QUEUE_PROPERTIES')\n"
            "        super().__init__(context, device)\n"
            "cl.CommandQueue = Refusing",
            "host_time",
            "no profiling",
        ),
    ],
    ids=["no compiler", "profiling refused"],
)
def test_a_limited_device_gives_what_it_can(project, sabotage, headline, reason):
    project.tests(
        """
        def test_make(cl_timer):
            program = cl_timer.build("kernel void k(global int *x) { *x = 1; }")
            Path("k.bin").write_bytes(program.binaries[0])
        def test_k(cl_timer):
            kernel, x = cl_timer.build(Path("k.bin")).k, cl.Buffer(cl_timer.context, 1, 4)
            call = lambda: kernel(cl_timer.queue, (1,), None, x)
            assert cl_timer.measure(call, cache="cold", bytes=4, rounds=3).net_device_time is None
        """
    )
    project.run("-k", "test_make").expect(0)
    project.hooks(sabotage)
    flags = ("--benchmark-autosave", "--cl-processes=2", "--cl-recorder=pyopencl")
    project.run("-k", "test_k", *flags).expect(0, passed=1)
    saved = project.saved()["test_k"]
    assert saved["headline"] == headline
    assert reason in saved["absent"]["net_device_time"]


def test_a_queue_made_on_import_is_timed_and_the_modules_variables_count(pocl):
    pocl.write(
        "test_it.py",
        """
        import os
        os.environ["POCL_DEVICES"] = "basic"
        import numpy as np, pyopencl as cl
        platform = next(each for each in cl.get_platforms() if "Portable" in each.name)
        queue = cl.CommandQueue(cl.Context(platform.get_devices()))
        out = cl.Buffer(queue.context, cl.mem_flags.READ_WRITE, 2**16)

        def test_k(cl_timer):
            assert cl_timer.device.name.startswith(("basic", "cpu-minimal"))
            timing = cl_timer(cl.enqueue_copy, queue, out, np.ones(2**16, np.uint8))
            assert timing.device_time and queue.properties == 0
        """,
    )
    pocl.run("--cl-device=pocl", "--noconftest").expect(0, passed=1)
