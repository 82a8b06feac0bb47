"""What cannot be simulated has a reason in place of numbers, and spares the other kernels."""

import os

import pytest

from pytest_clperf.model.launches import LostLaunch
from pytest_clperf.simulate import cache, compiler, engine


@pytest.mark.parametrize(
    ("body", "reason"),
    [
        (
            "while (!((volatile global int *)in)[0]);",
            "source:3, a work-group was still in this loop",
        ),
        ("out[in[i + (1 << 25)]] = 1;", "source:3, a read is out of bounds"),
        (
            "\nout[i - 1] = 1;",
            "source:4, a write is out of bounds: 4 bytes at offset -4 of a buffer",
        ),
        ("local int t[9]; t[l] = 1; barrier(1); *out = t[*in];", "offset 36 of local memory"),
        ("out[i] = sub_group_nonsense(l);", "sub_group_nonsense"),
        ("int elsewhere(int); out[i] = elsewhere(l);", "it calls elsewhere"),
        ('asm volatile("pmevent 1;");', "does not know the instruction pmevent"),
        ('asm("add.odd.s32 %0, %0, 1;" : "+r"(l)); out[i] = l;', "instruction add.odd.s32"),
    ],
)
def test_the_reason_is_given(run, monkeypatch, body, reason):
    monkeypatch.setattr(engine, "MOST_STEPS", 100_000)
    assert reason in run(body)


def test_a_warp_may_wait_for_a_later_one_of_its_group(run):
    body = """volatile local int flag; flag = 0; barrier(CLK_LOCAL_MEM_FENCE);
        if (l == 63) flag = 1; else if (l < 32) while (!flag); out[i] = 1;"""
    assert run(body, 64).memory_bytes == 256


def test_a_kernel_with_one_lost_launch_has_no_numbers(run):
    launches = [run.launch("out[i] = 1;"), LostLaunch("other", "from a binary")]
    assert run.all(launches)["k"].memory_bytes == 1024
    assert run.all([*launches, LostLaunch("k", "too large")])["k"] == "too large"


def test_a_damaged_entry_of_the_cache_is_made_again(run, monkeypatch):
    (folder := run.root / "cache").mkdir()
    monkeypatch.setattr(cache, "folder", lambda: folder)
    first = run("out[i] = 4711;")
    entries = [*folder.iterdir()]
    assert entries
    for entry in entries:
        os.truncate(entry, entry.stat().st_size // 2)
    compiler._build.cache_clear()
    assert run("out[i] = 4711;") == first
