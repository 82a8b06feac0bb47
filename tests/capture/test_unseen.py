"""Work that takes another way than the dispatch table's commands: extensions, and children."""

import ctypes
import os
import shlex
import subprocess
import sys
import time
from ctypes import byref, c_int, c_size_t, c_void_p

import numpy as np
import pyopencl as cl
import pytest

from pytest_clperf.capture.native import NativeRecorder, hooks
from pytest_clperf.capture.native.program import record_program
from pytest_clperf.config.naming import POCL

from natively import PROFILING, ROOT, Bench, compile_c, compile_worker, counted, named

pytestmark = pytest.mark.filterwarnings("ignore::pyopencl.CompilerWarning")

SPIN = "int v = x[0]; for (int i = 0; i < n; i++) v = v * v + i; x[0] = v;"


def system_loader():
    try:
        return ctypes.CDLL("libOpenCL.so.1")
    except OSError:
        pytest.skip("the system has no OpenCL loader")


def extension(bench, name, result=c_int):
    """Every argument is passed as a whole word."""
    look_up = system_loader().clGetExtensionFunctionAddressForPlatform
    look_up.restype = c_void_p
    hooks.hook()
    if not (address := look_up(c_void_p(bench.device.platform.int_ptr), name.encode())):
        pytest.skip(f"the driver lacks {name}")

    def call(*arguments):
        words = [getattr(each, "int_ptr", each) for each in arguments]
        return ctypes.CFUNCTYPE(result, *[c_void_p] * len(words))(address)(*words)

    return call


def test_unified_shared_memory_is_recorded_in_full(bench):
    allocate = extension(bench, "clDeviceMemAllocINTEL", c_void_p)
    on_host = extension(bench, "clHostMemAllocINTEL", c_void_p)
    names = "clEnqueueMemFillINTEL clEnqueueMemcpyINTEL clSetKernelArgMemPointerINTEL"
    fill, copy, set_pointer = (extension(bench, name) for name in names.split())
    free, made = extension(bench, "clMemBlockingFreeINTEL"), []

    def call():
        memory = allocate(bench.context, bench.device, None, 256, 0, None)
        made.append(on_host(bench.context, None, 64, 0, None))
        fill(bench.queue, memory, byref(c_int(4)), 4, 256, 0, None, None)
        set_pointer(bench.kernel, 0, memory)
        bench.kernel.set_arg(1, np.int32(1))
        cl.enqueue_nd_range_kernel(bench.queue, bench.kernel, (64,), (8,))
        copy(bench.queue, 1, made[0], memory, 64, 0, None, None)
        free(bench.context, memory)

    activity = bench.record(call)
    assert c_int.from_address(made[0]).value == 5
    assert named(activity) == [("svm_memfill", 0), ("add", 0), ("svm_memcpy", 0)]
    assert (activity.untimed, activity.sequence) == (None, None)
    assert counted(activity) == {
        "allocations": 2,
        "allocated_bytes": 320,
        "unreleased_bytes": 64,
        "waits": 1,
        "launches": 1,
        "transfers": 2,
        "bytes_on_device": 256,
        "bytes_from_device": 64,
    }


LOOK_UP = """void *clGetExtensionFunctionAddress(const char *), *kept;
    void *look_up(void) { return clGetExtensionFunctionAddress("clEnqueueMemFillINTEL"); }"""


def linked_library(path):
    return compile_c(LOOK_UP, path, "-shared", "-fPIC", "-l:libOpenCL.so.1")


FOR_PLATFORM = """void *clGetExtensionFunctionAddressForPlatform(void *, const char *);
    void *look_up(void *on) {
        return clGetExtensionFunctionAddressForPlatform(on, "clEnqueueMemFillINTEL"); }"""


def test_a_library_that_was_linked_after_the_driver_started_is_recorded(bench, tmp_path):
    allocate = extension(bench, "clSharedMemAllocINTEL", c_void_p)
    memory = allocate(bench.context, bench.device, None, 256, 0, None)
    path = compile_c(FOR_PLATFORM, tmp_path / "a.so", "-shared", "-fPIC", "-l:libOpenCL.so.1")
    look_up = ctypes.CDLL(path).look_up
    look_up.restype = c_void_p
    address = look_up(c_void_p(bench.device.platform.int_ptr))
    fill = ctypes.CFUNCTYPE(c_int, *[c_void_p] * 8)(address)
    arguments = bench.queue.int_ptr, memory, byref(c_int()), 4, 256, 0, None, None
    assert counted(bench.record(lambda: fill(*arguments))) == {
        "transfers": 1,
        "bytes_on_device": 256,
    }


LINKED_LATE = """
import ctypes, sys, pyopencl as cl
from ctypes import c_void_p as word
((device,),) = (each.get_devices() for each in cl.get_platforms())
(look_up := ctypes.CDLL(sys.argv[1]).look_up).restype = word
fill = ctypes.CFUNCTYPE(ctypes.c_int, *[word] * 8)(look_up(word(device.platform.int_ptr)))
queue = cl.CommandQueue(context := cl.Context([device]))  # on Intel, a queue does not keep it alive
memory = cl.SVMAllocation(context, 256, 0, cl.svm_mem_flags.READ_WRITE)
assert fill(queue.int_ptr, memory.svm_ptr, b"four", 4, 256, 0, None, None) == 0
queue.finish()
"""


def test_a_library_that_a_program_links_after_the_driver_started_is_recorded(bench, tmp_path):
    extension(bench, "clEnqueueMemFillINTEL")
    path = compile_c(FOR_PLATFORM, tmp_path / "a.so", "-shared", "-fPIC", "-l:libOpenCL.so.1")
    run = record_program([sys.executable, "-c", LINKED_LATE, path], device=bench.device)
    assert (run.result.returncode, run.activity.counts["bytes_on_device"]) == (0, 256), run.result


@pytest.mark.parametrize("found_by", ["linker", "dlsym"])
def test_a_function_that_was_looked_up_by_its_name_alone_is_recorded(bench, tmp_path, found_by):
    allocate = extension(bench, "clSharedMemAllocINTEL", c_void_p)
    memory = allocate(bench.context, bench.device, None, 256, 0, None)

    def call():
        look_up = system_loader().clGetExtensionFunctionAddress
        if found_by == "linker":
            look_up = ctypes.CDLL(linked_library(tmp_path / "a.so")).look_up
        look_up.restype = c_void_p
        if not (address := look_up(b"clEnqueueMemFillINTEL")):
            pytest.skip("the loader does not find it by its name")
        fill = ctypes.CFUNCTYPE(c_int, *[c_void_p] * 8)(address)
        fill(bench.queue.int_ptr, memory, byref(c_int()), 4, 256, 0, None, None)

    assert counted(bench.record(call)) == {"transfers": 1, "bytes_on_device": 256}


EARLY = """
import ctypes, sys
import pyopencl as cl
from pytest_clperf.capture.native import hooks
library, name = ctypes.CDLL(sys.argv[1]), b"clEnqueueCommandBufferKHR"
look_up = library.clGetExtensionFunctionAddressForPlatform
look_up.restype, platform = ctypes.c_void_p, cl.get_platforms()[int(sys.argv[2])]
library.clGetPlatformIDs(0, None, ctypes.byref(ctypes.c_uint()))
kept = ctypes.c_void_p.in_dll(library, "kept")
kept.value = drivers = look_up(ctypes.c_void_p(platform.int_ptr), name)
hooks.hook()
wrapper = look_up(ctypes.c_void_p(platform.int_ptr), name)
assert kept.value == wrapper != drivers
device = platform.get_devices()[0]
assert bool(hooks.doubt(device)) == ("unified_shared_memory" in device.extensions)
"""


def test_a_function_that_a_library_looked_up_before_the_hooks_is_replaced(bench, tmp_path):
    extension(bench, "clEnqueueCommandBufferKHR")
    index = str(cl.get_platforms().index(bench.device.platform))
    library = linked_library(tmp_path / "a.so")
    subprocess.run([sys.executable, "-c", EARLY, library, index], check=True)


def test_an_extension_that_was_reached_past_the_hooks_is_said_to_be_unseen(bench):
    memory = extension(bench, "clSharedMemAllocINTEL", c_void_p)(
        bench.context, bench.device, None, 256, 0, None
    )
    table = ctypes.POINTER(c_void_p).from_address(bench.device.platform.int_ptr)
    look_up = ctypes.CFUNCTYPE(c_void_p, c_void_p)(table[65])  # clGetExtensionFunctionAddress
    set_pointer = ctypes.CFUNCTYPE(c_int, *[c_void_p] * 3)(
        look_up(b"clSetKernelArgMemPointerINTEL")
    )
    assert set_pointer(bench.kernel.int_ptr, 0, memory) == 0
    bench.kernel.set_arg(1, np.int32(1))
    activity = bench.record(
        lambda: cl.enqueue_nd_range_kernel(bench.queue, bench.kernel, (64,), (8,))
    )
    assert "cannot see" in activity.untimed
    assert {"transfers", "allocations"} <= activity.unseen.keys()


def test_profiling_that_is_switched_later_answers_as_it_would_and_stays_on(bench):
    if bench.device.platform.name != "NVIDIA CUDA":
        pytest.skip("the driver lacks clSetCommandQueueProperty")
    queue, old, events = cl.CommandQueue(bench.context), ctypes.c_uint64(), []
    switch = system_loader().clSetCommandQueueProperty
    for on in PROFILING, 0:
        assert switch(c_void_p(queue.int_ptr), ctypes.c_uint64(PROFILING), on // 2, byref(old)) == 0
        assert (old.value, queue.properties) == (PROFILING - on, on)
        (command,) = bench.record(lambda: events.append(bench.add(queue))).commands
        assert command.end > 0
        if on:
            assert events[0].profile.end == command.end


def test_a_command_buffer_is_timed_as_one_command_and_its_commands_are_not_counted(bench):
    create = extension(bench, "clCreateCommandBufferKHR", c_void_p)
    names = "clCommandNDRangeKernelKHR clFinalizeCommandBufferKHR clEnqueueCommandBufferKHR"
    add, finalize, enqueue = (extension(bench, name) for name in names.split())
    kernel = bench.built(f"kernel void add(global int *x, int n) {{ {SPIN} }}")
    alone = bench.record(lambda: [bench.add(kernel=kernel, n=10**7, size=1, local=1) for _ in "ab"])
    buffer, one = create(1, byref(c_void_p(bench.queue.int_ptr)), None, None), byref(c_size_t(1))
    for _ in range(3):
        assert add(buffer, None, None, kernel, 1, None, one, one, 0, None, None, None) == 0
    finalize(buffer)
    activity = bench.record(lambda: enqueue(0, None, buffer, 0, None, None))
    (command,) = activity.commands
    assert (command.name, activity.untimed) == ("(command buffer)", None)
    assert command.end - command.start > min(each.end - each.start for each in alone.commands) / 4
    assert "launches" not in activity.counts
    assert "command buffer" in activity.unseen["launches"]


def test_a_kernels_time_holds_the_kernels_that_it_enqueues(bench):
    bench.needs("2.0", "rusticl", "Oclgrind", "NVIDIA CUDA")
    if not bench.device.max_on_device_queues:
        pytest.skip("the device has no queues of its own")
    own, flags = Bench(cl.Context([bench.device])), cl.command_queue_properties
    properties = flags.ON_DEVICE | flags.ON_DEVICE_DEFAULT | flags.OUT_OF_ORDER_EXEC_MODE_ENABLE
    own.inner = cl.CommandQueue(own.context, properties=properties)
    source = f"""void child(global int *x, int n) {{ {SPIN} }}
        kernel void add(global int *x, int n) {{ enqueue_kernel(get_default_queue(),
            CLK_ENQUEUE_FLAGS_WAIT_KERNEL, ndrange_1D(1), ^{{ child(x, n); }}); }}"""
    kernel, events = own.built(source, "-cl-std=CL2.0"), []
    activity = own.record(lambda: events.append(own.add(kernel=kernel, n=10**7, size=1, local=1)))
    (command,) = activity.commands
    assert command.end == events[0].profile.complete > events[0].profile.end


def test_a_queue_from_an_extension_keeps_what_it_asked_for(bench):
    create = extension(bench, "clCreateCommandQueueWithPropertiesKHR", c_void_p)

    def use(asked):
        properties = (ctypes.c_uint64 * 3)(cl.command_queue_info.PROPERTIES, asked)
        handle = create(bench.context, bench.device, properties, None)
        queue = cl.CommandQueue.from_int_ptr(handle, retain=False)
        return bench.record(lambda: bench.add(queue)).untimed, queue.properties

    assert [use(asked) for asked in (0, PROFILING) * 3] == [(None, 0), (None, PROFILING)] * 3


def test_a_released_context_is_freed_while_the_call_goes_on(bench, tmp_path):
    bench.needs("3.0", "rusticl", "Oclgrind")
    freed, watch = c_int(), system_loader().clSetContextDestructorCallback
    # In C, since pyopencl holds the GIL while a driver may wait for its own thread to call back.
    source = "void note(void *context, int *freed) { *freed = 1; }"
    callback = ctypes.CDLL(compile_c(source, tmp_path / "a.so", "-shared", "-fPIC")).note

    def call():
        own = Bench(cl.Context([bench.device]))
        if watch(c_void_p(own.context.int_ptr), callback, byref(freed)):
            pytest.skip("the driver has no such callbacks")
        own.add()
        own.queue.finish()
        del own
        began = time.monotonic()
        while not freed and time.monotonic() - began < 20:
            time.sleep(0.01)
        assert freed

    assert named(bench.record(call, inspect=True)) == [("add", 1)]
    assert bench.recorder.kernels()["add"].code


def test_a_released_sub_device_counts_as_its_device(bench):
    def call():
        try:
            part, *_ = bench.device.create_sub_devices([cl.device_partition_property.EQUALLY, 1])
        except cl.Error:
            pytest.skip("the device has no sub-devices")
        own = Bench(cl.Context([part]))
        own.add(cl.CommandQueue(own.context, part)).wait()  # PoCL 3 lists the parent in a context

    bench.record(call, lambda _: NativeRecorder(None))
    assert bench.recorder.devices() == [bench.device]
    assert bench.recorder.kernels()["add"].global_size == (64,)


SUB_DEVICE = """
import ctypes, os, sys, time, natively
from pytest_clperf.capture.native import hooks
cl, loader = natively.cl, ctypes.CDLL("libOpenCL.so.1")
device = next(each for each in natively.DEVICES if each.name == sys.argv[1])
hooks.obstacle(natively.Bench(cl.Context([device])).queue)
part = device.create_sub_devices([cl.device_partition_property.EQUALLY, 1])[0]
handle, own = ctypes.c_void_p(part.int_ptr), part.reference_count
"""
LATE_EVENT = """
bench = natively.Bench(cl.Context([part]))
event = bench.add(cl.CommandQueue(bench.context, part))
event.wait()
del bench
for _ in range(own):  # on PoCL 7, the event's context has one more
    assert loader.clReleaseDevice(handle) == 0
del event
time.sleep(0.2)  # the driver's thread may be the last to let go of the event
"""
SAME_COUNT = """
for _ in range(3):
    assert loader.clRetainDevice(handle) == 0 and part.reference_count == own + 1
    assert loader.clReleaseDevice(handle) == 0 and part.reference_count == own
"""


@pytest.mark.parametrize("steps", [LATE_EVENT, SAME_COUNT], ids=["late event", "same count"])
def test_a_released_sub_device_is_kept_for_pocls_threads_and_the_program_cannot_tell(bench, steps):
    if bench.device.platform.name != POCL or bench.device.max_compute_units < 2:
        pytest.skip("needs PoCL on two cores")
    system_loader()
    script = f"{SUB_DEVICE}{steps}print('alive', flush=True); os._exit(0)"
    command = [sys.executable, "-c", script, bench.device.name]
    env = os.environ | {"MALLOC_PERTURB_": "165"}
    done = subprocess.run(command, capture_output=True, env=env, cwd=ROOT / "tests/support")
    assert (done.returncode, done.stdout) == (0, b"alive\n"), done.stderr


def test_a_childs_work_is_said_to_be_missing_and_other_children_are_no_matter(bench, tmp_path):
    command = [compile_worker(tmp_path / "worker"), "1000"]
    if subprocess.run(command, capture_output=True).returncode:
        pytest.skip("the system has no OpenCL loader")
    wrapped = ["sh", "-c", '"$@"; true', "sh", *command]
    activity = bench.record(lambda: (bench.add(), subprocess.run(wrapped, capture_output=True)))
    assert "a child process used OpenCL" in activity.untimed
    assert (activity.counts, activity.unseen["launches"]) == ({}, activity.untimed)
    holding_the_gil = ctypes.PyDLL(None).system
    line = f"{shlex.join(command)} >/dev/null 2>&1".encode()
    assert bench.record(lambda: holding_the_gil(line)).untimed == activity.untimed
    assert bench.record(lambda: (bench.add(), subprocess.run(["true"]))).untimed is None


def test_a_child_that_was_started_earlier_matters_while_it_works(bench):
    script = (
        "import pyopencl, sys\npyopencl.get_platforms()\nwhile True: print(input(), flush=True)"
    )
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    with subprocess.Popen([sys.executable, "-c", script], bufsize=0, **pipes) as child:

        def ask():
            child.stdin.write(b"\n")
            child.stdout.readline()

        ask()
        assert any("a child" in str(bench.record(ask).untimed) for _ in range(1000))
        assert any(bench.record(bench.add).untimed is None for _ in range(1000))


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_a_forked_childs_command_is_said_to_be_missing(bench):
    def call():
        if not (pid := os.fork()):
            try:  # the driver refuses it before it would need its threads
                cl.enqueue_copy(bench.queue, bench.x, np.zeros(65, np.int32))
            finally:
                os._exit(0)
        os.waitpid(pid, 0)

    assert "a child process used OpenCL" in bench.record(call).untimed
