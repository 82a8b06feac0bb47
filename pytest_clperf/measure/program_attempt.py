"""Measure a program: `cl_timer.run`. One run of it is one sample."""

from __future__ import annotations

import os
import shlex
import shutil
import signal
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path
from typing import Any

from pytest_clperf.capture.native.program import ProgramRun, record_program
from pytest_clperf.config.settings import Settings
from pytest_clperf.measure.attempt import Attempt
from pytest_clperf.measure.calibration import Calibration
from pytest_clperf.measure.requests import MeasureRequest
from pytest_clperf.measure.sampler import Sampler
from pytest_clperf.measure.timing import Timing
from pytest_clperf.model.calls import Call, Capture, KernelFacts
from pytest_clperf.model.errors import MeasurementError, SettingError
from pytest_clperf.model.records import Method
from pytest_clperf.model.units import format_duration, format_tally, some_of

_LEAST_RUNS, _MOST_RUNS, _BUDGET = 3, 8, 2.0
_PROGRESS_FROM = 2.0


@dataclass(frozen=True)
class Program:
    command: Sequence[str]
    cwd: str | os.PathLike[str] | None = None
    env: Mapping[str, str] | None = None
    input: str | bytes | None = None

    def __str__(self) -> str:
        return shlex.join(self.command)

    def files(self) -> list[Path]:
        """The program, then each argument that names a file, as a script or a kernel does."""
        folder, first = Path(self.cwd or "."), self.command[0]
        search = (os.environ if self.env is None else self.env).get("PATH")
        found = first if os.sep in first else shutil.which(first, path=search) or first
        paths = (folder.absolute() / word for word in (found, *self.command[1:]))
        return [path for path in paths if os.path.isfile(path)]  # noqa: PTH113 - never raises


def parse_program(command: Any, cwd: Any, env: Any, input: Any, settings: Settings) -> Program:
    is_list = isinstance(command, (list, tuple))
    if not (is_list and command and all(isinstance(w, (str, os.PathLike)) for w in command)):
        raise SettingError(
            f"cl_timer.run: {command!r} is not a list of strings or paths. The command goes "
            'through no shell: write ["build/solver", "--size", "1024"].'
        )
    if settings.cache == "cold" or settings.primed or settings.capture in ("bracket", "host"):
        raise SettingError(
            "cl_timer.run: cache, capture and primed are options for a callable, and a program "
            "runs as it is written. Leave them out, or unset the marker's with None."
        )
    return Program([os.fspath(word) for word in command], cwd, env, input)


class ProgramAttempt(Attempt):
    """It is its own sampler's `Subject`."""

    subject = "program"
    capture: Capture = "events"
    method = Method("native", "events", primed=False)

    def __init__(
        self,
        calibration: Calibration,
        request: MeasureRequest,
        program: Program,
        progress: Callable[[str], None],
    ) -> None:
        super().__init__(calibration, request)
        self._program, self._progress = program, progress
        self._runs, self._calls = 0, list[Call]()
        self._last: ProgramRun | None = None
        self._kernels: Mapping[str, KernelFacts] = {}
        warmup = 1 if request.plan.warmup is None else request.plan.warmup
        plan = replace(request.plan, warmup=warmup)
        self.sampler = Sampler(self, plan, request.settings.kernels, whole="program")

    def sample(self) -> None:
        """Each run is a fresh process, and has the reference kernels beside it."""
        plan, series, spent = self.sampler.plan, self.sampler.series, 0.0
        least = plan.rounds or (_LEAST_RUNS if plan.budget else 1)
        while not self.sampler.sees_nothing and (
            series.count < least
            or (not plan.rounds and plan.budget and series.count < _MOST_RUNS and spent < _BUDGET)
        ):
            self.read_references()
            spent += self.sampler.take(1)

    def call(self, careful: bool = False, sample: bool = False, primed: bool = False) -> None:
        program, calibration = self._program, self.calibration
        if (setup := self.request.settings.setup) is not None:
            setup()
        calibration.watchdog.feed(60)  # the program is killed at the timeout, by itself
        self._runs += 1
        run = self._last = record_program(
            program.command,
            device=calibration.queue.device,
            cwd=program.cwd,
            env=program.env,
            input=program.input,
            timeout=calibration.watchdog.timeout,
            inspect=self._runs == 1,
        )
        self._kernels = {**run.kernels, **self._kernels}
        if problem := self._problem(run):
            output = (run.result.stdout + run.result.stderr).rstrip()[-2000:]
            ending = f"\nIts output ends:\n{output}" if output else ""
            raise MeasurementError(f"{program} {problem}\nRecorded: {_recorded(run)}.{ending}")
        activity = run.activity._replace(untimed=calibration.clock_fault or run.activity.untimed)
        counters = self.request.settings.counters if sample else {}
        readings = {name: float(read()) for name, read in counters.items()}
        self._calls.append(Call(run.begin, run.done, run.done, run.cpu, activity, readings))
        if (took := (run.done - run.begin) / 1e9) > _PROGRESS_FROM:
            role = "" if sample else " (warm-up)"
            self._progress(f"run {self._runs}{role} of {program} took {format_duration(took)}")

    def read(self) -> list[Call]:
        calls, self._calls = self._calls, []
        return calls

    def kernels(self) -> Mapping[str, KernelFacts]:
        return self._kernels

    def timing(self) -> Timing:
        self.check_patterns()
        timing = self.sampler.series.finish(first_call=self.sampler.first_call)
        return replace(timing, result=self._last and self._last.result)

    def _problem(self, run: ProgramRun) -> str | None:
        status, info = run.result.returncode, self.calibration.info
        if run.timed_out:
            limit = f"--cl-timeout={self.calibration.watchdog.timeout:g}s"
            return f"was killed, still running past {limit}. Raise the timeout, or do less work."
        if status < 0:
            return f"crashed ({signal.strsignal(-status)}, signal {-status})."
        if status:
            return f"exited with status {status}."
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
    names = Counter(each.name for each in islice(run.activity.commands, 1_000_000))
    listed = some_of([f"{name} × {count}" for name, count in names.most_common()], 8)
    return format_tally(names.total(), "command") + (f" ({listed})" if listed else "")
