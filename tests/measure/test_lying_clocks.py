"""The drivers' faults that have been reported in public, on a scripted device."""

import pytest

from pytest_clperf.model.metrics import TIME_METRICS

from scripted import ORIGIN, Scripted, measure, stamps, times

LIES = {
    "do not advance": lambda n, c: c._replace(queued=0, submit=1, start=2, end=3),
    "runs too fast": lambda n, c: stamps(c, lambda t: 42 * t),
    "runs too slow": lambda n, c: stamps(c, lambda t: t / 42),
    "runs backwards": lambda n, c: stamps(c, lambda t: t - n * 10_000_000),
    "END is before its START": lambda n, c: c._replace(start=c.end + 5),
    "START is 0": lambda n, c: c._replace(start=0),
    "more time than passed": lambda n, c: c._replace(start=c.start - 1_000_000),
    "shorter than a tick": lambda n, c: c._replace(start=c.end),
}


@pytest.mark.parametrize("reason", LIES)
@pytest.mark.parametrize("rounds", [4, 50])
def test_a_lying_clock_gives_host_times_only(reason, rounds):
    samples = measure(Scripted(lie=LIES[reason]), rounds=rounds).series.finish()
    assert set(times(samples)) == {"host_time", "enqueue_time", "host_cpu_time"}
    assert reason in samples.absent["device_time"]
    assert (samples.kernels["k"].launches, samples.kernels["k"].time) == (1, None)
    assert samples.host_time.median == pytest.approx(115e-6)


def test_start_before_submit_voids_only_the_metric_that_uses_it():
    device = Scripted(lie=lambda n, c: c._replace(submit=c.start + 1_000))
    samples = measure(device, rounds=20).series.finish()
    assert set(samples.absent) & set(TIME_METRICS) == {"submit_delay", "transfer_time"}
    assert len(times(samples)["device_time"]) == 20


def test_a_rare_bad_sample_is_dropped_everywhere_and_counted():
    device = Scripted(lie=lambda n, c: c._replace(start=0) if n == 20 else c)
    samples = measure(device, warmup=3, rounds=50).series.finish()
    columns = [
        *times(samples).values(),
        samples.counters["number"].values,
        samples.kernels["k"].time.values,
    ]
    assert {len(column) for column in columns} == {49}
    assert samples.dropped == 1
    assert "dropped 1 of 50 samples" in samples.warnings[0]


def test_one_jump_of_the_clock_does_not_condemn_it():
    device = Scripted(lie=lambda n, c: stamps(c, lambda t: t + ORIGIN * (n > 20)))
    assert len(measure(device, rounds=50).series.finish().device_time.values) == 50
