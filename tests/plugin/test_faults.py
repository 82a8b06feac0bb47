"""Kernels that hang or kill the process. They run on PoCL alone."""

import signal
import sys
import time

import pytest

from harness import ONE_TEST, SAVE

ENDLESS = """
def test_endless(cl_timer, spin):
    cl_timer.measure(spin, name="finished")
    source = "kernel void k(volatile global int *x, int n) {{ *x = n; while (*x); }}"
    kernel, x = cl_timer.build(source).k, cl.Buffer(cl_timer.context, 1, 4)
    calls = []
    def call():
        calls.append(1)
        Path("started").touch()
        kernel(cl_timer.queue, (1,), (1,), x, np.int32(len(calls) > {good_calls}))
    cl_timer.measure(call, warmup=3, rounds=20)

def test_later(cl_timer, spin):
    cl_timer(spin)
"""
FLAGS = ("--cl-timeout=2s", "--junitxml=junit.xml", *SAVE)


def test_a_hang_in_the_first_calls_stops_only_that_device(pocl, monkeypatch):
    monkeypatch.setenv("POCL_DEVICES", "pthread basic")
    pocl.tests(ONE_TEST + ENDLESS.format(good_calls=0))
    basic = pocl.slug.replace("cpu", "basic", 1)
    pocl.hooks(
        """
        def pytest_clperf_modify_devices(devices):
            devices.sort(key=lambda device: device.name.startswith(("basic", "cpu-minimal")))
        """
    )
    flags = f"--cl-device={pocl.slug},{basic}", "--deselect", f"test_it.py::test_endless[{basic}]"
    pocl.run(*FLAGS, *flags).expect(
        1,
        "test_endless",
        "still running, past --cl-timeout=2s",
        "not run",
        passed=3,
        failed=1,
        skipped=1,
    )
    later = {f"test_k[{basic}]", f"test_later[{basic}]"}
    assert set(pocl.saved()) == {"test_k", "test_endless#finished", *later}


def test_a_hang_in_a_timed_call_ends_the_run_with_everything_saved(pocl):
    pocl.tests(ONE_TEST + ENDLESS.format(good_calls=8))
    pocl.run(*FLAGS).expect(1, "FAILED test_it.py::test_endless", passed=1, failed=1)
    assert pocl.junit().get("failures") == "1"
    outcomes = {name: saved["outcome"] for name, saved in pocl.saved().items()}
    assert outcomes == {"test_k": "passed", "test_endless#finished": "failed"}


def test_a_hang_that_holds_the_gil_names_the_test_and_loses_nothing(pocl, monkeypatch):
    monkeypatch.setenv("POCL_DEVICES", "basic")
    found = pocl.tests(ONE_TEST + ENDLESS.format(good_calls=0)).run(*FLAGS, "--cl-device=pocl")
    found.expect(1, "test_it.py::test_endless[", "--cl-timeout=2s")
    assert [saved["name"] for saved in pocl.saved().values()] == [None, "finished"]


@pytest.mark.skipif(sys.platform == "win32", reason="sends SIGINT")
def test_ctrl_c_works_during_a_first_call(pocl):
    with pocl.tests(ONE_TEST + ENDLESS.format(good_calls=0)).start(*SAVE) as run:
        while not (pocl.path / "started").exists() and run.poll() is None:
            time.sleep(0.05)
        time.sleep(0.5)
        run.send_signal(signal.SIGINT)
        output = run.communicate(timeout=40)[0]
    assert run.returncode == 2, output
    assert "test_k" in pocl.saved()


CRASH = """
def test_crash(cl_timer):
    kernel = cl_timer.build("kernel void k(ulong at) { *(volatile global int *)at = 1; }").k
    cl_timer(kernel, cl_timer.queue, (1,), (1,), np.uint64(8))
"""


def test_a_kernel_that_kills_the_process_loses_no_measurement(pocl):
    assert pocl.tests(ONE_TEST + CRASH).run(*SAVE).code not in range(6)
    assert pocl.saved()["test_k"]["outcome"] == "passed"
    pocl.clperf("diff", "1", "1").expect(1, "was killed", "test_k")


def test_an_xdist_workers_crash_fails_one_test(pocl):
    pocl.tests(ONE_TEST + CRASH + ONE_TEST.replace("test_k", "test_later"))
    pocl.run("-n2", *SAVE).expect(1, "crashed while running", passed=2, failed=1)
    assert set(pocl.saved()) == {"test_k", "test_later"}


def test_a_refused_launch_fails_its_test_alone_and_stores_no_number(project):
    bad = """
def test_bad(cl_timer):
    cl_timer(cl_timer.build("kernel void k() {}").k, cl_timer.queue, (0,), None)
"""
    found = (
        project.tests(bad + ONE_TEST).run(*SAVE).expect(1, "(at test_it.py:6)", passed=1, failed=1)
    )
    assert "pytest_clperf/" not in found.text
    assert list(project.saved()) == ["test_k"]
