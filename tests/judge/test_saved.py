import math
import random
from dataclasses import replace

import made_up
import pytest

from pytest_clperf.config.settings import Limit
from pytest_clperf.judge import gate
from pytest_clperf.judge import limits as budgets
from pytest_clperf.judge.regression import Baseline, Entry, unmeasured
from pytest_clperf.judge.saved import compare_draws
from pytest_clperf.model.records import KernelSummary, ProcessResult


def draws(*levels, machine=1.0, spread=1.02):
    references = {"compute": 1e-4 * machine}
    return [ProcessResult({"t": (level, level * spread)}, 50, references) for level in levels]


def verdict(old, new, limit=0.1, floor=0.0, suite=1):
    return compare_draws(old, new, "t", limit, floor, suite)


BASE = draws(1.0, 1.01, 0.99, 1.0)


@pytest.mark.parametrize(
    ("new", "word"),
    [
        (draws(1.01), "ok"),
        (draws(0.5), "faster"),
        (draws(1.5, 1.51, 1.49), "slower"),
        (draws(4.0), "inconclusive"),  # one process never fails a test
        (draws(2.0, 2.0, 1.0), "ok"),  # nor do two that were disturbed
        (draws(1.09, 1.1, 1.11), "inconclusive"),
        (draws(1.5, 1.5, 1.5, machine=1.5), "inconclusive"),  # the machine is slow, not the code
        (draws(1.1, 1.1, machine=1.1), "ok"),  # and a little of that is allowed for
        (draws(3.0, 3.0, 3.0, machine=1.5), "slower"),
        (draws(1.0, 1.0, machine=0.6), "inconclusive"),  # a faster machine may hide a slowdown
        (draws(1.0, 1.0, 1.0, spread=2), "inconclusive"),  # most calls are slower
    ],
)
def test_verdicts(new, word):
    assert verdict(BASE, new).verdict == word


def test_the_change_lies_in_its_interval():
    found = verdict(BASE, draws(1.5, 1.51, 1.49))
    assert found.low < found.change < found.high
    assert (found.old, found.new, found.change) == pytest.approx((1, 1.5, 0.5), rel=0.01)


def test_one_slow_process_in_the_baseline_hides_nothing():
    assert verdict(draws(2.0, 1.0, 1.01), draws(1.5, 1.5, 1.5)).verdict == "slower"


def test_a_difference_under_the_floor_is_timer_noise():
    found = verdict(BASE, draws(1.3, 1.3, 1.3), floor=0.5)
    assert found.verdict == "ok"
    assert "timer noise" in found.reason


def test_on_a_noisy_machine_a_slowdown_has_to_last():
    old = draws(1.0, 1.1, 0.95, 1.05, spread=1.1)
    assert verdict(old, draws(1.7, 1.8, 1.75, spread=1.1)).verdict == "inconclusive"
    assert verdict(old, draws(*[1.7, 1.8] * 4, spread=1.1)).verdict == "slower"


def test_a_kernel_that_leans_on_shared_memory_needs_more_proof():
    def judged(change, spread):
        old, new = draws(*[1.0] * 6, spread=spread), draws(*[change] * 8, spread=spread)
        return verdict(old, new, suite=50).verdict

    assert judged(1.7, spread=1.02) == judged(4.0, spread=1.25) == "slower"
    assert judged(1.7, spread=1.25) == "inconclusive"


def test_a_large_suite_needs_more_proof():
    new = draws(1.06, 1.061, 1.059)
    assert verdict(BASE, new, limit=0.02, suite=1).verdict == "slower"
    assert verdict(BASE, new, limit=0.02, suite=100_000).verdict == "inconclusive"


def test_seeded_noise_with_slow_processes_is_never_called_slower():
    noise = random.Random(5)

    def some(count):
        slow = (2 if noise.random() < 0.1 else 1 for _ in range(count))
        return draws(*(math.exp(noise.gauss(0, 0.03)) * factor for factor in slow), spread=1.06)

    assert "slower" not in {verdict(some(5), some(8), suite=10).verdict for _ in range(1000)}


def measured(time=100e-6, **fields):
    usual = {"draws": (made_up.draw(time),) * 3, "max_regression": {"headline": 0.1}}
    return made_up.record(time=time, **(usual | fields))


def throttled(time):
    clocks = {"sm_mhz": 1000, "max_sm_mhz": 2000}
    return {"draws": (made_up.draw(time, throttled=True),) * 3, "clocks": clocks}


def test_a_card_that_is_always_throttled_is_still_judged():
    assert judge(measured(**throttled(2e-4)), measured(**throttled(3e-4))).verdict == "slower"


@pytest.mark.parametrize(("bound", "state"), [(60e-6, "inconclusive"), (40e-6, "broken")])
def test_throttling_excuses_a_budget_only_so_far(bound, state):
    assert (
        budgets.check(Limit("max_device_time", bound), measured(**throttled(1e-4))).state == state
    )


@pytest.mark.parametrize(("new", "word"), [(draws(4.0), "slower"), (draws(2.0), "inconclusive")])
def test_where_no_more_processes_can_be_had_a_gross_slowdown_still_fails(new, word):
    assert compare_draws(BASE, new, "t", 0.1, 0, 1, final=True).verdict == word


def judge(old, new):
    return Baseline("the baseline", [Entry(old, "run 1")]).judge(new, suite=1)


@pytest.mark.parametrize(
    ("change", "word", "reason"),
    [
        ({"name": "other"}, "new", "no such measurement"),
        ({"device": made_up.CPU}, "incomparable", "another device"),
        ({"settings": {"cache": "cold"}}, "incomparable", "warm cache"),
        ({"unnamed": 2}, "incomparable", "give each a name="),
        ({"unnamed": 2, "index": 2}, "incomparable", "give each a name="),
        ({"device": replace(made_up.GPU, slug="acme-g1-2")}, "ok", "no slowdown"),
        (throttled(1.9e-4), "inconclusive", "throttled now"),
        (throttled(4e-4), "slower", "allows for throttling"),
    ],
)
def test_what_may_be_compared(change, word, reason):
    found = judge(measured(), measured(**change))
    assert (found.verdict, reason in found.reason) == (word, True)


def test_where_capture_differs_host_time_is_compared():
    old = measured(
        processes=(ProcessResult({"device_time": (1e-4, 1e-4), "host_time": (1e-4, 1e-4)}, 9),)
    )
    found = judge(old, replace(made_up.host_only(old.test), max_regression={"headline": 0.1}))
    assert (found.metric, found.verdict) == ("host_time", "ok")


def test_a_watched_metric_that_is_absent_fails_with_the_reason():
    record = replace(made_up.host_only(), max_regression={"device_time": 0.1})
    (check,) = unmeasured(record)
    assert check.fails
    assert "no profiling" in check.message


def test_slower_leads_to_its_cause():
    kernels = {"a": KernelSummary(1, 50e-6), "b": KernelSummary(1, 50e-6)}
    old = measured(kernels=kernels, launches=2, software={"pyopencl": "1"})
    new = measured(
        300e-6,
        kernels=kernels | {"b": KernelSummary(2, 250e-6)},
        launches=3,
        software={"pyopencl": "2"},
        device=replace(made_up.GPU, driver="600"),
        build_options=("-cl-opt-disable",),
    )
    assert judge(old, new).causes == (
        "kernel b grew from 50.0 µs to 250 µs (+400%)",
        "launches per call went from 2 to 3",
        "the driver changed from 550.1 to 600",
        "pyopencl changed from 1 to 2",
        "the build options changed from none to -cl-opt-disable",
    )


def test_a_disturbed_process_does_not_inflate_the_kernel_that_grew():
    disturbed = replace(measured(400e-6), processes=measured(200e-6).processes)
    found = judge(measured(), disturbed)
    assert found.causes == ("kernel k grew from 100 µs to 200 µs (+100%)",)


def test_processes_that_were_set_aside_are_counted():
    assert "3 processes against 4, 2 of them set aside" in verdict(BASE, draws(2, 2, 1)).reason


def test_a_vanished_launch_is_pointed_out():
    old = measured(launches=2, kernels={"k": KernelSummary(1), "gone": KernelSummary(1)})
    assert "a launch has vanished (gone)" in judge(old, measured(40e-6)).causes[0]


@pytest.mark.parametrize(
    ("word", "fields", "may"),
    [
        ("ok", {}, True),
        ("new", {}, True),
        ("slower", {}, False),
        ("inconclusive", {}, False),
        ("slower", {"accepted": True}, True),
        ("ok", {"outcome": "failed", "accepted": True}, False),
    ],
)
def test_what_may_become_last(word, fields, may):
    record = replace(made_up.judged("t", word), **{"outcome": "passed", **fields})
    assert gate.may_be_last(record) is may
