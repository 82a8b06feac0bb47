"""From a finished take to the `Timing` that the test sees and the `Record` that is kept."""

from __future__ import annotations

import platform
from dataclasses import replace
from typing import Any

from pytest_clperf.model.units import format_rate
from pytest_clperf.measure.attempt import Attempt
from pytest_clperf.measure.series import Samples
from pytest_clperf.measure.timing import KernelTiming, Metric, Timing
from pytest_clperf.model.records import KernelSummary, ProcessResult, Rate, Record
from pytest_clperf.opencl.devices import PYOPENCL_VERSION
from pytest_clperf.opencl.nvml import is_throttled
from pytest_clperf.stats import estimators

_RATES = {
    "bytes": ("bandwidth", "bandwidth_share", "B"),
    "flops": ("flop_rate", "flop_share", "FLOP"),
    "items": ("item_rate", None, "item"),
}
_FAR_ABOVE_PEAK = 1.3
_SUSPECTS = {
    "bytes": 'the data sat in a cache (try cache="cold"), or bytes= is wrong',
    "flops": "flops= is wrong, the compiler removed work, or the arithmetic is not float",
}


def bare_timing(samples: Samples, first_call: float) -> Timing:
    metrics: dict[str, Any] = {name: Metric(values) for name, values in samples.metrics.items()}
    absent = dict(samples.absent)
    if samples.launches is None:
        absent["launches"] = "the call's work does not all go through pyopencl"
        if samples.capture == "bracket":
            absent["launches"] = absent["kernel_time"]
    if samples.overlap is None:
        absent["overlap"] = absent["launch_overhead"]
    return Timing(
        **metrics,
        capture=samples.capture,
        launches=samples.launches,
        kernels={
            name: KernelTiming(launches, None if times is None else Metric(times))
            for name, (launches, times) in samples.kernels.items()
        },
        counters={name: Metric(values) for name, values in samples.counters.items()},
        first_call=first_call,
        overlap=samples.overlap,
        dropped=samples.dropped,
        absent=absent,
        warnings=list(samples.warnings),
    )


def timing_of(take: Attempt, samples: Samples, floor: Timing | str, with_peaks: bool) -> Timing:
    timing, calibration = bare_timing(samples, take.sampler.first_call), take.calibration
    if calibration.info.kind == "simulator":
        timing.warnings.append("the device is a simulator: its times say nothing about hardware")
    if is_throttled(take.clocks):
        now, top = take.clocks["sm_mhz"], take.clocks["max_sm_mhz"]
        timing.warnings.append(f"the GPU was throttled, to {now} of {top} MHz")
    if timing.launch_overhead and timing.device_time:
        device, launches = timing.device_time.median, timing.launches or 0
        if timing.enqueue_time.median - device > max(device, 500e-6 + 200e-6 * launches):
            timing.warnings.append(
                "most of the call passes on the host, with no captured command running. If a "
                'native library works and waits in that time, use capture="bracket"'
            )
    derived: dict[str, Any] = {"net_device_time": _net_device_time(timing, floor)}
    for work, amount in take.order.settings.work.items():
        rate_name, share_name, unit = _RATES[work]
        if timing.device_time is None:
            derived[rate_name] = timing.absent["device_time"]
            continue
        rate = derived[rate_name] = amount / timing.device_time.median
        if share_name and with_peaks:
            peak = calibration.peak(work)
            derived[share_name] = peak if isinstance(peak, str) else rate / peak
            if not isinstance(peak, str) and rate > _FAR_ABOVE_PEAK * peak:
                timing.warnings.append(
                    f"{format_rate(rate, unit)} is far above the device's measured peak of "
                    f"{format_rate(peak, unit)}: {_SUSPECTS[work]}"
                )
    timing.absent.update({name: why for name, why in derived.items() if isinstance(why, str)})
    numbers = {name: value for name, value in derived.items() if not isinstance(value, str)}
    return replace(timing, name=take.order.settings.name, result=take.runner.result, **numbers)


def _net_device_time(timing: Timing, floor: Timing | str) -> float | str:
    if timing.device_time is None or not timing.launches:
        return timing.absent.get("kernel_time", "the call launches no kernel")
    if isinstance(floor, str):
        return floor
    if floor.device_time is None:
        return f"an empty kernel has no device time: {floor.absent['device_time']}"
    net = timing.device_time.median - timing.launches * floor.device_time.median
    return net if net > 0 else "the time is no more than an empty kernel's"


def record_of(
    take: Attempt, samples: Samples, timing: Timing, floor: Timing | str, test: str
) -> Record:
    settings, calibration, headline = take.order.settings, take.calibration, samples.headline
    empty = None if isinstance(floor, str) else floor.device_time or floor.host_time
    rates = {}
    for work, amount in settings.work.items():
        rate_name, share_name, _ = _RATES[work]
        rate, share = getattr(timing, rate_name), getattr(timing, share_name or "", None)
        rates[work] = Rate(amount, rate, rate / share if share else None)
    chosen = {"cache": settings.cache, "capture": settings.capture}
    counts = {"warmup": settings.warmup, "rounds": settings.rounds}
    return Record(
        test=test,
        name=settings.name,
        device=calibration.info,
        headline="device_time" if timing.device_time else "host_time",
        capture=samples.capture,
        metrics={name: getattr(timing, name).summary for name in samples.metrics},
        absent=dict(timing.absent),
        counters={name: metric.summary for name, metric in timing.counters.items()},
        launches=timing.launches,
        most_launches=None if timing.launches is None else samples.most_launches,
        kernels={
            name: KernelSummary(kernel.launches, kernel.time.median if kernel.time else None)
            for name, kernel in timing.kernels.items()
        },
        first_call=timing.first_call,
        net_device_time=timing.net_device_time,
        overlap=timing.overlap,
        rates=rates,
        samples=tuple(map(estimators.rounded, estimators.thin(headline, 64))),
        warmup=tuple(map(estimators.rounded, estimators.thin(take.sampler.warmup, 16))),
        noise=estimators.rounded(estimators.relative_spread(headline))
        if len(headline) > 1
        else None,
        dropped=samples.dropped,
        resolution=estimators.rounded(
            max(2 * (calibration.tick or 0), empty.median / 5 if empty else 0)
        ),
        processes=(_draw(take, samples),),
        clocks=take.clocks,
        settings={**chosen, **{name: n for name, n in counts.items() if n is not None}},
        max_regression=dict(settings.max_regression),
        software={"pyopencl": PYOPENCL_VERSION, "python": platform.python_version()},
        warnings=tuple(timing.warnings),
        advice=tuple(_advice(timing, empty, take.runner.untyped_scalars)),
    )


def _draw(take: Attempt, samples: Samples) -> ProcessResult:
    levels = {}
    for name, values in (samples.metrics | samples.counters).items():
        ordered = sorted(values)
        quiet, median = (estimators.quantile(ordered, share) for share in (estimators.QUIET, 0.5))
        levels[name] = estimators.rounded(quiet), estimators.rounded(median)
    references = {
        name: estimators.rounded(estimators.quiet_level(times))
        for name, times in take.references.items()
        if times
    }
    return ProcessResult(levels, len(samples.headline), references, is_throttled(take.clocks))


def _advice(timing: Timing, empty: Metric | None, untyped_scalars: int) -> list[str]:
    advice, device, overhead = [], timing.device_time, timing.launch_overhead
    if (
        device
        and empty
        and timing.launches
        and device.median < 1.5 * timing.launches * empty.median
    ):
        advice.append(
            "at the device's floor: an empty kernel takes about as long. Give it more work to "
            "see a change"
        )
    elif device and overhead and overhead.median > device.median:
        advice.append(
            "launch-bound: launching takes longer than the work. Do more in each launch, or "
            "launch less often"
        )
    if untyped_scalars:
        advice.append(
            "untyped numpy scalars cost about 12 µs each, at every launch: declare them with "
            "kernel.set_scalar_arg_dtypes()"
        )
    return advice
