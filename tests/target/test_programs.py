"""Builds, binaries and results, with a target."""

import sys
import time
from functools import partial

import numpy as np
import pyopencl as cl
import pytest
from pyopencl import _cl

from pytest_clperf.capture import native
from pytest_clperf.capture.native import NativeRecorder, target
from pytest_clperf.capture.native.program import record_program
from pytest_clperf.opencl.errors import explain
from pytest_clperf.opencl.view import real_device

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
REVERSE = """kernel void k(global int *to, global const int *from, int add) {
    local int held[4];
    held[get_local_id(0)] = from[get_global_id(0)];
    barrier(CLK_LOCAL_MEM_FENCE);
    to[get_global_id(0)] = held[3 - get_local_id(0)] + add;
}"""
PLAIN = "kernel void k(global int *x) { x[get_global_id(0)] = VALUE; }"


def recorded(gpu, call, folder=None):
    recorder = NativeRecorder(gpu.queue)
    with recorder:
        if folder:
            recorder.keep_launches(folder)
        recorder.begin()
        call()
        recorder.wait()
        (activity,) = recorder.read()
    return activity, recorder


def test_a_cooperating_kernel_is_simulated_and_recorded_as_one_launch(gpu):
    hidden = cl.mem_flags.HOST_NO_ACCESS | cl.mem_flags.COPY_HOST_PTR
    source, older = (
        cl.Buffer(gpu.context, hidden, hostbuf=np.arange(8, dtype="i")),
        gpu.buffer([0] * 256),
    )
    k, to = gpu.kernel(REVERSE), older.get_sub_region(512, 32)
    events = []
    activity, recorder = recorded(
        gpu, lambda: events.append(k(gpu.queue, (8,), (4,), to, source, np.int32(10)))
    )
    assert gpu.read(to) == [13, 12, 11, 10, 17, 16, 15, 14]
    assert events[0].command_type == cl.command_type.NDRANGE_KERNEL
    assert [(c.kind, c.name, c.end > c.start) for c in activity.commands] == [("kernel", "k", True)]
    assert activity.untimed is None and activity.own_time > 0
    assert recorder.kernels()["k"].local_memory == 16


def test_a_simulated_launch_waits_for_its_events(gpu):
    k, to, source = gpu.kernel(REVERSE), gpu.buffer([0] * 4), gpu.buffer([0] * 4)
    gate = cl.UserEvent(gpu.context)
    done = k(gpu.queue, (4,), (4,), to, source, np.int32(0), wait_for=[gate])
    cl.enqueue_copy(other := cl.CommandQueue(gpu.context), source, np.arange(4, dtype="i"))
    other.finish()
    gate.set_status(cl.command_execution_status.COMPLETE)
    done.wait()
    assert gpu.read(to) == [3, 2, 1, 0]


def test_shared_virtual_memory_and_printf(gpu, capfd):
    memory = cl.csvm_empty(gpu.context, 8, np.int32)
    cl.enqueue_copy(gpu.queue, cl.SVM(memory), np.arange(8, dtype="i"))
    k = gpu.kernel('kernel void k(global int *x) { printf("was %d\\n", atomic_add(x, 5)); }')
    k(gpu.queue, (1,), None, cl.SVM(memory[4:]))
    cl.enqueue_copy(gpu.queue, values := np.empty(8, "i"), cl.SVM(memory))
    assert (values[4], capfd.readouterr().out) == (9, "was 4\n")


def test_inline_ptx_and_the_other_kernels_of_its_program(gpu):
    source = """kernel void k(global int *x) {
            asm("mov.u32 %0, %%laneid;" : "=r"(x[get_local_id(0)]));
        }
        kernel void twice(global int *x) { x[get_global_id(0)] *= 2; }"""
    x = gpu.buffer([0] * 64)
    for k in cl.Program(gpu.context, source).build().all_kernels():
        k(gpu.queue, (64,), (64,), x)
    assert gpu.read(x) == [*range(0, 64, 2)] * 2


def test_variables_of_program_scope_last_between_launches_and_are_kept(meet, tmp_path):
    gpu = meet("amd")
    k = gpu.kernel("global int n = 5; kernel void k(global int *x) { *x = ++n; }", "-cl-std=CL2.0")
    k(gpu.queue, (1,), None, x := gpu.buffer([0]))
    (launch,) = recorded(gpu, lambda: k(gpu.queue, (1,), None, x), tmp_path)[1].launches()
    assert gpu.read(x) == [7]
    assert np.fromfile(launch.memories[launch.variables].file, "i")[0] == 6


@pytest.mark.parametrize(
    ("order", "channel", "read"),
    [
        ("INTENSITY", "FLOAT", [1, 1, 1, 1]),
        ("RA", "UNORM_INT8", [1, 0, 0, 0]),
        ("RGBA", "FLOAT", [1, 0, 1, 0]),
    ],
)
def test_images_of_the_targets_formats(gpu, order, channel, read):
    form = cl.ImageFormat(getattr(cl.channel_order, order), getattr(cl.channel_type, channel))
    first, second = (cl.create_image(gpu.context, 1, form, shape=(4, 4)) for _ in "ab")
    assert first.format.channel_order == form.channel_order
    cl.enqueue_fill_image(gpu.queue, first, np.float32([1, 0, 1, 0]), (0, 0), (4, 4))
    k = gpu.kernel("""kernel void k(image2d_t from, write_only image2d_t to, global int4 *x) {
        float4 color = read_imagef(from, (int2)(1, 2));
        barrier(CLK_GLOBAL_MEM_FENCE);
        write_imagef(to, (int2)(1, 2), color);
        *x = convert_int4(color);
    }""")
    for images in ((first, second), (second, first)):
        k(gpu.queue, (1,), None, *images, x := gpu.buffer([9] * 4))
        assert gpu.read(x) == read


def test_a_fault_fails_the_next_wait_and_the_call_with_its_line(gpu, capfd):
    k, small = gpu.kernel(REVERSE), gpu.buffer([0] * 4)

    def call():
        k(gpu.queue, (8,), (4,), small, gpu.buffer([0] * 8), np.int32(0))
        with pytest.raises(cl.Error, match="OUT_OF_RESOURCES") as raised:
            gpu.queue.finish()
        assert "at source:5" in explain(raised.value)

    assert "k, at source:5: a write is out of bounds" in recorded(gpu, call)[0].error
    assert "out of bounds" in capfd.readouterr().err
    assert gpu.read(small) == [0] * 4


def test_a_fault_that_the_call_does_not_wait_for_fails_that_call_alone(gpu):
    k, x = gpu.kernel(REVERSE), gpu.buffer([0] * 4)
    faulty, sound = (
        recorded(gpu, partial(k, gpu.queue, (size,), (4,), x, x, np.int32(1)))[0] for size in (8, 4)
    )
    assert ("out of bounds" in faulty.error, sound.error, gpu.read(x)) == (True, None, [1] * 4)


def test_a_fault_fails_a_program_that_ignores_its_errors(gpu):
    script = f"""import contextlib, numpy as np, pyopencl as cl
queue = cl.CommandQueue(context := cl.create_some_context(False))
x = cl.Buffer(queue.context, 1, 16)
cl.Program(queue.context, {REVERSE!r}).build().k(queue, (8,), (4,), x, x, np.int32(0))
with contextlib.suppress(cl.Error): queue.finish()"""
    assert (
        "out of bounds"
        in record_program([sys.executable, "-c", script], device=gpu.device).incomplete
    )


def test_a_header_is_kept_as_it_was_at_the_build_and_its_folder_is_in_no_digest(gpu, tmp_path):
    def facts(folder, value):
        (header := tmp_path / folder / "value.h").parent.mkdir()
        header.write_text(f"#define VALUE {value}")
        k = gpu.kernel(f'#include "value.h"\n{PLAIN}', f"-I {header.parent}")
        header.unlink()
        x = gpu.buffer([0])
        _, recorder = recorded(gpu, lambda: k(gpu.queue, (1,), None, x), tmp_path)
        assert gpu.read(x) == [value] and f"= {value};" in recorder.launches()[0].source.text
        return recorder.kernels()["k"].source, recorder.kernels()["k"].code

    first, same, other = facts("a", 3), facts("b", 3), facts("c", 4)
    assert first == same and not {*first} & {*other}


def test_a_binary_comes_back_only_to_its_own_target(meet):
    def load(binary):
        return cl.Program(gpu.context, [gpu.device], [binary]).build()

    gpu = meet("h100")
    (binary,) = cl.Program(gpu.context, PLAIN).build("-DVALUE=__NV_CL_C_VERSION").binaries
    load(binary).k(gpu.queue, (1,), None, x := gpu.buffer([0]))
    assert gpu.read(x) == [300]
    for change in (
        lambda: binary[:-9],
        lambda: meet("amd") and binary,
        lambda: native.step_down() or binary,
    ):
        with pytest.raises(cl.Error):
            load(change())


def test_the_real_devices_binary_runs_there_and_is_not_simulated(gpu, tmp_path):
    with real_device():
        binaries = cl.Program(gpu.context, PLAIN).build("-DVALUE=2").binaries
    k, x = cl.Program(gpu.context, [gpu.device], binaries).build().k, gpu.buffer([0])
    (lost,) = recorded(gpu, lambda: k(gpu.queue, (1,), None, x), tmp_path)[1].launches()
    assert gpu.read(x) == [2] and "from a binary" in lost.reason


def test_parts_that_share_a_header_and_a_static_name_are_linked(gpu):
    header = (
        "typedef struct { int n; } Pair;\nstatic int base(void) { return 100; }\nint far(Pair);"
    )
    texts = [
        "static int own(void) { return 1; }\nint far(Pair p) { return p.n + own() + base(); }",
        "static int own(void) { return 20; }\n"
        "kernel void k(global int *x) { Pair p = {3000}; *x = far(p) + own() + base(); }",
    ]
    parts = [_cl._Program(gpu.context, f'#include "shared.h"\n{text}') for text in texts]
    for part in parts:
        part.compile(b"", headers=[("shared.h", _cl._Program(gpu.context, header))])
    k = cl.Kernel(_cl._Program.link(gpu.context, parts, b""), "k")
    del parts
    k(gpu.queue, (1,), None, x := gpu.buffer([0]))
    assert gpu.read(x) == [3221]


def test_a_build_log_names_the_line_and_a_kernel_keeps_its_program(gpu):
    with pytest.raises(cl.Error, match=r"source:2:.*oops"):
        gpu.kernel("kernel void k() {\n oops; }")
    assert gpu.kernel(PLAIN, "-DVALUE=1").program.get_info(cl.program_info.SOURCE).startswith(PLAIN)


@pytest.mark.parametrize(
    ("head", "local_size", "outcome"),
    [
        ("", (512,), "1 to 256 work-items"),
        ("__attribute__((reqd_work_group_size(512, 1, 1)))", None, 512),
        ("", None, 256),
    ],
)
def test_amd_has_rules_of_its_own(meet, capfd, head, local_size, outcome):
    gpu = meet("amd")
    k, x = gpu.kernel(head + PLAIN, "-O3 -DVALUE=get_local_size(0)"), gpu.buffer([0] * 1024)
    try:
        k(gpu.queue, (1024,), local_size, x)
    except cl.Error as error:
        refusal = error.code, outcome in capfd.readouterr().err
    else:
        refusal = None
    assert refusal == (-54, True) if isinstance(outcome, str) else gpu.read(x)[0] == outcome


def test_a_new_buffer_holds_zeros_whatever_the_heap_held(gpu):
    for size in (4, 1000, 4096):
        for _ in range(3):
            gpu.read(gpu.buffer([-1] * size))
            assert not any(gpu.read(cl.Buffer(gpu.context, cl.mem_flags.READ_WRITE, 4 * size)))


def test_the_servers_work_is_left_out_of_timeouts(gpu):
    worked, excuse = target.stopwatch(), target._Excuse()
    gpu.kernel(PLAIN, "-DVALUE=8")
    assert excuse() and worked() > 0
    assert not all(excuse() for _ in range(100_000))


def test_the_targets_own_time_and_the_devices_do_not_overlap(gpu):
    """Both are taken off the call's time, so an overlap would hide the host's work."""
    loop = "kernel void k(global int *x) { for (int j = 0; j < 200000000; j++) *x += *x * *x + j; }"
    slow, data = gpu.kernel(loop), gpu.buffer([1])
    slow(gpu.queue, (1,), None, data).wait()

    def call():
        slow(gpu.queue, (1,), None, data)
        gpu.kernel(f"kernel void other(global long *x) {{ *x = {time.time_ns()}; }}")

    began = time.monotonic_ns()
    activity, _ = recorded(gpu, call)
    [command] = activity.commands
    assert activity.own_time + command.end - command.start <= time.monotonic_ns() - began
