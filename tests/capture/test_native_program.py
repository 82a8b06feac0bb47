"""Whole programs under the native recorder, on every device."""

import os
import signal
import subprocess
import sys

import pytest

from pytest_clperf.capture.native import library
from pytest_clperf.capture.native.program import record_program
from pytest_clperf.model.errors import MeasurementError

from natively import compile_worker, every_device, needs_library

pytestmark = needs_library


@every_device
def device(request):
    return request.param


@pytest.fixture(scope="module")
def worker(tmp_path_factory):
    path = compile_worker(tmp_path_factory.mktemp("a program") / "worker")
    if subprocess.run([path, "0"], capture_output=True).returncode == 77:
        pytest.skip("the system has no OpenCL loader")
    return path


def kernels_of(run):
    return [command for command in run.activity.commands if command.kind == "kernel"]


def test_a_program_is_counted_and_sees_only_the_device(worker, device):
    run = record_program([worker, "5"], device=device, inspect=True)
    assert (run.result.returncode, run.result.stdout, run.timed_out) == (0, "5\n", False)
    assert run.devices == [(device.platform.name.strip(), device.name.strip())]
    assert (run.incomplete, run.activity.untimed, run.activity.error) == (None, None, None)
    assert [command.name for command in run.activity.commands] == ["bump"] * 5 + ["read_buffer"]
    assert all(0 < command.start <= command.end for command in run.activity.commands)
    assert run.activity.counts == {
        **dict.fromkeys(("allocations", "builds", "kernels_created", "waits"), 1),
        **dict.fromkeys(("bytes_to_device", "bytes_from_device", "allocated_bytes"), 4),
        "launches": 5,
        "transfers": 2,
        "bytes_on_device": 0,
        "markers": 0,
        "unreleased_bytes": 4,
    }
    facts = run.kernels["bump"]
    assert (facts.global_size, facts.local_size, facts.build_options) == ((1,), (1,), "-DSTEP=1")
    assert facts.code
    assert bool(facts.registers) == (device.platform.name == "NVIDIA CUDA")
    assert os.path.realpath(worker) in run.binaries
    assert any("libOpenCL" in path for path in run.binaries)
    assert run.cpu > 0 < run.done - run.begin


def test_times_are_the_programs_own(worker, device):
    run = record_program([worker, "20", "events"], device=device)
    assert [str(each.end - each.start) for each in kernels_of(run)] == run.result.stdout.split()


def test_a_script_and_its_children_are_one_call(worker, device):
    run = record_program(["sh", "-c", '"$0" 2 & "$0" 3; wait', worker], device=device)
    assert run.activity.counts["builds"] == 2
    assert len(kernels_of(run)) == 5
    assert {each.queue for each in kernels_of(run)} == {0, 1}


def test_threads_and_a_log_of_several_chunks(worker, device):
    if device.platform.name == "Oclgrind":
        pytest.skip("Oclgrind is not thread-safe")
    launches = library.chunk_records() * 3 // 4
    run = record_program([worker, str(launches), "threads"], device=device)
    assert (run.result.stdout, run.incomplete) == (f"{launches}\n", None)
    assert len(kernels_of(run)) == run.activity.counts["launches"] == 4 * launches
    assert all(command.end for command in run.activity.commands)


def test_a_python_program_gets_its_input_folder_and_variables(device, tmp_path, monkeypatch):
    script = """
import os, pyopencl as cl
(device,) = {d for p in cl.get_platforms() for d in p.get_devices()}
context = cl.Context([device])
cl.enqueue_copy(cl.CommandQueue(context), cl.Buffer(context, 1, 8), input().encode())
print(os.environ["WORD"], os.getcwd())
"""
    monkeypatch.setenv("WORD", "größe")
    run = record_program([sys.executable, "-c", script], device=device, cwd=tmp_path, input="four")
    assert run.result.stdout == f"größe {tmp_path.resolve()}\n", run.result.stderr
    assert run.activity.counts["bytes_to_device"] == 4


def test_commands_that_are_never_waited_for_are_timed_at_exit(worker, device):
    run = record_program([worker, "3", "unwaited"], device=device)
    assert (run.result.returncode, len(kernels_of(run)), run.incomplete) == (0, 5, None)


def test_a_crash_keeps_what_had_finished(worker, device):
    run = record_program([worker, "3", "crash"], device=device)
    assert (run.result.returncode, run.result.stdout) == (-signal.SIGABRT, "3\n")
    assert (len(kernels_of(run)), run.activity.counts["launches"]) == (3, 5)
    assert "2 of its commands" in run.incomplete


def test_a_timeout_ends_the_program_and_its_children():
    run = record_program(["sh", "-c", "sleep 600 & sleep 600"], device=None, timeout=0.2)
    assert (run.timed_out, run.result.returncode) == (True, -signal.SIGKILL)
    assert ([*run.activity.commands], run.devices) == ([], [])


def test_a_missing_program_is_named(tmp_path):
    with pytest.raises(MeasurementError, match=r"cannot start \./absent.*is built"):
        record_program(["./absent"], device=None, cwd=tmp_path)
