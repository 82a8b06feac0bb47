"""The native recorder in this process, on every device."""

import ctypes
import os
import threading
import time

import numpy as np
import pyopencl as cl
import pytest

from pytest_clperf.capture import native
from pytest_clperf.capture.native import NativeRecorder, hooks, library
from pytest_clperf.capture.pyopencl import PyopenclRecorder
from pytest_clperf.model.errors import MeasurementError

from natively import DEVICES, compile_worker, every_device, needs_library

pytestmark = [needs_library, pytest.mark.filterwarnings("ignore::pyopencl.CompilerWarning")]

SOURCE = "kernel void add(global int *x, int n) { x[get_global_id(0)] += n; }"
PROFILING = cl.command_queue_properties.PROFILING_ENABLE
COMPLETE = cl.command_execution_status.COMPLETE
RW, COPY = cl.mem_flags.READ_WRITE, cl.mem_flags.COPY_HOST_PTR


@every_device
def context(request):
    native.prepare()
    return cl.Context([request.param])


class Bench:
    def __init__(self, context):
        self.context, self.device = context, context.devices[0]
        self.queue = cl.CommandQueue(context, properties=PROFILING)
        self.program = cl.Program(context, SOURCE).build()
        self.kernel = self.program.add
        self.host = np.zeros(64, np.int32)
        self.x, self.y = self.buffer(), self.buffer()

    def buffer(self, value=0):
        return cl.Buffer(self.context, RW | COPY, hostbuf=np.full(64, value, np.int32))

    def add(self, queue=None, x=None, n=1, size=64, local=8, kernel=None, **options):
        arguments = (size,), local and (local,), x or self.x, np.int32(n)
        return (kernel or self.kernel)(queue or self.queue, *arguments, **options)

    def record(self, call, kind=NativeRecorder, inspect=False):
        self.recorder = recorder = kind(self.queue)
        with recorder:
            recorder.begin(inspect)
            call()
            recorder.wait()
            (activity,) = recorder.read()
        return activity

    def needs(self, version, *platforms_without):
        old = self.device.version.split()[1] < version
        if old or self.device.platform.name in platforms_without:
            pytest.skip("the device lacks it")


@pytest.fixture
def b(context):
    bench = Bench(context)
    assert native.obstacle(bench.queue) is None
    return bench


def counted(activity):
    return {name: count for name, count in activity.counts.items() if count}


def named(activity):
    return [(command.name, command.queue) for command in activity.commands]


def test_a_command_has_its_own_events_times(b):
    events = []
    activity = b.record(lambda: events.append(b.add()))
    stamps = [getattr(events[0].profile, name) for name in ("queued", "submit", "start", "end")]
    assert [*activity.commands] == [*activity.commands] == [("kernel", "add", 0, *stamps)]
    assert (activity.untimed, activity.error, b.recorder.devices()) == (None, None, [b.device])


def mapping(b, flags):
    mapped, _ = cl.enqueue_map_buffer(b.queue, b.x, flags, 0, (16,), np.int32)
    mapped.base.release(b.queue)


def image(b):
    if not b.device.image_support:
        pytest.skip("the device has no images")
    form = cl.ImageFormat(cl.channel_order.RGBA, cl.channel_type.UNSIGNED_INT8)
    made = cl.create_image(b.context, cl.mem_flags.READ_ONLY, form, shape=(16, 4))
    cl.enqueue_copy(b.queue, made, b.host, origin=(0, 0), region=(16, 4))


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
    "copy": (lambda b: cl.enqueue_copy(b.queue, b.y, b.x), WITHIN),
    "rectangle": (rectangle, DOWN | WAIT | {"bytes_from_device": 32}),
    "map to read": (
        lambda b: mapping(b, cl.map_flags.READ),
        DOWN | WAIT | {"bytes_from_device": 64},
    ),
    "map to write": (lambda b: mapping(b, cl.map_flags.WRITE), UP | WAIT | {"bytes_to_device": 64}),
    "buffer": (lambda b: cl.Buffer(b.context, RW, 256), MADE),
    "copied buffer": (lambda b: b.buffer(), MADE | UP),
    "sub-buffer": (lambda b: b.x.get_sub_region(0, 16), {}),
    "image": (image, MADE | UP | WAIT),
    "build": (lambda b: cl.Program(b.context, SOURCE).build(), {"builds": 1}),
    "kernel": (lambda b: cl.Kernel(b.program, "add"), {"kernels_created": 1}),
    "waits": (lambda b: (b.add().wait(), b.queue.finish()), {"launches": 1, "waits": 2}),
    "marker": (lambda b: cl.enqueue_marker(b.queue).wait(), WAIT),
}


@pytest.mark.parametrize("case", CALLS)
def test_both_recorders_count_a_known_call_alike(b, case):
    call, expected = CALLS[case]
    ours, theirs = (b.record(lambda: call(b), kind) for kind in (NativeRecorder, PyopenclRecorder))
    assert counted(ours) == expected == counted(theirs)
    assert named(ours) == named(theirs)


def test_svm_is_counted_and_proves_nothing(b):
    b.needs("2.0", "rusticl", "Oclgrind")
    if not b.device.svm_capabilities:
        pytest.skip("the device has no SVM")

    def call():
        memory = cl.SVM(cl.csvm_empty(b.context, 64, np.int32))
        cl.enqueue_copy(b.queue, memory, b.host)
        b.add(x=memory)
        cl.enqueue_copy(b.queue, b.host, memory)

    activity = b.record(call, inspect=True)
    assert counted(activity) == MADE | UP | DOWN | {"launches": 1, "transfers": 2, "waits": 2}
    assert (activity.sequence, activity.inputs) == (None, None)


def test_a_c_library_with_its_own_context_is_seen(b, tmp_path):
    worker = ctypes.CDLL(compile_worker(tmp_path / "worker.so", "-shared", "-fPIC"))
    if worker.start(ctypes.c_void_p(b.device.int_ptr)):
        pytest.skip("the system has no OpenCL loader")
    assert native.obstacle(b.queue) is None
    assert any(os.path.basename(path) == "libOpenCL.so.1" for path in hooks._process().loaders)
    activity = b.record(lambda: worker.work(ctypes.c_long(3)))
    assert named(activity) == [("bump", 1)] * 3 + [("read_buffer", 1)]
    assert activity.untimed is None
    assert all(0 < command.start <= command.end for command in activity.commands)
    assert b.recorder.kernels(quick=True)["bump"].build_options == "-DSTEP=1"


def test_a_loader_that_bypasses_the_hooks_is_an_obstacle(b):
    class Bypass:
        def clEnqueueWriteBuffer(self, *arguments):
            return 0

    process = hooks._Process()
    process.loaders["libOpenCL-other.so"] = Bypass()
    assert "libOpenCL-other.so" in process.obstacle(b.device, b.context)


def test_a_queue_gets_profiling_and_its_maker_is_not_told(b):
    queue, events = cl.CommandQueue(b.context), []
    activity = b.record(lambda: events.append(b.add(queue)))
    assert (named(activity), activity.untimed) == ([("add", 1)], None)
    assert next(iter(activity.commands)).end > 0
    assert queue.properties == 0
    with pytest.raises(cl.RuntimeError, match="PROFILING_INFO_NOT_AVAILABLE"):
        events[0].profile.end  # noqa: B018


def test_a_queue_without_profiling_is_counted_and_explained(b):
    native.force_profiling(False)
    try:
        queue = cl.CommandQueue(b.context)
    finally:
        native.force_profiling(True)
    activity = b.record(lambda: b.add(queue))
    assert "without profiling" in activity.untimed
    assert counted(activity) == {"launches": 1}


def test_errors_and_reference_counts_are_the_drivers(b):
    def call():
        with pytest.raises(cl.LogicError, match="INVALID_VALUE"):
            cl.enqueue_copy(b.queue, b.x, np.zeros(65, np.int32))

    assert counted(b.record(call)) == {}
    b.record(b.add)
    del b.recorder
    assert b.kernel.reference_count in (1, 2)  # a driver may hold the last launch a while
    assert b.program.get_info(cl.program_info.REFERENCE_COUNT) <= 2


def test_a_queue_that_is_released_in_the_call_is_waited_for(b):
    events = []
    activity = b.record(lambda: events.append(b.add(cl.CommandQueue(b.context))))
    assert (named(activity), activity.untimed) == ([("add", 1)], None)
    assert events[0].command_execution_status == COMPLETE


def test_threads_are_seen(b):
    if b.device.platform.name == "Oclgrind":
        pytest.skip("Oclgrind is not thread-safe")
    each = [(cl.CommandQueue(b.context), b.buffer(), cl.Kernel(b.program, "add")) for _ in "abc"]

    def work(queue, x, kernel):
        for _ in range(700):
            b.add(queue, x, kernel=kernel)

    def call():
        threads = [threading.Thread(target=work, args=arguments) for arguments in each]
        for step in threading.Thread.start, threading.Thread.join:
            for thread in threads:
                step(thread)

    activity = b.record(call)
    assert sorted(named(activity)) == [("add", queue) for queue in (1, 2, 3) for _ in range(700)]
    assert (b.recorder.used_queues, activity.sequence, activity.untimed) == (3, None, None)


def test_calls_are_kept_apart_across_chunks_of_the_log(b):
    b.add().wait()
    recorder, lengths = NativeRecorder(b.queue), [3, library.chunk_records(), 0, 5]
    with recorder:
        for length in lengths:
            recorder.begin()
            for _ in range(length):
                cl.enqueue_nd_range_kernel(b.queue, b.kernel, (1,), (1,))
            recorder.wait()
            b.add()  # outside any call
    activities = recorder.read()
    assert [len(named(each)) for each in activities] == lengths
    assert all(table["end"].all() for each in activities for table in each.commands.arrays())


def test_a_stuck_call_can_be_polled_after_exit_while_others_are_recorded(b):
    b.needs("1.1", "Oclgrind", "rusticl")
    if b.device.name.startswith(("basic", "cpu-minimal")):
        pytest.skip("the device runs a command inside its enqueue")
    gate, queue, stuck = (
        cl.UserEvent(b.context),
        cl.CommandQueue(b.context),
        NativeRecorder(b.queue),
    )
    try:
        with stuck:
            stuck.begin()
            b.add(queue, b.y, wait_for=[gate])
            assert not stuck.is_done()
        with NativeRecorder(b.queue):
            assert not stuck.is_done()
    finally:
        gate.set_status(COMPLETE)
    queue.finish()
    b.queue.finish()
    while not stuck.is_done():
        time.sleep(0.001)
    assert stuck.read() == []


def test_an_empty_launch_is_an_error(b):
    b.needs("2.1", "Oclgrind")
    try:
        activity = b.record(lambda: (b.add(), b.add(size=0, local=None)))
    except cl.LogicError:
        pytest.skip("the driver refuses it")
    assert "kernel add was launched with global size (0,)" in activity.error


def test_another_device_is_named(b):
    others = [each for each in DEVICES if each != b.device]
    if not others:
        pytest.skip("needs two devices")
    other = Bench(cl.Context(others[:1]))
    assert others[0].name.strip() in b.record(other.add).untimed


def test_without_a_queue_every_device_is_recorded(b):
    assert native.install_everywhere() is None
    activity = b.record(lambda: Bench(cl.Context([b.device])).add(), lambda _: NativeRecorder(None))
    assert (named(activity), activity.untimed) == ([("add", 0)], None)
    assert b.recorder.devices() == [b.device]
    assert b.recorder.kernels(quick=True)["add"].global_size == (64,)


def test_two_measurements_at_once_are_refused(b):
    with NativeRecorder(b.queue), pytest.raises(MeasurementError, match="one call at a time"):
        NativeRecorder(b.queue).__enter__()


def built(b, source, options=""):
    program = cl._cl._Program(b.context, source)  # past pyopencl's cache
    program._build(options=options.encode(), devices=[b.device])
    return cl.Kernel(program, "add")


def test_both_recorders_give_the_same_facts(b):
    kernel, facts = built(b, SOURCE, "-DA=1 -I /tmp -DCLPERF_CLOCK_X"), []
    for kind in NativeRecorder, PyopenclRecorder:
        b.record(lambda: (b.add(kernel=kernel), b.add(kernel=kernel, local=16)), kind)
        facts.append(b.recorder.kernels()["add"])
    assert facts[0] == facts[1]
    assert (facts[0].global_size, facts[0].local_size) == ((64,), (8,))
    assert facts[0].build_options == "-DA=1"
    assert facts[0].code
    assert bool(facts[0].registers) == (b.device.platform.name == "NVIDIA CUDA")


def test_the_codes_digest_follows_the_code_alone(b):
    def code(source, local):
        b.record(lambda: b.add(kernel=built(b, source), local=local))
        return b.recorder.kernels()["add"].code

    source = SOURCE.replace("+=", "^=")
    assert code(source, 2) == code(source, 4) != code(source.replace("^=", "*="), 2)


def test_identical_work_has_identical_digests(b):
    def digests(value=0, source=SOURCE, written=0, **launch):
        x, y, kernel = b.buffer(value), b.buffer(), built(b, source)

        def call():
            cl.enqueue_copy(b.queue, y, np.full(64, written, np.int32))
            b.add(x=x, kernel=kernel, **launch)

        activity = b.record(call, inspect=True)
        return activity.sequence, activity.inputs

    sequence, inputs = digests()
    assert inputs is not None
    assert digests() == (sequence, inputs)
    for change in {"n": 2}, {"local": 16}, {"size": 32}:
        assert not {sequence, inputs, None} & {*digests(**change)}
    for change in {"value": 1}, {"written": 1}, {"source": SOURCE.replace("+=", "-=")}:
        same, other = digests(**change)
        assert same == sequence
        assert other not in (inputs, None)


def test_an_inspected_call_counts_and_computes_as_any_other(b):
    plain, inspected = (b.record(b.add, inspect=each) for each in (False, True))
    assert (plain.inputs, plain.sequence) == (None, inspected.sequence)
    assert (named(plain), plain.counts) == (named(inspected), inspected.counts)
    cl.enqueue_copy(b.queue, b.host, b.x)
    assert (b.host == 2).all()


def test_host_memory_and_second_queues_prove_nothing(b):
    shared = cl.Buffer(b.context, RW | cl.mem_flags.USE_HOST_PTR, hostbuf=b.host)
    for call in lambda: b.add(x=shared), lambda: (b.add(), b.add(cl.CommandQueue(b.context), b.y)):
        activity = b.record(call, inspect=True)
        assert (activity.sequence, activity.inputs) == (None, None)
