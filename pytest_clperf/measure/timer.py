"""The object behind the `cl_timer` fixture."""

from __future__ import annotations

import hashlib
import os
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

from pytest_clperf.config import parsers
from pytest_clperf.config import settings as config
from pytest_clperf.config.settings import Layer, Settings
from pytest_clperf.judge.paired import ratio_check
from pytest_clperf.measure import assemble, interleave
from pytest_clperf.measure.assemble import Finished
from pytest_clperf.measure.attempt import Attempt, run_attempts
from pytest_clperf.measure.calibration import Calibration
from pytest_clperf.measure.callable import UsersCallable
from pytest_clperf.measure.caller import is_stuck
from pytest_clperf.measure.job import Identity, Job, TakeTurns
from pytest_clperf.measure.subject import Subject
from pytest_clperf.measure.timing import Comparison, Timing, Verdict
from pytest_clperf.model.errors import HangError, MeasurementError, SettingError
from pytest_clperf.model.metrics import HEADLINE
from pytest_clperf.model.records import Method, Name
from pytest_clperf.opencl import programs
from pytest_clperf.opencl.clock import now

if TYPE_CHECKING:
    import pyopencl as cl

    from pytest_clperf.measure.program import Invocation

__tracebackhide__ = True  # an exception in the timed callable is the user's to read

T = TypeVar("T")
PathLike = str | os.PathLike[str]


@dataclass(frozen=True, kw_only=True)
class Owner:
    """The test, or the script, that a timer measures for."""

    identity: Identity
    label: str = ""
    """What a stack dump calls it, if not by its id."""
    layers: Sequence[Layer] = ()
    job: Job = Job()  # noqa: RUF009 - frozen
    rename: Callable[[str], str] = str
    """Takes what differs between checkouts out of a measurement's name."""
    root: Path = Path()
    """Where the names of kernels' files start."""
    take_turns: TakeTurns | None = None
    on_measurement: Callable[[Finished], None] = lambda finished: None
    progress: Callable[[str], None] = lambda text: None
    holding_device: Callable[[], AbstractContextManager[None]] = nullcontext


class Timer:
    """Times OpenCL work on one device. The manual's timing.md describes each call."""

    def __init__(
        self, device: cl.Device, context: cl.Context, calibration: Calibration, owner: Owner
    ) -> None:
        self.device, self.context, self.queue = device, context, calibration.queue
        self.hang: HangError | None = None
        self.finished: dict[Name, Finished] = {}
        self.built_files: set[str] = set()
        self.binaries: list[set[str]] = []
        """For each program that was run, the files that enqueued its work."""
        self._refusal: str | None = None
        self._calibration, self._owner = calibration, owner
        self._build_options: list[str] = []
        self._build_time: float | None = None
        self._built = hashlib.sha256()
        self._primed = calibration.info.kind == "gpu"

    def __call__(self, fn: Callable[..., object], /, *args: Any, **kwargs: Any) -> Timing:
        """Time `fn(*args, **kwargs)`."""
        _require_callable(fn, "cl_timer")
        try:
            return self.measure(partial(fn, *args, **kwargs) if args or kwargs else fn)
        except TypeError as error:
            for keyword in kwargs.keys() & config.MEASURE_KEYWORDS.keys():
                if f"unexpected keyword argument {keyword!r}" in str(error):
                    raise SettingError(
                        f"cl_timer(...) hands every keyword to the callable, which takes no "
                        f"{keyword!r}. Use cl_timer.measure(lambda: ..., {keyword}=...)."
                    ) from error
            raise

    def measure(self, fn: Callable[[], object], /, **keywords: Any) -> Timing:
        """Time `fn()`, with options and limits for this measurement alone."""
        _require_callable(fn, "cl_timer.measure")
        settings = self._settings(keywords, "cl_timer.measure")
        return self._measure(self._callable(fn, settings))

    def run(
        self,
        command: Sequence[PathLike],
        *,
        cwd: PathLike | None = None,
        env: Mapping[str, str] | None = None,
        input: str | bytes | Path | None = None,
        **keywords: Any,
    ) -> Timing:
        """Time the OpenCL work of a program and its children. One run is one sample."""
        from pytest_clperf.measure.program import Invocation

        return self.measure_program(Invocation.parse(command, cwd, env, input), keywords)

    def measure_program(self, program: Invocation, keywords: Mapping[str, Any]) -> Timing:
        """For the plugin's own use."""
        from pytest_clperf.measure.program import ProgramRuns

        settings = self._settings(keywords, "cl_timer.run")
        if self._calibration.wanted_recorder == "pyopencl":
            raise SettingError("a program needs the native recorder: drop --cl-recorder=pyopencl")
        runs = ProgramRuns(program, self._calibration, settings, self._owner.progress)
        runs.must_inspect = not self._owner.job.is_warm
        self.binaries.append(runs.binaries)
        return self.measure_subject(runs, settings)

    def measure_subject(self, subject: Subject, settings: Settings) -> Timing:
        """For the plugin's own use."""
        subject.check_options(settings)
        name = self._claim(settings.name)
        attempt = Attempt(self._calibration, subject, settings, self._owner.job, name)
        return self._measure(lambda method: attempt)

    def compare(
        self,
        candidate: Callable[[], object],
        reference: Callable[[], object],
        max_ratio: float | None = None,
        **keywords: Any,
    ) -> Comparison:
        """Time two callables in turns. Absolute limits apply to the candidate."""
        for fn in (candidate, reference):
            _require_callable(fn, "cl_timer.compare")
        ratio = {"max_ratio": max_ratio}
        config.parse_layer(ratio, {"max_ratio": parsers.amount}, "cl_timer.compare")
        both = self._settings(keywords, "cl_timer.compare")
        earlier = sum(str(name).startswith("candidate") for name in self.finished)
        names = [
            f"{both.name}-{role}" if both.name else f"{role}-{earlier + 1}" if earlier else role
            for role in ("candidate", "reference")
        ]
        sides = replace(both, name=names[0]), replace(both, name=names[1], limits=())
        makers = [*map(self._callable, (candidate, reference), sides)]
        limit = both.max_regression.get(HEADLINE, config.DEFAULT_MAX_REGRESSION[HEADLINE])
        take_turns = self._owner.take_turns

        def drive(attempts: Sequence[Attempt]) -> None:
            nonlocal take_turns
            for attempt in attempts:
                attempt.warm_up()
            if len({attempt.subject.method.primed for attempt in attempts}) > 1:
                for attempt in attempts:
                    assert isinstance(attempt.subject, UsersCallable)
                    attempt.subject.do_not_prime("only one of the two callables could be primed")
                    attempt.references.clear()  # they must be timed the way that the call is
            for attempt in attempts:
                if take_turns:
                    take_turns(attempt.name, attempt.block)
            take_turns = None
            interleave.alternate(attempts[0], attempts[1], max_ratio, limit)
            for attempt in attempts:
                attempt.read_references()

        def work() -> Comparison:
            first, second = run_attempts(makers, drive)
            ours, theirs = self._finish(first), self._finish(second)
            verdict = interleave.judge(first, second, max_ratio, limit)
            if first.job.target and (ours.record.launches is not None or ours.kept):
                verdict = interleave.judge_estimates(ours, theirs, max_ratio, limit)
            if verdict.change is None or verdict.low is None or verdict.high is None:
                raise MeasurementError(f"cl_timer.compare has no ratio to give: {verdict.reason}")
            record = ours.record
            if max_ratio is None:
                advice = f"{verdict.reason}; without max_ratio, nothing fails"
                ours.record = record.replace(advice=(*record.advice, advice))
            elif first.job.effort:
                ours.record = record.replace(checks=(*record.checks, ratio_check(verdict)))
            ratios = 1 + verdict.change, 1 + verdict.low, 1 + verdict.high
            candidate, reference = self._keep(first, ours), self._keep(second, theirs)
            return Comparison(*ratios, Verdict.of(verdict), candidate, reference)

        return self._guarded(work)

    def build(self, source: PathLike, options: Sequence[str] | str = ()) -> cl.Program:
        """A program built from source text, or from the path of a source file or a binary."""
        words = programs.split_options(options)
        if (spelt := programs.without_folders(words)) and spelt not in self._build_options:
            self._build_options.append(spelt)
        files, began = [Path(source)] if isinstance(source, os.PathLike) else [], now()
        program = programs.build(self.context, self.device, source, words, files.append)
        self._build_time = (self._build_time or 0) + now() - began
        self._built.update(ascii((spelt, isinstance(source, str) and source)).encode())
        for file in files:
            self.built_files.add(str(file.resolve()))
            self._built.update(file.read_bytes())
        return program

    @property
    def floor(self) -> Timing | None:
        """An empty kernel, timed as the last measurement was. None if it cannot be built."""
        floor = self._guarded(lambda: self._calibration.floor_timing(self._primed))
        return None if isinstance(floor, str) else floor

    @property
    def has_kernel_clock(self) -> bool:
        """Whether `clperf_clock()`, from clperf_clock.h, works on this device."""
        return programs.has_kernel_clock(self.device)

    def close(self) -> list[Finished]:
        """End the test's measuring. Returns each measurement, told how many have no name."""
        self._refusal = "cl_timer was used after its test had finished, too late to check a limit"
        unnamed, finished, self.finished = self._unnamed, [*self.finished.values()], {}
        for measurement in finished:
            if measurement.record.unnamed != unnamed:
                measurement.record = measurement.record.replace(unnamed=unnamed)
        return finished

    @property
    def _unnamed(self) -> int:
        return sum(isinstance(name, int) for name in self.finished)

    def _callable(
        self, fn: Callable[[], object], settings: Settings
    ) -> Callable[[Method | None], Attempt]:
        calibration, job, name = self._calibration, self._owner.job, self._claim(settings.name)

        def make(better: Method | None) -> Attempt:
            like = better or job.method(name)
            # A bracket goes around the queues that an earlier call has shown.
            needs_a_call = like and like.capture == "bracket" and settings.warmup == 0
            chosen = replace(settings, warmup=1) if needs_a_call else settings
            subject = UsersCallable(fn, calibration, chosen, job.of(name), like)
            return Attempt(calibration, subject, chosen, job, name)

        return make

    def _measure(self, make: Callable[[Method | None], Attempt]) -> Timing:
        take_turns = self._owner.take_turns

        def drive(attempts: Sequence[Attempt]) -> None:
            nonlocal take_turns
            attempts[0].run(take_turns)
            take_turns = None

        def work() -> Timing:
            (attempt,) = run_attempts([make], drive)
            return self._keep(attempt, self._finish(attempt))

        return self._guarded(work)

    def _settings(self, keywords: Mapping[str, object], where: str) -> Settings:
        layer = config.parse_layer(keywords, config.MEASURE_KEYWORDS, where)
        settings = config.merge([layer, *self._owner.layers])
        config.check_names(settings)
        return replace(settings, name=settings.name and self._owner.rename(settings.name))

    def _claim(self, name: str | None) -> Name:
        if name in self.finished:
            raise SettingError(f"this test already has a measurement named {name!r}: use another")
        return name or self._unnamed + 1

    def _guarded(self, work: Callable[[], T]) -> T:
        if self.hang:
            raise self.hang
        if self._refusal:
            raise MeasurementError(f"{self._refusal}: call it from the test's body")
        self._refusal = "cl_timer was used inside a call that it is timing"
        watchdog = self._calibration.watchdog
        try:
            with self._owner.holding_device():
                return watchdog.guard(self._owner.label or self._owner.identity.test, work)
        except BaseException as error:
            self.hang = error if isinstance(error, HangError) else None
            if is_stuck(self.device):  # leaving `with queue:`, for one, would now wait for ever
                watchdog.stand_by()
            raise
        finally:
            self._refusal = None

    def _finish(self, attempt: Attempt) -> Finished:
        timing = attempt.subject.timing(attempt.sampler)
        self._primed, timing.build_time = timing.primed, self._build_time
        return assemble.finish(
            attempt,
            self._owner.identity,
            timing,
            self._owner.root,
            build_options=tuple(self._build_options),
            build_digest=self._built.hexdigest()[:12] if self._build_time else None,
        )

    def _keep(self, attempt: Attempt, finished: Finished) -> Timing:
        self.finished[attempt.name] = finished
        self._owner.on_measurement(finished)
        return finished.timing


def _require_callable(fn: object, where: str) -> None:
    if not callable(fn):
        raise SettingError(
            f"{where} got {type(fn).__name__}, which is not callable. Pass the kernel or function "
            "itself, as in cl_timer(kernel, queue, size, None, *args), not the result of a call."
        )
