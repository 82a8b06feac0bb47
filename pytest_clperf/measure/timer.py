"""The object behind the `cl_timer` fixture."""

from __future__ import annotations

import os
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

from pytest_clperf.config import settings as options
from pytest_clperf.config.settings import Layer, Settings
from pytest_clperf.judge import limits as budgets
from pytest_clperf.judge import regression
from pytest_clperf.measure import assemble
from pytest_clperf.measure import interleave as duel
from pytest_clperf.measure.attempt import Attempt, Order, run_takes
from pytest_clperf.measure.calibration import Calibration
from pytest_clperf.measure.caller import is_stuck
from pytest_clperf.measure.stopping import Plan
from pytest_clperf.measure.timing import Comparison, Timing, Verdict
from pytest_clperf.model.errors import HangError, MeasurementError, SettingError
from pytest_clperf.model.records import Check, Result
from pytest_clperf.opencl import programs

if TYPE_CHECKING:
    import pyopencl as cl

__tracebackhide__ = True  # an exception in the timed callable is the user's to read

T = TypeVar("T")
Name = str | int
"""A measurement's name, or its number among the test's unnamed ones."""


@dataclass(frozen=True)
class RerunRequest:
    """What the process that asked for a test to be run again wants from it."""

    wanted: Collection[Name] | None = None
    """The other measurements are made as briefly as they can be."""
    bracketed: Collection[Name] = ()
    effort: float = 1.0
    peaks: Mapping[str, float | str] = field(default_factory=dict)
    with_references: bool = False
    take_turns: Callable[[Name, Attempt], None] | None = None
    on_build: Callable[[Path], None] | None = None


@dataclass(frozen=True, kw_only=True)
class Terms:
    """What the pytest run wants from one test's timer."""

    test: str
    nodeid: str
    params: Mapping[str, str | int | float] = field(default_factory=dict)
    layers: Sequence[Layer] = ()
    disabled: bool = False
    with_references: bool = False
    with_trace: bool = False
    errand: RerunRequest | None = None
    on_result: Callable[[Result], None] | None = None


@dataclass(frozen=True)
class Made:
    result: Result
    timing: Timing
    settings: Settings


class Timer:
    """Times OpenCL work on one device. The manual's timing.md describes each call."""

    def __init__(
        self, device: cl.Device, context: cl.Context, calibration: Calibration, terms: Terms
    ) -> None:
        self.device, self.context, self.queue = device, context, calibration.queue
        self.hang: HangError | None = None
        self._refusal: str | None = None
        self._calibration, self._terms = calibration, terms
        self._errand = terms.errand or RerunRequest()
        self._made: dict[Name, Made] = {}
        self._unnamed = 0
        self._build_options: list[str] = []
        calibration.peaks.update(self._errand.peaks)

    def __call__(self, fn: Callable[..., object], /, *args: Any, **kwargs: Any) -> Timing:
        """Time `fn(*args, **kwargs)`."""
        _require_callable(fn, "cl_timer")
        try:
            return self.measure(partial(fn, *args, **kwargs) if args or kwargs else fn)
        except TypeError as error:
            for keyword in kwargs.keys() & options.MEASURE_KEYWORDS.keys():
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
        turns = [self._errand.take_turns] if self._errand.take_turns else []

        def drive(takes: Sequence[Attempt]) -> None:
            (take,) = takes
            with_references = self._with_references(name)
            if with_references:
                take.read_references()
            take.warm_up()
            if turns:
                turns.pop()(name, take)
            take.sample(with_references)
            if with_references:
                take.read_references()

        def work() -> Timing:
            (take,) = run_takes(self._calibration, [self._order(fn, settings, name)], drive)
            return self._keep(take, name)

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
        options.parse_layer(ratio, {"max_ratio": options.parse_amount}, "cl_timer.compare")
        both = self._settings(keywords, "cl_timer.compare")
        earlier = sum(str(name).startswith("candidate") for name in self._made)
        names = [
            f"{both.name}-{role}" if both.name else f"{role}-{earlier + 1}" if earlier else role
            for role in ("candidate", "reference")
        ]
        sides = (replace(both, name=names[0]), replace(both, name=names[1], budgets=()))
        orders = [
            self._order(fn, settings, self._claim(settings.name))
            for fn, settings in zip((candidate, reference), sides, strict=True)
        ]
        limit = both.max_regression.get("headline", options.DEFAULT_MAX_REGRESSION["headline"])
        turns = [self._errand.take_turns] if self._errand.take_turns else []

        def drive(takes: Sequence[Attempt]) -> None:
            for name, take in zip(names, takes, strict=True):
                if self._with_references(name):
                    take.read_references()
                take.warm_up()
                if turns:
                    turns[0](name, take)
            turns.clear()
            duel.alternate(takes[0], takes[1], max_ratio, limit)

        def work() -> Comparison:
            first, second = run_takes(self._calibration, orders, drive)
            for take in (first, second):
                take.samples()  # a callable that enqueues nothing is the error to report
            verdict = duel.judge(first, second, max_ratio, limit)
            checks = () if max_ratio is None else (duel.as_check(verdict),)
            advice = () if checks else (f"{verdict.reason}; without max_ratio, nothing fails",)
            timings = self._keep(first, names[0], checks, advice), self._keep(second, names[1])
            change, low, high = (1 + (x or 0) for x in (verdict.change, verdict.low, verdict.high))
            return Comparison(change, low, high, Verdict.of(verdict), *timings)

        return self._guarded(work)

    def build(
        self, source: str | os.PathLike[str], options: Sequence[str] | str = ()
    ) -> cl.Program:
        """A program built from source text, or from the path of a source file or a binary."""
        if self._errand.on_build and isinstance(source, os.PathLike):
            self._errand.on_build(Path(source))
        words = programs.split_options(options)
        if (spelt := programs.without_folders(words)) and spelt not in self._build_options:
            self._build_options.append(spelt)
        return programs.build(self.context, self.device, source, words)

    @property
    def floor(self) -> Timing | None:
        """The timing of an empty kernel. None on a device that cannot build one."""
        floor = self._guarded(lambda: self._floor)
        return None if isinstance(floor, str) else floor

    @property
    def has_kernel_clock(self) -> bool:
        """Whether `clperf_clock()`, from clperf_clock.h, works on this device."""
        return programs.has_kernel_clock(self.device)

    def close(self) -> list[Made]:
        """End the test's measuring. Returns each measurement, told how many have no name."""
        self._refusal = "cl_timer was used after its test had finished, too late to check a limit"
        made, self._made = self._made.values(), {}
        records = (replace(each.result.record, unnamed=self._unnamed) for each in made)
        return [
            replace(each, result=replace(each.result, record=record))
            for each, record in zip(made, records, strict=True)
        ]

    @cached_property
    def _floor(self) -> Timing | str:
        """Measured in each test: it drifts by a good part of a microsecond in a run."""
        fault, sampler = self._calibration.clock_fault, self._calibration.floor()
        if isinstance(sampler, str):
            return sampler
        return assemble.bare_timing(sampler.series.finish(fault), sampler.first_call)

    def _settings(self, keywords: Mapping[str, object], where: str) -> Settings:
        layer = options.parse_layer(keywords, options.MEASURE_KEYWORDS, where)
        settings = options.merge([layer, *self._terms.layers])
        options.check_names(settings)
        return settings

    def _claim(self, name: str | None) -> Name:
        if name in self._made:
            raise SettingError(f"this test already has a measurement named {name!r}: use another")
        return name or self._unnamed + 1

    def _wanted(self, name: Name) -> bool:
        return self._errand.wanted is None or name in self._errand.wanted

    def _with_references(self, name: Name) -> bool:
        return self._terms.with_references and not self._terms.disabled and self._wanted(name)

    def _order(self, fn: Callable[[], object], settings: Settings, name: Name) -> Order:
        if self._terms.disabled:
            return Order(fn, settings, Plan(warmup=0, rounds=1), once=True)
        plan, errand = Plan(settings.warmup, settings.rounds), self._errand
        if errand.take_turns or not self._wanted(name):
            plan = replace(plan, budget=0, least_rounds=3, warmup_budget=0.03)
        elif any(budget.stat == "p95" for budget in settings.limits):
            plan = replace(plan, least_rounds=100)
        plan = replace(plan, budget=plan.budget * errand.effort)
        return Order(fn, settings, plan, bracket=name in errand.bracketed)

    def _guarded(self, work: Callable[[], T]) -> T:
        if self.hang:
            raise self.hang
        if self._refusal:
            raise MeasurementError(f"{self._refusal}: call it from the test's body")
        self._refusal = "cl_timer was used inside a call that it is timing"
        watchdog = self._calibration.watchdog
        try:
            return watchdog.guard(self._terms.nodeid, work)
        except BaseException as error:
            self.hang = error if isinstance(error, HangError) else None
            if is_stuck(self.device):  # leaving `with queue:`, for one, would now wait for ever
                watchdog.stand_by()
            raise
        finally:
            self._refusal = None

    def _keep(
        self,
        take: Attempt,
        name: Name,
        more_checks: Sequence[Check] = (),
        advice: Sequence[str] = (),
    ) -> Timing:
        terms, settings, samples = self._terms, take.order.settings, take.samples()
        floor = "--benchmark-disable times no empty kernel" if terms.disabled else self._floor
        timing = assemble.timing_of(take, samples, floor, with_peaks=not terms.disabled)
        record = replace(
            assemble.record_of(take, samples, timing, floor, terms.test),
            index=name if isinstance(name, int) else 1,
            unnamed=name if isinstance(name, int) else 1,
            params=dict(terms.params),
            build_options=tuple(self._build_options),
        )
        checks = [budgets.check(budget, record) for budget in settings.limits]
        checks += (*more_checks, *regression.unmeasured(record))
        record = replace(record, checks=tuple(checks), advice=(*record.advice, *advice))
        trace = tuple(take.sampler.series.trace) if terms.with_trace else ()
        made = self._made[name] = Made(Result(record, samples.headline, trace), timing, settings)
        self._unnamed += settings.name is None
        if terms.on_result:
            terms.on_result(made.result)
        return timing


def _require_callable(fn: object, where: str) -> None:
    if not callable(fn):
        raise SettingError(
            f"{where} got {type(fn).__name__}, which is not callable. Pass the kernel or function "
            "itself, as in cl_timer(kernel, queue, size, None, *args), not the result of a call."
        )
