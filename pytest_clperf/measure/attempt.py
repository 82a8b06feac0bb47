"""One attempt at one measurement: a subject's samples, and the machine's state beside them."""

from __future__ import annotations

import time
from collections.abc import Callable, Sequence
from dataclasses import replace

from pytest_clperf.config.settings import Settings
from pytest_clperf.measure.calibration import Calibration
from pytest_clperf.measure.job import Job, TakeTurns
from pytest_clperf.measure.sampler import CallSampler
from pytest_clperf.measure.simulation import Kept
from pytest_clperf.measure.subject import Subject
from pytest_clperf.model.records import Method, Name
from pytest_clperf.opencl.clock import now
from pytest_clperf.opencl.nvml import is_throttled

__tracebackhide__ = True  # an exception in the timed callable is the user's to read

BLOCK = 3
"""Timed calls in one turn."""
_COOL_DOWN = 0.5


class Attempt:
    def __init__(
        self, calibration: Calibration, subject: Subject, settings: Settings, job: Job, name: Name
    ) -> None:
        self.calibration, self.subject, self.settings = calibration, subject, settings
        self.job, self.name = job.of(name), name
        plan = self.job.plan(subject.plan, settings)
        if subject.kind == "program" and job.with_simulation and plan.warmup:
            plan = replace(plan, warmup=plan.warmup - 1)
        self.sampler = CallSampler(subject, plan, settings.kernels)
        if subject.method.capture == "events":
            self.sampler.series.untimed = calibration.clock_fault
        self.references: dict[str, list[float]] = {}
        self.clocks: dict[str, int] = {}
        self._kept: Kept | str | None = None

    def run(self, take_turns: TakeTurns | None) -> None:
        self.warm_up()
        if take_turns:
            take_turns(self.name, self.block)
        is_long = self.job.with_references and self.job.effort >= 1
        self.sampler.sample(self.read_references if is_long else None)
        self.read_references()

    def warm_up(self) -> None:
        if self.subject.kind == "program" and self.job.with_simulation:
            self._keep_launches()  # every run starts afresh, so this one is the warm-up too
        # The second call has the same data in every run, however many calls follow it.
        self.sampler.warm_up(after_first=self._keep_launches)
        self.subject.choose_method(self.sampler)
        if self.job.with_references and not self.sampler.plan.rounds:
            self.read_references()
            self.sampler.block(0, rewarm=3)

    def _keep_launches(self) -> None:
        if self.job.with_simulation and self._kept is None:
            self._kept = self.subject.keep_launches(self.job.keep_in)

    def kept(self) -> Kept | str | None:
        """None unless the job asks for it. With no warm-up, the call is made after the samples."""
        with self.subject.watching():
            self._keep_launches()
        return self._kept

    def block(self) -> dict[str, list[float]]:
        """One turn. Its quickest call is the one that counts, so one call warms it up."""
        start = self.sampler.series.count
        self.sampler.block(BLOCK, rewarm=1)
        return self.sampler.series.columns(start)

    def read_references(self) -> None:
        if self.job.with_references:
            for name, times in self.calibration.read_references(self.subject.method.primed).items():
                self.references.setdefault(name, []).extend(times)

    @property
    def work_digest(self) -> str | None:
        """The inspected call speaks for all only if every sample enqueued the same commands."""
        one = self.subject.inspected
        return one.inputs if one and self.sampler.series.sequences == {one.sequence} else None


def run_attempts(
    makers: Sequence[Callable[[Method | None], Attempt]],
    drive: Callable[[Sequence[Attempt]], None],
) -> Sequence[Attempt]:
    """`drive` an attempt at each, and again if one missed work or the GPU was throttled."""
    methods: list[Method | None] = [None] * len(makers)
    has_cooled_down = False
    while True:
        attempts = [make(method) for make, method in zip(makers, methods, strict=True)]
        calibration, plan = attempts[0].calibration, attempts[0].sampler.plan
        # A brief one takes turns with another process, at the same clocks, or is not kept.
        is_brief = all(not attempt.job.effort or attempt.subject.first_run for attempt in attempts)
        if not is_brief:
            calibration.wake()
        drive(attempts)
        calibration.last_busy = now()
        clocks = {} if is_brief else calibration.clocks.read()
        for attempt in attempts:
            attempt.clocks = clocks
        if any(better := [attempt.subject.better_method(attempt.sampler) for attempt in attempts]):
            methods = [new or old for new, old in zip(better, methods, strict=True)]
        elif is_throttled(clocks) and plan.may_start_again and not has_cooled_down:
            has_cooled_down = True
            calibration.watchdog.feed(_COOL_DOWN)
            time.sleep(_COOL_DOWN)
        else:
            return attempts
