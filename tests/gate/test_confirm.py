"""When a test is run again, with scripted fresh processes."""

from dataclasses import replace

import made_up
import pytest

from pytest_clperf.config.settings import Limit
from pytest_clperf.gate.budget import Budget
from pytest_clperf.gate.policy import Saving
from pytest_clperf.gate.rerun import Rerun
from pytest_clperf.judge import limits
from pytest_clperf.judge.baseline import Baseline, Entry
from pytest_clperf.judge.evidence import Evidence, judge
from pytest_clperf.judge.saved import MOST_PROCESSES
from pytest_clperf.measure.job import Job
from pytest_clperf.model.records import Check
from pytest_clperf.workers.messages import Done
from pytest_clperf.workers.pool import Side
from pytest_clperf.workers.worker import WorkerError

import fake_workers
from fake_workers import FakePool

OLD = made_up.record(processes=(made_up.draw(100e-6),) * 4, device=made_up.CPU)
COMPARING = Baseline("saved", [Entry(OLD, "run 1")])


def measured(time=100e-6, state=None):
    checks = (Check("max_device_time", state, "reading", miss=9),) if state else ()
    limit = {"device_time": 0.1}
    return made_up.record(time=time, checks=checks, max_regression=limit, device=made_up.CPU)


def settle(demand, first, *later, pool=None, budget=None):
    """`demand` is a baseline, a `Saving` or None."""
    baseline, saving = (None, demand) if isinstance(demand, Saving) else (demand, None)
    case, pool = Evidence.against_saved(first, baseline), pool or FakePool.of(*later)
    job = Job(with_proof=True, with_references=True)
    fake_workers.settle([Rerun([case], job, 1, Side(pool))], saving, budget)
    assert pool.asked == list(range(len(pool.asked)))
    return judge(case), len(pool.asked)


def test_no_doubt_costs_no_process():
    assert settle(None, measured(state="held"))[1] == 0
    assert settle(COMPARING, measured())[1] == 0


def test_a_slowdown_is_confirmed_twice_and_a_slow_process_is_forgiven():
    record, reruns = settle(COMPARING, measured(400e-6), measured(400e-6))
    assert (record.verdict, reruns) == ("slower", 2)
    record, reruns = settle(COMPARING, measured(400e-6), measured())
    assert (record.verdict, reruns) == ("ok", 2)


@pytest.mark.parametrize("trouble", [Done("failed", "an assert"), WorkerError("it hung")])
def test_a_test_that_does_not_bear_digesting_is_saved_without_a_digest(trouble):
    fresh = made_up.record(subject="test")
    pool = FakePool(lambda number, job: trouble if job.with_proof else fresh)
    record, reruns = settle(Saving(2), fresh.replace(first_run=True), pool=pool)
    assert (record.first_run, record.warnings, reruns) == (False, (), 3)


def test_a_limit_that_there_was_no_time_to_confirm_is_inconclusive():
    record, reruns = settle(None, measured(state="broken"), budget=Budget(total=0))
    assert (record.checks[0].state, reruns) == ("inconclusive", 0)


def test_doubt_ends_as_inconclusive():
    record, reruns = settle(COMPARING, measured(110e-6), measured(110e-6))
    assert (record.verdict, reruns) == ("inconclusive", MOST_PROCESSES - 1)


def test_a_limit_is_broken_only_if_every_process_agrees():
    broken, held = measured(state="broken"), measured(state="held")
    record, reruns = settle(None, broken, broken)
    assert (record.checks[0].state, reruns) == ("broken", 2)
    assert settle(None, broken, broken, held)[0].checks[0].state == "inconclusive"


def test_a_near_miss_must_outlast_a_spell_of_slow_processes():
    def taking(time):
        record = measured(time)
        return record.replace(
            checks=(limits.check(Limit("max_device_time", "device_time", 700e-6), record),)
        )

    slow, quick, far = taking(1050e-6), taking(530e-6), taking(3e-3)
    assert settle(None, slow, *[slow] * 5, quick)[0].checks[0].state == "inconclusive"
    for first, later, expected in ((slow, slow, 7), (far, slow, 7), (far, far, 2)):
        record, reruns = settle(None, first, later)
        assert (record.checks[0].state, reruns) == ("broken", expected)


def test_a_cpus_median_is_in_doubt_while_its_quickest_call_holds_the_limit():
    def state(median, device=made_up.CPU, stat="median"):
        times = {"device_time": replace(made_up.summary(median), min=550e-6)}
        record = made_up.record(device=device, metrics=times)
        return limits.check(Limit("max_device_time", "device_time", 700e-6, stat), record).state

    assert state(1100e-6) == "inconclusive"
    assert {state(3e-3), state(1100e-6, made_up.GPU), state(1100e-6, stat="p95")} == {"broken"}


def test_saving_takes_more_processes_where_they_disagree():
    steady = measured().replace(processes=made_up.call().processes[:1])
    assert len(settle(Saving(), steady, steady)[0].processes) == 3
    assert len(settle(Saving(), steady, measured(115e-6))[0].processes) == 6
    assert len(settle(Saving(4), steady, steady)[0].processes) == 4


def test_a_process_that_crashes_is_said_and_fails_nothing():
    record, _ = settle(COMPARING, measured(200e-6), WorkerError("the process crashed"))
    assert record.verdict == "inconclusive"
    assert "the process crashed" in record.warnings[0]


def test_the_times_of_a_process_in_which_the_test_failed_do_not_count():
    failed = Done("failed", "assert has_input", [measured(state="held")])
    record, reruns = settle(None, measured(state="broken"), failed)
    assert (record.checks[0].state, len(record.processes), reruns) == ("broken", 1, 2)
    assert "assert has_input" in record.warnings[0]


def whole_test(launches, first_run=False):
    counts = {"launches": launches}
    return made_up.record(
        subject="test", counts=counts, first_run=first_run, max_regression={"counts": 0}
    )


def test_a_whole_tests_first_run_never_fails_it():
    comparing = Baseline("saved", [Entry(whole_test(2), "run 1")])
    first = whole_test(9, first_run=True)
    assert settle(comparing, first, whole_test(2))[0].verdict == "ok"
    assert settle(comparing, first, whole_test(3), whole_test(2))[0].verdict != "slower"
    assert settle(comparing, first, whole_test(3))[0].verdict == "slower"
    assert (
        settle(comparing, first, Done("failed", "it cannot run twice"))[0].verdict == "inconclusive"
    )
