"""Inline PTX, lockstep code and the functions of sub-groups and work-groups."""

from pathlib import Path

import numpy as np
import pytest
import warp_cases
from kernel_runs import on_simulator
from warp_cases import FAMILIES, GROUP, ITEMS

RECORDED = Path(__file__).parents[1] / "data" / "h100-warps.npz"
WIDTHS = [("rx6900xt", 32), ("mi250x", 64)]


@pytest.mark.parametrize("family", FAMILIES)
def test_results_equal_the_h100s(family):
    cases, recorded = FAMILIES[family], np.load(RECORDED)
    arrays = warp_cases.inputs(), np.zeros((len(cases), ITEMS), "u8"), np.zeros(ITEMS, "u8")
    rows = on_simulator(warp_cases.source(cases.values()), arrays, (ITEMS,), (GROUP,))[1]
    wrong = {}
    for name, ours in zip(cases, rows, strict=True):
        differs = ours != (theirs := recorded[f"{family}: {name}"])
        if name.endswith(("f16", "f16x2", "f16.f32")):  # any NaN will do for another
            halves = ours.view("u2"), theirs.view("u2")
            are_nans = np.isnan(ours.view("f2")) & np.isnan(theirs.view("f2"))
            differs = (np.not_equal(*halves) & ~are_nans).reshape(ITEMS, -1).any(axis=1)
        for item in np.flatnonzero(differs)[:1]:
            wrong[name] = item, hex(ours[item]), hex(theirs[item])
    assert not wrong, "\n".join(f"{case}: {values}" for case, values in wrong.items())


def evaluate(cases, values, local, target):
    """Each expression of `x`, in one work-group."""
    stores = "".join(f"out[{row * len(values)} + i] = {case};\n" for row, case in enumerate(cases))
    text = f"""kernel void k(global const int *in, global long *out) {{
        int i = get_local_linear_id(), x = in[i];\n{stores}}}"""
    out = np.zeros((len(cases), len(values)), "i8")
    rows = on_simulator(text, [values.astype("i4"), out], local, local, "-cl-std=CL2.0", target)[1]
    return dict(zip(cases, rows.tolist(), strict=True))


def collectives(scope, parts):
    """What each function gives, when the work-items are grouped in `parts`."""

    def over(function):
        return np.concatenate(
            [np.broadcast_to(function(part), len(part)) for part in parts]
        ).tolist()

    cases = {
        f"{scope}_any(x > 990)": over(lambda part: (part > 990).any()),
        f"{scope}_all(x > -950)": over(lambda part: (part > -950).all()),
        f"{scope}_reduce_add((long)x << 33)": over(lambda part: part.sum() << 33),
        f"{scope}_reduce_max((double)x)": over(np.max),
        f"{scope}_scan_inclusive_add((float)x)": over(np.cumsum),
    }
    for name, join, identity in [
        ("add", np.add, 0),
        ("min", np.minimum, 2**31 - 1),
        ("max", np.maximum, -(2**31)),
    ]:
        cases[f"{scope}_reduce_{name}(x)"] = over(join.reduce)
        cases[f"{scope}_scan_inclusive_{name}(x)"] = over(join.accumulate)
        cases[f"{scope}_scan_exclusive_{name}(x)"] = over(
            lambda part, join=join, first=identity: [first, *join.accumulate(part)[:-1]]
        )
    return cases


@pytest.mark.parametrize(("target", "width"), WIDTHS)
def test_sub_groups_and_work_groups_with_a_last_warp_that_is_not_full(target, width):
    values, items = np.arange(195) * 7919 % 2001 - 1000, np.arange(195)
    warps = np.split(values, range(width, len(values), width))
    wanted = collectives("sub_group", warps) | collectives("work_group", [values])
    wanted |= {
        "get_sub_group_size()": [len(warp) for warp in warps for _ in warp],
        "get_max_sub_group_size() + 100 * get_num_sub_groups()": [width + 100 * len(warps)] * 195,
        "get_sub_group_id()": (items // width).tolist(),
        "get_sub_group_local_id()": (items % width).tolist(),
        "sub_group_broadcast(x, 2)": values[items // width * width + 2].tolist(),
        "work_group_broadcast(x, 4, 11)": [values[11 * 13 + 4]] * 195,
    }
    assert evaluate(wanted, values, (13, 15), target) == wanted


def test_amds_functions_across_the_lanes_of_a_wave():
    lane = np.arange(64)
    x = lane * lane + 1
    wanted = {
        "__builtin_amdgcn_ds_bpermute((63 - i) * 4, x)": x[::-1],
        "__builtin_amdgcn_ds_swizzle(x, 0x041f)": x[lane ^ 1],
        "__builtin_amdgcn_ds_swizzle(x, 0x801b)": x[lane ^ 3],
        "__builtin_amdgcn_readlane(x, 40)": x[[40] * 64],
        "i > 34 ? __builtin_amdgcn_readfirstlane(x) : 0": np.where(lane > 34, x[35], 0),
        "__builtin_amdgcn_mbcnt_hi(-1, __builtin_amdgcn_mbcnt_lo(-1, 0))": lane,
        "__builtin_amdgcn_ballot_w64(i % 20 == 0)": [1 + 2**20 + 2**40 + 2**60] * 64,
        "__builtin_amdgcn_update_dpp(-1, x, 0x112, 15, 15, false)": np.where(
            lane % 16 < 2, -1, x[lane - 2]
        ),
        "__builtin_amdgcn_update_dpp(-1, x, 0x143, 12, 15, true)": np.where(lane < 32, -1, x[31]),
    }
    assert evaluate(wanted, x, (64,), "mi250x") == {case: list(row) for case, row in wanted.items()}


def test_amds_media_operations():
    """`x` is zero, and keeps the compiler from working them out."""
    wanted = {
        "amd_bitalign(0x11223344u + x, 0x55667788u, 36u)": 0x45566778,
        "amd_bytealign(0x11223344u + x, 0x55667788u, 1u)": 0x44556677,
        "amd_lerp(0x01ff0300u + x, 0x02ff0400u, 0x01000000u)": 0x02FF0300,
        "amd_sad(0x01020304u + x, 0x04030201u, 100u)": 108,
        "amd_msad(0x01020304u + x, 0x00030201u, 100u)": 105,
        "amd_sadhi(0x01020304u + x, 0x04030201u, 1u)": 0x80001,
        "amd_qsad(0x0102030405060708ul + x, 0x05060708u, 1ul)": 0x000C_0008_0004_0001,
        "amd_pack((float4)(1, 300, -5, 4 + x))": 0x0400FF01,
        "amd_unpack2(0x11223344u + x)": 0x22,
        "amd_bfe(0xf80 + x, 4u, 8u)": -8,
        "amd_bfe(0xf80u + x, 4u, 8u)": 0xF8,
        "amd_bfm(3u + x, 4u)": 0x70,
        "amd_median3(5 + x, -2, 3)": 3,
        "__builtin_amdgcn_perm(0x81223344 + x, 0x55667788, 0x0b0c0400)": 0xFF004488,
        "__builtin_amdgcn_sdot4(0x01ff0203 + x, 0x02020202, 7, false)": 17,
    }
    found = evaluate(wanted, np.zeros(1), (1,), "rx6900xt")
    assert found == {case: [value] for case, value in wanted.items()}
