"""Primed sampling, on whichever device there is."""

import itertools
import time
from dataclasses import replace

import numpy as np
import pyopencl as cl
import pytest

from pytest_clperf import MeasurementError
from pytest_clperf.measure import callable as users_callable
from pytest_clperf.measure.calibration import Calibration
from pytest_clperf.measure.job import Job
from pytest_clperf.measure.sampler import CallSampler
from pytest_clperf.measure.stopping import Plan
from pytest_clperf.model.records import Method

from scripted import Scripted

pytestmark = pytest.mark.filterwarnings("ignore::pyopencl.CompilerWarning")
PRIMED = {"warmup": 3, "rounds": 4, "primed": True}


class SlowFromIdle(Scripted):
    """A kernel reads 3 µs longer unless it is primed."""

    def call(self, careful=False, sample=False, primed=False):
        duration, self.duration = self.duration, lambda n: duration(n) + (0 if primed else 3_000)
        super().call()
        self.duration = duration


def primed_timing(device, rounds):
    primed = {"method": Method("native", "events", primed=True)}
    device.__class__ = type("Primed", (type(device),), primed)
    sampler = CallSampler(device, Plan(warmup=0, rounds=rounds))
    sampler.sample()
    return sampler.series.finish()


@pytest.fixture
def steps(monkeypatch):
    """Gets "busy" for each busy kernel. A loaded machine must not decide whether one is used."""
    monkeypatch.setattr(users_callable, "_LONGEST_ENQUEUE", 60)
    seen, real = [], Calibration.primer

    def primer(self, enqueue_time):
        launch = real(self, enqueue_time)
        return (lambda: (seen.append("busy"), launch())) if enqueue_time else launch

    monkeypatch.setattr(Calibration, "primer", primer)
    return seen


def compared_with(cl_timer, primed):
    method = Method(cl_timer._calibration.recorder(), "events", primed)
    cl_timer._owner = replace(cl_timer._owner, job=Job(wanted={1: method}))


def test_device_times_are_the_primed_calls_and_host_times_the_plain_ones():
    timing = primed_timing(device := SlowFromIdle(), rounds=40)
    assert device.calls == 80
    assert timing.device_time.samples == pytest.approx([100e-6] * 40)
    assert timing.host_time.samples == pytest.approx([118e-6] * 40)
    assert timing.launch_overhead.samples == pytest.approx([15e-6] * 40)


@pytest.mark.parametrize(("period", "phase"), [(2, 0), (2, 1), (4, 2), (10, 0), (10, 7)])
def test_work_of_only_some_calls_shows_in_both_kinds_of_time(period, phase):
    device = Scripted(lambda n: 900_000 if n % period == phase else 100_000)
    timing = primed_timing(device, rounds=400)
    for metric in (timing.device_time, timing.host_time):
        assert np.mean(np.array(metric.samples) > 500e-6) == pytest.approx(1 / period, rel=0.3)


def test_the_busy_kernel_is_in_no_number(cl_timer, spin, steps):
    plain = cl_timer.measure(spin, warmup=3, rounds=4)
    assert (plain.primed, steps) == (False, [])
    primed = cl_timer.measure(spin, **PRIMED)
    assert (primed.primed, steps, len(primed.device_time.samples)) == (True, ["busy"] * 4, 4)
    assert (list(primed.kernels), primed.counts, primed.overlap) == (["spin"], plain.counts, 0)
    assert "primed" not in primed.absent


def test_setup_and_eviction_come_before_each_call_and_its_busy_kernel(
    cl_timer, spin, steps, monkeypatch
):
    evictor = lambda: steps.append("evict"), None
    monkeypatch.setitem(vars(cl_timer._calibration), "evictor", evictor)
    cl_timer.measure(
        lambda: (steps.append("call"), spin()),
        setup=lambda: steps.append("setup"),
        cache="cold",
        **PRIMED,
    )
    calls = [each.split() for each in " ".join(steps).split("call")[:-1]]
    assert sorted(calls) == [["setup", "evict"]] * 7 + [["setup", "evict", "busy"]] * 4


def test_a_counter_is_read_once_for_each_sample(cl_timer, spin, steps):
    timing = cl_timer.measure(spin, counters={"n": itertools.count().__next__}, **PRIMED)
    assert (timing.primed, list(timing.counters["n"].samples)) == (True, [0, 1, 2, 3])


def test_a_primed_call_that_enqueues_nothing_is_no_time_of_zero(cl_timer, spin, steps):
    with pytest.raises(MeasurementError, match="a timed call enqueued nothing"):
        cl_timer.measure(lambda: steps.pop() if steps else spin(), **PRIMED)


@pytest.mark.parametrize(
    ("case", "reason"),
    [
        ("two queues", "a queue other than cl_timer.queue"),
        ("another queue", "a queue other than cl_timer.queue"),
        ("blocks", "waits for the device"),
        ("slow host", "to enqueue"),
        ("bracket", "not timed one by one"),
        ("no warm-up", "warmup=0"),
    ],
)
def test_where_it_cannot_help_it_is_not_used_and_the_reason_is_kept(
    cl_timer, spin, steps, monkeypatch, case, reason
):
    monkeypatch.setattr(users_callable, "_LONGEST_ENQUEUE", 1e-3)
    other = cl.CommandQueue(cl_timer.context, properties=cl_timer.queue.properties)
    call = {
        "two queues": lambda: (spin(), spin(queue=other)),
        "another queue": lambda: spin(queue=other),
        "blocks": lambda: spin().wait(),
        "slow host": lambda: (time.sleep(0.002), spin()),
    }.get(case, spin)
    options = {"bracket": {"capture": "bracket"}, "no warm-up": {"warmup": 0}}.get(case, {})
    timing = cl_timer.measure(call, **PRIMED | options)
    assert (timing.primed, steps, len(timing.device_time.samples)) == (False, [], 4)
    (finished,) = cl_timer.finished.values()
    assert not finished.record.primed
    assert reason in finished.record.absent["primed"]


def test_a_call_that_has_come_to_block_is_primed_like_the_other_side(cl_timer, spin, steps):
    compared_with(cl_timer, primed=True)
    timing = cl_timer.measure(lambda: (spin().wait(), spin()), warmup=3, rounds=4)
    assert (timing.primed, timing.counts["waits"], timing.launches) == (True, 1, 2)


def test_two_callables_are_primed_alike_or_not_at_all(cl_timer, spin, steps):
    both = cl_timer.compare(spin, lambda: spin().wait(), **PRIMED)
    assert (both.candidate.primed, both.reference.primed, steps) == (False, False, [])
    assert "only one of the two" in both.candidate.absent["primed"]


@pytest.mark.parametrize("primed", [True, False])
def test_reference_kernels_are_timed_the_way_that_the_call_is(
    cl_timer, spin, steps, monkeypatch, primed
):
    cl_timer._owner = replace(cl_timer._owner, job=Job(with_references=True))
    monkeypatch.setattr(Calibration, "read_references", lambda _, how: {"compute": [2.0 + how]})
    cl_timer.measure(spin, **PRIMED | {"primed": primed})
    (finished,) = cl_timer.finished.values()
    assert finished.record.processes[0].references == {"compute": 2.0 + primed}


@pytest.mark.parametrize(
    ("kind", "options", "baseline", "expected"),
    [
        ("gpu", {}, None, True),
        ("gpu", {"rounds": 4}, None, False),
        ("gpu", {"primed": False}, None, False),
        ("gpu", {}, False, False),
        ("cpu", {}, None, False),
    ],
)
def test_the_default(cl_timer, spin, steps, monkeypatch, kind, options, baseline, expected):
    calibration = cl_timer._calibration
    monkeypatch.setattr(calibration, "info", replace(calibration.info, kind=kind))
    monkeypatch.setattr(calibration, "wake", lambda: None)
    monkeypatch.setattr(users_callable, "_LONGEST_PRIMED", 60)
    if baseline is not None:
        compared_with(cl_timer, baseline)
    assert (cl_timer.measure(spin, **options).primed, bool(steps)) == (expected, expected)


def test_the_floor_is_timed_like_the_last_measurement(cl_timer, spin, steps):
    for primed in True, False:
        timing = cl_timer.measure(spin, **PRIMED | {"primed": primed})
        assert timing.primed == cl_timer.floor.primed == primed
