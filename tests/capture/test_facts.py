"""What is known of each kernel, and the digests of a call's work."""

import functools
import uuid
from dataclasses import replace

import numpy as np
import pyopencl as cl
import pytest

from pytest_clperf.capture.native import NativeRecorder, recorder
from pytest_clperf.capture.pyopencl import PyopenclRecorder
from pytest_clperf.opencl import kernels
from pytest_clperf.opencl.probes import MB, Probes

from natively import COPY, RW, SOURCE, Bench, both_recorders, named

pytestmark = pytest.mark.filterwarnings("ignore::pyopencl.CompilerWarning")


def test_both_recorders_give_the_same_facts(bench):
    kernel, facts = bench.built(SOURCE, "-DA=1 -I /tmp -DCLPERF_CLOCK_X"), []
    for kind in NativeRecorder, PyopenclRecorder:
        bench.record(lambda: (bench.add(kernel=kernel), bench.add(kernel=kernel, local=16)), kind)
        facts.append(bench.recorder.kernels()["add"])
    assert replace(facts[0], arguments=None) == facts[1]
    assert (facts[0].global_size, facts[0].local_size) == ((64,), (8,))
    assert facts[0].build_options == "-DA=1"
    assert facts[0].code
    assert bool(facts[0].registers) == (bench.device.platform.name == "NVIDIA CUDA")


@both_recorders
def test_a_kernel_may_outlive_its_program(bench, kind):
    del bench.program
    bench.record(bench.add, kind, inspect=True)
    assert bench.recorder.kernels()["add"].global_size == (64,)


def test_the_codes_digest_follows_the_code_alone(bench):
    def code(source, local):
        bench.record(lambda: bench.add(kernel=bench.built(source), local=local))
        return bench.recorder.kernels()["add"].code

    source = SOURCE.replace("+=", "^=")
    assert code(source, 2) == code(source, 4) != code(source.replace("^=", "*="), 2)


@both_recorders
def test_one_source_built_twice_is_one_kernel_and_two_sources_keep_their_facts(bench, kind):
    def facts(*options):
        built = [bench.built(SOURCE.replace("+= n", "+= n * A"), each) for each in options]
        bench.record(lambda: [bench.add(kernel=each) for each in built], kind)
        return bench.recorder.kernels()["add"]

    programs, build = [], bench.built
    bench.built = lambda *given: (build(*given), programs.append(bench.program))[0]
    once, other, both = facts("-DA=3"), facts("-DA=5"), facts("-DA=3", "-DA=5", "-DA=3")
    assert facts("-DA=3", "-DA=3") == once
    assert (once.namesakes, both.namesakes) == ((), (once, other))
    assert len({once.code, other.code, both.code} - {None}) == 3


@both_recorders
def test_local_memory_is_the_most_that_any_launch_took(bench, kind):
    source = "kernel void add(global int *x, local int *t) { t[0] = x[0]; barrier(1); x[1] = *t; }"
    kernel = bench.built(source)

    def told(*sizes):
        launch = functools.partial(kernel, bench.queue, (1,), (1,), bench.x)
        bench.record(lambda: [launch(cl.LocalMemory(size)) for size in sizes], kind)
        return bench.recorder.kernels()["add"].local_memory

    if told(8192) is None:
        pytest.skip("the driver does not tell")
    assert told(64, 8192, 64) == told(8192) >= 8192 > told(64)
    bench.record(bench.add, kind)
    none = 0 if kernels.tells_local_memory(bench.device.platform.name) else None
    assert bench.recorder.kernels()["add"].local_memory == none


def test_the_digests_of_source_and_arguments_need_no_binary(bench, tmp_path):
    def facts(step, n=1):
        (tmp_path / "step.h").write_text(f"#define STEP {step}\n")
        kernel = bench.built(f'#include "step.h"\n{SOURCE}', f"-I {tmp_path}")
        bench.record(lambda: bench.add(kernel=kernel, x=bench.buffer(), n=n))
        found = bench.recorder.kernels(quick=True)["add"]
        return found.source, found.arguments

    source, arguments = facts(1)
    assert None not in (source, arguments)
    assert facts(1) == (source, arguments)
    assert [a == b for a, b in zip(facts(2), facts(1), strict=True)] == [False, True]
    assert [a == b for a, b in zip(facts(1, n=2), facts(1), strict=True)] == [True, False]


def test_identical_work_has_identical_digests(bench):
    def digests(value=0, source=SOURCE, written=0, **launch):
        x, y, kernel = bench.buffer(value), bench.buffer(), bench.built(source)

        def call():
            cl.enqueue_copy(bench.queue, y, np.full(64, written, np.int32))
            bench.add(x=x, kernel=kernel, **launch)

        activity = bench.record(call, inspect=True)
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


def test_build_options_are_part_of_the_work(bench):
    def inputs(options):
        x, kernel = bench.buffer(), bench.built(SOURCE, options)
        return bench.record(lambda: bench.add(x=x, kernel=kernel), inspect=True).inputs

    assert None is not inputs("") != inputs("-cl-denorms-are-zero")


@pytest.mark.parametrize("made_by", ["source", "link", "binary"])
def test_a_variable_of_program_scope_is_data_that_no_digest_holds(bench, made_by):
    bench.needs("3.0", "rusticl", "Oclgrind")
    if not any("program_scope" in each.name for each in bench.device.opencl_c_features):
        pytest.skip("the device has no such variables")
    source = "global int sum; kernel void add(global int *x, int n) { *x = sum += n; }"
    program = cl._cl._Program(bench.context, source)
    if made_by == "link":
        program.compile(b"-cl-std=CL3.0")
        program = cl._cl._Program.link(bench.context, [program], b"")
    else:
        program._build(options=b"-cl-std=CL3.0")
    if made_by == "binary":
        binaries = program.get_info(cl.program_info.BINARIES)
        (program := cl._cl._Program(bench.context, [bench.device], binaries))._build(options=b"")
    kernel = cl.Kernel(program, "add")
    activity = bench.record(lambda: bench.add(kernel=kernel), inspect=True)
    assert (activity.sequence is None, activity.inputs) == (False, None)


def test_an_inspected_call_counts_and_computes_as_any_other(bench):
    plain, inspected = (bench.record(bench.add, inspect=each) for each in (False, True))
    assert (plain.inputs, plain.sequence) == (None, inspected.sequence)
    assert (named(plain), plain.counts) == (named(inspected), inspected.counts)
    cl.enqueue_copy(bench.queue, bench.host, bench.x)
    assert (bench.host == 2).all()


@pytest.fixture
def digester(bench):
    bench.needs("1.1", "Oclgrind")
    return Probes(bench.queue, "gpu").digester()


def inspected(bench, data, **options):
    x = cl.Buffer(bench.context, RW | COPY, hostbuf=data)
    return bench.record(lambda: bench.add(x=x), inspect=True, **options)


def test_the_device_digests_what_is_too_large_to_read_back(bench, digester, monkeypatch):
    for limit in "_INPUT_LIMIT", "_GPU_INPUT_LIMIT":
        monkeypatch.setattr(recorder, limit, MB)
    data = np.random.default_rng(0).integers(0, 256, 5 * MB + 7, np.uint8)
    first, unproved = inspected(bench, data, digester=digester), inspected(bench, data)
    assert (unproved.inputs, unproved.counts) == (None, first.counts)
    assert named(first) == [("add", 0)]
    assert inspected(bench, data, digester=digester).inputs == first.inputs

    others = [data.copy() for _ in range(6)]
    for other, place in zip(others, (0, 3 * MB + 5, 5 * MB - 1, -1), strict=False):
        other[place] ^= 1
    for other, apart in zip(others[4:], (16, MB), strict=True):  # two work items' words, and one's
        other[:16], other[apart : apart + 16] = data[apart : apart + 16], data[:16]
    digests = {inspected(bench, other, digester=digester).inputs for other in others}
    assert len(digests - {first.inputs, None}) == len(others)


def test_another_contexts_buffers_are_read_back(bench, digester):
    other, data = Bench(cl.Context([bench.device])), np.ones(5 * MB, np.uint8)
    assert inspected(other, data, digester=digester).inputs == inspected(other, data).inputs
    assert inspected(other, data).inputs


def test_a_buffer_that_the_host_has_mapped_proves_nothing(bench):
    bench.needs("1.1", "Oclgrind")  # which reports the copy as an error
    host, _ = cl.enqueue_map_buffer(bench.queue, bench.x, cl.map_flags.WRITE, 0, 64, np.int32)

    def copied():
        return bench.record(lambda: cl.enqueue_copy(bench.queue, bench.y, bench.x), inspect=True)

    assert copied().inputs is None
    host.base.release(bench.queue).wait()
    assert copied().inputs


def test_host_memory_and_out_of_order_queues_prove_nothing(bench):
    shared = cl.Buffer(bench.context, RW | cl.mem_flags.USE_HOST_PTR, hostbuf=bench.host)
    unordered = cl.command_queue_properties.OUT_OF_ORDER_EXEC_MODE_ENABLE
    if not bench.device.queue_properties & unordered:
        pytest.skip("the device has no such queues")
    for call in (
        lambda: bench.add(x=shared),
        lambda: (
            bench.add(),
            bench.add(cl.CommandQueue(bench.context, properties=unordered), bench.y),
        ),
    ):
        activity = bench.record(call, inspect=True)
        assert (activity.sequence, activity.inputs) == (None, None)


def test_work_on_a_second_queue_has_digests_of_its_own(bench):
    def sequence(second):
        return bench.record(
            lambda: (bench.add(), bench.add(second, bench.y)), inspect=True
        ).sequence

    two, again = (sequence(cl.CommandQueue(bench.context)) for _ in range(2))
    assert two == again and two not in (None, sequence(bench.queue))


LOOKUP = """kernel void add(global int *x, int n) {
    int table[64];
    for (int i = 0; i < 64; i++) table[i] = x[i] * n;
    x[get_global_id(0)] = table[INDEX];
}"""


@both_recorders
def test_an_array_that_leaves_the_registers_shows_with_a_warm_driver_cache_too(bench, kind):
    if bench.device.platform.name != kernels.NVIDIA:
        pytest.skip("needs an NVIDIA GPU")

    def facts(index):
        kernels._registers.clear()
        kernel = bench.built(f"#define INDEX {index}\n{source}")
        bench.record(lambda: bench.add(kernel=kernel), kind)
        return bench.recorder.kernels()["add"]

    source = f"{LOOKUP} kernel void new_{uuid.uuid4().hex}() {{}}"
    before, cold, warm = facts("3"), facts("x[0] & 63"), facts("x[0] & 63")
    assert cold == warm
    assert (before.private_memory, cold.private_memory) == (0, 256)
    assert 0 < before.registers < cold.registers
    assert before.code != cold.code
