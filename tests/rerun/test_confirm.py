"""When a test is run again, with scripted fresh processes."""

from dataclasses import replace

import made_up

from pytest_clperf.config.settings import Limit
from pytest_clperf.judge import limits as budgets
from pytest_clperf.judge.regression import Baseline, Entry
from pytest_clperf.judge.saved import MOST_PROCESSES
from pytest_clperf.model.records import Check
from pytest_clperf.rerun.confirm import Doubts, confirm
from pytest_clperf.rerun.workers import Reply, WorkerError

OLD = made_up.record(processes=(made_up.draw(100e-6),) * 4)
COMPARING = Doubts(Baseline("saved", [Entry(OLD, "run 1")]))


def measured(time=100e-6, state=None):
    checks = (Check("max_device_time", state, "reading"),) if state else ()
    return made_up.record(time=time, checks=checks, max_regression={"headline": 0.1})


def settle(doubts, first, *later):
    asked = []

    def rerun(number, needed, errand):
        asked.append(number)
        reply = later[min(number, len(later) - 1)]
        if isinstance(reply, Exception):
            raise reply
        return Reply("passed", "", (reply,))

    (record,) = confirm([first], doubts, rerun)
    assert asked == list(range(len(asked)))
    return record, len(asked)


def test_no_doubt_costs_no_process():
    assert settle(Doubts(), measured(state="held"))[1] == 0
    assert settle(COMPARING, measured())[1] == 0


def test_a_slowdown_is_confirmed_twice_and_a_slow_process_is_forgiven():
    record, reruns = settle(COMPARING, measured(400e-6), measured(400e-6))
    assert (record.verdict, reruns) == ("slower", 2)
    record, reruns = settle(COMPARING, measured(400e-6), measured())
    assert (record.verdict, reruns) == ("ok", 1)


def test_doubt_ends_as_inconclusive():
    record, reruns = settle(COMPARING, measured(110e-6), measured(110e-6))
    assert (record.verdict, reruns) == ("inconclusive", MOST_PROCESSES - 1)


def test_a_budget_is_broken_only_if_every_process_agrees():
    broken, held = measured(state="broken"), measured(state="held")
    record, reruns = settle(Doubts(), broken, broken)
    assert (record.checks[0].state, reruns) == ("broken", 2)
    assert settle(Doubts(), broken, broken, held)[0].checks[0].state == "inconclusive"


def test_a_near_miss_must_outlast_a_spell_of_slow_processes():
    def taking(time):
        record = measured(time)
        return replace(record, checks=(budgets.check(Limit("max_device_time", 700e-6), record),))

    slow, quick, far = taking(1050e-6), taking(530e-6), taking(3e-3)
    assert settle(Doubts(), slow, *[slow] * 5, quick)[0].checks[0].state == "inconclusive"
    for first, later, expected in ((slow, slow, 7), (far, slow, 7), (far, far, 2)):
        record, reruns = settle(Doubts(), first, later)
        assert (record.checks[0].state, reruns) == ("broken", expected)


def test_a_cpus_median_is_in_doubt_while_its_quickest_call_holds_the_limit():
    def state(median, device=made_up.CPU, stat="median"):
        times = {"device_time": replace(made_up.summary(median), min=550e-6)}
        record = made_up.record(device=device, metrics=times)
        return budgets.check(Limit("max_device_time", 700e-6, stat), record).state

    assert state(1100e-6) == "inconclusive"
    assert {state(3e-3), state(1100e-6, made_up.GPU), state(1100e-6, stat="p95")} == {"broken"}


def test_saving_draws_more_processes_where_they_disagree():
    steady = replace(measured(), processes=(made_up.draw(100e-6),))
    assert len(settle(Doubts(saving=True), steady, steady)[0].processes) == 3
    assert len(settle(Doubts(saving=True), steady, measured(115e-6))[0].processes) == 6
    assert len(settle(Doubts(saving=True, processes=4), steady, steady)[0].processes) == 4


def test_a_process_that_crashes_is_said_and_fails_nothing():
    record, _ = settle(COMPARING, measured(200e-6), WorkerError("the process crashed"))
    assert record.verdict == "inconclusive"
    assert "the process crashed" in record.warnings[0]
