import gc
import random
import sys

import pytest
from hypothesis import given
from hypothesis import strategies as st

from pytest_clperf.config.settings import Settings
from pytest_clperf.measure import intervals
from pytest_clperf.measure.job import Job
from pytest_clperf.measure.stopping import Plan, is_falling
from pytest_clperf.model.calls import Command
from pytest_clperf.stats import estimators

from scripted import Scripted, measure, times


def test_every_metric_comes_back_as_scripted():
    samples = measure(Scripted(), warmup=2, rounds=5).series.finish()
    microseconds = {name: round(values[0] * 1e6, 6) for name, values in times(samples).items()}
    assert microseconds == {
        **dict.fromkeys(("device_time", "kernel_time", "span"), 100),
        "host_time": 115,
        "enqueue_time": 3,
        "host_cpu_time": 6,
        "launch_overhead": 15,
        "outside_kernels": 15,
        "outside_commands": 15,
        "queue_delay": 5,
        "submit_delay": 2,
    }
    assert samples.absent["transfer_time"] == "the call makes no transfer"
    assert list(samples.counters["number"].values) == [3, 4, 5, 6, 7]
    assert (samples.launches, samples.overlap) == (1, 0)


@pytest.mark.parametrize(("warmup", "rounds"), [(0, 1), (1, 3), (4, 20)])
def test_exact_counts_are_exact(warmup, rounds):
    device = Scripted(lambda n: 9_000_000 if n == 0 else 100_000)
    sampler = measure(device, warmup=warmup, rounds=rounds)
    assert (device.calls, sampler.series.count) == (warmup + rounds, rounds)
    assert sampler.first_call == pytest.approx(9.015e-3)


def test_a_known_median_and_noise_come_back():
    noise = random.Random(2)
    values = measure(Scripted(lambda n: noise.gauss(100_000, 3_000))).series.headline()
    assert estimators.median(values) == pytest.approx(100e-6, rel=0.01)
    assert estimators.summarize(values).stddev == pytest.approx(3e-6, rel=0.15)


def test_warm_up_lasts_until_the_drift_is_over():
    sampler = measure(Scripted(lambda n: max(100_000, 400_000 - 6_000 * n)))
    assert len(sampler.warmup) >= 50
    assert max(sampler.series.headline()) == pytest.approx(100e-6)


def test_steady_calls_stop_early_and_noisy_ones_at_the_budget():
    noise = random.Random(3)
    steady = measure(Scripted(lambda n: 1_000_000))
    noisy = measure(Scripted(lambda n: noise.uniform(1e6, 2e6)), budget=0.2)
    assert len(steady.warmup) + steady.series.count < 40
    assert 0.2 <= sum(noisy.series.column("host_time")) < 0.25


def test_a_slow_call_still_gets_three_warm_ups_and_five_samples():
    sampler = measure(Scripted(lambda n: 5e9))
    assert (len(sampler.warmup), sampler.series.count) == (3, 5)


def test_the_collector_and_tracing_stay_out_of_the_samples():
    seen, before = [], sys.gettrace()

    def tracer(*_):
        return None

    def duration(n):
        seen.append((gc.isenabled(), sys.gettrace()))
        return 100_000

    sys.settrace(tracer)
    try:
        measure(Scripted(duration), warmup=1, rounds=2)
        after = gc.isenabled(), sys.gettrace()
    finally:
        sys.settrace(before)
    assert seen == [(True, tracer), (False, None), (False, None)]
    assert after == (True, tracer)


def kernel(start, end, queued=1):
    return Command("kernel", "k", 0, queued, queued, start, end)


@given(st.lists(st.tuples(st.integers(1, 40), st.integers(0, 15)), min_size=1, max_size=6))
def test_occupancy_agrees_with_counting_ticks(spans):
    commands = [kernel(start, start + length) for start, length in spans]
    depths = [sum(c.start <= tick < c.end for c in commands) for tick in range(60)]
    span = max(c.end for c in commands) - min(c.start for c in commands)
    expected = sum(d >= 1 for d in depths), sum(d >= 2 for d in depths), span
    assert intervals.occupancy([c.start for c in commands], [c.end for c in commands]) == expected


@pytest.mark.parametrize(
    ("times", "expected"),
    [([], False), ([9], False), ([9, 8], True), ([9, 8.7], False), ([7, 9, 8], False)],
)
def test_times_are_falling_while_the_last_is_clearly_the_quickest(times, expected):
    assert is_falling(times) == expected


@pytest.mark.parametrize(("target", "calls"), [(None, 8), ("h100", 2)])
def test_a_slow_call_is_made_less_often_when_its_kernels_are_simulated(target, calls):
    device = Scripted(lambda n: 0.6e9)
    measure(device, **vars(Job(target=target).plan(Plan(), Settings())))
    assert device.calls == calls
