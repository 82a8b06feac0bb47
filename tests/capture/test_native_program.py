"""Whole programs under the native recorder, on every device."""

import os
import re
import signal
import subprocess
import sys

import pytest

from pytest_clperf.capture.native import files, library, running
from pytest_clperf.capture.native.program import record_program
from pytest_clperf.config.naming import POCL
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


def test_threads_and_a_log_of_several_chunks(worker, device, monkeypatch):
    if device.platform.name == "Oclgrind":
        pytest.skip("Oclgrind is not thread-safe")
    monkeypatch.setattr("pytest_clperf.capture.native.program.SAMPLE_FROM", {})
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


@pytest.mark.parametrize("how", ["poll", "callback"])
def test_a_program_may_leave_as_soon_as_it_knows_that_its_work_has_ended(worker, device, how):
    if device.platform.name in ("Oclgrind", "rusticl"):
        pytest.skip("the driver runs commands, or calls back, only in a wait")
    run = record_program([worker, "3", how], device=device, timeout=60)
    assert (run.result.returncode, len(kernels_of(run)), run.incomplete) == (0, 3, None)


@pytest.mark.parametrize("asking", ["types", "accelerator"])
def test_a_program_finds_the_device_once_whichever_types_it_asks_for(worker, device, asking):
    if device.platform.name == "Oclgrind":
        pytest.skip("the device is of every type")
    run = record_program([worker, "2", asking], device=device)
    assert (run.result.returncode, len(kernels_of(run))) == (0, 2)


def test_a_choice_of_device_for_pyopencl_means_the_one_that_is_shown(device):
    command = ["sh", "-c", "echo $PYOPENCL_CTX"]
    run = record_program(command, device=device, env={"PYOPENCL_CTX": "1:2"})
    assert run.result.stdout == "0:0\n"


def test_kernels_that_are_never_launched_are_not_compiled_for_a_digest(device):
    script = """
import pyopencl as cl
context = cl.create_some_context(False)
program = cl.Program(context, "".join(f"kernel void k{i}() {{}}" for i in range(40))).build()
program.k0(cl.CommandQueue(context), (1,), (1,)).wait()
"""
    facts = record_program([sys.executable, "-c", script], device=device, inspect=True).kernels
    assert facts["k0"].source
    assert (facts["k0"].code is None) == (device.platform.name == POCL)


def test_the_recorders_own_time_does_not_count_towards_the_timeout(device, monkeypatch):
    monkeypatch.setattr(files, "recorders_time", lambda folder: 600)
    assert not record_program(["sleep", "0.3"], device=device, timeout=0.01).timed_out


def test_a_child_that_holds_the_output_does_not_hold_the_program_and_is_named(device):
    run = record_program(["sh", "-c", "sleep 600 & echo done"], device=device, timeout=60)
    assert (run.timed_out, run.result.stdout, run.incomplete) == (False, "done\n", None)
    assert "ended before sleep, which it had started" in run.warnings[0]


def test_work_in_a_child_that_outlives_the_program_is_said_to_be_missing(worker, device):
    script = '"$0" 1000000000 & until ls "$CLPERF_RECORD_FOLDER"/*.notes; do sleep 0.05; done'
    run = record_program(["sh", "-c", script, worker], device=device, timeout=60)
    assert "(worker) was using OpenCL" in run.incomplete


@pytest.mark.parametrize("start", ["", "setsid"])
def test_a_child_that_first_uses_opencl_after_the_program_has_ended(worker, device, start):
    later = 'while kill -0 "$1"; do sleep 0.05; done; sleep 0.2; exec "$0" 1'
    script = f'"$0" 1; {start} sh -c \'{later}\' "$0" $$ >/dev/null 2>&1 &'
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(running, "_GRACE", 60)
        run = record_program(["sh", "-c", script, worker], device=device, inspect=True)
    assert "was using OpenCL" in run.incomplete


def test_a_daemon_that_the_program_leaves_is_named(device):
    run = record_program(["sh", "-c", "setsid sleep 3 >/dev/null 2>&1 &"], device=device)
    assert "sleep, which it had started" in run.warnings[0]


def test_work_in_a_child_with_another_environment_is_said_to_be_missing(worker, device):
    kept = [f"{name}={value}" for name, value in os.environ.items()]
    script = '"$0" 1 && env -i "$@" "$0" 20000'
    run = record_program(["sh", "-c", script, worker, *kept], device=device)
    assert (run.result.returncode, run.activity.counts["launches"]) == (0, 1)
    assert "past the recorder" in run.incomplete


def test_long_output_keeps_its_start_and_its_end(device, monkeypatch):
    monkeypatch.setattr(running, "KEPT_OUTPUT", 100)
    run = record_program(["seq", "1000000"], device=device)
    start, left_out, end = re.split(r"\n\[(\d+) bytes are left out\]\n", run.result.stdout)
    assert (start[:4], end[-9:]) == ("1\n2\n", "\n1000000\n")
    assert len(start) + int(left_out) + len(end) == 6_888_896
    assert len(end) < 1 << 21


def test_a_file_is_fed_to_every_run_and_a_missing_one_is_named(device, tmp_path):
    (job := tmp_path / "job.txt").write_text("size 8")
    runs = [record_program(["cat"], device=device, input=job) for _ in range(2)]
    assert [run.result.stdout for run in runs] == ["size 8"] * 2
    with pytest.raises(MeasurementError, match=r"input from .*absent\.txt"):
        record_program(["cat"], device=device, input=tmp_path / "absent.txt")


def test_a_timeout_ends_the_program_and_its_children(device):
    run = record_program(["sh", "-c", "sleep 600 & sleep 600"], device=device, timeout=0.2)
    assert (run.timed_out, run.result.returncode) == (True, -signal.SIGKILL)
    assert ([*run.activity.commands], run.devices) == ([], [])


def test_a_missing_program_is_named(device, tmp_path):
    with pytest.raises(MeasurementError, match=r"cannot start \./absent.*is built"):
        record_program(["./absent"], device=device, cwd=tmp_path)
