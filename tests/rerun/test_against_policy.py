"""When `--cl-against` asks for another pair."""

import made_up
import pytest

from pytest_clperf.judge import paired
from pytest_clperf.rerun.against import Against, OtherSide
from pytest_clperf.rerun.loop import Case
from pytest_clperf.rerun.messages import RerunRequest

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
