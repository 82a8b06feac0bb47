"""A program's launches are all counted, though only a sample of those that repeat is timed."""

import subprocess

import numpy as np
import pytest

from pytest_clperf.capture.native import estimates, program
from pytest_clperf.capture.native.records import RECORD
from pytest_clperf.measure.series import Series
from pytest_clperf.model.calls import Call

from natively import compile_worker, every_device, needs_library

pytestmark = needs_library


def estimated(stretches, samples):
    """A stretch is its launches by kernel, its gap, and how long the next command waited."""
    rows, now = [], 1000
    for counts, gap, waited in stretches:
        rows += [(k, 0, 0, 0, 0, n, now, now + gap - waited, now + gap, 0, 0) for k, n in counts]
        now += gap + 10
    untimed = np.array(rows, RECORD)
    drawn = np.array([(k, 0, 0, 0, 1, 0, 1, 1, 1, 1 + took, 0) for k, took in samples], RECORD)
    unknown = estimates.fill_in(untimed, drawn)
    assert (untimed["start"][1:] >= untimed["end"][:-1]).all()
    return np.bincount(untimed["what"], untimed["end"] - untimed["start"]).tolist(), unknown


def test_a_stretch_takes_what_the_samples_say_where_the_device_had_time_to_spare():
    stretches = [([(0, 10), (1, 5)], 1000, 3)] * 4
    assert estimated(stretches, [(0, 8), (0, 12), (1, 30)]) == ([400, 600], set())


def test_a_stretch_takes_no_longer_than_its_gap():
    assert estimated([([(0, 10)], 50, 3)] * 4, [(0, 8)]) == ([200], set())


def test_a_long_launch_outside_the_sample_shows_in_the_next_commands_wait():
    stretches = [([(0, 10)], 200, 3)] * 9 + [([(0, 10)], 10_100, 10_000)]
    assert estimated(stretches, [(0, 10)]) == ([10_900], set())


def test_a_long_launch_in_the_sample_does_not_stand_for_others():
    samples = [(0, 10)] * 99 + [(0, 10**9)]
    (total,), _ = estimated([([(0, 10)], 200, 3)] * 10, samples)
    assert total == pytest.approx(1000, rel=0.2)


def test_a_long_launch_among_two_kernels_is_given_to_neither():
    usual, long = ([(0, 5), (1, 5)], 200, 3), ([(0, 5), (1, 5)], 10_100, 10_000)
    times, unknown = estimated([*[usual] * 9, long, ([(2, 5)], 200, 3)], [(0, 9), (1, 11), (2, 9)])
    assert (times[0] + times[1], unknown) == (10_900, {0, 1})


@every_device
def device(request):
    if request.param.platform.name in ("Oclgrind", "rusticl"):
        pytest.skip("the driver runs commands only in a wait")
    if request.param.name.startswith(("basic", "cpu-minimal")):
        pytest.skip("the device runs a command inside its enqueue")
    return request.param


@pytest.fixture(scope="module")
def worker(tmp_path_factory):
    path = compile_worker(tmp_path_factory.mktemp("sampled") / "worker")
    if subprocess.run([path, "0"], capture_output=True).returncode == 77:
        pytest.skip("the system has no OpenCL loader")
    return path


@pytest.fixture
def sampled(worker, device, monkeypatch):
    monkeypatch.setitem(program.SAMPLE_FROM, device.platform.name, 200)

    def run(*arguments, **options):
        return program.record_program([worker, *map(str, arguments)], device=device, **options)

    return run


def timing_of(run):
    assert (run.result.returncode, run.incomplete) == (0, None)
    series = Series("events", whole="program")
    series.add(Call(run.begin, run.done, run.done, run.cpu, run.activity))
    return series.finish()


def test_every_launch_is_counted_and_the_times_are_called_estimates(sampled):
    run = sampled(5000, "unwaited")
    timing = timing_of(run)
    assert (run.result.stdout, timing.launches, timing.counts["markers"]) == ("5000\n", 5002, 0)
    assert 2500 < timing.untimed_launches < 4802
    assert 0 < timing.kernels["bump"].time.median <= timing.span.median
    assert "are estimates" in timing.warnings[0]


def test_few_launches_and_those_whose_events_the_program_takes_are_all_timed(sampled):
    for timing in timing_of(sampled(200)), timing_of(sampled(400, "events")):
        assert (timing.untimed_launches, timing.warnings) == (0, [])


def test_a_long_launch_is_in_the_time_and_a_pause_of_the_host_is_not(sampled):
    """Both kernels take turns in the last run. Each long launch is the last before a pause."""
    runs = (100, 1, 0), (1500, 1, 1500), (1500, 2, 0)
    exact, hidden, shared = (timing_of(sampled(2000, "uneven", *each)) for each in runs)
    long = exact.device_time.median
    assert long / 8 < hidden.kernels["a"].time.median < hidden.span.median
    assert long / 8 < shared.device_time.median
    if shared.kernels["a"].time is None:
        assert "no time is given for a" in shared.warnings[1]
    else:  # it happened to be timed
        assert shared.kernels["b"].time.median < shared.kernels["a"].time.median
    paused = timing_of(sampled(2000, "uneven", 0, 1, 1500))
    assert paused.device_time.median < paused.span.median - 1.5


def test_launches_that_a_crash_left_without_a_time_are_said_to_be(sampled):
    run = sampled(3000, "crash")
    assert run.activity.counts["launches"] == 3002
    assert "2 of its commands" in run.incomplete
