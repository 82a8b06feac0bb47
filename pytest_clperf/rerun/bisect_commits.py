"""Compare two commits as `--cl-against` does, with both sides in temporary checkouts."""

from __future__ import annotations

import contextlib
import os
import shutil
import sys
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from pathlib import Path, PurePath

from pytest_clperf.model.errors import ClperfError, SettingError
from pytest_clperf.model.records import DeviceInfo, Judgement, Name, Record
from pytest_clperf.opencl import lock
from pytest_clperf.rerun import checkout, turns
from pytest_clperf.rerun.against import Against, OtherSide
from pytest_clperf.rerun.bisect import Judged
from pytest_clperf.rerun.isolation import Isolation
from pytest_clperf.rerun.loop import rerun
from pytest_clperf.rerun.messages import Done, RerunRequest, Start
from pytest_clperf.rerun.workers import Pool, WorkerSpec
from pytest_clperf.store.git import find_commit, git

_TEST_FILES = ("test_*.py", "*_test.py", "conftest.py")
_PYTEST_FILES = ("pytest.ini", "pytest.toml", "pyproject.toml")
_MOST_MEMORY = 2**30


@dataclass(frozen=True)
class Project:
    top: Path
    folder: Path
    """Where pytest is to start."""
    arguments: Sequence[str]
    setup: str | None
    budget: float
    timeout: float


class CheckedOutCommits:
    """A commit has a second checkout if it needs tests that are newer than it is."""

    def __init__(
        self,
        project: Project,
        bad: str,
        hold: Callable[[DeviceInfo], contextlib.AbstractContextManager[None]],
        say: Callable[[str], None],
    ) -> None:
        self._project, self._bad, self._hold, self._say = project, bad, hold, say
        self._stacks: dict[str, contextlib.ExitStack] = {}
        self._pools: dict[tuple[str, bool], Pool | ClperfError] = {}
        self._newer: set[str] = set()
        """Tests that a commit lacked. All commits then get the same version of them."""
        self._bad_has_tests = True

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
        self._bad_has_tests = bool(self._tests(newer=False))
        if not (tests := self._tests(newer=not self._bad_has_tests)):
            raise SettingError(
                "no test that uses the timer is selected. Check the arguments after --, and pass "
                "--setup if the tests need a build."
            )
        self._newer.update(() if self._bad_has_tests else tests)
        found: dict[tuple[str, Name], Record] = {}
        for test in tests:
            try:
                judged = self._compare_test(good, self._bad, test, (), len(tests))
            except _TestError as error:
                self._say(f"{test} is left out: {error}")
            else:
                found |= {(test, record.key[1]): record for record in judged}
        return found

    def compare(self, old: str, new: str, followed: Judged) -> Judged:
        self.stop_workers(but=old)
        found = {}
        for test in dict.fromkeys(test for test, _ in followed):
            wanted = {name: record for (of, name), record in followed.items() if of == test}
            judged, reason = {}, "the test makes no such measurement"
            try:
                records = self._compare_test(old, new, test, wanted, len(followed))
                judged = {record.key[1]: record for record in records}
            except ClperfError as error:
                reason = str(error)
            for name, record in wanted.items():
                failed = record.replace(comparison=Judgement("incomparable", reason))
                found[test, name] = judged.get(name, failed)
        return found

    def stop_workers(self, but: str = "") -> None:
        for (commit, _), pool in self._pools.items():
            if commit != but and isinstance(pool, Pool):
                pool.close()

    def keep(self, *commits: str) -> None:
        self._pools = {key: pool for key, pool in self._pools.items() if key[0] in commits}
        with contextlib.ExitStack() as leaving:
            for commit in self._stacks.keys() - commits:
                leaving.push(self._stacks.pop(commit))

    def _tests(self, newer: bool) -> list[str]:
        return self._pool(self._bad, newer).get(0).addresses

    def _compare_test(
        self, old: str, new: str, test: str, wanted: Collection[Name], suite: int
    ) -> list[Record]:
        """Without `wanted`, all of the test's measurements."""
        newer, project = test in self._newer, self._project
        ours, theirs = self._pool(new, newer), self._pool(old, newer)
        theirs.start([0])
        side = turns.Side(ours.get(0), project.timeout)
        side.ask(RerunRequest(test, [*wanted] or None, with_facts=True, with_proof=True))
        done = side.done or Done("failed")
        records = [each for each in done.records if not wanted or each.key[1] in wanted]
        is_absent = done.outcome == "absent" or (
            done.outcome == "passed" and len(records) < len(wanted)
        )
        if done.outcome == "passed" and records:
            methods = [(record.key[1], record.method) for record in records]
            other = OtherSide(theirs, old[:10], project.budget, suite)
            policy = Against(other, ours, RerunRequest(test, methods=methods), project.timeout)
            with self._hold(records[0].device):
                records = rerun(records, policy, lambda state: None)
            is_absent |= any(record.verdict == "new" for record in records)
        if is_absent and not newer:
            self._newer.add(test)
            self._say(f"{test} is newer than some commits, so its latest version runs on all")
            return self._compare_test(old, new, test, wanted, suite)
        if done.outcome != "passed":
            raise _TestError(f"the test did not pass at {new[:10]}: {done.message or done.outcome}")
        return records

    def _pool(self, commit: str, newer: bool) -> Pool:
        key = commit, newer and not (commit == self._bad and self._bad_has_tests)
        if key not in self._pools:
            try:
                self._pools[key] = self._prepare(*key)
            except SettingError as error:
                why = str(error).removeprefix("--cl-against-setup: ")
                self._pools[key] = BrokenCommitError(f"{commit[:10]} does not build: {why}")
        if isinstance(found := self._pools[key], ClperfError):
            raise found
        return found

    def _prepare(self, commit: str, newer: bool) -> Pool:
        project, stack = self._project, self._stacks.setdefault(commit, contextlib.ExitStack())
        tree = stack.enter_context(checkout.check_out(project.top, commit))
        if newer and self._bad_has_tests:
            with checkout.check_out(project.top, self._bad) as source:
                copy_tests(source, tree)
        elif newer:
            copy_tests(project.top, tree)
        other = checkout.Checkout(commit, project.top, tree, commit)
        isolation, folder = Isolation(other, project.folder), other.counterpart(project.folder)
        folder.mkdir(parents=True, exist_ok=True)
        if project.setup:
            checkout.build(project.setup, folder, isolation.redirect_environment(os.environ))
        environment = isolation.redirect_environment({**os.environ, lock.HELD: "all"})
        start = Start(
            arguments=list(map(isolation.redirect, project.arguments)),
            plugins=[],
            import_path=[str(folder), *map(isolation.redirect, sys.path)],
            files=None,
            isolate=(str(project.top), str(tree), str(project.folder)),
        )
        pool = Pool(WorkerSpec(folder, environment, start, project.timeout), _MOST_MEMORY)
        stack.callback(pool.close)
        return pool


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
