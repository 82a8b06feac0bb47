"""Counts that can be derived on paper. The usual launch is 256 work-items: 8 warps of 32."""

import numpy as np
import pytest

from pytest_clperf.model.launches import Buffer, Image, Local, Memory, Source
from pytest_clperf.simulate import missing_compiler

WARPS, SECTOR = 8, 32
SYNC = "barrier(CLK_LOCAL_MEM_FENCE);"


@pytest.mark.parametrize(
    ("load", "sectors"),
    [
        ("in[i]", 4),  # 128 bytes in a row
        ("in[i ^ 31]", 4),  # the order of the lanes does not matter
        ("in[i + 1]", 5),
        ("in[2 * i]", 8),
        ("in[33 * i]", 32),
        ("in[i / 32]", 1),
        ("((global char *)in)[i]", 1),
    ],
)
def test_a_warp_moves_the_sectors_that_its_lanes_touch(run, load, sectors):
    assert run(f"out[i] = {load};").memory_bytes == WARPS * (sectors + 4) * SECTOR


def test_coalescing_is_the_share_that_was_asked_for(run):
    assert run("out[8 * i] = 1;").coalescing == 4 / SECTOR


def test_addresses_come_from_the_launchs_own_data(run):
    for step, sectors in ((0, 1), (8, 32)):
        found = run("out[in[i]] = 1;", data=np.arange(256) * step)
        assert found.memory_bytes == WARPS * (4 + sectors) * SECTOR


def test_a_sub_buffer_starts_at_its_origin(run):
    data = np.concatenate([np.zeros(256), np.arange(256) * 8])
    found = run("out[in[i]] = 1;", data=data, arguments=(Buffer(0, 1024), Buffer(1)))
    assert found.memory_bytes == WARPS * (4 + 32) * SECTOR


@pytest.mark.parametrize(
    ("index", "passes"), [("l", 1), ("2 * l", 2), ("32 * l", 32), ("33 * l", 1), ("l / 32", 1)]
)
def test_words_in_one_bank_take_a_pass_each(run, index, passes):
    found = run(f"local int t[4096]; t[l] = i; {SYNC} out[i] = t[{index}];")
    assert (found.bank_conflicts, found.barriers) == (WARPS * (passes - 1), WARPS)


def test_a_local_argument_has_banks_too(run):
    text = f"""kernel void k(local int *t, global int *out) {{
        t[4 * get_local_id(0)] = 1; {SYNC} out[get_global_id(0)] = t[0]; }}"""
    found = run("", source=Source(text=text, folder=run.root), arguments=(Local(1024), Buffer(1)))
    assert found.bank_conflicts == WARPS * 3


def test_an_image_is_read_in_sectors(run):
    text = """kernel void k(read_only image2d_t in, global float *out) {
        out[get_global_id(0)] = read_imagef(in, (int2)(get_global_id(0), 0)).x; }"""
    image = Image(memory=0, type=0x10F1, channel_order=0x10B5, channel_type=0x10DE, width=256)
    found = run("", source=Source(text=text, folder=run.root), arguments=(image, Buffer(1)))
    assert found.memory_bytes == 256 * (16 + 4)


@pytest.mark.parametrize(("who", "active"), [("l / 32 % 4", 1), ("l % 4", 1 / 4)])
def test_lanes_that_skip_a_branch_are_idle(run, who, active):
    work = "float x = in[i]; for (int j = 0; j < 500; j++) x = sin(x); out[i] = x;"
    assert run(f"if ({who} == 0) {{ {work} }}").active_lanes == pytest.approx(active, abs=0.01)


@pytest.mark.parametrize(("target", "active"), [("h100", 1 / 2), ("mi210", 1 / 4)])
def test_a_small_group_fills_a_part_of_the_targets_warp(run, target, active):
    assert run("out[i] = 1;", local=16, target=target).active_lanes == active


def test_atomics_count_by_lane_and_doubles_by_warp(run):
    assert run("if (l % 2) atomic_inc(out + l);").atomics == 128
    assert run("((global double *)out)[i] += 0.1;").double_instructions == WARPS


def test_a_sample_stands_for_the_whole_range_and_is_the_same_each_time(run, monkeypatch):
    # Only the middle half of the groups works, so the first and the last say nothing of it.
    body = "if (get_group_id(0) / 1024 % 3) out[i] = 1;"
    first = run(body, 4096 * 64)
    assert first.memory_bytes == pytest.approx(2048 * 64 * 4, rel=0.03)
    monkeypatch.setattr("pytest_clperf.simulate.cache.read", lambda key: None)
    assert run(body, 4096 * 64) == first


def test_gigabytes_of_buffers_and_a_million_launches_cost_no_more_than_a_sample(run):
    memories = (Memory(size=1 << 30),) * 2
    found = run("out[i] = in[i];", 1 << 28, 256, memories=memories, count=10**6)
    assert (found.memory_bytes, found.bound) == (10**6 << 31, "memory")


@pytest.mark.parametrize("target", ["nvidia", "amd"])
def test_the_targets_compiler_sees_an_array_leave_its_registers(with_compiler, target):
    if why := missing_compiler(target):
        pytest.skip(why)
    body = "int a[256];\n#pragma unroll\n"
    body += "for (int j = 0; j < 256; j++) a[j] = in[j]; out[i] = a[INDEX];"
    kept, spilled = (
        with_compiler(body, options=f"-DINDEX={index}", target=target) for index in (7, "l")
    )
    assert kept.spilled_bytes == 0 < kept.registers
    assert 1024 <= spilled.spilled_bytes < 1100


def test_without_that_compiler_its_numbers_are_absent(run):
    found = run("out[i] = 1;")
    assert found.registers is found.spilled_bytes is found.occupancy is None
    assert found.absent["registers"] == "no compiler"


def test_local_memory_that_was_sized_for_a_cpu_leaves_one_group_to_a_unit(run):
    found = run(f"local int t[1 << 17]; t[l] = i; {SYNC} out[i] = t[l ^ 1] + in[i];", 1 << 20)
    assert (found.burdens[0].cause, found.burdens[0].detail) == ("occupancy", "local memory")
