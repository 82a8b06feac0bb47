"""`clperf bisect`: its search and its words on scripted commits, and its use of git."""

import argparse
import math

import made_up
import pytest
from repository import repo_fixture  # noqa: F401

from pytest_clperf.bisect.commits import BisectedProject, CheckedOutCommits, copy_tests
from pytest_clperf.cli import bisect
from pytest_clperf.model.errors import SettingError
from pytest_clperf.model.records import Judgement

BROKEN, NOISY = "does not build", "too noisy"


class Scripted:
    """Commits `0`, `1`, ... Each test has a time for each, or the reason that it has none."""

    def __init__(self, branch=None, **times):
        self.times = {
            test: {str(at): time for at, time in enumerate(each)} | (branch or {})
            for test, each in times.items()
        }
        self.branch, self.asked = list(branch or ()), []

    def line(self, good, bad):
        if bad in self.branch:
            return [good, *self.branch]
        return [str(at) for at in range(int(good), int(bad) + 1)]

    def merged(self, commit, parent):
        return [("1", self.branch[-1])] if self.branch and commit == "3" else []

    def compare(self, old, new, followed):
        self.asked.append((old, new, [test for test, _ in followed]))
        return {(test, 1): self._judged(test, old, new) for test, _ in followed}

    def _judged(self, test, old, new):
        before, after = self.times[test][old], self.times[test][new]
        if isinstance(after, str):
            verdict = "inconclusive" if after == NOISY else "incomparable"
            return made_up.record(test, comparison=Judgement(verdict, after))
        change = after / before - 1
        return made_up.judged(test, "slower" if change > 0.1 else "ok", change)

    def keep(self, *commits):
        pass

    def stop_workers(self):
        pass


@pytest.fixture
def narrow(capsys):
    def narrow(commits):
        bad = str(len(next(iter(commits.times.values()))) - len(commits.branch) - 1)
        ends = commits.compare("0", bad, dict.fromkeys((test, 1) for test in commits.times))
        status = bisect.narrow(commits, "0", bad, ends, "commit {}".format)
        return status, capsys.readouterr().out.splitlines()

    return narrow


def step(at, length=32):
    return [1.0] * at + [1.3] * (length - at)


@pytest.mark.parametrize("at", range(1, 32))
def test_any_step_is_found_in_few_comparisons(narrow, at):
    commits = Scripted(test_k=step(at))
    status, out = narrow(commits)
    assert (status, out[-1]) == (0, f"first slower commit: {at}")
    assert len(commits.asked) <= math.log2(32) + 2
    assert commits.asked[-1][:2] == (str(at - 1), str(at))


def test_a_failed_builds_output_is_no_command_to_a_runner(narrow):
    _, out = narrow(Scripted(test_k=[1, "it failed\n::error::a ##[error]b", 2]))
    assert "  : :error::a ## [error]b" in out


def test_it_ends_with_the_figures_against_the_parent(narrow):
    _, out = narrow(Scripted(test_k=[1, 1, 1.05, 2.1, 2.1]))
    assert out[out.index("") + 1 :][:3] == [
        "commit 3",
        "against its parent, commit 2:",
        "test_k on acme-g1 is slower: device_time 100 µs → 200 µs (+100%, limit 10%)",
    ]


@pytest.mark.parametrize("why", [BROKEN, NOISY])
def test_a_commit_without_a_verdict_is_never_named(narrow, why):
    for unknown in range(1, 15):
        times = step(7, 16)
        times[unknown] = why
        status, out = narrow(Scripted(test_k=times))
        if unknown in (6, 7):
            assert status == 1
            assert out[-1].endswith(f"one of the 2 in {unknown - 1}..{unknown + 1}")
            assert f"  {why}" in out
        else:
            assert (status, out[-1]) == (0, "first slower commit: 7")


def test_a_long_run_of_broken_commits_is_stepped_over(narrow):
    commits = Scripted(test_k=[1.0, *[BROKEN] * 80, *step(10, 19)])
    assert narrow(commits)[1][-1] == "first slower commit: 91"
    assert len(commits.asked) < 16


def test_steps_that_stay_inconclusive_end_in_a_range(narrow):
    commits = Scripted(test_k=[*[1.0] * 51, *[NOISY] * 49, 1.3])
    status, out = narrow(commits)
    assert (status, out[-1]) == (1, "no single commit can be named: it is one of the 50 in 50..100")
    assert len(commits.asked) == 5


@pytest.mark.parametrize(
    ("last", "words"), [(1.05, "not slower"), (NOISY, "not shown to be slower")]
)
def test_nothing_is_searched_unless_the_end_is_slower(narrow, last, words):
    commits = Scripted(test_k=[1, 2, last])
    status, out = narrow(commits)
    assert (status, out[-1], len(commits.asked)) == (1, f"2 is {words} than 0", 1)


def test_only_slower_measurements_are_followed_and_the_earliest_step_is_named(narrow):
    commits = Scripted(test_same=[1.0] * 32, test_early=step(5), test_late=step(20))
    _, out = narrow(commits)
    assert out[-1] == "first slower commit: 5"
    assert out[-2].endswith("bisect them on their own: test_late")
    assert not any("test_same" in tests for *_, tests in commits.asked[1:])


def test_a_commit_is_not_good_while_one_measurement_is_unknown(narrow):
    assert narrow(Scripted(test_a=[1, 1, 2], test_b=[1, BROKEN, 2]))[0] == 1


def test_small_steps_that_add_up_are_said_to(narrow):
    status, out = narrow(Scripted(test_k=[1.04**at for at in range(8)]))
    assert (status, out[-1]) == (0, "first slower commit: 3")
    assert "together with smaller, earlier steps" in out[-2]


def test_a_commit_that_is_no_slower_than_its_parent_is_not_named(narrow):
    status, out = narrow(Scripted(test_k=[1, 1.099, 1.101, 1.101]))
    assert status == 1
    assert "not measurably slower than its parent" in out[-1]


@pytest.mark.parametrize(
    ("branch", "last"),
    [
        ({"a": 1, "b": 2, "c": 2}, "first slower commit: b"),
        ({"a": 1, "b": 1, "c": 1}, "first slower commit: 3"),
        (
            {"a": 1, "b": 2, "c": BROKEN},
            "no single commit can be named: it is one of the 4 in 2..3",
        ),
    ],
)
def test_a_slower_merge_is_followed_into_its_branch(narrow, branch, last):
    assert narrow(Scripted(branch, test_k=[1, 1, 1, 2, 2]))[1][-1] == last


@pytest.fixture
def merge(repo):
    """Commits by name. `side` forks at `root`, and is merged after `main`."""
    ids = {"root": repo.commit(message="root"), "main": repo.commit(message="main")}
    repo.git("switch", "-qc", "topic", ids["root"])
    ids["side"] = repo.commit(message="side")
    repo.git("switch", "-q", "main")
    repo.git("merge", "-q", "--no-ff", "--no-edit", "topic")
    return ids | {"merge": repo.git("rev-parse", "HEAD")}


def test_the_line_takes_first_parents_where_they_lead_to_the_good_commit(repo, merge):
    root, main, side, tip = merge.values()
    commits = CheckedOutCommits(
        BisectedProject(repo.path, repo.path, None, None, repo.path), tip, None, print
    )
    assert commits.line(root, tip) == [root, main, tip]
    assert commits.line(side, tip) == [side, tip]
    assert commits.merged(tip, main) == [(root, side)]
    assert commits.merged(main, root) == []


@pytest.mark.parametrize(
    ("good", "bad", "flags", "words"),
    [
        ("nowhere", "HEAD", [], "'nowhere' is no revision"),
        ("main", "HEAD", [], "are one commit"),
        ("HEAD", "HEAD~", [], "Name the older, good commit first"),
        ("topic", "HEAD~", [], "Start from their merge base, topic...HEAD~"),
        ("HEAD~", "HEAD", ["--cl-against=main"], "leave out --cl-against"),
        ("HEAD~", "HEAD", ["--cl-against-budget=long"], "^--cl-against-budget: "),
    ],
)
def test_bad_usage_is_refused(repo, merge, monkeypatch, good, bad, flags, words):
    monkeypatch.chdir(repo.path)
    bisect.add_arguments(parser := argparse.ArgumentParser())
    with pytest.raises(SettingError, match=words):
        bisect.run(parser.parse_args([good, bad], argparse.Namespace(after_dashes=flags)))


def test_newer_tests_are_copied_without_the_code_that_they_test(repo):
    names = (
        "tests/test_k.py",
        "conftest.py",
        "tests/data.bin",
        "tests/k.cl",
        "src/k.cl",
        "src/new.py",
    )
    repo.commit(dict.fromkeys(names, "new"))
    old = repo.new("old")
    old.commit(dict.fromkeys(("conftest.py", "tests/k.cl", "src/k.cl"), "old"))
    copy_tests(repo.path, old.path)
    found = [(old.path / name).exists() and (old.path / name).read_text() for name in names]
    assert found == ["new", "new", "new", "old", "old", False]
