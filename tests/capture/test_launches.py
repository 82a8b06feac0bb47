"""Launches that are kept for the simulator."""

import sys

import numpy as np
import pyopencl as cl
import pytest

from pytest_clperf.capture.native import NativeRecorder
from pytest_clperf.capture.native.program import record_program
from pytest_clperf.model.launches import Buffer, Image, Local, LostLaunch, Sampler, Value

from natively import COMPLETE, COPY, RW, SOURCE, counted

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


@pytest.fixture
def kept(bench, tmp_path):
    def keep(call):
        recorder = NativeRecorder(bench.queue)
        with recorder:
            recorder.keep_launches(tmp_path)
            for each in call, bench.add:  # only the first is kept
                recorder.begin()
                each()
                recorder.wait()
            keep.activity, _ = recorder.read()
        return recorder.launches()

    return keep


def data(launch, index=0):
    memory = launch.memories[index]
    contents = memory.file.read_bytes() if memory.file else bytes(memory.size)
    return np.frombuffer(contents, np.int32).tolist()


def number(launch):
    return int(np.frombuffer(launch.arguments[1].data, np.int32)[0])


def test_each_launch_has_its_source_geometry_arguments_and_the_data_before_it(
    bench, kept, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    kernel = bench.built(SOURCE, "-DA=1")
    monkeypatch.undo()
    del bench.program

    def call():
        bench.add(kernel=kernel, n=5)
        bench.add(kernel=kernel, n=7, size=32, local=None, global_offset=(4,))

    first, second = kept(call)
    assert (first.kernel, first.global_size, first.local_size) == ("add", (64,), (8,))
    assert (second.global_size, second.local_size, second.offset) == ((32,), None, (4,))
    assert (first.source.text, first.source.options) == (SOURCE, "-DA=1")
    assert first.source.folder == tmp_path.resolve()
    assert first.arguments == (Buffer(0), Value(np.int32(5).tobytes()))
    assert (data(first), data(second)) == ([0] * 64, [5] * 64)
    assert counted(kept.activity) == {"launches": 2}


def test_aliases_sub_buffers_local_arguments_and_hidden_buffers(bench, kept):
    bench.needs("1.2", "rusticl")
    kernel = bench.built(
        "kernel void add(global int *a, global int *b, local int *t, global int *c, global int *d)"
        "{ *t = *a + *b + *c; *d = *t; }"
    )
    start, values = bench.device.mem_base_addr_align, np.arange(4096, dtype=np.int32)
    whole = cl.Buffer(bench.context, RW | COPY, hostbuf=values)
    hidden = cl.Buffer(bench.context, RW | COPY | cl.mem_flags.HOST_NO_ACCESS, hostbuf=-values)
    given = whole.get_sub_region(start, 16), whole, cl.LocalMemory(12), hidden
    (launch,) = kept(
        lambda: kernel(bench.queue, (1,), (1,), *given, cl.Buffer(bench.context, RW, 8))
    )
    assert launch.arguments == (Buffer(0, start), Buffer(0), Local(12), Buffer(1), Buffer(2))
    assert [data(launch, i) for i in range(3)] == [[*values], [*-values], [0, 0]]


def test_an_image_and_a_sampler(bench, kept):
    if not bench.device.image_support:
        pytest.skip("the device has no images")
    kernel = bench.built(
        "kernel void add(read_only image2d_t i, sampler_t s, global int *x)"
        "{ *x = read_imagei(i, s, (int2)(1, 1)).x; }"
    )
    form = cl.ImageFormat(cl.channel_order.RGBA, cl.channel_type.SIGNED_INT32)
    pixels = np.arange(3 * 5 * 4, dtype=np.int32)
    flags = cl.mem_flags.READ_ONLY | COPY
    image = cl.create_image(bench.context, flags, form, shape=(5, 3), hostbuf=pixels)
    modes = cl.addressing_mode.CLAMP, cl.filter_mode.NEAREST
    sampler = cl.Sampler(bench.context, False, *modes)
    (launch,) = kept(lambda: kernel(bench.queue, (1,), (1,), image, sampler, bench.x))
    assert launch.arguments == (
        Image(
            memory=0,
            type=cl.mem_object_type.IMAGE2D,
            channel_order=form.channel_order,
            channel_type=form.channel_data_type,
            width=5,
            height=3,
        ),
        Sampler(normalized=False, addressing=modes[0], filter=modes[1]),
        Buffer(1),
    )
    assert data(launch) == [*pixels]


def test_a_pointer_into_shared_virtual_memory(bench, kept):
    bench.needs("2.0", "rusticl", "Oclgrind")
    if not bench.device.svm_capabilities:
        pytest.skip("the device has no SVM")
    memory = cl.csvm_empty(bench.context, 128, np.int32)
    cl.enqueue_copy(bench.queue, cl.SVM(memory), np.arange(128, dtype=np.int32))
    own = bench.built(SOURCE)  # NVIDIA refuses a buffer for an argument that once was a pointer
    (launch,) = kept(lambda: bench.add(x=cl.SVM(memory[64:]), kernel=own))
    assert (launch.arguments[0], data(launch)) == (Buffer(0, 256), [*range(128)])


def test_every_launch_is_kept_in_order_with_its_own_data(bench, kept):
    other = bench.buffer(7)
    launches = kept(lambda: [bench.add(x=x, n=n) for n in range(150) for x in (bench.x, other)])
    assert [(number(launch), launch.count) for launch in launches[::2]] == [
        (n, 1) for n in range(150)
    ]
    assert [data(launch)[0] for launch in launches[1::2]] == [7 + sum(range(n)) for n in range(150)]
    assert [launch.memories[0].identity for launch in launches] == [1, 2] * 150
    assert not any(launch.is_sample for launch in launches)


def test_past_the_budget_a_sample_stands_for_the_launches(bench, kept):
    budget, more = 2**15, 4000
    bench.kernel.set_scalar_arg_dtypes([None, np.int32])
    steps = [0] * budget + [*range(more)]
    launches = kept(lambda: [bench.add(n=n, size=8) for n in steps])
    assert [launch.is_sample for launch in launches[budget - 1 : budget + 1]] == [False, True]
    sample = launches[budget:]
    assert len(sample) < 100 and sum(launch.count for launch in sample) == more
    mean = sum(number(launch) * launch.count for launch in sample) / more
    assert mean == pytest.approx(more / 2, rel=0.1)
    assert all(data(launch)[0] == sum(range(number(launch))) for launch in sample)


def test_a_launch_that_the_driver_refuses_is_not_kept(bench, kept):
    def call():
        with pytest.raises(cl.Error):
            bench.add(size=1 << 20, local=1 << 20)
        bench.add()

    assert [(each.global_size, each.count) for each in kept(call)] == [((64,), 1)]


def test_a_linked_program_has_its_headers(bench, kept):
    bench.needs("1.2", "rusticl")
    header, source = "#define STEP 2\n", f'#include "step.h"\n{SOURCE}'
    headers = [("step.h", cl._cl._Program(bench.context, header))]
    part = cl._cl._Program(bench.context, source)
    part.compile(b"-DA=1", headers=headers)
    program = cl._cl._Program.link(bench.context, [part], b"")
    (launch,) = kept(lambda: bench.add(kernel=cl.Kernel(program, "add")))
    found = launch.source
    assert (found.text, found.options, found.headers) == (source, "-DA=1", (("step.h", header),))


def test_a_binary_has_a_source_if_its_making_was_seen(bench, kept, sources):
    def from_binary():
        binaries = bench.program.get_info(cl.program_info.BINARIES)
        program = cl._cl._Program(bench.context, [bench.device], binaries)
        program._build(options=b"")
        return kept(lambda: bench.add(kernel=cl.Kernel(program, "add")))

    (lost,) = from_binary()
    assert (lost.kernel, "from a binary" in lost.reason) == ("add", True)
    assert (lost.known.global_size, data(lost.known)) == ((64,), [0] * 64)
    assert from_binary()[0].known.source == lost.known.source
    sources()
    assert [each.source.text for each in from_binary()] == [SOURCE]


def test_a_launch_behind_a_user_event_is_lost_and_does_not_hang(bench, kept):
    bench.needs_user_events()

    def call():
        gate = cl.UserEvent(bench.context)
        bench.add(wait_for=[gate])
        gate.set_status(COMPLETE)

    (lost,) = kept(call)
    assert isinstance(lost, LostLaunch) and "user event" in lost.reason


def test_a_program_whose_own_cache_was_filled_by_an_earlier_run(bench, sources, tmp_path):
    script = f"""
import os, pathlib, numpy as np, pyopencl as cl
context = cl.create_some_context(False)
queue, cache = cl.CommandQueue(context), pathlib.Path("cache")
if not cache.exists():
    cache.write_bytes(cl.Program(context, {SOURCE!r}).build().binaries[0])
add = cl.Program(context, [queue.device], [cache.read_bytes()]).build().add
x = cl.Buffer(context, 1 | 32, hostbuf=np.int32([3]))
for _ in range(3):
    add(queue, (1,), (1,), x, np.int32(1))
queue.finish()
os._exit(0)
"""
    sources()
    command, options = [sys.executable, "-c", script], {"device": bench.device, "cwd": tmp_path}
    assert record_program(command, **options).launches == ()
    run = record_program(command, keep_launches=tmp_path, **options)
    assert [(each.source.text, data(each)) for each in run.launches] == [
        (SOURCE, [value]) for value in (3, 4, 5)
    ], run.result.stderr
