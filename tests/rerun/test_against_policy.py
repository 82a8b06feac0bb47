"""When `--cl-against` asks for another pair."""

import os
from types import SimpleNamespace

import made_up
import pytest

from pytest_clperf.judge import paired
from pytest_clperf.judge.regression import IDENTICAL
from pytest_clperf.rerun.against import Against, OtherSide
from pytest_clperf.rerun.loop import Case
from pytest_clperf.rerun.messages import Done, RerunRequest

FIRST, LAST = paired.LOOKS[0], paired.LOOKS[-1]


def wants_more(verdict, change, pairs, spent=0, run_spent=0):
    record = made_up.judged("k", verdict, change, max_regression={"headline": 0.1})
    case = Case(record, record, pairs={"host_time": [None] * pairs}, spent=spent)
    other = OtherSide(None, "main", budget=20, suite=10, spent=run_spent)
    return Against(other, None, RerunRequest("k"), 1).wants_more(case, pairs + 1), case


@pytest.mark.parametrize(
    ("verdict", "pairs", "expected"),
    [
        ("ok", 1, False),
        ("slower", 1, True),
        ("slower", FIRST, False),
        ("inconclusive", FIRST, True),
        ("inconclusive", LAST, False),
    ],
)
def test_pairs_are_added_while_there_is_doubt(verdict, pairs, expected):
    assert wants_more(verdict, 0.05, pairs)[0] == expected


def test_the_runs_unused_budget_goes_to_what_looks_slower():
    assert wants_more("inconclusive", 0.7, FIRST, spent=30)[0]
    for change, run_spent in ((0.05, 30), (0.7, 200)):
        more, case = wants_more("inconclusive", change, FIRST, spent=30, run_spent=run_spent)
        assert not more
        assert "--cl-against-budget=20.0 s ran out" in case.judged.comparison.reason


class Pool:
    """Its workers all give one record."""

    def __init__(self, record):
        self.record, self.started, self.requests = record, set(), []

    def start(self, numbers, collect_all=False):
        self.started.update(numbers)

    def get(self, number):
        return SimpleNamespace(ask=self.ask, tests=[])

    def ask(self, request, timeout):
        self.requests.append(request)
        return Done("passed", records=[self.record])

    def trim(self):
        pass


def first_look(ratio, their_digest="same"):
    limit = {"max_regression": {"headline": 0.1}}
    old = made_up.record(time=1e-3, work_digest=their_digest, **limit)
    new = made_up.record(time=ratio * 1e-3, work_digest="same", **limit)
    ours, theirs, case = Pool(new), Pool(old), Case(new, new)
    policy = Against(OtherSide(theirs, "main", budget=20, suite=10), ours, RerunRequest("k"), 1)
    policy.gather([case], 0)
    return SimpleNamespace(
        judged=case.judged.comparison, more=policy.wants_more(case, 1), ours=ours, theirs=theirs
    )


@pytest.mark.parametrize("ratio", [0.5, 1, 1.6])
def test_identical_work_takes_one_look_at_the_other_side(ratio):
    found = first_look(ratio)
    assert (found.judged.verdict, found.judged.reason, found.more) == ("ok", IDENTICAL, False)
    assert found.judged.change == pytest.approx(ratio - 1)
    assert (len(found.theirs.requests), len(found.ours.requests)) == (1, 0)


@pytest.mark.parametrize(("ratio", "their_digest"), [(3, "same"), (1, "other"), (1, None)])
def test_a_first_look_without_proof_or_beyond_noise_decides_nothing(ratio, their_digest):
    found = first_look(ratio, their_digest)
    assert (found.judged, found.more) == (None, True)


@pytest.mark.parametrize(("cores", "pairs"), [(1, 1), (2, 1), (4, 2), (64, FIRST)])
def test_spare_cores_start_the_first_pairs(monkeypatch, cores, pairs):
    monkeypatch.setattr(os, "cpu_count", lambda: cores)
    found = first_look(1)
    assert found.ours.started == found.theirs.started == set(range(pairs))
