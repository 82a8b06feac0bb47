"""Tests as they are: --cl-auto, and unittest classes."""

import csv
import sys

import pytest

from harness import SAVE, SLOW, SPIN, WIDE

LIBRARY = f"""
import functools
from pathlib import Path
import numpy as np, pyopencl as cl

@functools.cache
def prepared():
    context = cl.Context(cl.get_platforms()[{{platform}}].get_devices()[:1])
    kernel = cl.Program(context, {SPIN!r}).build().spin
    return cl.CommandQueue(context), kernel, cl.Buffer(context, cl.mem_flags.READ_WRITE, 4)

def solve(units=20):
    queue, kernel, out = prepared()
    work = int(Path(__file__).with_name("work.txt").read_text())
    kernel(queue, (1,), (1,), out, np.int32(20_000 * units * work))
    result = np.empty(1, np.float32)
    for _ in range(int(Path(__file__).with_name("copies.txt").read_text())):
        cl.enqueue_copy(queue, result, out)
    return result[0]
"""
SUITE = """
import unittest
from library import solve

@pytest.fixture
def warm():
    solve(), solve()

def test_first(): assert solve() > 0
def test_with_fixture(warm): assert solve() > 0
def test_no_opencl(): pass

class Case(unittest.TestCase):
    def setUp(self): solve()
    def test_method(self): self.assertGreater(solve(), 0)
"""
MORE = """
import unittest, pytest
from library import solve

def test_fails(): assert solve() < 0
def test_skips(): solve(), pytest.skip()

class Failing(unittest.TestCase):
    def test_method(self): self.assertLess(solve(), 0)

class Waiting(unittest.IsolatedAsyncioTestCase):
    def setUp(self): solve()
    async def test_async(self): solve()

def documented():
    ">>> _ = solve()"
"""


@pytest.fixture
def suite(project):
    project.write(
        "library.py", LIBRARY.replace("{platform}", project.device["index"].split(":")[0])
    )
    project.write("copies.txt", "1")
    return project.tests(SUITE)


def test_each_body_is_one_measurement_and_keeps_its_outcome(suite):
    suite.write("test_more.py", MORE)
    found = suite.run("--cl-auto", "--doctest-modules", *SAVE).expect(
        1, passed=6, failed=2, skipped=1
    )
    saved = suite.saved()
    tests = {"test_first", "test_with_fixture", "test_method", "test_async"}
    assert set(saved) == {*tests, "test_more.documented"}
    for each in saved.values():
        assert (each["counts"]["launches"], each["counts"]["builds"]) == (1, 0)
    assert "test_no_opencl" not in found.text


def test_order_does_not_matter_and_a_slowed_kernel_and_an_added_copy_are_named(suite):
    gate = ("--cl-auto", "--cl-baseline=last", "--cl-max-regression=headline=400%,counts=0%")
    suite.run("--cl-auto", "--benchmark-autosave").expect(0)
    # The build now falls to a test that had none when the baseline was saved.
    suite.run(*gate, "-k", "not first and not fixture").expect(0, passed=2)
    suite.write("copies.txt", "2")
    suite.run(*gate, "-k", "method").expect(1, "1 → 2", failed=1)
    suite.write("copies.txt", "1")
    suite.work(SLOW).run(*gate, "-k", "first").expect(1, "is slower", "spin", failed=1)
    suite.tests(SUITE.replace("assert solve() > 0", "pass", 1))
    suite.run(*gate, "-k", "first").expect(1, "no longer using OpenCL?): test_it.py::test_first")


def test_against_the_marker_measures_one_test(suite):
    suite.tests(SUITE.replace("def test_first", "@pytest.mark.clperf(auto=True)\ndef test_first"))
    suite.commit()
    suite.work(SLOW).run("--cl-against=HEAD", WIDE).expect(1, "1 slower", failed=1, passed=3)


def test_an_unchanged_test_with_random_data_runs_once_on_each_side(suite):
    suite.tests(
        f"""
        from library import prepared, solve
        def log():
            with open({str(suite.path / "runs.log")!r}, "a") as file:
                print(np.random.default_rng().random(), file=file)

        def test_k():
            queue, _, out = prepared()
            cl.enqueue_copy(queue, out, np.random.rand(1).astype("f"))
            log(), time.sleep(2), solve()

        def test_that_checks_for_a_wait(request):
            from pytest_clperf.plugin.state import STATE
            solve()
            assert not request.node.stash[STATE].start.job.digests_first_run
        """
    ).commit()
    flags = "--cl-auto", "--cl-against=HEAD", "--benchmark-json=run.json", WIDE
    suite.run(*flags).expect(0, passed=2)
    theirs, ours = (suite.path / "runs.log").read_text().split()
    assert theirs == ours and suite.saved(suite.path / "run.json")["test_k"]["work_digest"]


def test_a_pair_runs_a_whole_test_on_one_draw_and_each_pair_on_another(suite):
    suite.tests(
        f"""
        from library import solve
        def test_k():
            with open({str(suite.path / "runs.log")!r}, "a") as file:
                print(os.getpid(), np.random.rand() + np.random.default_rng().random(), file=file)
            solve()
        """
    ).commit()
    suite.work(SLOW).run("--cl-auto", "--cl-against=HEAD", WIDE).expect(1, "1 slower")
    runs = [line.split() for line in (suite.path / "runs.log").read_text().splitlines()]
    by_draw = [{pid for pid, its in runs if its == draw} for draw in {draw for _, draw in runs}]
    assert len(by_draw) >= 4 and {len(processes) for processes in by_draw} == {2}


@pytest.mark.skipif(sys.version_info >= (3, 14), reason="it collects in increments")
def test_a_full_collection_is_part_of_a_tests_time_only_if_it_asks_for_one(suite):
    suite.tests(
        """
        import gc
        from library import solve

        class Slow:
            def __init__(self, gone): self.me, self.gone = self, gone
            def __del__(self): self.gone.append(time.sleep(2))

        def test_asks():
            solve(), Slow([])
            gc.collect()

        def test_is_interrupted():
            solve()
            slow, kept = Slow(gone := []), []
            gc.collect()  # it is then among the oldest objects
            del slow
            while not gone:
                kept.append([])
                assert len(kept) < 10**7
        """
    )
    suite.run("--cl-auto", "--cl-report=times.csv").expect(0, "2 measured")
    rows = csv.DictReader((suite.path / "times.csv").read_text("utf-8-sig").splitlines())
    assert [float(row["host_time"]) > 2 for row in rows] == [True, False]


def test_a_kernel_that_is_small_only_in_the_first_run_is_compared(suite):
    suite.tests(
        f"""
        import functools
        from library import prepared, solve
        warm_up = functools.cache(lambda: solve(2000))

        def test_k():
            queue, _, out = prepared()
            warm_up()
            program = cl.Program(queue.context, {SPIN.replace("spin", "other")!r}).build()
            program.other(queue, (1,), (1,), out, np.int32(400_000)).wait()
        """
    ).commit()
    suite.run("--cl-auto", "--cl-against=HEAD", "--cl-proof=off", WIDE).expect(0, passed=1)


def test_a_fresh_process_digests_the_work_of_a_test_in_any_order(suite):
    def digests(*flags):
        suite.run("--cl-auto", *SAVE, *flags).expect(0)
        return {name: each["work_digest"] for name, each in suite.saved().items()}

    first = digests()
    assert first["test_method"]
    assert digests("-k", "method") == {"test_method": first["test_method"]}
    assert digests("-k", "method", "--cl-proof=off") == {"test_method": None}
    suite.work(2)
    assert digests("-k", "method")["test_method"] not in (first["test_method"], None)


def test_the_digested_run_is_no_sample(suite):
    suite.tests(
        """
        import itertools
        from library import solve
        runs = itertools.count(1)
        def test_k():
            for _ in range(3 if next(runs) == 2 else 1):
                solve()
        """
    )
    suite.run("--cl-auto", *SAVE).expect(0)
    saved = suite.saved()["test_k"]
    assert (saved["most_launches"], saved["work_digest"]) == (1, None)


def test_a_test_that_fails_when_it_is_digested_is_saved_without_a_proof(suite):
    suite.tests(
        """
        from library import solve
        from pytest_clperf.plugin.state import ASSIGNMENT
        def test_k(request):
            solve()
            job = request.node.stash.get(ASSIGNMENT, None)
            assert not (job and job.inspects), "as if it checked that an upload does not block"
        """
    ).commit()
    suite.run("--cl-auto", *SAVE).expect(0)
    saved = suite.saved()["test_k"]
    assert (saved["first_run"], saved["work_digest"]) == (False, None)


def test_a_saved_comparison_keeps_the_digest_and_facts_of_a_changed_test(suite):
    suite.commit()
    suite.work(2).run("--cl-auto", "--cl-against=HEAD", WIDE, *SAVE, "-k", "method").expect(0)
    saved = suite.saved()["test_method"]
    assert saved["work_digest"] and saved["kernels"]["spin"]["global_size"] == [1]


def test_a_long_test_runs_again_while_it_gets_quicker(suite):
    suite.tests(
        """
        from library import solve
        units = [20, 20_000, 20]
        def test_k():
            solve(units.pop(0) if units else 20)
        """
    )
    suite.run("--cl-auto", "--cl-proof=off", *SAVE).expect(0)
    assert suite.saved()["test_k"]["metrics"]["device_time"]["rounds"] > 2


def test_it_needs_the_native_recorder(suite):
    suite.run("--cl-auto", "--cl-recorder=pyopencl").expect(4, "need the native recorder")


def test_a_unittest_class_gets_the_timer_and_its_limits(project):
    project.tests(
        """
        import unittest

        @pytest.mark.usefixtures("cl_timer")
        class Kernels(unittest.TestCase):
            def fill(self, **limits):
                out = cl.Buffer(self.cl_timer.context, cl.mem_flags.READ_WRITE, 4096)
                call = lambda: cl.enqueue_copy(self.cl_timer.queue, out, np.ones(1024, "f"))
                self.cl_timer.measure(call, rounds=5, **limits)
            def test_held(self): self.fill(max_host_time="10s")
            def test_broken(self): self.fill(max_host_time="1ns")
        """
    )
    project.run().expect(1, "confirmed in 2 fresh processes", passed=1, failed=1)
