"""From a finished attempt to the `Record` that is judged and kept."""

from __future__ import annotations

import platform
from array import array
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, replace

from pytest_clperf.config.settings import WATCHABLE, Settings
from pytest_clperf.judge import limits, regression
from pytest_clperf.judge.advice import advice_for
from pytest_clperf.measure.attempt import Attempt
from pytest_clperf.measure.derive import SHARES
from pytest_clperf.measure.requests import TimerOptions
from pytest_clperf.measure.timing import KernelTiming, Metric, Timing
from pytest_clperf.model.metrics import ALL_COUNTS, KERNEL_PREFIX, METRICS, RATES, TIME_METRICS
from pytest_clperf.model.records import (
    KernelSummary,
    Measurement,
    Name,
    ProcessResult,
    Rate,
    Record,
    Summary,
)
from pytest_clperf.opencl.devices import PYOPENCL_VERSION
from pytest_clperf.opencl.nvml import is_throttled
from pytest_clperf.stats import estimators

_MOST_RUNS_KEPT = 16


@dataclass(frozen=True)
class Finished:
    """One measurement, as the test saw it and as it is kept."""

    measurement: Measurement
    timing: Timing
    settings: Settings
    notes: tuple[str, ...] = ()
    """What the run asked of all its measurements, and does not apply to this one."""

    @property
    def record(self) -> Record:
        return self.measurement.record

    def with_record(self, record: Record) -> Finished:
        return replace(self, measurement=replace(self.measurement, record=record))


def finish(
    attempt: Attempt, timing: Timing, floor: Timing | str, options: TimerOptions, name: Name
) -> Finished:
    settings = attempt.request.settings
    limited = any(
        limit.metric in METRICS and METRICS[limit.metric].source == "kernel"
        for limit in settings.limits
    )
    with_facts = limited or (options.with_facts and options.wants(name))
    record = _record(attempt, timing, with_facts).replace(
        test=options.test,
        index=name if isinstance(name, int) else 1,
        unnamed=name if isinstance(name, int) else 1,
        params=dict(options.params),
        param_digests=dict(options.param_digests),
        resolution=estimators.rounded(_resolution(attempt, timing, floor)),
    )
    watched, notes = _watched(attempt, record)
    record = record.replace(max_regression=watched)
    checks = [limits.check(limit, record) for limit in settings.limits]
    empty = None if isinstance(floor, str) else record.replace(metrics=_summaries(floor))
    empty = empty and empty.replace(
        headline="device_time" if "device_time" in empty.metrics else "host_time"
    )
    columns = _columns(timing)
    judged = {"host_time", *regression.watched(record, record)} & columns.keys() - {record.headline}
    record = record.replace(
        checks=(*checks, *regression.unmeasured(record)),
        advice=tuple(advice_for(record, empty, attempt.untyped_scalars)),
        other_samples={metric: _thinned(columns[metric].values, 64) for metric in sorted(judged)},
    )
    data = array("d", columns[record.headline].values).tobytes()
    trace = tuple(attempt.sampler.series.trace) if options.with_trace else ()
    return Finished(Measurement(record, data, trace), timing, settings, notes)


def _watched(attempt: Attempt, record: Record) -> tuple[dict[str, float], tuple[str, ...]]:
    """A flag or an ini key may name a kernel or a counter that only some tests have."""
    settings, like = attempt.request.settings, attempt.request.method
    watched, notes = dict(settings.max_regression), []
    for name in settings.max_regression:
        elsewhere = name not in WATCHABLE and settings.regression_origin != "test"
        older_way = name == ALL_COUNTS and like and like.capture == "bracket"
        if (elsewhere or older_way) and not regression.has(record, name):
            del watched[name]
            why = "the measurement has no such number" if elsewhere else "its baseline is a bracket"
            notes.append(f"max_regression on {name} was not checked: {why}")
    return watched, tuple(notes)


def _resolution(attempt: Attempt, timing: Timing, floor: Timing | str) -> float:
    """An empty kernel's time wanders by a fifth from idle, and far less behind a busy kernel. A
    test's commands each start cold, so there each can be off by a whole launch."""
    empty = 0.0 if isinstance(floor, str) else (floor.device_time or floor.host_time).median
    if attempt.subject == "test":
        calibration, commands = (
            attempt.calibration,
            (timing.launches or 0) + sum(timing.transfers.values()),
        )
        return commands * (calibration.least_host_time if calibration.info.kind == "cpu" else empty)
    return max(2 * (attempt.calibration.tick or 0), empty / (30 if timing.primed else 5))


def _record(attempt: Attempt, timing: Timing, with_facts: bool) -> Record:
    settings = attempt.request.settings
    headline = (timing.device_time or timing.host_time).values
    rates = {}
    for work, amount in settings.work.items():
        rate, share = getattr(timing, RATES[work].name), getattr(timing, SHARES.get(work, ""), None)
        rates[work] = Rate(amount, rate, rate / share if share else None)
    chosen = {
        "cache": settings.cache,
        "capture": settings.capture,
        "warmup": settings.warmup,
        "rounds": settings.rounds,
        "kernels": ", ".join(settings.kernels) or None,
    }
    spread = estimators.relative_spread(headline) if len(headline) > 1 else None
    return Record(
        test="",
        name=settings.name,
        device=attempt.calibration.info,
        subject=attempt.subject,
        headline="device_time" if timing.device_time else "host_time",
        capture=timing.capture,
        recorder=timing.recorder,
        primed=timing.primed,
        metrics=_summaries(timing),
        absent=dict(timing.absent),
        counters={name: metric.summary for name, metric in timing.counters.items()},
        counts=timing.counts,
        count_ranges=timing.count_ranges,
        launches=timing.launches,
        most_launches=timing.count_ranges.get("launches", (0, timing.launches))[1],
        kernels={name: _kernel(each, with_facts) for name, each in timing.kernels.items()},
        transfers=timing.transfers,
        work_digest=attempt.work_digest,
        first_call=timing.first_call,
        build_time=timing.build_time,
        net_device_time=timing.net_device_time,
        overlap=timing.overlap,
        rates=rates,
        samples=_thinned(headline, 64),
        warmup=_thinned(attempt.sampler.warmup, 16),
        noise=spread and estimators.rounded(spread),
        dropped=timing.dropped,
        processes=_processes(attempt, _columns(timing)),
        clocks=attempt.clocks,
        settings={name: value for name, value in chosen.items() if value is not None},
        software={"pyopencl": PYOPENCL_VERSION, "python": platform.python_version()},
        warnings=tuple(timing.warnings),
    )


def _summaries(timing: Timing) -> dict[str, Summary]:
    return {name: metric.summary for name in TIME_METRICS if (metric := getattr(timing, name))}


def _columns(timing: Timing) -> dict[str, Metric]:
    """Every noisy number that a verdict can be about."""
    times = {name: getattr(timing, name) for name in TIME_METRICS}
    kernels = {KERNEL_PREFIX + name: each.per_launch for name, each in timing.kernels.items()}
    return {name: metric for name, metric in (times | kernels | timing.counters).items() if metric}


def _kernel(kernel: KernelTiming, with_facts: bool) -> KernelSummary:
    time, per_launch = (each.median if each else None for each in (kernel.time, kernel.per_launch))
    facts = asdict(kernel.facts) if with_facts else {}
    return KernelSummary(kernel.launches, time, per_launch, kernel.delays, **facts)


def _thinned(values: Sequence[float], most: int) -> tuple[float, ...]:
    return tuple(map(estimators.rounded, estimators.thin(values, most)))


def _processes(attempt: Attempt, columns: Mapping[str, Metric]) -> tuple[ProcessResult, ...]:
    """This process; or, for a program, each of its runs."""
    rounds = len(columns["host_time"].values)
    parts = min(rounds, _MOST_RUNS_KEPT) if attempt.subject == "program" else 1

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
            if (v := part(times, place))
        }
        return ProcessResult(levels, rounds // parts, references, is_throttled(attempt.clocks))

    return tuple(map(process, range(parts)))
