import math
import random

import pytest

from pytest_clperf.judge import paired
from pytest_clperf.judge.verdict import Question


def pairs(*changes, error=0.002):
    return [paired.Pair(change, error, change, 1e-3) for change in changes]


def judge(found, **asked):
    return paired.compare_pairs(
        [{"t": each} for each in found], Question(**{"metric": "t", "limit": 0.05} | asked)
    )


@pytest.mark.parametrize(("change", "least", "most"), [(0, 0, 0), (0.05, 0, 0.1), (0.12, 0.99, 1)])
def test_the_error_rate_holds_across_the_looks(change, least, most):
    noise = random.Random(7)

    def verdict():
        drawn = pairs(*(noise.gauss(math.log1p(change), 0.025) for _ in range(paired.LOOKS[-1])))
        verdicts = (judge(drawn[:n], suite=10, on_cpu=True).verdict for n in paired.LOOKS)
        return next((each for each in verdicts if each != "inconclusive"), None)

    assert least <= sum(verdict() == "slower" for _ in range(60)) / 60 <= most


def test_drift_that_both_sides_share_cancels():
    old = [[1 + turn, 1.1 + turn, 5 + turn] for turn in range(9)]
    pair = paired.pair_of(old, [[1.2 * time for time in block] for block in old])
    assert (pair.change, pair.typical) == pytest.approx((math.log(1.2),) * 2)
    assert (pair.old, pair.error) == pytest.approx((5, 0))


def test_a_pair_leaves_out_turns_without_a_time():
    assert paired.pair_of([[1], [], [0], [1]], [[], [1], [1], [0]]) is None
    pair = paired.pair_of([[0.5], [0], [1]], [[1, 3], [1]])
    assert (pair.change, pair.typical) == pytest.approx((math.log(2), math.log(4)))


def test_a_pairs_error_is_that_of_its_median():
    pair = paired.pair_of([[1]] * 4, [[math.exp(turn)] for turn in range(4)])
    assert (pair.change, pair.error) == pytest.approx((1.5, 0.75))


@pytest.mark.parametrize("quickest", [1, 0.5])
def test_a_slowdown_of_only_some_calls_is_not_ok(quickest):
    pair = paired.pair_of([[1, 1, 1]] * 10, [[quickest, 3, 1]] * 10)
    found = judge([pair] * 3)
    assert found.verdict == "inconclusive"
    assert (found.code, found.evidence) == ("uneven", "3 pairs of processes, in turns")


def test_two_pairs_give_no_verdict_and_no_interval():
    found = judge(pairs(2, 2))
    assert (found.verdict, found.low, found.high) == ("inconclusive", None, None)
    assert found.change == pytest.approx(math.expm1(2))
    assert found.reason == "a verdict takes 3 pairs"


@pytest.mark.parametrize(
    ("error", "on_cpu", "scatter"), [(0, True, 0.025), (0, False, 0.002), (0.04, True, 0.04)]
)
def test_pairs_that_happen_to_agree_still_get_an_interval(error, on_cpu, scatter):
    found = judge(pairs(1, 1, 1, 1, error=error), on_cpu=on_cpu)
    assert math.log1p(found.low) == pytest.approx(1 - 4.5407 * scatter / 2, rel=1e-5)
    assert math.log1p(found.high) == pytest.approx(1 + 2.3534 * error / 2, rel=1e-5)


@pytest.mark.parametrize(
    ("found", "asked", "verdict"),
    [
        (pairs(0.7, 0.7, 1.4, 2.0), {"suite": 30}, "slower"),
        (pairs(0.3, 0.3, 0.3), {}, "slower"),
        (pairs(0.3, 0.3, 0.3), {"suite": 30}, "inconclusive"),
        (pairs(-0.3, -0.3, -0.3), {}, "faster"),
        (pairs(-0.3, -0.3, -0.3), {"suite": 30}, "ok"),
        (pairs(0, 0, -0.7), {}, "ok"),
        (pairs(0, 0, 0, 0, 0.7), {}, "inconclusive"),
        (pairs(0, 0, 0, 0, 0, 0.7), {}, "ok"),
        (pairs(0.3, 0.3, 0.3), {"floor": 1e-3}, "ok"),
    ],
)
def test_verdicts(found, asked, verdict):
    assert judge(found, on_cpu=True, **asked).verdict == verdict


HALF = [[1 + 0.002 * (turn % 7 - 3)] for turn in range(21)]


@pytest.mark.parametrize(
    ("most", "verdict", "ending"),
    [
        (0.8, "ok", "; the limit is 0.8"),
        (0.3, "slower", "; the limit is 0.3"),
        (0.5, "inconclusive", ": too noisy to hold against 0.5"),
        (None, "faster", ": the speed-up is past the 10% limit (21 turns)"),
    ],
)
def test_two_callables_against_a_ratio(most, verdict, ending):
    found = paired.compare_blocks([[2.0]] * 21 + [[], [1]], [*HALF, [1], []], "t", most, 0.1)
    assert (found.verdict, found.metric, found.old) == (verdict, "t", 2)
    assert (found.change, found.limit) == pytest.approx((-0.5, most - 1 if most else 0.1))
    interval = f"({1 + found.low:.3g} to {1 + found.high:.3g})"
    assert found.reason == f"the candidate takes 0.5 of the reference's time {interval}{ending}"


def test_a_ratio_right_at_its_limit_holds():
    assert paired.compare_blocks([[1]] * 3, [[2]] * 3, "t", 2, 0.1).verdict == "ok"


def test_two_turns_hold_no_ratio():
    found = paired.compare_blocks([[1]] * 2, [[9]] * 2, "t", 2, 0.1)
    assert found.verdict == "inconclusive"
    assert found.reason.endswith("9 of the reference's time: too few rounds to hold against 2")


@pytest.mark.parametrize(("turns", "memory"), [(3, 0), (5, 0), (12, 0), (40, 0.5), (200, 0.8)])
def test_the_interval_of_a_ratio_covers_99_percent(turns, memory):
    noise = random.Random(turns)

    def covers():
        drift, candidate = 0, []
        for _ in range(turns):
            drift = memory * drift + noise.gauss(0, 0.05)
            candidate.append([2 * math.exp(drift)])
        found = paired.compare_blocks([[1]] * turns, candidate, "t", None, 0.1)
        return found.low <= 1 <= found.high

    assert sum(covers() for _ in range(500)) >= 495
