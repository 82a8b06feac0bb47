from dataclasses import replace

import made_up
import pytest
from made_up import judged, record

from pytest_clperf.judge.accepting import Acceptance
from pytest_clperf.judge.outcome import compared_nothing, may_be_last, outcome_of, status_of
from pytest_clperf.model.records import Check


def checked(state, **fields):
    return judged("t", "ok", checks=(Check("max_device_time", state, ""),), **fields)


@pytest.mark.parametrize(
    ("measurement", "status", "passes", "passes_strictly"),
    [
        (record(), "measured", True, True),
        (judged("t", "ok"), "ok", True, True),
        (judged("t", "faster"), "faster", True, True),
        (judged("t", "slower"), "slower", False, False),
        (judged("t", "slower", outcome="skipped"), "skipped", True, True),
        (judged("t", "slower", accepted=True), "accepted", True, True),
        (judged("t", "new"), "new", True, False),
        (judged("t", "new", accepted=True), "new", True, True),
        (judged("t", "incomparable"), "incomparable", True, False),
        (judged("t", "inconclusive"), "inconclusive", True, False),
        (checked("held"), "ok", True, True),
        (checked("inconclusive"), "inconclusive", True, False),
        (checked("unmeasured"), "broken limit", False, False),
        (checked("broken", accepted=True), "broken limit", False, False),
        (judged("t", "ok", outcome="failed"), "test failed", False, False),
        (judged("t", "ok", outcome="failed", failed_by_limit=True), "ok", True, True),
    ],
)
def test_what_fails_a_run(measurement, status, passes, passes_strictly):
    run = made_up.run(measurement)
    assert status_of(measurement) == status
    assert outcome_of(run).summary == f"{'passed' if passes else 'failed'}: 1 {status}"
    assert outcome_of(run, strict=True).passed is passes_strictly


def test_the_summary_counts_the_worst_first():
    run = made_up.run(judged("a", "ok"), judged("b", "slower"), judged("c", "ok"))
    assert outcome_of(run).summary == "failed: 1 slower, 2 ok"
    assert outcome_of(made_up.run()).summary == "passed: no measurement"


@pytest.mark.parametrize(
    ("fields", "summary", "problem"),
    [
        ({"ending": "killed"}, "killed, ", "the run was killed"),
        ({"ending": "interrupted"}, "interrupted, ", "the run was interrupted"),
        ({"ending": "stopped"}, "stopped, ", "the run stopped early"),
        ({"ending": "collection failed"}, "collection failed, ", "failed to collect"),
        ({"unmeasured": ("a", "b")}, "2 failed before measuring, ", "nothing was checked: a, b"),
        ({"other_failures": tuple("abcdef")}, "", "other tests failed: a, b, c, d, e and 1 more"),
    ],
)
def test_a_run_that_is_not_whole_fails_and_says_why(fields, summary, problem):
    found = outcome_of(replace(made_up.run(judged("t", "ok")), **fields), problems=["another"])
    assert found.summary == f"failed: {summary}1 ok"
    assert (problem in found.problems[0], found.problems[1:]) == (True, ("another",))


def test_accepted_slowdowns_are_listed_by_what_accepted_them():
    accepted = [judged(name, "slower", accepted=True, accepted_by="commit 1a2b") for name in "ab"]
    others = judged("c", "slower", accepted=True), judged("d", "ok", accepted=True)
    found = outcome_of(made_up.run(*accepted, *others), notes=["a note"])
    assert found.notes == ("accepted by commit 1a2b: a, b", "accepted by --cl-accept: c", "a note")


@pytest.mark.parametrize(
    ("pattern", "accepted"),
    [
        *((each, True) for each in ("test_add", "TestOps", "test_ops.py", "tests/", "test_a*")),
        *((each, True) for each in ("test_add[64]#big", "test_add[gpu-64]", "./tests/test_ops.py")),
        *((each, False) for each in ("add", "test_ad", "test_add[6", "TEST_ADD", "ops.py", "test")),
    ],
)
def test_a_pattern_is_whole_parts_of_the_id_with_or_without_the_device(pattern, accepted):
    ids = (f"tests/test_ops.py::TestOps::test_add[{each}]#big" for each in ("64", "gpu-64"))
    assert Acceptance(pattern, "a commit").matches(*ids) is accepted


@pytest.mark.parametrize("other", ["a.py::test_add_weighted", "a.py::test_add weighted"])
def test_a_trailer_accepts_no_longer_name(other):
    assert not Acceptance("a.py::test_add", "a commit").matches(other)


def test_a_pattern_that_matched_nothing_names_its_source():
    assert Acceptance("gemm", "a flag").unmatched.startswith("'gemm', from a flag, matched no")


@pytest.mark.parametrize(
    ("verdicts", "why"),
    [
        ([], "no measurement was made"),
        ([None], "no measurement has anything that max_regression watches"),
        (["new", None], "every measurement is new"),
        (["new", "incomparable"], "every measurement is incomparable or new"),
        (["new", "inconclusive"], None),
    ],
)
def test_a_comparison_that_compared_nothing(verdicts, why):
    records = [judged("t", each) if each else record() for each in verdicts]
    assert compared_nothing(records, may_all_be_new=False) == why
    assert compared_nothing(records, may_all_be_new=True) == (
        None if verdicts == ["new", None] else why
    )


@pytest.mark.parametrize(
    ("outcome", "verdict", "accepted", "may"),
    [
        ("passed", "ok", False, True),
        ("passed", None, False, True),
        ("passed", "slower", False, False),
        ("passed", "inconclusive", False, False),
        ("passed", "slower", True, True),
        ("failed", "ok", True, False),
    ],
)
def test_what_may_become_last(outcome, verdict, accepted, may):
    assert may_be_last(outcome, verdict, accepted) is may
