"""A CTest suite as programs. Each side lists its own tests, and runs them as CTest would."""

from __future__ import annotations

import contextlib
import hashlib
import os
import subprocess
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, ClassVar

from pytest_clperf.capture.native.running import ProgramRun
from pytest_clperf.config.ids import Renamer
from pytest_clperf.measure.program import Invocation
from pytest_clperf.measure.timer import Timer
from pytest_clperf.model import secrets
from pytest_clperf.model.errors import MeasurementError
from pytest_clperf.programs import ctest_resources
from pytest_clperf.programs.ctest_listing import ListedTest, default_timeout, in_order, list_tests
from pytest_clperf.programs.suite import Programs, ProgramTest, Result
from pytest_clperf.workers.suites import Move

_SETS_UP, _CLEANS_UP, _REQUIRES = "FIXTURES_SETUP", "FIXTURES_CLEANUP", "FIXTURES_REQUIRED"
_FIXTURES = (_SETS_UP, _CLEANS_UP, _REQUIRES)


@dataclass(frozen=True, kw_only=True)
class CTestSuite(Programs):
    why_empty: ClassVar[str] = (
        "CTest lists no test. Check the build folder, the arguments after --, and that the top "
        "CMakeLists.txt calls enable_testing(). A build with several configurations needs one "
        "named, as in: -- -C Release"
    )
    build: str
    selection: Sequence[str] = ()
    """Arguments for ctest."""
    configuration: str | None = None
    timeout: float | None = None
    """For a test that has none of its own."""
    resource_file: str | None = None
    keywords: Mapping[str, Any] = field(default_factory=dict)

    def listed(self) -> Sequence[ProgramTest]:
        tests, rename = _SelectedTests(self), Renamer(Path(self.root))
        return [
            _CTestCase(name, test.command, self.keywords, _digest(test, rename), False, tests=tests)
            for name, test in tests.listed.items()
        ]

    def every_name(self) -> list[str]:
        return [*self.listing(())] if self.selection else []

    def listing(self, selection: Sequence[str]) -> dict[str, ListedTest]:
        chosen = ["-C", self.configuration] if self.configuration else []
        return list_tests(Path(self.build), [*chosen, *selection])

    def moved(self, move: Move) -> CTestSuite:
        return replace(self, root=move.redirect(self.root), build=move.redirect(self.build))


def _digest(test: ListedTest, rename: Renamer) -> str:
    """A test that runs the same command under a new name has been renamed."""
    words = [*test.command, test.folder, *test.all_of("ENVIRONMENT", "ENVIRONMENT_MODIFICATION")]
    return hashlib.sha256(ascii([*map(rename, words)]).encode()).hexdigest()[:12]


class _SelectedTests:
    """The selected tests of one build, and those that must run around each."""

    def __init__(self, suite: CTestSuite) -> None:
        self.listed, self.has_run = suite.listing(suite.selection), set[str]()
        build = Path(suite.build)
        self._timeout = suite.timeout or default_timeout(build)
        self._resource_file = suite.resource_file or ctest_resources.declared_file(build)
        self._environment = {**os.environ, "CTEST_INTERACTIVE_DEBUG_MODE": "1"}
        if suite.configuration:
            self._environment["CMAKE_CONFIG_TYPE"] = suite.configuration

    def program(self, test: ListedTest) -> _CTestInvocation:
        timeout = test.timeout(self._timeout)
        environment = test.environment(self._environment)
        return _CTestInvocation(
            test.command, test.folder, env=environment, timeout=timeout, test=test, tests=self
        )

    def resources(self, test: ListedTest) -> dict[str, str]:
        """Its variables. They are known only after its fixtures, which may write the file."""
        groups, file = test.properties.get("RESOURCE_GROUPS", ()), self._resource_file
        return ctest_resources.variables(groups, Path(file)) if file else {}

    @contextlib.contextmanager
    def around(self, test: ListedTest) -> Iterator[None]:
        """Every run has fixtures of its own, so that the two sides never hold one at once."""
        before = in_order(self.listed, self._needed_by(test, {}))
        running = [test, *(self.listed[name] for name in before)]
        used = {fixture for other in running for fixture in other.all_of(_SETS_UP, _REQUIRES)}
        after = [name for name, other in self.listed.items() if used & {*other.all_of(_CLEANS_UP)}]
        try:
            for name in before:
                problem = self._run_untimed(self.listed[name])
                if problem and self.listed[name].all_of(_SETS_UP):
                    raise MeasurementError(f"it was not run, since its fixture {name} {problem}")
            self.has_run.add(test.name)
            yield
        finally:
            for name in (name for name in after if name != test.name):
                self._run_untimed(self.listed[name])  # it also runs as a test, which may fail

    def _needed_by(self, test: ListedTest, found: dict[str, None]) -> list[str]:
        """What a test left is still there, unless it belonged to a fixture."""
        for name in test.all_of("DEPENDS"):
            if name in found or not (other := self.listed.get(name)):
                continue
            is_lacking = name not in self.has_run or bool(other.all_of(*_FIXTURES))
            if other.all_of(_SETS_UP) or (is_lacking and not test.all_of(_CLEANS_UP)):
                found[name] = None
                self._needed_by(other, found)
        return [*found]

    def _run_untimed(self, test: ListedTest) -> str | None:
        """How it failed, if it did. It may leave a server running."""
        self.has_run.add(test.name)
        if test.properties.get("DISABLED"):
            return None
        if why := test.why_not_run():
            return f"cannot run: {why}"
        program = self.program(test)
        with tempfile.TemporaryFile("w+", errors="replace") as log:
            try:
                status = subprocess.call(
                    test.command,
                    timeout=program.timeout,
                    cwd=test.folder,
                    env=program.env | self.resources(test),
                    stdin=subprocess.DEVNULL,
                    stdout=log,
                    stderr=log,
                )
            except (OSError, subprocess.TimeoutExpired) as error:
                return f"did not finish: {getattr(error, 'strerror', 'it timed out')}"
            log.seek(0)
            output = log.read()
        why = None if test.is_skipped(status, output) else test.failure(status, output)
        return why and f"{why}\n{secrets.output_end(output)}".rstrip()


@dataclass(frozen=True, kw_only=True)
class _CTestInvocation(Invocation):
    env: dict[str, str]
    has_one_stream: bool = True
    test: ListedTest
    tests: _SelectedTests
    outcomes: list[str] = field(default_factory=list)
    """Of each run: failed, skipped, idle or passed."""

    @contextlib.contextmanager
    def prepared(self) -> Iterator[None]:
        with self.tests.around(self.test):
            self.env.update(self.tests.resources(self.test))
            yield

    def failure(self, run: ProgramRun, timeout: float) -> str | None:
        status, output = run.result.returncode, run.result.stdout
        if run.timed_out or status < 0:
            why = super().failure(run, timeout)
        elif self.test.is_skipped(status, output):
            self.outcomes.append("skipped")
            return "was skipped."
        else:
            why = self.test.failure(status, output)
        is_idle = not (any(run.activity.commands) or run.incomplete)
        self.outcomes.append("failed" if why else "idle" if is_idle else "passed")
        return why


@dataclass(frozen=True, kw_only=True)
class _CTestCase(ProgramTest):
    tests: _SelectedTests

    def run(self, timer: Timer) -> Result:
        """The first run gives the outcome. That the test cannot be measured does not change it."""
        test = self.tests.listed[self.name]
        if test.properties.get("DISABLED"):
            return Result("skipped", "disabled")
        if why := test.why_not_run():
            return Result("failed", f"it was not run: {why}")
        runs = self.tests.program(test)
        try:
            timer.measure_program(runs, self.keywords)
        except MeasurementError as error:
            first, *later = runs.outcomes or ["failed"]
            if first == "skipped":
                return Result("skipped", "skipped")
            if first == "failed":
                return Result("failed", str(error))
            why = str(error).partition("\n")[0].removeprefix(f"{runs} ").rstrip(".")
            if first == "idle":
                why = "no OpenCL work was seen"
            elif later and later[-1] != "passed":
                why = f"when it was run again, it {why}"
            return Result("passed", f"passed, and not measured: {why}")
        return Result("passed")
