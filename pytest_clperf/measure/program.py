"""A program and its children: `cl_timer.run`. One run of it is one sample."""

from __future__ import annotations

import os
import shlex
import signal
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any

from pytest_clperf.capture.native.program import record_program
from pytest_clperf.capture.native.running import ProgramRun
from pytest_clperf.config.settings import Settings
from pytest_clperf.measure.calibration import Calibration
from pytest_clperf.measure.sampler import CallSampler
from pytest_clperf.measure.simulation import Kept
from pytest_clperf.measure.stopping import Plan
from pytest_clperf.measure.subject import Subject, read_counters
from pytest_clperf.measure.timing import Timing
from pytest_clperf.model import secrets
from pytest_clperf.model.calls import Call, KernelFacts
from pytest_clperf.model.errors import MeasurementError, SettingError
from pytest_clperf.model.units import format_duration, format_tally, some_of

_PROGRESS_FROM = 2.0


@dataclass(frozen=True)
class Invocation:
    command: Sequence[str]
    cwd: str | os.PathLike[str] | None = None
    env: Mapping[str, str] | None = None
    input: str | bytes | Path | None = None
    timeout: float | None = None
    """In place of --cl-timeout."""
    has_one_stream: bool = False
    """Its errors go to its standard output, so that the two stay in order."""

    def __post_init__(self) -> None:
        secrets.remember(self.command, os.environ if self.env is None else self.env)

    @classmethod
    def parse(cls, command: Any, cwd: Any, env: Any, input: Any) -> Invocation:
        is_list = isinstance(command, (list, tuple))
        if not (is_list and command and all(isinstance(w, (str, os.PathLike)) for w in command)):
            raise SettingError(
                f"cl_timer.run: {secrets.masked(repr(command))} is not a list of strings or paths. "
                'The command goes through no shell: write ["build/solver", "--size", "1024"].'
            )
        return cls([os.fspath(word) for word in command], cwd, env, input)

    def __str__(self) -> str:
        return shlex.join(secrets.masked_words(self.command))

    def prepared(self) -> AbstractContextManager[object]:
        """Each run is made inside this."""
        return nullcontext()

    def failure(self, run: ProgramRun, timeout: float) -> str | None:
        """How the run failed by itself, whatever was recorded of it."""
        if run.timed_out:
            limit = (
                f"its timeout of {timeout:g} s" if self.timeout else f"--cl-timeout={timeout:g}s"
            )
            return f"was killed, still running past {limit}. Raise the timeout, or do less work."
        if (status := run.result.returncode) < 0:
            return f"crashed ({signal.strsignal(-status)}, signal {-status})."
        return f"exited with status {status}." if status else None


class ProgramRuns(Subject):
    kind = "program"
    refused_options = ("cache", "capture", "primed")
    plan = Plan(warmup=1, precision=0, budget=2.0, least_rounds=3, most_rounds=8)
    must_inspect = True
    """The first run is to learn the kernels' code and registers."""

    def __init__(
        self,
        program: Invocation,
        calibration: Calibration,
        settings: Settings,
        progress: Callable[[str], None],
    ) -> None:
        self._program, self._calibration, self._settings = program, calibration, settings
        self._progress, self._runs, self._calls = progress, 0, list[Call]()
        self._kernels: Mapping[str, KernelFacts] = {}
        self._warnings: dict[str, None] = {}
        self.binaries: set[str] = set()
        """The executables and libraries of the processes that enqueued the work."""

    def call(self, careful: bool = False, sample: bool = False, primed: bool = False) -> None:
        run = self._run(sample)
        readings = read_counters(self._settings.counters if sample else {})
        self._calls.append(Call(run.begin, run.done, run.done, run.cpu, run.activity, readings))

    def keep_launches(self, shared: Path | None) -> Kept:
        kept = Kept(shared)
        kept.launches = self._run(False, kept.folder).launches
        return kept

    def _run(self, sample: bool, keep_in: Path | None = None) -> ProgramRun:
        program, calibration = self._program, self._calibration
        timeout = program.timeout or calibration.watchdog.timeout
        calibration.watchdog.feed(60 + timeout)  # the program is killed at the timeout, by itself
        self._runs += 1
        run = record_program(
            program.command,
            device=calibration.queue.device,
            cwd=program.cwd,
            env=program.env,
            input=program.input,
            has_one_stream=program.has_one_stream,
            timeout=timeout,
            inspect=self._runs == 1 and self.must_inspect,
            keep_launches=keep_in,
            prepared=self._prepared,
        )
        self.result, self._kernels = run.result, {**run.kernels, **self._kernels}
        self.binaries.update(run.binaries)
        self._warnings |= dict.fromkeys(run.warnings)
        if problem := program.failure(run, timeout) or self._problem(run):
            output = secrets.output_end(run.result.stdout + run.result.stderr)
            ending = f"\nIts output ends:\n{output}" if output else ""
            raise MeasurementError(f"{program} {problem}\nRecorded: {_recorded(run)}.{ending}")
        if (took := (run.done - run.begin) / 1e9) > _PROGRESS_FROM:
            role = "" if sample else " (warm-up)"
            self._progress(f"run {self._runs}{role} of {program} took {format_duration(took)}")
        return run

    def _prepared(self) -> AbstractContextManager[object]:
        if self._settings.setup is not None:
            self._settings.setup()
        return self._program.prepared()

    def software(self) -> dict[str, str]:
        """A shared library's file ends in its version."""
        named = (Path(binary).name.partition(".so.") for binary in sorted(self.binaries))
        return {name: version for name, _, version in named if version}

    def read(self) -> list[Call]:
        calls, self._calls = self._calls, []
        return calls

    def kernels(self) -> Mapping[str, KernelFacts]:
        return self._kernels

    def timing(self, sampler: CallSampler) -> Timing:
        timing = sampler.timing()
        timing.warnings += self._warnings
        return timing

    def _problem(self, run: ProgramRun) -> str | None:
        info = self._calibration.info
        if others := [name for _, name in run.devices if name.strip() != info.name]:
            return (
                f"ran on {others[0]}, but the test's device is {info.name}. Select the program's "
                "device with --cl-device, or tell the program which to use."
            )
        if not any(run.activity.commands):
            return run.incomplete or (
                f"enqueued no OpenCL work that could be seen on {info.name}. Check that it gets as "
                "far as its kernels, and that it does not clear the environment of its children."
            )
        return run.incomplete or run.activity.error


def _recorded(run: ProgramRun) -> str:
    names = Counter(command.name for command in islice(run.activity.commands, 1_000_000))
    listed = some_of([f"{name} × {count}" for name, count in names.most_common()], 8)
    return format_tally(names.total(), "command") + (f" ({listed})" if listed else "")
