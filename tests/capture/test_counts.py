"""Both recorders, on calls of known truth."""

import functools
import sys
import types
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pyopencl as cl
import pytest
from pyopencl import tools

from pytest_clperf.capture import intercept
from pytest_clperf.capture.native import NativeRecorder
from pytest_clperf.capture.pyopencl import PyopenclRecorder
from pytest_clperf.opencl import kernels

from natively import (
    COMPLETE,
    PROFILING,
    RW,
    SOURCE,
    both_recorders,
    counted,
    named,
)

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")  # pyopencl's advice and logs


def mapping(b, flags):
    mapped, _ = cl.enqueue_map_buffer(b.queue, b.x, flags, 0, (16,), np.int32)
    mapped.base.release(b.queue)


def make_image(b):
    b.needs("1.2")
    if not b.device.image_support:
        pytest.skip("the device has no images")
    form = cl.ImageFormat(cl.channel_order.RGBA, cl.channel_type.UNSIGNED_INT8)
    return cl.create_image(b.context, cl.mem_flags.READ_ONLY, form, shape=(16, 4))


def image(b):
    cl.enqueue_copy(b.queue, make_image(b), b.host, origin=(0, 0), region=(16, 4))


def image_to_buffer(b):
    cl.enqueue_copy(b.queue, b.x, make_image(b), offset=0, origin=(0, 0), region=(16, 4))


def fill(b):
    b.needs("1.2")
    cl.enqueue_fill_buffer(b.queue, b.x, np.int32(1), 64, 128)


def migrate(b, flags):
    b.needs("1.2", "rusticl")
    cl.enqueue_migrate_mem_objects(b.queue, [b.x, b.y], flags)


def pool(b):
    allocate = tools.MemoryPool(tools.DeferredAllocator(b.context))
    for _ in range(3):
        allocate(255).release()  # the size of one of its bins


def compile_and_link(b):
    b.needs("1.2")
    cl.link_program(b.context, [cl.Program(b.context, SOURCE).compile()])


def rectangle(b):
    origins = {"buffer_origin": (0, 0), "host_origin": (0, 0)}
    cl.enqueue_copy(b.queue, b.host, b.x, region=(8, 4), **origins)


UP, DOWN = {"transfers": 1, "bytes_to_device": 256}, {"transfers": 1, "bytes_from_device": 256}
WITHIN, MADE = {"transfers": 1, "bytes_on_device": 256}, {"allocations": 1, "allocated_bytes": 256}
WAIT = {"waits": 1}
CALLS = {
    "launches": (lambda b: (b.add(), b.add()), {"launches": 2}),
    "write": (lambda b: cl.enqueue_copy(b.queue, b.x, b.host), UP | WAIT),
    "read": (lambda b: cl.enqueue_copy(b.queue, b.host, b.x), DOWN | WAIT),
    "later": (
        lambda b: cl.enqueue_copy(b.queue, b.host, b.x, is_blocking=False).wait(),
        DOWN | WAIT,
    ),
    "fill": (fill, WITHIN | {"bytes_on_device": 128}),
    "part of a copy": (
        lambda b: cl.enqueue_copy(b.queue, b.y, b.x, byte_count=8),
        WITHIN | {"bytes_on_device": 8},
    ),
    "copy": (lambda b: cl.enqueue_copy(b.queue, b.y, b.x), WITHIN),
    "rectangle": (rectangle, DOWN | WAIT | {"bytes_from_device": 32}),
    "map to read": (
        lambda b: mapping(b, cl.map_flags.READ),
        DOWN | WAIT | {"bytes_from_device": 64},
    ),
    "map to write": (
        lambda b: mapping(b, cl.map_flags.WRITE),
        UP | WAIT | {"bytes_to_device": 64, "bytes_from_device": 64},
    ),
    "map to overwrite": (
        lambda b: mapping(b, cl.map_flags.WRITE_INVALIDATE_REGION),
        UP | WAIT | {"bytes_to_device": 64},
    ),
    "migration": (lambda b: migrate(b, 0), UP | {"bytes_to_device": 512}),
    "migration to the host": (lambda b: migrate(b, 1), DOWN | {"bytes_from_device": 512}),
    "migration without contents": (lambda b: migrate(b, 2), {}),
    "buffer": (lambda b: cl.Buffer(b.context, RW, 256), MADE),
    "copied buffer": (lambda b: b.buffer(), MADE | UP),
    "sub-buffer": (lambda b: b.x.get_sub_region(0, 16), {}),
    "image": (image, MADE | UP | WAIT),
    "image to buffer": (image_to_buffer, MADE | WITHIN),
    "pool": (pool, MADE | {"allocated_bytes": 255}),
    "compile and link": (compile_and_link, {"builds": 2}),
    "all kernels": (lambda b: b.program.all_kernels(), {"kernels_created": 1}),
    "events": (lambda b: cl.wait_for_events([b.add(), b.add()]), {"launches": 2, "waits": 1}),
    "second queue": (lambda b: b.add(cl.CommandQueue(b.context)), {"launches": 1}),
    "build": (lambda b: b.built(SOURCE), {"builds": 1, "kernels_created": 1}),
    "kernel": (lambda b: cl.Kernel(b.program, "add"), {"kernels_created": 1}),
    "waits": (lambda b: (b.add().wait(), b.queue.finish()), {"launches": 1, "waits": 2}),
    "marker": (lambda b: cl.enqueue_marker(b.queue).wait(), WAIT | {"markers": 1}),
}


@pytest.mark.parametrize("case", CALLS)
def test_both_recorders_count_a_known_call_alike(bench, case):
    call, expected = CALLS[case]
    ours, theirs = (
        bench.record(lambda: call(bench), kind) for kind in (NativeRecorder, PyopenclRecorder)
    )
    assert counted(ours) == expected == counted(theirs)
    assert named(ours) == named(theirs)


@both_recorders
def test_a_barrier_is_counted_as_a_marker(bench, kind):
    activity = bench.record(lambda: cl.enqueue_barrier(bench.queue), kind)
    before_1_2 = bench.queue._get_cl_version() < (1, 2)  # pyopencl then adds a marker of its own
    assert counted(activity) == {"markers": 2 if before_1_2 else 1}


def test_svm_is_counted_and_proves_nothing(bench):
    bench.needs("2.0", "rusticl", "Oclgrind")
    if not bench.device.svm_capabilities:
        pytest.skip("the device has no SVM")

    def call():
        memory = cl.SVM(cl.csvm_empty(bench.context, 64, np.int32))
        cl.enqueue_copy(bench.queue, memory, bench.host)
        bench.add(x=memory)
        cl.enqueue_copy(bench.queue, bench.host, memory)

    activity = bench.record(call, inspect=True)
    assert counted(activity) == MADE | UP | DOWN | {"launches": 1, "transfers": 2, "waits": 2}
    assert (activity.sequence, activity.inputs) == (None, None)


@both_recorders
def test_a_command_has_its_own_events_times(bench, kind):
    events = []
    activity = bench.record(lambda: events.append(bench.add()), kind)
    stamps = [getattr(events[0].profile, name) for name in ("queued", "submit", "start", "end")]
    assert [*activity.commands] == [*activity.commands] == [("kernel", "add", 0, *stamps, 0)]
    assert (activity.untimed, activity.error) == (None, None)


def test_memory_that_a_call_made_is_unreleased_until_its_last_holder_lets_go(bench):
    kept = [bench.buffer()]

    def call():
        kept.clear()  # an earlier call's is no part of this one
        cl.Buffer(bench.context, RW, 1).release()
        kept.append(cl.Buffer(bench.context, RW, 10))
        kept.append(cl.Buffer.from_int_ptr((made := cl.Buffer(bench.context, RW, 100)).int_ptr))
        made.release()
        kept.append(cl.Buffer(bench.context, RW, 1000).get_sub_region(0, 16))
        cl.Buffer(bench.context, RW, 10000).get_sub_region(0, 16).release()

    assert bench.record(call).counts["unreleased_bytes"] == 1110
    unseen = bench.record(call, PyopenclRecorder)
    assert "unreleased_bytes" not in unseen.counts
    assert "released" in unseen.unseen["unreleased_bytes"]


def test_the_pyopencl_recorder_works_where_pyopencl_has_no_svm(bench, monkeypatch):
    for name in "SVMAllocation", "SVMAllocator", "SVMPool":
        monkeypatch.delattr(cl._cl, name)
    for name in "rebinder", "_methods":
        monkeypatch.setattr(intercept, name, getattr(intercept, name).__wrapped__)
    assert counted(bench.record(bench.add, PyopenclRecorder)) == {"launches": 1}


@both_recorders
@pytest.mark.parametrize("holder", ["module", "partial", "closure"])
def test_a_launch_through_an_earlier_alias_is_counted_or_named(bench, kind, holder, monkeypatch):
    module = types.ModuleType("library")
    monkeypatch.setitem(sys.modules, "library", module)
    module.start = {
        "module": lambda enqueue: enqueue,
        "partial": functools.partial,
        "closure": lambda enqueue: lambda *arguments: enqueue(*arguments),
    }[holder](cl.enqueue_nd_range_kernel)
    bench.add()
    activity = bench.record(lambda: module.start(bench.queue, bench.kernel, (8,), (8,)), kind)
    del module.start
    is_seen = kind is NativeRecorder or holder == "module"
    assert activity.counts["launches"] == is_seen
    if kind is PyopenclRecorder:
        assert intercept.rebinder().missed == ([] if is_seen else ["enqueue_nd_range_kernel"])


@both_recorders
def test_a_launch_that_pyopencl_makes_a_marker_is_counted_as_one(bench, kind):
    empty = {"g_times_l": True, "allow_empty_ndrange": True}
    activity = bench.record(lambda: (bench.add(), bench.add(size=0, **empty)), kind)
    assert (counted(activity), activity.error) == ({"launches": 1, "markers": 1}, None)


@both_recorders
def test_dropping_a_copys_event_still_waits(bench, kind):
    def call():
        bench.add()
        cl.enqueue_copy(bench.queue, bench.host, bench.x, is_blocking=False)
        assert (bench.host == 1).all()

    assert counted(bench.record(call, kind))["transfers"] == 1


@both_recorders
def test_a_call_that_flushes_is_waited_for(bench, kind):
    events = []
    activity = bench.record(lambda: (events.append(bench.add()), bench.queue.flush()), kind)
    assert (events[0].command_execution_status, activity.untimed) == (COMPLETE, None)


@both_recorders
def test_a_global_size_is_read_at_the_launch(bench, kind):
    def call():
        size = [8]
        cl.enqueue_nd_range_kernel(bench.queue, bench.kernel, size, (8,))
        size[0] = 0

    bench.add()
    assert bench.record(call, kind).error is None
    assert bench.recorder.kernels()["add"].global_size == (8,)


@both_recorders
def test_a_failed_command_has_no_time(bench, kind):
    bench.needs_user_events()
    gate, queue = cl.UserEvent(bench.context), cl.CommandQueue(bench.context, properties=PROFILING)

    def call():
        bench.add(queue, wait_for=[gate])
        gate.set_status(-5)

    try:
        activity = bench.record(call, kind)
    except cl.Error:  # NVIDIA's clFinish may fail too, which the timer reports
        assert (kind, bench.device.platform.name) == (PyopenclRecorder, kernels.NVIDIA)
        return
    if bench.device.platform.name == kernels.INTEL_CPU:  # it calls the command complete
        assert [command.start for command in activity.commands] == [0]
    else:
        assert "the command add failed on the device" in activity.error


@both_recorders
def test_another_threads_commands_between_calls_leave_no_number(bench, kind):
    recorder = kind(bench.queue)

    def call_after(work):
        work()
        recorder.begin()
        bench.add()
        recorder.wait()
        return recorder.read()[0]

    with ThreadPoolExecutor(1) as other, recorder:
        disturbed = call_after(lambda: other.submit(bench.add).result())
        alone = call_after(bench.add)
    assert (disturbed.counts, disturbed.unseen["launches"]) == ({}, disturbed.untimed)
    assert "another thread" in disturbed.untimed
    assert (counted(alone), alone.untimed) == ({"launches": 1}, None)
