"""The contract with pytest-benchmark: what benchmark_adapter.py assumes of it."""

import csv
import json
import sys

import pytest

from harness import SAVE, SLOW

MIXED = """
@pytest.mark.benchmark(group="kernels")
@pytest.mark.parametrize("size", [3])
def test_k(cl_timer, spin, size):
    timing = cl_timer.measure(spin, name="one", rounds=7)
    Path("median").write_text(repr(timing.device_time.median))
    cl_timer.measure(spin, capture="host")
def test_python(benchmark):
    benchmark.pedantic(abs, (1,), rounds=3)
def test_plain():
    pass
"""


def test_entries_hold_device_time_beside_ordinary_benchmarks(project):
    project.tests(MIXED)
    flags = "--benchmark-json=out.json", "--benchmark-histogram=plot", "--cl-report=out.csv"
    project.run(*SAVE, *flags, "--cl-trace=trace.json").expect(0, "benchmark 'kernels': 2 tests")
    document = json.loads((project.path / "out.json").read_text())
    python, one, host = document["benchmarks"]
    assert python["name"] == "test_python"
    assert one["fullname"] == f"test_it.py::test_k[{project.slug}-3]#one"
    assert one["params"] == {"size": 3, "cl_device": project.slug}
    assert one["stats"]["median"] == float((project.path / "median").read_text())
    assert len(one["stats"]["data"]) == one["stats"]["rounds"] == 7
    saved = one["extra_info"]["clperf"]
    assert (saved["format"], saved["headline"], saved["verdict"]) == (1, "device_time", None)
    assert (saved["test"], saved["outcome"]) == ("test_it.py::test_k[3]", "passed")
    assert host["stats"]["median"] == host["extra_info"]["clperf"]["metrics"]["host_time"]["median"]
    assert {"machine_info", "commit_info", "datetime", "version"} <= set(document)
    assert '"data"' not in project.saved_files()[0].read_text()
    assert list(project.path.glob("plot*kernels*.svg"))
    assert len(list(csv.reader((project.path / "out.csv").read_text().splitlines()))) == 3
    assert '"spin"' in (project.path / "trace.json").read_text()
    project.command(sys.executable, "-m", "pytest_benchmark", "compare").expect(0, "-3]#one")


def test_its_own_comparison_works_on_device_time(project):
    project.tests().run(*SAVE).expect(0)
    found = project.work(SLOW).run("--benchmark-compare", "--benchmark-compare-fail=median:99%")
    found.expect(1, "Field 'median' has failed", "(NOW)")


@pytest.mark.parametrize(
    ("flag", "counts"),
    [
        ("--benchmark-only", {"passed": 2, "skipped": 1}),
        ("--benchmark-skip", {"passed": 1, "skipped": 2}),
    ],
)
def test_only_and_skip(project, flag, counts):
    project.tests(MIXED).run(flag).expect(0, **counts)


def test_disabled_runs_once_and_says_so(project):
    project.tests(
        """
        @pytest.mark.clperf(max_device_time="1ns")
        def test_k(cl_timer, spin):
            calls = []
            timing = cl_timer(lambda: calls.append(spin()))
            assert len(calls) == len(timing.device_time.samples) == 1
        """
    )
    project.run("--benchmark-disable", *SAVE).expect(0, "no limit was checked", passed=1)
    assert not project.saved_files()


def test_a_saved_run_is_drawn_from_fresh_processes_that_leave_no_trace(project):
    project.tests(
        """
        def test_k(cl_timer, spin, tmp_path):
            (tmp_path / "mine").touch()
            print(os.getpid(), file=open("pids", "a"), flush=True)
            cl_timer(spin)
        def test_after(tmp_path):
            assert list(tmp_path.parent.glob("*/mine"))
        """
    )
    flags = "--benchmark-autosave", "--cl-processes=3", "--junitxml=junit.xml", "--basetemp=base"
    project.run(*flags).expect(0, passed=2)
    assert len(set((project.path / "pids").read_text().split())) == 3
    draws = project.saved()["test_k"]["draws"]
    assert [set(each["references"]) >= {"compute", "memory"} for each in draws] == [True] * 3
    assert (len(project.saved_files()), project.junit().get("tests")) == (1, "2")


def test_a_full_disk_is_a_clear_error_and_the_run_is_kept(project, monkeypatch, tmp_path):
    if sys.platform != "linux":
        pytest.skip("needs /dev/full")
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    found = project.tests().run("--benchmark-json=/dev/full", "--cl-processes=1")
    found.expect(1, "cannot write /dev/full: No space left", "The run is kept in", passed=1)
    assert list(project.saved(next(tmp_path.glob("clperf-unsaved-*/full")))) == ["test_k"]
