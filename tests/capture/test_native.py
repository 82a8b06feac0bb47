"""The native recorder in this process, on every device."""

import ctypes
import subprocess
import sys
import threading
import time

import numpy as np
import pyopencl as cl
import pytest

from pytest_clperf.capture import native
from pytest_clperf.capture.native import NativeRecorder, hooks, library
from pytest_clperf.model.errors import MeasurementError

from natively import (
    COMPLETE,
    DEVICES,
    ROOT,
    Bench,
    compile_worker,
    counted,
    named,
)

pytestmark = pytest.mark.filterwarnings("ignore::pyopencl.CompilerWarning")


def test_a_c_library_with_its_own_context_is_seen(bench, tmp_path):
    worker = ctypes.CDLL(compile_worker(tmp_path / "worker.so", "-shared", "-fPIC"))
    if worker.start(ctypes.c_void_p(bench.device.int_ptr)):
        pytest.skip("the system has no OpenCL loader")
    assert native.obstacle(bench.queue) is None
    assert any("/libOpenCL.so" in path for path in hooks._process().loaders)
    activity = bench.record(lambda: worker.work(ctypes.c_long(3)))
    assert named(activity) == [("bump", 1)] * 3 + [("read_buffer", 1)]
    assert activity.untimed is None
    assert all(0 < command.start <= command.end for command in activity.commands)
    assert bench.recorder.kernels(quick=True)["bump"].build_options == "-DSTEP=1"


def test_a_loader_that_bypasses_the_hooks_is_an_obstacle(bench):
    class Bypass:
        def clEnqueueWriteBuffer(self, *arguments):
            return 0

    process = hooks._Process()
    process.loaders["libOpenCL-other.so"] = Bypass()
    assert "libOpenCL-other.so" in process.obstacle(bench.device, bench.context)


def test_a_queue_gets_profiling_and_its_maker_is_not_told(bench):
    queue, events = cl.CommandQueue(bench.context), []
    activity = bench.record(lambda: events.append(bench.add(queue)))
    assert (named(activity), activity.untimed) == ([("add", 1)], None)
    assert next(iter(activity.commands)).end > 0
    assert queue.properties == 0
    with pytest.raises(cl.RuntimeError, match="PROFILING_INFO_NOT_AVAILABLE"):
        events[0].profile.end  # noqa: B018


BEFORE_THE_HOOKS = """
import sys, pyopencl as cl, natively
bench = natively.Bench(cl.Context([natively.DEVICES[int(sys.argv[1])]]))
queue = cl.CommandQueue(bench.context)
activity = bench.record(lambda: bench.add(queue))
assert "without profiling" in activity.untimed
assert natively.counted(activity) == {"launches": 1}
"""


def test_a_queue_without_profiling_is_counted_and_explained(bench):
    command = [sys.executable, "-c", BEFORE_THE_HOOKS, str(DEVICES.index(bench.device))]
    subprocess.run(command, cwd=ROOT / "tests/support", check=True)


def test_errors_and_reference_counts_are_the_drivers(bench):
    def call():
        with pytest.raises(cl.LogicError, match="INVALID_VALUE"):
            cl.enqueue_copy(bench.queue, bench.x, np.zeros(65, np.int32))

    assert counted(bench.record(call)) == {}
    bench.record(bench.add)
    del bench.recorder
    assert bench.kernel.reference_count in (1, 2)  # a driver may hold the last launch a while
    assert bench.program.get_info(cl.program_info.REFERENCE_COUNT) <= 2


def test_a_queue_that_is_released_in_the_call_is_waited_for(bench):
    events = []
    activity = bench.record(lambda: events.append(bench.add(cl.CommandQueue(bench.context))))
    assert (named(activity), activity.untimed) == ([("add", 1)], None)
    assert events[0].command_execution_status == COMPLETE


def test_threads_are_seen(bench):
    if bench.device.platform.name == "Oclgrind":
        pytest.skip("Oclgrind is not thread-safe")
    each = [
        (cl.CommandQueue(bench.context), bench.buffer(), cl.Kernel(bench.program, "add"))
        for _ in "abc"
    ]

    def work(queue, x, kernel):
        for _ in range(700):
            bench.add(queue, x, kernel=kernel)

    def call():
        threads = [threading.Thread(target=work, args=arguments) for arguments in each]
        for step in threading.Thread.start, threading.Thread.join:
            for thread in threads:
                step(thread)

    activity = bench.record(call)
    assert sorted(named(activity)) == [("add", queue) for queue in (1, 2, 3) for _ in range(700)]
    assert (activity.sequence, activity.untimed) == (None, None)


def test_calls_are_kept_apart_across_chunks_of_the_log(bench):
    bench.add().wait()
    recorder, lengths = NativeRecorder(bench.queue), [3, library.chunk_records(), 0, 5]
    with recorder:
        for length in lengths:
            recorder.begin()
            for _ in range(length):
                cl.enqueue_nd_range_kernel(bench.queue, bench.kernel, (1,), (1,))
            recorder.wait()
            bench.add()  # outside any call
    activities = recorder.read()
    assert [len(named(each)) for each in activities] == lengths
    assert all(command.end for each in activities for command in each.commands)


def test_a_stuck_call_can_be_polled_after_exit_while_others_are_recorded(bench):
    bench.needs_user_events()
    gate, queue, stuck = (
        cl.UserEvent(bench.context),
        cl.CommandQueue(bench.context),
        NativeRecorder(bench.queue),
    )
    try:
        with stuck:
            stuck.begin()
            bench.add(queue, bench.y, wait_for=[gate])
            assert not stuck.is_done()
        with NativeRecorder(bench.queue):
            assert not stuck.is_done()
    finally:
        gate.set_status(COMPLETE)
    queue.finish()
    bench.queue.finish()
    while not stuck.is_done():
        time.sleep(0.001)
    assert stuck.read() == []


def test_an_empty_launch_is_an_error(bench):
    bench.needs("2.1", "Oclgrind")
    if "PoCL 3.0" in bench.device.platform.version:
        pytest.skip("PoCL 3.0 divides by the size")
    try:
        activity = bench.record(lambda: (bench.add(), bench.add(size=0)))
    except cl.LogicError:
        pytest.skip("the driver refuses it")
    assert "kernel add was launched with global size (0,)" in activity.error


def test_another_device_is_named(bench):
    others = [each for each in DEVICES if each != bench.device]
    if not others:
        pytest.skip("needs two devices")
    other = Bench(cl.Context(others[:1]))
    assert others[0].name.strip() in bench.record(other.add).untimed


def test_without_a_queue_every_device_is_recorded(bench):
    assert native.install_everywhere() is None
    activity = bench.record(
        lambda: Bench(cl.Context([bench.device])).add(), lambda _: NativeRecorder(None)
    )
    assert (named(activity), activity.untimed) == ([("add", 0)], None)
    assert bench.recorder.devices() == [bench.device]
    assert bench.recorder.kernels(quick=True)["add"].global_size == (64,)


def test_two_measurements_at_once_are_refused(bench):
    with NativeRecorder(bench.queue), pytest.raises(MeasurementError, match="one call at a time"):
        NativeRecorder(bench.queue).__enter__()
