"""--cl-baseline end to end, with a test for each hole in pytest-benchmark's own gate."""

import pytest

from harness import ONE_TEST, SAVE, SLOW, WIDE

LAST = ("--cl-baseline=last", WIDE, "--junitxml=junit.xml")
TWO_TESTS = ONE_TEST + ONE_TEST.replace("test_k", "test_other")


@pytest.fixture
def saved(project):
    project.tests()
    project.at = project.commit()
    project.run("--benchmark-save=base", "--cl-processes=3").expect(0)
    return project


def test_a_regression_is_a_failed_test_and_a_retry_fails_again(saved):
    saved.work(SLOW)
    for _ in range(2):
        found = saved.run(*LAST, *SAVE).expect(1, "slower: device_time", failed=1)
        assert (saved.junit().get("failures"), saved.verdicts()) == ("1", {"test_k": "slower"})
        assert saved.saved()["test_k"]["verdict"] == "slower"
    found.expect(1, "limit 400%", saved.at[:10], "same code and geometry")
    assert "Traceback" not in found.text
    saved.clperf("diff", "base", "2", "--report=diff.md").expect(
        1, "slower", "same code and geometry"
    )
    assert "slower" in (saved.path / "diff.md").read_text()
    saved.clperf("diff", "2", "base", "--max-regression=100%").expect(0, "faster")
    saved.clperf("diff", "base", "9").expect(4, "does not exist")

    saved.run(*LAST, "--cl-accept").expect(0, "--cl-accept left the baseline as it was")
    saved.run(*LAST, *SAVE, "--cl-accept").expect(0, "accepted by --cl-accept", passed=1)
    saved.run(*LAST).expect(0, passed=1)
    saved.work(1).run(*LAST).expect(0, "refresh the baseline")


def test_a_test_that_fails_before_measuring_is_in_the_reports(project):
    project.tests(TWO_TESTS).run(*SAVE).expect(0)
    project.tests(ONE_TEST + "def test_other(cl_timer): cl_timer.build('kernel void k() { x }')")
    project.run(*LAST, *SAVE, "--cl-report=s.md", "--cl-report=s.html").expect(1)
    note = "failed before measuring, so nothing was checked: test_it.py::test_other"
    markdown, page = ((project.path / name).read_text("utf-8") for name in ("s.md", "s.html"))
    assert markdown.startswith("### OpenCL performance failed: 1 failed before measuring, 1 ")
    assert note in markdown
    assert note in page
    assert "renamed" not in project.clperf("diff", "1", "2").expect(1, note).text


def test_a_run_from_another_python_is_found_by_revision_with_no_machine_warning(saved):
    folder = saved.saved_files()[0].parent
    folder.rename(folder.with_name("Linux-CPython-3.4-64bit"))
    found = saved.run("--cl-baseline=HEAD", "--cl-max-regression=900.5 %", "-W", "error")
    assert "machine_info" not in found.expect(0, "passed: 1", passed=1).text
    saved.commit()
    saved.run("--cl-baseline=HEAD").expect(4, "was saved on a clean tree at HEAD")


def test_the_limit_alone_takes_benchmark_compares_run(saved):
    saved.work(10 * SLOW).run("--benchmark-autosave", "--cl-processes=3").expect(0)
    saved.clperf("diff", "last", "last").expect(1, "slower")
    saved.run(WIDE).expect(0, passed=1)
    saved.run(WIDE, "--benchmark-compare=0001").expect(1, failed=1)


def test_replacing_every_test_fails_until_it_is_accepted(saved):
    saved.tests("def test_other(cl_timer, spin): cl_timer(spin, 2)")
    saved.run(*LAST, *SAVE).expect(1, "nothing was compared")
    saved.run(*LAST).expect(
        1, "nothing was compared", "missing from this run", "test_it.py::test_k"
    )
    saved.run(*LAST, *SAVE, "--cl-accept").expect(0)
    assert "missing" not in saved.run(*LAST).expect(0).text


def test_a_new_measurement_passes_unless_strict(saved):
    saved.tests(TWO_TESTS)
    saved.run(*LAST).expect(0, "test_other: new", passed=2)
    saved.run(*LAST, "--cl-strict", "-k", "other").expect(1, "fails under --cl-strict", failed=1)


@pytest.mark.parametrize("flag", ["--benchmark-disable", "--benchmark-skip", "-kno_such_test"])
def test_a_comparison_that_measures_nothing_fails(saved, flag):
    saved.run(*LAST, flag).expect(1, "nothing was compared")


def test_another_device_is_incomparable(pocl, saved, monkeypatch):
    monkeypatch.setenv("POCL_DEVICES", "basic")
    saved.work(SLOW).run(*LAST, "--cl-device=pocl").expect(1, "incomparable", "another device")
    assert saved.junit().get("failures") == "0"


def test_a_counter_is_compared_like_any_metric(project):
    project.tests(
        """
        @pytest.mark.clperf(max_regression={"ticks": "1%"})
        def test_k(cl_timer, spin):
            ticks = 1000 * int(Path("work.txt").read_text())
            cl_timer.measure(lambda: spin(0), counters={"ticks": lambda: ticks})
        """
    )
    project.run(*SAVE).expect(0)
    project.work(SLOW).run("--cl-baseline=last").expect(1, f"ticks 1000 → {1000 * SLOW}")
