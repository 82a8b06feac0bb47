"""The object behind the `cl_timer` fixture."""

from __future__ import annotations

import hashlib
import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import cache, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

from pytest_clperf.config import parsers
from pytest_clperf.config import settings as config
from pytest_clperf.config.settings import Settings
from pytest_clperf.measure import assemble, derive, interleave
from pytest_clperf.measure.assemble import Finished
from pytest_clperf.measure.attempt import Attempt
from pytest_clperf.measure.calibration import Calibration
from pytest_clperf.measure.callable_attempt import CallableAttempt, run_attempts
from pytest_clperf.measure.caller import is_stuck
from pytest_clperf.measure.requests import TimerOptions
from pytest_clperf.measure.timing import Comparison, Timing, Verdict
from pytest_clperf.model.errors import HangError, MeasurementError, SettingError
from pytest_clperf.model.metrics import HEADLINE
from pytest_clperf.model.records import Check, Name
from pytest_clperf.opencl import programs
from pytest_clperf.opencl.clock import now

if TYPE_CHECKING:
    import pyopencl as cl

__tracebackhide__ = True  # an exception in the timed callable is the user's to read

T = TypeVar("T")
PathLike = str | os.PathLike[str]


class Timer:
    """Times OpenCL work on one device. The manual's timing.md describes each call."""

    def __init__(
        self,
        device: cl.Device,
        context: cl.Context,
        calibration: Calibration,
        options: TimerOptions,
    ) -> None:
        self.device, self.context, self.queue = device, context, calibration.queue
        self.hang: HangError | None = None
        self._refusal: str | None = None
        self._calibration, self._options = calibration, options
        self._finished: dict[Name, Finished] = {}
        self._unnamed = 0
        self._build_options: list[str] = []
        self._build_time: float | None = None
        self._built = hashlib.sha256()
        # Measured in each test: it drifts by a good part of a microsecond in a run.
        self._floor = cache(calibration.floor_timing)
        like = options.method_of(1)
        self._primed = like.primed if like else calibration.info.kind == "gpu"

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
        name = self._claim(settings.name)
        take_turns = self._options.take_turns

        def drive(attempts: Sequence[CallableAttempt]) -> None:
            nonlocal take_turns
            (attempt,) = attempts
            attempt.read_references()
            attempt.warm_up()
            if take_turns:
                take_turns(name, attempt.block)
            take_turns = None
            attempt.sample()
            attempt.read_references()

        def work() -> Timing:
            request = self._options.request(settings, name)
            (attempt,) = run_attempts(self._calibration, [(request, fn)], drive)
            return self._keep(attempt, attempt.timing(), name)

        return self._guarded(work)

    def run(
        self,
        command: Sequence[PathLike],
        *,
        cwd: PathLike | None = None,
        env: Mapping[str, str] | None = None,
        input: str | bytes | None = None,
        **keywords: Any,
    ) -> Timing:
        """Time the OpenCL work of a program and its children. One run is one sample."""
        from pytest_clperf.measure.program_attempt import ProgramAttempt, parse_program

        settings = self._settings(keywords, "cl_timer.run")
        if self._calibration.wanted_recorder == "pyopencl":
            raise SettingError("a program needs the native recorder: drop --cl-recorder=pyopencl")
        program = parse_program(command, cwd, env, input, settings)
        name, options = self._claim(settings.name), self._options
        options.on_program(program.files())

        def work() -> Timing:
            request = options.request(settings, name)
            attempt = ProgramAttempt(self._calibration, request, program, options.progress)
            attempt.sampler.warm_up()
            if options.take_turns:
                options.take_turns(name, attempt.block)
            attempt.sample()
            return self._keep(attempt, attempt.timing(), name)

        return self._guarded(work)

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
        earlier = sum(str(name).startswith("candidate") for name in self._finished)
        names = [
            f"{both.name}-{role}" if both.name else f"{role}-{earlier + 1}" if earlier else role
            for role in ("candidate", "reference")
        ]
        sides = replace(both, name=names[0]), replace(both, name=names[1], limits=())
        requests = [self._options.request(side, self._claim(side.name)) for side in sides]
        limit = both.max_regression.get(HEADLINE, config.DEFAULT_MAX_REGRESSION[HEADLINE])
        take_turns = self._options.take_turns

        def drive(attempts: Sequence[CallableAttempt]) -> None:
            nonlocal take_turns
            for attempt in attempts:
                attempt.read_references()
                attempt.warm_up()
            if attempts[0].method.primed != attempts[1].method.primed:
                for attempt in attempts:
                    attempt.do_not_prime("only one of the two callables could be primed")
            for name, attempt in zip(names, attempts, strict=True) if take_turns else ():
                take_turns(name, attempt.block)  # type: ignore[misc]
            take_turns = None
            interleave.alternate(attempts[0], attempts[1], max_ratio, limit)

        def work() -> Comparison:
            pairs = list(zip(requests, (candidate, reference), strict=True))
            first, second = run_attempts(self._calibration, pairs, drive)
            ours, theirs = first.timing(), second.timing()
            verdict = interleave.judge(first, second, max_ratio, limit)
            checks = () if max_ratio is None else (interleave.as_check(verdict),)
            advice = () if checks else (f"{verdict.reason}; without max_ratio, nothing fails",)
            ours = self._keep(first, ours, names[0], checks, advice)
            theirs = self._keep(second, theirs, names[1])
            change, low, high = (1 + (x or 0) for x in (verdict.change, verdict.low, verdict.high))
            return Comparison(change, low, high, Verdict.of(verdict), ours, theirs)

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
            self._options.on_build(file)
            self._built.update(file.read_bytes())
        return program

    @property
    def floor(self) -> Timing | None:
        """An empty kernel, timed as the last measurement was. None if it cannot be built."""
        floor = self._guarded(lambda: self._floor(self._primed))
        return None if isinstance(floor, str) else floor

    @property
    def has_kernel_clock(self) -> bool:
        """Whether `clperf_clock()`, from clperf_clock.h, works on this device."""
        return programs.has_kernel_clock(self.device)

    def close(self) -> list[Finished]:
        """End the test's measuring. Returns each measurement, told how many have no name."""
        self._refusal = "cl_timer was used after its test had finished, too late to check a limit"
        finished, self._finished = self._finished.values(), {}
        return [each.with_record(each.record.replace(unnamed=self._unnamed)) for each in finished]

    def _settings(self, keywords: Mapping[str, object], where: str) -> Settings:
        layer = config.parse_layer(keywords, config.MEASURE_KEYWORDS, where)
        settings = config.merge([layer, *self._options.layers])
        config.check_names(settings)
        return replace(settings, name=settings.name and self._options.rename(settings.name))

    def _claim(self, name: str | None) -> Name:
        if name in self._finished:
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
            return watchdog.guard(self._options.nodeid, work)
        except BaseException as error:
            self.hang = error if isinstance(error, HangError) else None
            if is_stuck(self.device):  # leaving `with queue:`, for one, would now wait for ever
                watchdog.stand_by()
            raise
        finally:
            self._refusal = None

    def _keep(
        self,
        attempt: Attempt,
        timing: Timing,
        name: Name,
        checks: Sequence[Check] = (),
        advice: Sequence[str] = (),
    ) -> Timing:
        floor: Timing | str = "--benchmark-disable times no empty kernel"
        self._primed = attempt.method.primed
        if not self._options.disabled:
            floor = self._floor(self._primed)
        timing = derive.complete(attempt, replace(timing, build_time=self._build_time), floor)
        finished = assemble.finish(attempt, timing, floor, self._options, name)
        record = finished.record.replace(
            build_options=tuple(self._build_options),
            build_digest=self._built.hexdigest()[:12] if self._build_time else None,
            checks=(*finished.record.checks, *checks),
            advice=(*finished.record.advice, *advice),
        )
        self._finished[name] = finished.with_record(record)
        self._unnamed += isinstance(name, int)
        self._options.on_measurement(self._finished[name].measurement)
        return timing


def _require_callable(fn: object, where: str) -> None:
    if not callable(fn):
        raise SettingError(
            f"{where} got {type(fn).__name__}, which is not callable. Pass the kernel or function "
            "itself, as in cl_timer(kernel, queue, size, None, *args), not the result of a call."
        )
