"""What cannot be simulated has a reason in place of numbers, and spares the other kernels."""

import pytest

from pytest_clperf.model.launches import LostLaunch
from pytest_clperf.simulate import engine, kernels, simulate


@pytest.mark.parametrize(
    ("body", "reason"),
    [
        ("while (!((volatile global int *)in)[0]);", "one work-group runs over"),
        ("out[in[i + (1 << 25)]] = 1;", "a read out of bounds at source:3"),
        ("out[i] = sub_group_nonsense(l);", "sub_group_nonsense"),
    ],
)
def test_the_reason_is_given(run, monkeypatch, body, reason):
    monkeypatch.setattr(engine, "GROUP_STEPS", 100_000)
    assert reason in run(body)


def test_a_crash_is_one_kernels_loss_and_is_not_cached(run, monkeypatch):
    crashing = run.root / "crashing"
    crashing.write_text("#!/bin/sh\nkill -SEGV $$\n")
    crashing.chmod(0o700)
    run("out[i] = 41;")
    with monkeypatch.context() as patch:
        patch.setattr(engine, "executable", lambda: crashing)
        assert "Oclgrind failed with status -11" in run("out[i] = 42;")
        assert run("out[i] = 41;").memory_bytes == 1024  # an unchanged kernel is not run again
    assert run("out[i] = 42;").memory_bytes == 1024


def test_a_kernel_with_one_lost_launch_has_no_numbers(run):
    launches = [run.launch("out[i] = 1;"), LostLaunch("other", "from a binary")]
    assert simulate(launches, "h100")["k"].memory_bytes == 1024
    assert simulate([*launches, LostLaunch("k", "too large")], "h100")["k"] == "too large"


def test_too_many_different_launches_are_refused(run, monkeypatch):
    monkeypatch.setattr(kernels, "_KERNEL_STEPS", 1_000_000)
    launches = [run.launch("out[i] = 1;", 64 * n) for n in range(1, 1000)]
    assert "its 999 different launches need over" in simulate(launches, "h100")["k"]
