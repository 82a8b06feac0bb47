"""The rule against a saved run, on processes with known levels."""

import math
from dataclasses import replace

import pytest
from made_up import said

from pytest_clperf.judge import saved
from pytest_clperf.judge.machine import MachineChange, machine_change
from pytest_clperf.judge.verdict import ChangeEstimate, Question, decide
from pytest_clperf.model.records import ProcessResult


def processes(*levels, spread=1.02, machine=1.0, memory=None):
    references = {"compute": 1e-4 * machine, "memory": 2e-4 * (memory or machine)}
    return [ProcessResult({"t": (level, level * spread)}, 50, references) for level in levels]


def judge(old, new, final=False, **asked):
    return saved.compare_processes(
        old, new, Question(**{"metric": "t", "limit": 0.1} | asked), final
    )


BASE = processes(1.0, 1.01, 1.01)


@pytest.mark.parametrize(
    ("new", "verdict", "reason"),
    [
        (
            processes(1.01),
            "ok",
            "no slowdown past the 10% limit (baseline: 3 processes; this run: 1)",
        ),
        (processes(0.5), "faster", "the speed-up is past the 10% limit"),
        (processes(*[1.5] * 8), "slower", "past the 10% limit"),
        (processes(*[1.2] * 7), "inconclusive", "a verdict takes 8 processes (baseline: 3"),
        (processes(3, 3, 3), "slower", "past the 10% limit"),
        (processes(3, 3), "inconclusive", "takes 3 processes"),
        (processes(1.26, 1.26, 1.26), "inconclusive", "takes 8 processes"),
        (processes(2, 2, 1), "inconclusive", "too noisy to tell: the interval spans the 10%"),
        (processes(2, 2, 1, 1), "ok", "no slowdown"),
        (processes(1, *[1.5] * 7), "slower", "past the 10% limit"),
        (processes(*[1.11] * 8), "inconclusive", "too noisy"),
        (processes(*[1.5] * 8, machine=1.5), "inconclusive", "reference kernels changed by +50.0%"),
        (processes(1.2, machine=1.2), "ok", "changed by +20.0%, allowed for)"),
        (processes(3, 3, 3, machine=1.1), "slower", "changed by +10.0%)"),
        (processes(1, 1, machine=0.6), "inconclusive", "changed by -40.0%"),
        (processes(0.7, machine=0.7), "ok", "changed by -30.0%"),
        (processes(1, 1, 1, spread=2), "inconclusive", "but the usual call does not (baseline: 3"),
        (processes(0.5, spread=4), "inconclusive", "but the usual call does not"),
        (processes(*[1.5] * 8, spread=2), "slower", "past the 10% limit"),
    ],
)
def test_verdicts(new, verdict, reason):
    found = judge(BASE, new)
    assert found.verdict == verdict
    assert reason in said(found)


def test_the_interval_runs_between_neighbouring_processes_with_a_margin_for_noise():
    found = judge(processes(2.0, 2.02, 2.03), processes(6.0, 6.3, 9.0, 9.0))
    error = math.log(1.02) * math.sqrt(1 / 3 + 1 / 4)
    assert (found.metric, found.limit) == ("t", 0.1)
    assert (found.old, found.new, found.change) == pytest.approx((2, 6, 2))
    assert 1 + found.low == pytest.approx(6.0 / 2.02 * math.exp(-error))
    assert 1 + found.high == pytest.approx(6.3 / 2.0 * math.exp(0.15 * error))


def test_a_change_net_of_the_machines_keeps_the_time_that_was_measured():
    found = judge(BASE, processes(1.2, machine=1.2))
    assert (found.new, found.change) == pytest.approx((1.2, math.expm1(0.05)))
    assert found.low < found.change < found.high < 0.1


def test_one_slow_process_in_the_baseline_hides_nothing():
    assert judge(processes(2, 1, 1.01), processes(*[1.5] * 8)).verdict == "slower"


def test_a_difference_under_the_floor_is_timer_noise():
    found = judge(processes(2, 2, 2), processes(*[2.6] * 8), floor=1)
    assert (found.verdict, found.reason) == (
        "ok",
        "the difference is less than timer noise, 1.00 s",
    )
    assert judge(processes(2), processes(2), floor=0.2).code == "within-limit"


@pytest.mark.parametrize("old", [processes(1, 1, 1, spread=1.4), processes(0.7, 1, 1)])
def test_a_noisy_baseline_needs_a_larger_slowdown(old):
    assert judge(old, processes(*[1.5] * 8)).verdict == "inconclusive"
    assert judge(old, processes(*[2.0] * 8)).verdict == "slower"


def test_a_large_suite_needs_more_proof():
    slower, faster = processes(*[1.055] * 8), processes(*[0.955] * 8)
    assert judge(BASE, slower, limit=0.02).verdict == "slower"
    assert judge(BASE, faster, limit=0.02).verdict == "faster"
    found = judge(BASE, slower, limit=0.02, suite=1000)
    assert found.verdict == "inconclusive"
    assert found.reason.startswith("not significant after correcting for 1000 measurements")
    assert judge(BASE, faster, limit=0.02, suite=1000).verdict == "ok"


@pytest.mark.parametrize(
    ("levels", "verdict"),
    [((4,), "slower"), ((2,), "inconclusive"), ((2, 2), "inconclusive"), ((2, 2, 2), "slower")],
)
def test_where_no_more_processes_can_be_had_fewer_will_do(levels, verdict):
    assert judge(BASE, processes(*levels), final=True, on_cpu=True).verdict == verdict


@pytest.mark.parametrize(
    ("so_far", "wanted"),
    [
        ([], 3),
        (processes(0, 0, 0), 3),
        (processes(1), 3),
        (processes(1, 1, 1, spread=1.015), 3),
        (processes(1, 1, 1), 4),
        (processes(1, 1, 1, 1), 4),
        (processes(0.5, 0.6, 0.7, spread=1), 4),
        (processes(*[1] * 6, spread=2), 6),
    ],
)
def test_a_noisy_measurement_is_saved_from_more_processes(so_far, wanted):
    assert saved.processes_to_save(so_far, "t") == wanted


@pytest.mark.parametrize(("spread", "noise"), [(1.05, math.log(1.05)), (1, 0.002)])
def test_the_smallest_change_that_can_be_told(spread, noise):
    found = saved.resolvable(processes(*[3] * 8, spread=spread), "t")
    assert found == pytest.approx(math.expm1(2.3263 * noise / 2), rel=1e-4)


@pytest.mark.parametrize(
    ("noise", "compute", "memory", "expected", "greatest"),
    [
        (0.01, 0, 1, 0, 0.4),
        (0.06, 0, 1, 0.25, 0.65),
        (0.5, 0, 1, 1, 1),
        (0.5, 1, 0, 0, 0.4),
        (0.01, 1, 0.5, 1, 1),
    ],
)
def test_a_noisy_kernel_follows_the_memory_reference(noise, compute, memory, expected, greatest):
    new = processes(1, 1, machine=math.exp(compute), memory=math.exp(memory))
    found = machine_change(BASE, new, noise, on_cpu=False, by_cpu_time=False)
    assert (found.expected, found.greatest) == pytest.approx((expected, greatest), abs=1e-9)


@pytest.mark.parametrize(("change", "greatest"), [(0.4, 0.6), (-0.4, 0)])
def test_on_a_cpu_a_kernel_may_lose_more_cores_than_the_reference(change, greatest):
    found = machine_change(BASE, processes(1, machine=math.exp(change)), 0, True, False)
    assert found.greatest == pytest.approx(greatest)


def test_cores_that_some_of_the_baselines_processes_lost_excuse_no_less():
    old = processes(1, 1, machine=1) + processes(2, machine=2)
    found = machine_change(old, processes(1, machine=1.2), 0, True, False)
    assert found.greatest == pytest.approx(1.5 * math.log(1.2))


def test_without_references_the_machine_is_taken_to_be_the_same():
    bare = [replace(each, references={}) for each in BASE]
    assert machine_change(bare, processes(1, machine=2), 0, True, False) == MachineChange(0, 0)
    assert machine_change(BASE, bare, 0, True, False) == MachineChange(0, 0)


@pytest.mark.parametrize(
    ("change", "allowances"),
    [(0.04, (0, 0, 0)), (0.2, (0.15, 0.15, 0)), (1, (0.95, 0.3, 0)), (-0.2, (0, 0, 0.15))],
)
def test_a_slight_change_of_the_machine_is_ignored_and_its_credit_is_capped(change, allowances):
    found = MachineChange(change, change)
    assert (found.max_slowdown, found.likely_slowdown, found.speedup) == pytest.approx(allowances)


def test_a_change_right_at_the_limit_is_within_it():
    question, bound = Question(metric="t", limit=0.1), math.log1p(0.1)
    for change in (bound, -bound):
        assert decide(ChangeEstimate(change, change, change, True), question, 1, "").verdict == "ok"
    straddling = decide(ChangeEstimate(1, bound, 2, True), question, 1, "")
    assert straddling.reason.startswith("too noisy")
