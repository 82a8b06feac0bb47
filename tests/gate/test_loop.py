"""When `--cl-against` asks for more, and what it spends its time on."""

import itertools

import made_up
import pytest

from pytest_clperf.gate import budget, conductor, policy
from pytest_clperf.gate.budget import Budget
from pytest_clperf.gate.policy import Saving
from pytest_clperf.gate.rerun import Rerun
from pytest_clperf.judge import paired
from pytest_clperf.judge.evidence import Evidence, judge
from pytest_clperf.measure.job import Job
from pytest_clperf.workers.messages import Done
from pytest_clperf.workers.pool import Side

from fake_workers import FakePool, against, settle


def taking(ratio, digest=None, arguments=None, **fields):
    kernels = {"k": made_up.kernel(ratio * 1e-3, arguments=arguments)}
    record = made_up.call(kernels, work_digest=digest, **fields)
    return record.replace(processes=record.processes[:1])


def compare(new, old, **how):
    ours, theirs = FakePool.of(new), FakePool.of(old)
    return against(new, ours, theirs, **how).comparison, len(ours.asked)


@pytest.mark.parametrize(
    ("new", "old", "code", "pairs"),
    [
        (taking(1.08, "a"), taking(1, "a"), "identical-work", 0),
        (taking(1.02, arguments="a"), taking(1, arguments="a"), "same-commands", 0),
        (taking(1.08, arguments="a"), taking(1, arguments="a"), "within-limit", 3),
        (taking(1, "a"), taking(1, "b"), "within-limit", 3),
        (taking(1.5, "a"), taking(1, "a"), "past-limit", 3),
        (taking(0.5, "a"), taking(1, "a"), "speed-up", 3),
        (taking(1, "a", host=1e-3), taking(1, "a"), "past-limit", 3),
    ],
)
def test_the_same_work_ends_a_comparison_only_while_the_readings_agree(new, old, code, pairs):
    found, played = compare(new, old)
    assert (found.code, played) == (code, pairs)
    assert (found.low is not None, found.high is not None) == (pairs > 0, pairs > 0)


@pytest.mark.parametrize(
    ("ratio", "is_upgrade", "verdict", "pairs"),
    [
        (1.11, False, "ok", 0),
        (0.8, False, "ok", 0),
        (1.3, False, "slower", 3),
        (0.8, True, "faster", 3),
    ],
)
def test_identical_work_on_a_cpu_is_suspect_once_the_whole_call_shows_it(
    ratio, is_upgrade, verdict, pairs
):
    old, new = (taking(time, "a", device=made_up.CPU) for time in (1, ratio))
    case, ours = Evidence([new], "main", in_turns=True, is_upgrade=is_upgrade), FakePool.of(new)
    settle([Rerun([case], Job(), 1, Side(ours), Side(FakePool.of(old), "main"))])
    assert (judge(case).verdict, len(ours.asked)) == (verdict, pairs)


@pytest.mark.parametrize(
    ("first", "later", "verdict", "pairs"),
    [(105, 100, "ok", 0), (150, 100, "ok", 1), (50, 200, "slower", 3), (200, 200, "slower", 3)],
)
def test_the_screen_of_a_whole_test_hides_no_slowdown_on_the_host(first, later, verdict, pairs):
    def run(host, **fields):
        return taking(1, host=host * 1e-3, arguments="a", subject="test", **fields)

    ours = FakePool.of(run(later))
    theirs = FakePool(lambda _, job: run(100, **screened if job.first_run else {}))
    screened = {"digest": "a", "first_run": True}
    found = against(run(first, **screened), ours, theirs)
    assert (found.verdict, len(ours.asked)) == (verdict, pairs)


@pytest.mark.parametrize(
    ("ours", "again", "verdict", "pairs"),
    [(100, 100, "ok", 0), (200, 100, "slower", 3), (100, None, "inconclusive", 0)],
)
def test_a_first_run_that_filled_a_cache_for_both_sides_is_made_again(ours, again, verdict, pairs):
    def run(host, **fields):
        return taking(1, "a", host=host * 1e-3, subject="test", **fields)

    looks = iter([run(900, first_run=True), again and run(again, first_run=True)])
    theirs = FakePool(lambda _, job: (next(looks) or Done("passed")) if job.first_run else run(100))
    found = against(run(ours, first_run=True), pool := FakePool.of(run(ours)), theirs)
    assert (found.verdict, len(pool.asked)) == (verdict, pairs)


def test_one_disturbed_reading_of_identical_work_costs_one_pair():
    ours, theirs = FakePool.of(taking(1)), FakePool.of(taking(1, "a"))
    found = against(taking(2, "a"), ours, theirs).comparison
    assert (found.code, found.change, len(ours.asked)) == ("identical-work", 0, 1)


def test_a_count_that_varies_between_processes_fails_nothing():
    def launching(count):
        return taking(1, counts={"waits": count}, max_regression={"counts": 0})

    judged = against(launching(4), FakePool.of(launching(1)), FakePool.of(launching(1)))
    assert (judged.verdict, judged.count_ranges["waits"]) == ("inconclusive", (1, 4))
    assert compare(launching(4), launching(1))[0].verdict == "slower"


def test_the_pairs_processes_are_saved_too():
    ours = FakePool.of(taking(2))
    judged = against(taking(2), ours, FakePool.of(taking(1)), saving=Saving(4))
    assert (len(judged.processes), ours.asked) == (4, [0, 1, 2])


def test_saving_a_comparison_starts_no_process_of_its_own():
    ours = FakePool.of(taking(1, "a"))
    judged = against(taking(1, "a"), ours, FakePool.of(taking(1, "a")), saving=Saving())
    assert (len(judged.processes), ours.asked) == (1, [])


def test_the_loop_ends_whatever_a_policy_says(monkeypatch):
    monkeypatch.setattr(policy, "_next", lambda *_: ("process", 1))
    assert compare(taking(1), taking(1))[1] == conductor.MOST_ROUNDS


@pytest.fixture
def slow(monkeypatch):
    """Makes a pool whose every run takes a second."""
    clock = [0]
    monkeypatch.setattr(budget, "now", lambda: clock[0])

    def pool(*ratios):
        ratios = itertools.cycle(ratios)

        def run(number, job):
            clock[0] += 1
            return taking(next(ratios))

        return FakePool(run)

    return pool


@pytest.mark.parametrize(
    ("ratios", "tests", "pairs"), [((0.7, 1.05, 1.4), 10, 5), ((1.3, 0.7, 1.6, 1.3), 2, 11)]
)
def test_unused_time_goes_to_what_looks_slower(slow, ratios, tests, pairs):
    ours = slow(*ratios)
    found = against(taking(1.05), ours, slow(1), Budget(per_measurement=11, tests=tests)).comparison
    assert (found.reason, len(ours.asked)) == (
        "--cl-against-budget=11.0 s ran out: raise it",
        pairs,
    )


def rerun(slow, ratio):
    case = Evidence([taking(ratio)], "main", in_turns=True)
    return Rerun([case], Job(), 1, Side(slow(ratio)), Side(slow(1), "main"))


@pytest.mark.parametrize("together", [True, False])
def test_a_short_budget_goes_to_the_worst_and_names_the_rest(slow, together):
    reruns, budget = (
        [rerun(slow, ratio) for ratio in (1, 1, 1, 1, 9)],
        Budget(total=19, tests=5),
    )
    for some in [reruns] if together else ([each] for each in reruns):
        settle(some, None, budget)
    *others, worst = (judge(each.cases[0]).comparison for each in reruns)
    assert (worst.verdict, budget.spent <= 20) == ("slower", True)
    assert "--cl-budget=19.0 s ran out: raise it" in {each.reason for each in others}


@pytest.mark.parametrize(
    ("reply", "code"),
    [
        (Done("absent"), "absent"),
        (Done("passed"), "absent"),
        (Done("skipped", "no doubles"), "skipped-there"),
        (Done("failed", "no module"), "fails-there"),
    ],
)
def test_what_the_other_side_cannot_measure_has_its_code(reply, code):
    found, played = compare(taking(1), reply)
    assert (found.code, played, reply.message in found.reason) == (code, 0, True)


def test_of_two_times_in_doubt_the_one_past_its_limit_leads_and_claims_the_budget():
    old, new = taking(1, host=1e-3), taking(1.07, host=2.5e-3)
    pair = paired.unpaired(old.processes[0], new.processes[0])
    judged = judge(Evidence([new], "main", in_turns=True, theirs=[old], pairs=[pair]))
    assert (judged.verdict, judged.comparison.metric) == ("inconclusive", "host_time")
    assert policy.looks_slower(judged)
