"""From a finished attempt to the `Record` that is judged and kept."""

from __future__ import annotations

from array import array
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields, replace
from functools import cache, partial
from pathlib import Path
from typing import Any

from pytest_clperf.config.settings import WATCHABLE, Settings
from pytest_clperf.judge import limits, watched
from pytest_clperf.judge.advice import advice_for
from pytest_clperf.measure import derive, simulation
from pytest_clperf.measure.attempt import Attempt
from pytest_clperf.measure.job import Identity
from pytest_clperf.measure.simulation import Kept
from pytest_clperf.measure.timing import KernelTiming, Metric, Timing
from pytest_clperf.model.calls import KernelFacts, TracedCall
from pytest_clperf.model.metrics import KERNEL_PREFIX, METRICS, RATES, TIME_METRICS
from pytest_clperf.model.records import KernelSummary, Measurement, ProcessResult, Rate, Record
from pytest_clperf.opencl import lock
from pytest_clperf.opencl.clock import load_factor
from pytest_clperf.opencl.nvml import is_throttled
from pytest_clperf.stats import estimators

_MOST_RUNS_KEPT = 16
_FLOOR = ("device_time", "host_time")
_LACKS = "the measurement has no such number"
_AS_IN_TIMING = (
    *("name", "capture", "recorder", "primed", "counts", "count_ranges", "launches"),
    *("transfers", "first_call", "build_time", "net_device_time", "overlap", "dropped"),
    "untimed_launches",
)


@dataclass
class Finished:
    """One measurement, as the test saw it and as it is kept."""

    record: Record
    timing: Timing
    settings: Settings
    trace: tuple[TracedCall, ...]
    notes: tuple[str, ...]
    """What the run asked of all its measurements, and does not apply to this one."""
    kept: Kept | None = None

    @property
    def measurement(self) -> Measurement:
        data = array("d", getattr(self.timing, self.record.headline).values)
        return Measurement(self.record, data.tobytes(), self.trace)


def finish(
    attempt: Attempt, identity: Identity, timing: Timing, root: Path, **more: Any
) -> Finished:
    """`root` is where the names of kernels' files start. `more` are fields of the record."""
    settings, job, subject = attempt.settings, attempt.job, attempt.subject
    floor: Timing | str = "--benchmark-disable times no empty kernel"
    if not job.once:
        floor = attempt.calibration.floor_timing(timing.primed)
    derive.complete(attempt, timing, floor)
    empty = {name: m.median for name in _FLOOR if (m := getattr(floor, name, None))}
    columns = _columns(timing)
    headline: Any = "device_time" if timing.device_time else "host_time"
    values = columns[headline].values
    limited = (METRICS.get(limit.metric) for limit in settings.limits)
    with_facts = job.with_facts or any(row and row.source == "kernel" for row in limited)
    number = attempt.name if isinstance(attempt.name, int) else 1
    record = Record(
        **{name: getattr(timing, name) for name in _AS_IN_TIMING},
        absent=dict(timing.absent),
        test=identity.test,
        index=number,
        unnamed=number,
        params=dict(identity.params),
        param_digests=dict(identity.param_digests),
        source=identity.source,
        device=attempt.calibration.info,
        subject=subject.kind,
        headline=headline,
        metrics={name: columns[name].summary for name in TIME_METRICS if name in columns},
        counters={name: metric.summary for name, metric in timing.counters.items()},
        most_launches=timing.count_ranges.get("launches", (0, timing.launches))[1],
        kernels={name: _kernel(kernel, with_facts) for name, kernel in timing.kernels.items()},
        fill=job.fill,
        work_digest=attempt.work_digest,
        rates={work: _rate(timing, work, amount) for work, amount in settings.work.items()},
        samples=_thinned(values, 64),
        other_samples={
            name: _thinned(columns[name].values, 64)
            for name in sorted({"host_time", *settings.max_regression} - {headline})
            if name in columns
        },
        warmup=_thinned(attempt.sampler.warmup, 16),
        first_run=subject.first_run,
        noise=estimators.rounded(estimators.relative_spread(values)) if values[1:] else None,
        resolution=estimators.rounded(_resolution(attempt, timing, empty)),
        floor={name: estimators.rounded(median) for name, median in empty.items()},
        processes=_processes(attempt, columns),
        clocks=attempt.clocks,
        settings=_chosen(settings),
        software=attempt.subject.software(),
        warnings=tuple(timing.warnings),
        **more,
    )
    if job.target and attempt.sampler.last:
        record = simulation.with_target(record, job.target, attempt.sampler.last.activity)
    if (kept := attempt.kept()) is not None:
        record = _simulated(attempt, record, timing, kept, root)
    # A flag or an ini key may name a kernel or a counter that only some tests have.
    is_shared = settings.regression_origin != "test"
    left_out = [
        name
        for name in settings.max_regression
        if is_shared and name not in WATCHABLE and not watched.has(record, name)
    ]
    checks = [limits.check(limit, record) for limit in settings.limits]
    record = record.replace(
        max_regression={n: x for n, x in settings.max_regression.items() if n not in left_out},
        checks=tuple(checks) if job.effort else (),
        advice=tuple(advice_for(record, subject.untyped_scalars)),
    )
    notes = (f"max_regression on {name} was not checked: {_LACKS}" for name in left_out)
    trace = tuple(attempt.sampler.series.trace) if job.with_trace else ()
    launches = kept if isinstance(kept, Kept) else None
    return Finished(record, timing, settings, trace, tuple(notes), launches)


def _simulated(
    attempt: Attempt, record: Record, timing: Timing, kept: Kept | str, root: Path
) -> Record:
    """The record with its simulation, unless that can wait. Reading `timing` then brings it on."""
    job, watchdog, absent = attempt.job, attempt.calibration.watchdog, timing.absent
    record = simulation.with_launches(record, kept)
    warnings = timing.warnings

    @cache
    def complete() -> Record:
        found = record
        if isinstance(kept, Kept):
            watchdog.feed(simulation.LONGEST)
            with lock.released():
                found = simulation.with_results(record, kept.simulate())
        absent.update(found.absent)
        warnings[:] = found.warnings
        return found

    if isinstance(kept, Kept):
        kept.target, kept.root = job.target or simulation.target_like(record.device.name), root
    timing.simulate_total = lambda: complete().simulated_total
    for name, kernel in timing.kernels.items():
        read = partial(lambda name: complete().kernels[name].simulated, name)
        timing.kernels[name] = replace(kernel, simulate=read)
    is_read = any(map(limits.reads_simulation, attempt.settings.limits))
    return complete() if is_read or not job.defers_simulation else record


def _resolution(attempt: Attempt, timing: Timing, floor: Mapping[str, float]) -> float:
    """An empty kernel's time wanders by a fifth from idle, and far less behind a busy kernel. A
    test's commands each start cold, so there each can be off by a whole launch."""
    calibration, empty = attempt.calibration, min(floor.values(), default=0.0)
    if attempt.subject.kind == "test":
        commands = (timing.launches or 0) + sum(timing.transfers.values())
        return commands * (calibration.least_host_time if calibration.info.kind == "cpu" else empty)
    return max(2 * (calibration.tick or 0), empty / (30 if timing.primed else 5))


def _rate(timing: Timing, work: str, amount: float) -> Rate:
    rate = getattr(timing, RATES[work].name)
    share = getattr(timing, derive.SHARES.get(work, ""), None)
    return Rate(amount, rate, rate / share if share else None)


def _chosen(settings: Settings) -> dict[str, str | int]:
    chosen = {name: getattr(settings, name) for name in ("cache", "capture", "warmup", "rounds")}
    chosen["kernels"] = ", ".join(settings.kernels) or None
    return {name: value for name, value in chosen.items() if value is not None}


def _columns(timing: Timing) -> dict[str, Metric]:
    """Every noisy number that a verdict can be about."""
    times = {name: getattr(timing, name) for name in TIME_METRICS}
    kernels = {KERNEL_PREFIX + name: kernel.per_launch for name, kernel in timing.kernels.items()}
    return {name: metric for name, metric in (times | kernels | timing.counters).items() if metric}


def _kernel(kernel: KernelTiming, with_facts: bool) -> KernelSummary:
    time, per_launch = (
        metric.median if metric else None for metric in (kernel.time, kernel.per_launch)
    )
    facts = {f.name: getattr(kernel.facts, f.name) for f in fields(KernelFacts) if with_facts}
    return KernelSummary(kernel.launches, time, per_launch, kernel.delays, **facts)


def _thinned(values: Sequence[float], most: int) -> tuple[float, ...]:
    return tuple(map(estimators.rounded, estimators.thin(values, most)))


def _processes(attempt: Attempt, columns: Mapping[str, Metric]) -> tuple[ProcessResult, ...]:
    """This process; or, for a program, each of its runs."""
    job, rounds = attempt.job, len(columns["host_time"].values)
    parts = min(rounds, _MOST_RUNS_KEPT) if attempt.subject.kind == "program" else 1
    load = estimators.rounded(load_factor()) if job.with_references or job.target else 1.0

    def part(values: Sequence[float], place: int) -> list[float]:
        return sorted(values[place * len(values) // parts : (place + 1) * len(values) // parts])

    def process(place: int) -> ProcessResult:
        levels = {
            name: (
                estimators.rounded(estimators.quiet_level(v)),
                estimators.rounded(estimators.median(v)),
            )
            for name, metric in columns.items()
            if (v := part(metric.values, place))
        }
        references = {
            name: estimators.rounded(estimators.quiet_level(v))
            for name, times in attempt.references.items()
            if (v := part(times, place) or times)
        }
        throttled = is_throttled(attempt.clocks)
        return ProcessResult(levels, rounds // parts, references, throttled, load)

    return tuple(map(process, range(parts)))
