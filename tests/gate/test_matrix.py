"""Each subject, in each kind of comparison, whatever the test does: it ends, and all agree."""

import contextlib
from types import SimpleNamespace

import made_up
import pytest

from pytest_clperf.bisect import commits
from pytest_clperf.gate import conductor, gate
from pytest_clperf.gate.archive import Archive
from pytest_clperf.gate.inventory import Inventory
from pytest_clperf.gate.one_run import Filing, TestResult, TestRun
from pytest_clperf.gate.saved_runs import judge_saved
from pytest_clperf.judge.baseline import Baseline, Entry
from pytest_clperf.judge.outcome import outcome_of
from pytest_clperf.measure.job import Identity
from pytest_clperf.programs.suite import Programs
from pytest_clperf.session.options import Given, Options
from pytest_clperf.sides import other as sides
from pytest_clperf.sides.checkout import Checkout
from pytest_clperf.workers.messages import Done

from fake_workers import FakePool

TEST = made_up.call().test
SUBJECTS = pytest.mark.parametrize("subject", ["callable", "program", "test"])
VERDICTS = {  # against a saved run, and in turns
    "steady": ("ok", "ok"),
    "slower": ("slower", "slower"),
    "has a name": ("slower", "slower"),
    "works once": ("inconclusive", "inconclusive"),
    "flaky": ("slower", "slower"),
    "fails on the other side": ("slower", "incomparable"),
    "fails in a fresh process": ("slower", "incomparable"),
}
BEHAVIOURS = pytest.mark.parametrize("behaviour", VERDICTS)


class Code:
    """One side's version of the test."""

    def __init__(self, subject, behaviour, is_new):
        self.subject, self.behaviour, self.is_new = subject, behaviour, is_new
        self.pool = FakePool(self.run, [TEST])

    def record(self, first_run):
        record = made_up.call(
            100e-3 if self.is_new and self.behaviour != "steady" else 1e-3,
            subject=self.subject,
            name="solve" if self.behaviour == "has a name" else None,
            first_run=self.behaviour == "works once" or (first_run and self.subject == "test"),
        )
        return record.replace(processes=record.processes[: 3 if self.subject == "program" else 1])

    def run(self, number, job):
        fails = {
            "flaky": number == 1,
            "fails on the other side": not self.is_new,
            "fails in a fresh process": self.is_new and bool(self.pool.jobs[-1].wanted),
        }
        return Done("failed", "assert") if fails.get(self.behaviour) else self.record(job.first_run)


def other_side(code):
    return sides.OtherSide(Checkout("main", None, None), code.pool, None, {}, False, {})


@pytest.fixture
def run(monkeypatch, tmp_path):
    """The record that a pytest run, or `clperf run`, would end with."""

    def run(ours, theirs=None, baseline=None, is_saving=False):
        monkeypatch.setattr(gate, "Pool", lambda *_: ours.pool)
        monkeypatch.setattr(
            sides, "find_checkout", lambda *_: contextlib.nullcontext(Checkout("main", None, None))
        )
        monkeypatch.setattr(
            sides, "open_side", lambda *_: contextlib.nullcontext(other_side(theirs))
        )
        monkeypatch.setattr(conductor, "_has_simulator", lambda: False)
        monkeypatch.setattr(sides, "pin_warnings", lambda *_: [])
        options = Options(Given({"against": theirs and "main"}), tmp_path, None)
        archive, inventory = Archive(storage=None, is_saving=is_saving), Inventory(tmp_path)
        inventory.tests[TEST] = True
        with contextlib.closing(gate.Gate(options, archive, inventory, tmp_path, print)) as it:
            it.baseline = baseline
            it.open(Programs(Given(), str(tmp_path)), ours.pool.tests(), {})
            settings = SimpleNamespace(regression_origin=None, max_regression=1, idle_stat=None)
            finished = SimpleNamespace(
                record=ours.record(first_run=True), settings=settings, kept=None
            )
            test_result = TestResult(filing=Filing(TEST, TEST), test=TEST)
            test_run = TestRun(
                identity=Identity(TEST), result=test_result, slug=None, finished=[finished]
            )
            test_run.start = it.start(TEST, None, is_whole=ours.subject == "test")
            it.judge([it.screen(test_run)])
        assert len(ours.pool.asked) <= 8
        return finished.record

    return run


def expected(subject, behaviour, in_turns):
    is_only_a_first_run = subject == "test" and behaviour == "fails in a fresh process"
    return "inconclusive" if is_only_a_first_run and not in_turns else VERDICTS[behaviour][in_turns]


@SUBJECTS
@BEHAVIOURS
def test_without_a_comparison_nothing_runs_again(run, subject, behaviour):
    code = Code(subject, behaviour, is_new=True)
    assert (run(code).verdict, code.pool.asked) == (None, [])


@SUBJECTS
@BEHAVIOURS
@pytest.mark.parametrize("is_saving", [False, True])
def test_a_saved_run_and_diff_agree(run, subject, behaviour, is_saving):
    old = run(Code(subject, "steady" if "fails" in behaviour else behaviour, False), is_saving=True)
    baseline = Baseline("last", [Entry(old, "run 1")])
    new = run(Code(subject, behaviour, is_new=True), baseline=baseline, is_saving=is_saving)
    assert new.verdict == expected(subject, behaviour, in_turns=False)
    diff = judge_saved(made_up.run(new), baseline, None, strict=False)
    assert diff.run.records[0].comparison == new.comparison
    assert diff.passed == outcome_of(made_up.run(new)).passed


@SUBJECTS
@BEHAVIOURS
def test_a_commit_and_bisect_agree(run, monkeypatch, tmp_path, subject, behaviour):
    def sides_of_it():
        return Code(subject, behaviour, is_new=True), Code(subject, behaviour, is_new=False)

    assert run(*sides_of_it()).verdict == expected(subject, behaviour, in_turns=True)
    code = dict(zip(("bad", "good"), map(other_side, sides_of_it()), strict=True))
    monkeypatch.setattr(
        commits.CheckedOutCommits, "_prepare", lambda _, commit, newer: code[commit]
    )
    project = commits.BisectedProject(
        tmp_path, tmp_path, None, Options(Given(), tmp_path, None), tmp_path
    )
    bisected = commits.CheckedOutCommits(project, "bad", contextlib.nullcontext, print)
    (record,) = bisected.compare_all("good").values()
    assert record.verdict == expected(subject, behaviour, in_turns=True)
