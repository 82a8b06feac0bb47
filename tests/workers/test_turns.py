"""How many turns a pair of processes takes."""

import itertools
import math

import pytest

from pytest_clperf.measure.job import Job
from pytest_clperf.workers import turns
from pytest_clperf.workers.messages import Done, Offer

METRICS = ("device_time", "host_time", "kernel:small")


class Worker:
    """Its turns give the `times`, over and over."""

    def __init__(self, *times):
        self.times, self.turns = itertools.cycle(times), 0

    def ask(self, request, timeout):
        if request == "take a turn":
            self.turns += 1
            return Offer(1, dict.fromkeys(METRICS, [next(self.times)] * 3))
        return Done("passed") if request == "go on" else Offer(1)


@pytest.mark.parametrize(
    ("times", "limits", "expected"),
    [
        ((1.199, 1.201), {"device_time": 0.05}, 3),
        ((1.199, 1.201), {"device_time": 0.005}, 80),
        ((1.1, 1.3), {"device_time": 0.05}, 80),
        ((1.199, 1.201), {"device_time": 0.05, "host_time": 0.005}, 80),
    ],
)
def test_a_pair_ends_once_it_is_precise_beside_each_limit(monkeypatch, times, limits, expected):
    monkeypatch.setattr(turns, "now", lambda: 0.0)
    new, old = Worker(*times), Worker(1.0)
    played = turns.play(
        turns.Player(new, Job(), float), turns.Player(old, Job(), float), {1: turns.Goal(limits)}
    )
    assert (new.turns, old.turns) == (expected, expected)
    assert math.exp(played[1]["device_time"].change) == pytest.approx(1.2, rel=0.01)


def test_a_pair_holds_the_metrics_that_are_not_watched_yet():
    """A kernel's share of a test can pass 5% in the fresh processes, and not in the first run."""
    sides = turns.Player(Worker(2.0), Job(), float), turns.Player(Worker(1.0), Job(), float)
    played = turns.play(*sides, {1: turns.Goal({"device_time": 0.05})})
    assert math.exp(played[1]["kernel:small"].change) == pytest.approx(2)
