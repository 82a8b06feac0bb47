"""Counts that can be derived on paper. The usual launch is 256 work-items: 8 warps of 32."""

import numpy as np
import pytest

from pytest_clperf.model.launches import Buffer, Image, Local, Memory, Source, Value
from pytest_clperf.simulate import tools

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
    given = {"arguments": (image, Buffer(1)), "memories": (Memory(size=256 * 16),) * 2}
    found = run("", source=Source(text=text, folder=run.root), **given)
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


def test_lanes_meet_again_after_a_loop_that_they_leave_one_by_one(run):
    loop = (
        "int x = 0; for (int j = 0; j < l % 4; j++) { if (in[j] == 7) continue; x += in[j + 9]; }"
    )
    alone, then_more = (run(f"{loop} out[i] = x; {more}") for more in ("", "out[i + 256] = 1;"))
    assert then_more.memory_bytes - alone.memory_bytes == WARPS * 4 * SECTOR


def test_every_work_group_is_counted(run):
    found = run("if (get_group_id(0) == 2777) out[i] = 1;", 4096 * 64)
    assert (found.memory_bytes, found.sampling_error, found.unreached) == (64 * 4, 0, ())


def test_every_launch_is_counted_with_its_own_data(run):
    launches = [run.launch("if (in[0]) out[i] = 1;", data=[step == 77]) for step in range(100)]
    found = run.all(launches)["k"]
    assert (found.launches, found.memory_bytes) == (100, 100 * WARPS * SECTOR + 256 * 4)


def test_past_the_budget_a_sample_stands_for_the_whole_range(run):
    # Only the middle half of the groups works, so the first and the last say nothing of it.
    found = run("if (get_group_id(0) / 4096 % 3) out[i] = 1;", 16384 * 64, budget=2_000_000)
    assert found.memory_bytes == pytest.approx(8192 * 64 * 4, rel=0.05)
    assert 0 < found.sampling_error < 0.1


def test_gigabytes_of_buffers_and_a_million_launches_cost_no_more_than_a_sample(run):
    memories = (Memory(size=1 << 30),) * 2
    found = run("out[i] = in[i];", 1 << 28, 256, memories=memories, count=10**6, budget=10**7)
    assert (found.memory_bytes, found.bound) == (pytest.approx(10**6 << 31), "memory")


def test_the_assembler_sees_an_array_leave_its_registers(run):
    body = "int a[256];\n#pragma unroll\n"
    body += "for (int j = 0; j < 256; j++) a[j] = in[j]; out[i] = a[INDEX];"
    kept, spilled = (run(body, options=f"-DINDEX={index}") for index in (7, "l"))
    assert kept.spilled_bytes == 0 < kept.registers
    assert 1024 <= spilled.spilled_bytes < 1100


def test_the_targets_limit_on_registers_holds(run):
    body = "int a[64], x = 0;\n#pragma unroll\nfor (int j = 0; j < 64; j++) a[j] = in[i + j];"
    body += f"{SYNC}\n#pragma unroll\nfor (int j = 0; j < 64; j++) out[i + j] = a[j] * in[j];"
    free, held = (run(body, options=options) for options in ("", "-cl-nv-maxrregcount 32"))
    assert (free.registers > 64, free.spilled_bytes) == (True, 0)
    assert (held.registers, held.spilled_bytes > 0) == (32, True)


def test_clang_alone_gives_the_counts_and_no_registers(run, monkeypatch):
    for tool in ("nvvm", "ptxas"):
        monkeypatch.setattr(tools, tool, lambda: None)
    found = run("out[i] = in[2 * i] + 12345;")
    assert found.memory_bytes == WARPS * (8 + 4) * SECTOR
    assert found.registers is found.spilled_bytes is found.occupancy is None
    assert "pip install" in found.absent["registers"]


def test_much_local_memory_leaves_few_groups_to_a_unit(run):
    found = run(f"local int t[12000]; t[l] = i; {SYNC} out[i] = t[l ^ 1] + in[in[i]];", 1 << 20)
    assert [b.detail for b in found.burdens if b.cause == "occupancy"] == ["local memory"]
    assert found.occupancy == 4 * 2 / 64


@pytest.mark.parametrize(("words", "groups"), [(8192, 2), (8193, 1)])
def test_amds_local_memory_is_shared_out_to_the_byte(run, words, groups):
    body = f"local int t[{words}]; t[l] = i; {SYNC} out[i] = t[in[i]];"
    limit = next(
        b for b in run(body, 1 << 16, 256, target="mi210").burdens if b.cause == "occupancy"
    )
    assert limit.needed / limit.total == pytest.approx(groups * 4 / 32, rel=0.2)


def test_a_launch_finds_in_l2_what_the_launches_before_it_left_there(run):
    def cost(other_allocations):
        shapes = [(1, 2), *((2 * n + 3, 2 * n + 4) for n in range(other_allocations))]
        memories = [tuple(Memory(size=1 << 23, identity=n) for n in pair) for pair in shapes]
        launches = [run.launch("out[i] = in[i];", 1 << 21, 1024, memories=m) for m in memories]
        return run.all(launches)["k"].resources.get("memory", (0, 0))[0] / len(launches)

    assert cost(0) == 0 < cost(8)


def test_a_value_of_any_width_reaches_the_kernel(run):
    text = """typedef struct { char skip; short step; } S;
        kernel void k(S s, char sign, global int *out) {
            out[get_global_id(0) * s.step * -sign] = 1; }"""
    arguments = Value(b"\x63\0\4\0"), Value(b"\xfe"), Buffer(1)
    found = run("", source=Source(text=text, folder=run.root), arguments=arguments)
    assert found.memory_bytes == 256 * SECTOR


def test_a_kernel_that_waits_on_the_clock_costs_about_that_time(run):
    read = 'asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(now));'
    found = run(
        f"long now; {read} long end = now + 100000; do {{ {read} }} while (now < end);", 32, 32
    )
    assert found.cost == pytest.approx(100e-6, rel=0.4)
