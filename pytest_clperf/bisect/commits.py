"""Compare two commits as `--cl-against` does, with each side in a checkout of its own."""

from __future__ import annotations

import contextlib
import os
import re
import shutil
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path, PurePath

from pytest_clperf.bisect.search import Address, Judged
from pytest_clperf.gate.conductor import Conductor
from pytest_clperf.gate.rerun import Rerun
from pytest_clperf.git import find_commit, git
from pytest_clperf.judge.evidence import Evidence, judge
from pytest_clperf.judge.reasons import reason
from pytest_clperf.model.errors import ClperfError, SettingError
from pytest_clperf.model.records import DeviceInfo, Name, Record
from pytest_clperf.session.options import Options
from pytest_clperf.sides import checkout
from pytest_clperf.sides.other import OtherSide, open_side
from pytest_clperf.workers.messages import Done
from pytest_clperf.workers.suites import PytestSuite, Suite

_TEST_FILES = ("test_*.py", "*_test.py", "conftest.py")
_PYTEST_FILES = ("pytest.ini", "pytest.toml", "pyproject.toml")


@dataclass(frozen=True)
class BisectedProject:
    top: Path
    folder: Path
    """Where the suite is to start."""
    suite: Suite
    options: Options
    root: Path
    """Where a commit is built."""

    @property
    def timeout(self) -> float:
        return 10 * self.options.timeout


class CheckedOutCommits:
    """A commit has a second checkout if it needs tests that are newer than it is."""

    def __init__(
        self,
        project: BisectedProject,
        bad: str,
        hold: Callable[[DeviceInfo], contextlib.AbstractContextManager[None]],
        say: Callable[[str], None],
    ) -> None:
        self._project, self._bad, self._hold, self._say = project, bad, hold, say
        self._stacks: dict[str, contextlib.ExitStack] = {}
        self._sides: dict[tuple[str, bool], OtherSide | ClperfError] = {}
        self._newer: set[Address] = set()
        """Tests that a commit lacked. All commits then get the same version of them."""
        self._bad_has_tests = True
        self._can_copy_tests = isinstance(project.suite, PytestSuite)

    @cached_property
    def _conductor(self) -> Conductor:
        return Conductor(self._project.options, lambda progress: None)

    def close(self) -> None:
        self.keep()
        self._conductor.close()

    def line(self, good: str, bad: str) -> list[str]:
        listed = git(
            self._project.top, "rev-list", "--parents", "--ancestry-path", f"{good}..{bad}"
        )
        parents = {words[0]: words[1:] for words in map(str.split, listed.splitlines())}
        found = [bad]
        while found[-1] != good:
            found.append(next(p for p in parents[found[-1]] if p in parents or p == good))
        return found[::-1]

    def merged(self, commit: str, parent: str) -> list[tuple[str, str]]:
        top = self._project.top
        tips = git(top, "rev-parse", f"{commit}^@").split()
        bases = {tip: find_commit(top, f"{parent}...{tip}") for tip in tips}
        return [(base, tip) for tip, base in bases.items() if base and base != tip]

    def compare_all(self, good: str) -> Judged:
        """Every measurement that the arguments select. Raises if either end cannot be used."""
        self._bad_has_tests = bool(self._tests(newer=False)) or not self._can_copy_tests
        if not (tests := self._tests(newer=not self._bad_has_tests)):
            raise SettingError(
                "nothing that can be timed is selected. Check the arguments after --, and pass "
                "--setup if the tests need a build."
            )
        self._newer.update(() if self._bad_has_tests else tests)
        found: dict[tuple[Address, Name], Record] = {}
        for test in tests:
            try:
                judged = self._compare_test(good, self._bad, test, {}, len(tests))
            except _TestError as error:
                self._say(f"{test[0]} is left out: {error}")
            else:
                found |= {(test, record.key[1]): record for record in judged}
        return found

    def compare(self, old: str, new: str, followed: Judged) -> Judged:
        self.stop_workers(but=old)
        found = {}
        for test in dict.fromkeys(test for test, _ in followed):
            wanted = {name: record for (of, name), record in followed.items() if of == test}
            judged, why = {}, "the test makes no such measurement"
            try:
                records = self._compare_test(old, new, test, wanted, len(followed))
                judged = {record.key[1]: record for record in records}
            except ClperfError as error:
                why = str(error)
            for name, record in wanted.items():
                failed = record.replace(comparison=reason("unlike", why=why).judgement())
                found[test, name] = judged.get(name, failed)
        return found

    def stop_workers(self, but: str = "") -> None:
        for (commit, _), side in self._sides.items():
            if commit != but and isinstance(side, OtherSide):
                side.pool.close()

    def keep(self, *commits: str) -> None:
        self._sides = {key: side for key, side in self._sides.items() if key[0] in commits}
        with contextlib.ExitStack() as leaving:
            for commit in self._stacks.keys() - commits:
                leaving.push(self._stacks.pop(commit))

    def _tests(self, newer: bool) -> list[Address]:
        tests = self._side(self._bad, newer).pool.tests()
        return [(name, slug) for name, test in tests.items() for slug in test.slugs]

    def _compare_test(
        self, old: str, new: str, test: Address, wanted: Mapping[Name, Record], suite: int
    ) -> list[Record]:
        """Without `wanted`, all of the test's measurements."""
        newer, project = test in self._newer, self._project
        ours, theirs = (self._side(commit, newer) for commit in (new, old))
        theirs.pool.start([0])
        conductor = self._conductor
        job = replace(conductor.job(), test=test[0], slug=test[1])
        methods = {name: record.method for name, record in wanted.items()}
        done = ours.pool.get(0).ask(replace(job, wanted=methods or None), project.timeout)
        assert isinstance(done, Done)
        our_side = replace(ours.side([]), name="")
        if breach := our_side.breach(done):
            done = Done("shared", breach)
        records = [record for record in done.records if not wanted or record.key[1] in wanted]
        is_absent = done.outcome == "absent" or (
            done.outcome == "passed" and len(records) < len(wanted)
        )
        if done.outcome == "passed" and records:
            cases = [Evidence([record], old[:10], in_turns=True, suite=suite) for record in records]
            rerun = Rerun(cases, job, project.timeout, our_side, theirs.side([*done.binaries]))
            rerun.add_launches(done.kept)
            conductor.budget.tests, conductor.budget.spent = suite, 0
            with self._hold(records[0].device):
                conductor.confirm([rerun])
            records = [*map(judge, cases)]
            is_absent |= any(record.verdict == "new" for record in records)
        if is_absent and not newer and self._can_copy_tests:
            self._newer.add(test)
            self._say(f"{test[0]} is newer than some commits, so its latest version runs on all")
            return self._compare_test(old, new, test, wanted, suite)
        if done.outcome != "passed":
            raise _TestError(f"the test did not pass at {new[:10]}: {done.message or done.outcome}")
        return [_blind_to_inline_kernels(ours, record) if newer else record for record in records]

    def _side(self, commit: str, newer: bool) -> OtherSide:
        key = commit, newer and not (commit == self._bad and self._bad_has_tests)
        if key not in self._sides:
            try:
                self._sides[key] = self._prepare(*key)
            except SettingError as error:
                why = str(error).removeprefix("--cl-against-setup: ")
                self._sides[key] = BrokenCommitError(f"{commit[:10]} does not build: {why}")
        if isinstance(found := self._sides[key], ClperfError):
            raise found
        return found

    def _prepare(self, commit: str, newer: bool) -> OtherSide:
        project, stack = self._project, self._stacks.setdefault(commit, contextlib.ExitStack())
        setup = None if newer else project.options.against_setup  # an edited one is not kept
        tree = stack.enter_context(checkout.check_out(project.top, commit, setup))
        if newer and self._bad_has_tests:
            with checkout.check_out(project.top, self._bad) as source:
                copy_tests(source, tree)
        elif newer:
            copy_tests(project.top, tree)
        other = checkout.Checkout(commit[:10], project.top, tree)
        other.counterpart(project.folder).mkdir(parents=True, exist_ok=True)
        spec = self._conductor.worker_spec(project.suite, project.folder, os.environ)
        side = open_side(other, spec, project.root, project.options, self._say, other.name)
        opened = stack.enter_context(side)
        opened.pool.timeout = project.timeout
        return opened


def _blind_to_inline_kernels(side: OtherSide, record: Record) -> Record:
    """A kernel that is written in a copied test file is the same on every commit."""
    files = side.checkout.theirs.rglob(PurePath(record.test.partition("::")[0]).name)
    text = "".join(file.read_text("utf-8", "replace") for file in files)
    inline = [name for name in record.kernels if re.search(rf"void\s+{re.escape(name)}\b", text)]
    if record.verdict == "slower" or not inline:
        return record
    why = f"the kernel {inline[0]} is written in a test that older commits lack"
    return record.replace(comparison=reason("unlike", why=why).judgement())


class BrokenCommitError(ClperfError):
    """A commit that cannot be checked out or built."""


class _TestError(ClperfError):
    """A test that failed, or was skipped."""


def copy_tests(source: Path, target: Path) -> None:
    """Test modules and conftest.py replace the target's. pytest's settings, and the other files
    in a folder of tests, are copied only where the target has none."""
    listed = git(source, "ls-files", "-z", "--cached", "--others", "--exclude-standard")
    names = [PurePath(name) for name in listed.split("\0") if (source / name).is_file()]
    for name in names:
        is_helper = any(part.startswith(("test", "bench")) for part in name.parts[:-1])
        is_lacking = (is_helper or name.name in _PYTEST_FILES) and not (target / name).exists()
        if is_lacking or any(map(name.match, _TEST_FILES)):
            (target / name).parent.mkdir(parents=True, exist_ok=True)
            (target / name).unlink(missing_ok=True)  # a link may lead out of the checkout
            shutil.copy(source / name, target / name)
