"""What must hold of both rules, whatever the readings."""

import math

from hypothesis import given
from hypothesis import strategies as st

from pytest_clperf.judge.paired import Pair, compare_pairs
from pytest_clperf.judge.saved import compare_processes
from pytest_clperf.judge.verdict import Question
from pytest_clperf.model.records import ProcessResult

RANK = {"faster": 0, "ok": 0, "inconclusive": 1, "slower": 2}
REFERENCES = ("compute", "memory", "compute_cpu", "memory_cpu")

factors = st.sampled_from([1, 1.01, 1.025, 1.05, 1.1, 1.26, 1.5, 2, 10])
questions = st.builds(
    Question,
    metric=st.just("device_time"),
    limit=st.sampled_from([0.02, 0.1]),
    suite=st.sampled_from([1, 30]),
    on_cpu=st.booleans(),
    same_kernels=st.sampled_from([True, False, None]),
)


@st.composite
def runs(draw, least=1):
    """Each process's device time, CPU time and spread; and the machine's level."""
    level, scatter = draw(factors), draw(st.sampled_from([0.01, 0.1, 1]))
    times = st.floats(level, level * (1 + scatter))
    readings = st.tuples(times, times, st.floats(1, 1 + scatter / 3))
    return draw(st.lists(readings, min_size=least, max_size=8)), draw(st.sampled_from([1, 1, 1.3]))


def processes(readings, machine):
    return [
        ProcessResult(
            {
                "device_time": (device, device * spread),
                "host_time": (1.1 * device, 1.1 * device * spread),
                "host_cpu_time": (cpu, cpu * spread),
            },
            50,
            dict.fromkeys(REFERENCES, machine),
        )
        for device, cpu, spread in readings
    ]


def saved(old, new, question):
    return compare_processes(processes(*old), processes(*new), question).verdict


@given(runs(), runs(), questions, st.lists(st.tuples(*[factors] * 3), min_size=8, max_size=8))
def test_slower_processes_never_move_a_verdict_towards_ok(old, new, question, slowdowns):
    readings, machine = new
    slower = [
        tuple(value * factor for value, factor in zip(*each, strict=True))
        for each in zip(readings, slowdowns, strict=False)
    ]
    assert RANK[saved(old, (slower, machine), question)] >= RANK[saved(old, new, question)]


@given(runs(), runs(), questions, st.randoms())
def test_the_order_of_processes_does_not_matter(old, new, question, chance):
    shuffled = ((chance.sample(readings, len(readings)), speed) for readings, speed in (old, new))
    assert saved(*shuffled, question) == saved(old, new, question)


@given(runs(least=3), runs(least=3), questions, st.booleans(), factors, st.sampled_from([1, -1]))
def test_no_one_process_turns_ok_into_slower_or_back(old, new, question, in_old, factor, sign):
    before = saved(old, new, question)
    readings, _ = old if in_old else new
    device, cpu, spread = readings[0]
    readings[0] = device * factor**sign, cpu * factor**sign, spread
    assert abs(RANK[saved(old, new, question)] - RANK[before]) < 2


@given(runs(), factors, questions)
def test_one_process_fails_no_test_while_more_can_be_had(old, factor, question):
    verdict = saved(old, ([(100 * factor, 100 * factor, 1)], 1), question)
    assert verdict == "inconclusive"


@st.composite
def changes(draw):
    centre, scatter = math.log(draw(factors)), draw(st.sampled_from([0.003, 0.03, 0.3]))
    return draw(st.lists(st.floats(centre - scatter, centre + scatter), min_size=3, max_size=12))


def paired(changes, question):
    pairs = [Pair(change, 0.005, change, 1e-3) for change in changes]
    return compare_pairs([{"device_time": each} for each in pairs], question).verdict


@given(changes(), questions, st.lists(factors, min_size=12, max_size=12))
def test_slower_pairs_never_move_a_verdict_towards_ok(found, question, slowdowns):
    slower = [change + math.log(by) for change, by in zip(found, slowdowns, strict=False)]
    assert RANK[paired(slower, question)] >= RANK[paired(found, question)]


@given(changes(), questions, st.randoms())
def test_the_order_of_pairs_does_not_matter(found, question, chance):
    assert paired(chance.sample(found, len(found)), question) == paired(found, question)


@given(changes(), questions, st.floats(-3, 3))
def test_no_one_pair_turns_ok_into_slower_or_back(found, question, other):
    assert abs(RANK[paired([other, *found[1:]], question)] - RANK[paired(found, question)]) < 2
