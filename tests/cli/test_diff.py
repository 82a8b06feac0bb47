"""`clperf diff` on made-up saved runs."""

import argparse
import json
import os

import made_up
import pytest

from pytest_clperf.cli import diff
from pytest_clperf.model.errors import SettingError
from pytest_clperf.model.records import Check


def record(test="t.py::test_k", time=100e-6, **fields):
    usual = {"max_regression": {"headline": 0.1}, "processes": (made_up.draw(time),) * 8}
    return made_up.record(test, time, **(usual | fields))


@pytest.fixture
def clperf_diff(tmp_path, capsys, monkeypatch):
    """Saves two runs, and gives the exit code and the output."""
    monkeypatch.setenv("COLUMNS", "200")

    def run(old, new, *arguments, between=("1", "2"), **about):
        made_up.save(tmp_path, 1, old)
        path = made_up.save(tmp_path, 2, new)
        path.write_text(json.dumps(json.loads(path.read_text()) | {"clperf": about}))
        parser = argparse.ArgumentParser()
        diff.add_arguments(parser)
        args = parser.parse_args([*between, *arguments], argparse.Namespace(storage=tmp_path))
        return diff.run(args), capsys.readouterr().out

    return run


def test_an_unchanged_run_passes_and_a_slower_one_fails(clperf_diff):
    status, out = clperf_diff([record()], [record()])
    assert (status, out.splitlines()[-1]) == (0, "passed: 1 ok")
    status, out = clperf_diff([record()], [record(time=500e-6)])
    assert (status, out.splitlines()[-1]) == (1, "failed: 1 slower")
    assert "test_k is slower: device_time 100 µs → 500 µs (+400%, limit 10%)" in out


@pytest.mark.parametrize("ending", ["killed", "interrupted", "stopped", "collection failed"])
def test_a_run_that_was_cut_short_fails_and_says_so_first(clperf_diff, ending):
    status, out = clperf_diff([record(), record("t.py::test_later")], [record()], ending=ending)
    assert status == 1
    assert out.startswith("FAILED: ")
    assert ending in out
    assert "renamed or removed" not in out


@pytest.mark.parametrize(
    ("fields", "summary"),
    [
        ({"checks": (Check("max_launches", "broken", "2 launches"),)}, "1 broken limit"),
        ({"outcome": "failed", "failed_by_limit": False}, "1 test failed"),
    ],
)
def test_saved_failures_stand(clperf_diff, fields, summary):
    status, out = clperf_diff([record()], [record(**fields)], "--max-regression=200%")
    assert (status, out.splitlines()[-1]) == (1, f"failed: {summary}")


def test_a_test_that_failed_by_its_verdict_passes_a_wider_limit(clperf_diff):
    slower = record(time=500e-6, outcome="failed", failed_by_limit=True)
    assert clperf_diff([record()], [slower], "--max-regression=900%")[0] == 0


def test_tests_that_failed_without_a_measurement_fail_it(clperf_diff):
    status, out = clperf_diff([record()], [], unmeasured=["t.py::test_k"])
    assert status == 1
    assert "failed before measuring, so nothing was checked: t.py::test_k" in out
    assert clperf_diff([record()], [record()], other_failures=["t.py::test_plain"])[0] == 1


def test_acceptance_stands(clperf_diff):
    accepted = record(time=500e-6, accepted=True, accepted_by="commit abc1234")
    status, out = clperf_diff([record()], [accepted])
    assert status == 0
    assert "accepted by commit abc1234: t.py::test_k" in out


def test_comparing_nothing_fails_unless_the_run_was_accepted(clperf_diff):
    status, out = clperf_diff([record()], [record("t.py::test_renamed")])
    assert status == 1
    assert "FAILED: nothing was compared" in out
    assert "(removed, or no longer using OpenCL?): t.py::test_k" in out
    assert clperf_diff([record()], [record("t.py::test_renamed", accepted=True)])[0] == 0


def test_strict_fails_what_is_new(clperf_diff):
    runs = [record()], [record(), record("t.py::test_added")]
    assert clperf_diff(*runs)[0] == 0
    status, out = clperf_diff(*runs, "--strict")
    assert status == 1
    assert "fails under --cl-strict" in out


def test_limits_can_be_a_mapping(clperf_diff):
    runs = [record(counts={"builds": 0})], [record(counts={"builds": 1})]
    status, out = clperf_diff(*runs, "--max-regression=device_time=5%")
    assert status == 0
    assert "0 → 1 program builds" in out
    status, out = clperf_diff(*runs, "--max-regression=device_time=5%,counts=0%")
    assert status == 1
    assert "test_k is slower: builds 0 → 1 (limit 0%)" in out


def test_a_limit_that_cannot_be_checked_fails(clperf_diff):
    status, out = clperf_diff([record()], [record()], "--max-regression=span=5%,transfer_time=5%")
    assert status == 1
    assert "max_regression on transfer_time cannot be checked" in out


@pytest.mark.parametrize("limit", ["fast", "device_tme=5%"])
def test_a_bad_limit_names_the_flag(clperf_diff, limit):
    with pytest.raises(SettingError, match=r"^--max-regression: "):
        clperf_diff([record()], [record()], f"--max-regression={limit}")


def test_a_damaged_older_run_is_named(clperf_diff, tmp_path):
    damaged = made_up.save(tmp_path, 0, [record()])
    damaged.write_text("{")
    os.utime(damaged, (0, 0))
    status, out = clperf_diff([record()], [record()], between=("last", "last"))
    assert status == 0
    assert "an older run was passed over" in out


def test_the_report_has_the_same_outcome(clperf_diff, tmp_path):
    path = tmp_path / "diff.md"
    _, out = clperf_diff([record()], [record(time=500e-6)], f"--report={path}")
    assert path.read_text("utf-8").splitlines()[0].endswith(out.splitlines()[-1])
