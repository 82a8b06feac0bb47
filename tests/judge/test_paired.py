import math
import random

import pytest

from pytest_clperf.judge import paired


def run_to_a_verdict(noise, change, limit):
    pairs = []
    for look in paired.LOOKS:
        while len(pairs) < look:
            value = noise.gauss(math.log1p(change), 0.02)
            pairs.append(paired.Pair(value, 0.002, value, 1e-3))
        verdict = paired.compare_pairs(pairs, "t", limit, 0, 10).verdict
        if verdict != "inconclusive":
            break
    return verdict


@pytest.mark.parametrize(("change", "least", "most"), [(0, 0, 0), (0.05, 0, 0.07), (0.1, 0.99, 1)])
def test_the_error_rate_holds_across_the_looks(change, least, most):
    noise = random.Random(7)
    verdicts = [run_to_a_verdict(noise, change, limit=0.05) for _ in range(1000)]
    assert least <= verdicts.count("slower") / len(verdicts) <= most


def test_drift_that_both_sides_share_cancels():
    old = [[1 + turn, 1.1 + turn, 5 + turn] for turn in range(10)]
    pair = paired.pair_of(old, [[1.2 * time for time in block] for block in old])
    assert pair.change == pytest.approx(math.log(1.2))


def test_a_slowdown_of_only_some_calls_is_not_ok():
    pair = paired.pair_of([[1, 1, 1]] * 10, [[1, 3, 1]] * 10)
    assert paired.compare_pairs([pair] * 3, "t", 0.1, 0, 1).verdict == "inconclusive"


def test_two_pairs_give_no_verdict_and_no_interval():
    found = paired.compare_pairs([paired.Pair(2, 0, 2, 1)] * 2, "t", 0.1, 0, 1)
    assert (found.verdict, found.low) == ("inconclusive", None)


@pytest.mark.parametrize(("most", "word"), [(0.8, "ok"), (0.3, "slower"), (0.5, "inconclusive")])
def test_two_callables_against_a_ratio(most, word):
    candidate = [[0.5 + 0.001 * (turn - 10)] for turn in range(21)]
    found = paired.compare_blocks([[1.0]] * 21, candidate, "t", most, 0.1)
    assert (found.verdict, found.change) == (word, pytest.approx(-0.5))
