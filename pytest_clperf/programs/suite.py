"""Programs as a suite of tests: what `clperf run` gates, here and in its fresh processes."""

from __future__ import annotations

import contextlib
import os
import shutil
import subprocess
import sys
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any, ClassVar, Literal, NamedTuple

from pytest_clperf import git
from pytest_clperf.config.ids import Renamer
from pytest_clperf.gate.one_run import Filing, Start, TestResult, TestRun
from pytest_clperf.measure.job import Identity, Job
from pytest_clperf.measure.timer import Owner, Timer
from pytest_clperf.model import secrets
from pytest_clperf.model.errors import ClperfError, MeasurementError
from pytest_clperf.opencl.watchdog import Watchdog
from pytest_clperf.session.devices import DeviceSet
from pytest_clperf.session.options import Given, Options
from pytest_clperf.sides.checkout import Checkout
from pytest_clperf.workers.messages import Done, Test
from pytest_clperf.workers.serving import Parent
from pytest_clperf.workers.suites import Move


class Result(NamedTuple):
    outcome: Literal["passed", "failed", "skipped"]
    message: str = ""
    """Why it failed, or else why it was not measured."""


@dataclass(frozen=True)
class ProgramTest:
    name: str
    command: Sequence[str]
    keywords: Mapping[str, Any] = field(default_factory=dict)
    """For `Timer.run`, but `env` adds to the environment, and `setup` is a shell command."""
    source: str | None = None
    is_timed: bool = True
    """As `Test` has them."""

    def run(self, timer: Timer) -> Result:
        keywords = {**self.keywords, "env": {**os.environ, **self.keywords.get("env", {})}}
        if setup := keywords.get("setup"):
            keywords["setup"] = partial(_set_up, setup, keywords.get("cwd"), keywords["env"])
        timer.run(self.command, **keywords)
        return Result("passed")

    def moved(self, move: Move) -> ProgramTest | None:
        """As the other side runs it. None if the change has added it."""
        folder = move.folder / self.keywords.get("cwd", ".")
        words = [_moved_word(word, folder, move, not at) for at, word in enumerate(self.command)]
        if None in words:
            return None
        if move.python and _is_this_python(self.command[0]):
            words[0] = move.python
        keywords = dict(self.keywords)
        if "cwd" in keywords:
            keywords["cwd"] = move.redirect(str(folder))
        if "env" in keywords:
            keywords["env"] = {name: move.redirect(v) for name, v in keywords["env"].items()}
        return replace(self, command=[str(word) for word in words], keywords=keywords)


def _set_up(command: str, folder: str | None, environment: Mapping[str, str]) -> None:
    done = subprocess.run(
        command, shell=True, cwd=folder, env=environment, input=b"", capture_output=True
    )
    if done.returncode:
        secrets.remember([command], environment)
        said = secrets.output_end((done.stdout + done.stderr).decode(errors="replace"))
        raise MeasurementError(f"its setup exited with status {done.returncode}.\n{said}".rstrip())


def _moved_word(word: str, folder: Path, move: Move, is_program: bool) -> str | None:
    flag, equals, value = word.rpartition("=") if word.startswith("-") else ("", "", word)
    ours = folder / value
    if not os.path.isfile(ours) or (is_program and os.sep not in word):  # noqa: PTH113 - any text
        return flag + equals + move.redirect(value)
    theirs = Path(move.redirect(str(move.old_paths.get(ours, ours))))
    if theirs.exists():
        return flag + equals + (str(theirs) if ours in move.old_paths else move.redirect(value))
    if not git.lines(folder, "check-ignore", "--", str(ours)):
        return None
    if not (is_program or os.access(ours, os.X_OK)):
        return flag + equals + str(ours)  # data that git ignores is meant to be shared
    their_root = Path(move.redirect(str(move.folder)))
    has_source = any(file.stem == ours.stem for file in their_root.rglob("*"))
    return None if move.is_built and not has_source else flag + equals + move.redirect(value)


def _is_this_python(program: str) -> bool:
    found = shutil.which(program)
    return found is not None and Path(found).resolve() == Path(sys.executable).resolve()


@dataclass(frozen=True)
class Programs:
    is_reusable: ClassVar[bool] = True
    why_empty: ClassVar[str] = "there is no program to run"
    given: Given
    root: str
    programs: Sequence[ProgramTest] = ()

    def listed(self) -> Sequence[ProgramTest]:
        """In the process that runs them, in the suite's folder."""
        return self.programs

    def every_name(self) -> list[str]:
        """The names that the project has, if the selection may have left some out."""
        return []

    def own_other_side(self) -> Checkout | None:
        """For a suite that brings its other side, and needs no checkout."""
        return None

    def moved(self, move: Move) -> Programs:
        programs = [*filter(None, (program.moved(move) for program in self.programs))]
        return replace(self, root=move.redirect(self.root), programs=programs)

    def for_target(self, target: str) -> Programs:
        return replace(self, given=Given({**self.given.flags, "target": target}, self.given.ini))

    def inputs(self) -> object:
        return replace(self, given=Given())

    def serve(self, parent: Parent, scratch: str) -> None:
        def run(job: Job) -> Done:
            if job.test not in runner.programs or job.slug not in runner.devices.devices:
                return Done("absent", "it has no such program, or no such device")
            take_turns = partial(parent.take_turns, runner.watchdog) if job.turns else None
            key = job.test, job.slug
            test_run, result = runner.measure(
                *key, replace(job, is_warm=self.is_reusable and key in warm), take_turns=take_turns
            )
            warm.add(key)
            return test_run.done(*result)

        warm: set[tuple[str, str]] = set()

        try:
            with open_runner(self, Options(self.given.for_measuring(), Path.cwd(), None)) as runner:
                parent.serve(lambda: runner.tests, run, release=lambda: None)
        except ClperfError as error:
            sys.exit(f"clperf: {error}")


class Runner:
    """Measures a suite's programs in this process."""

    def __init__(self, suite: Programs, options: Options, devices: DeviceSet, watchdog: Watchdog):
        self.devices, self.watchdog, self._options = devices, watchdog, options
        self._root = Path(suite.root)
        rename = Renamer(self._root)
        self.programs = {rename(program.name): program for program in suite.listed()}
        slugs = tuple(devices.devices)
        self.tests = {n: Test(p.source, slugs, p.is_timed) for n, p in self.programs.items()}

    def measure(self, name: str, slug: str, job: Job, **hooks: Any) -> tuple[TestRun, Result]:
        """`hooks` are for the timer's `Owner`."""
        device, options = self.devices.devices[slug], self._options
        queue = self.devices.queue(self.devices.context(device), device)
        test_result = TestResult(filing=filing_of(name, slug), test=name)
        test_run = TestRun(
            identity=Identity(name, source=self.tests[name].source), result=test_result, slug=slug
        )
        test_run.start = Start(job)
        test_run.calibration = self.devices.calibration(device, queue)
        layers = [options.flags, options.ini]
        owner = Owner(identity=test_run.identity, layers=layers, job=job, root=self._root, **hooks)
        test_run.timer = Timer(device, queue.context, test_run.calibration, owner)
        try:
            return test_run, self.programs[name].run(test_run.timer)
        except ClperfError as error:
            return test_run, Result("failed", str(error))
        finally:
            test_run.stop_measuring()


def filing_of(name: str, slug: str) -> Filing:
    return Filing(f"{name}[{slug}]", f"{name}[{slug}]", slug)


@contextlib.contextmanager
def open_runner(suite: Programs, options: Options) -> Iterator[Runner]:
    with (
        contextlib.closing(Watchdog(options.timeout, stderr_fd=2)) as watchdog,
        contextlib.closing(DeviceSet(options, watchdog)) as devices,
    ):
        devices.start_recorders()
        yield Runner(suite, options, devices, watchdog)
