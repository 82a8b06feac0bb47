"""Complete a `Timing`: its kernels' facts, its rates, and the warnings that it calls for."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cache, partial
from itertools import combinations
from typing import Any

from pytest_clperf.judge import exact
from pytest_clperf.measure.attempt import Attempt
from pytest_clperf.measure.timing import Timing
from pytest_clperf.model.calls import KernelFacts
from pytest_clperf.model.metrics import RATES
from pytest_clperf.model.units import format_change, format_duration, format_rate
from pytest_clperf.opencl.nvml import is_throttled

SHARES = {"bytes": "bandwidth_share", "flops": "flop_share"}
_FAR_ABOVE_PEAK = 1.3
_INFLATED = 1.5
"""A CPU device works on this process's threads, so its time is no more than their CPU time."""
_DRIFT_BLOCKS, _MOST_INVERSIONS, _LEAST_DRIFT = 8, 2, 0.05
_SUSPECTS = {
    "bytes": 'the data sat in a cache (try cache="cold"), or bytes= is wrong',
    "flops": "flops= is wrong, the compiler removed work, or the arithmetic is not float",
}


def complete(attempt: Attempt, timing: Timing, floor: Timing | str) -> None:
    """`floor` is an empty kernel's timing, taken the same way, or why there is none."""
    described = cache(attempt.subject.kernels)

    def facts(name: str) -> KernelFacts:
        return described().get(name, KernelFacts())

    timing.warnings.extend(_warnings(attempt, timing))
    derived: dict[str, Any] = {"net_device_time": _net_device_time(timing, floor)}
    for work, amount in attempt.settings.work.items():
        row = RATES[work]
        if timing.device_time is None:
            derived[row.name] = timing.absent["device_time"]
            continue
        rate = derived[row.name] = amount / timing.device_time.median
        if work in SHARES and not attempt.job.once:
            peak = attempt.calibration.peak(work)
            derived[SHARES[work]] = peak if isinstance(peak, str) else rate / peak
            if not isinstance(peak, str) and rate > _FAR_ABOVE_PEAK * peak:
                ours, best = (format_rate(r, row.unit.removesuffix("/s")) for r in (rate, peak))
                timing.warnings.append(
                    f"{ours} is far above the device's measured peak of {best}: {_SUSPECTS[work]}"
                )
    for name, value in derived.items():
        if isinstance(value, str):
            timing.absent[name] = value
        else:
            setattr(timing, name, value)
    timing.name = attempt.settings.name
    timing.kernels = {n: replace(k, describe=partial(facts, n)) for n, k in timing.kernels.items()}


def _net_device_time(timing: Timing, floor: Timing | str) -> float | str:
    if timing.device_time is None or not timing.launches:
        return timing.absent.get("kernel_time", "the call launches no kernel")
    if isinstance(floor, str):
        return floor
    if floor.device_time is None:
        return f"an empty kernel has no device time: {floor.absent['device_time']}"
    net = timing.device_time.median - timing.launches * floor.device_time.median
    return net if net > 0 else "the time is no more than an empty kernel's"


def _warnings(attempt: Attempt, timing: Timing) -> Iterator[str]:
    if attempt.calibration.info.kind == "simulator":
        yield "the device is a simulator: its times say nothing about hardware"
    if is_throttled(attempt.clocks):
        now, top = attempt.clocks["sm_mhz"], attempt.clocks["max_sm_mhz"]
        yield f"the GPU was throttled, to {now} of {top} MHz"
    if timing.device_time is None and attempt.settings.capture != "host":
        yield f"host times only: {timing.absent['device_time']}"
    device, cpu = (
        metric.median if metric else 0 for metric in (timing.device_time, timing.host_cpu_time)
    )
    if (
        attempt.calibration.info.kind == "cpu"
        and timing.capture == "events"
        and not attempt.job.target  # the simulator's CPU time is another process's
        and 0 < _INFLATED * cpu < device
    ):
        yield (
            f"load has inflated the times: the device took {format_duration(device)} "
            f"for {format_duration(cpu)} of CPU time"
        )
    if attempt.subject.kind != "callable":
        return
    if varying := [
        f"{name} {exact.describe(name, (least, timing.counts[name], most))}"
        for name, (least, most) in timing.count_ranges.items()
    ]:
        yield f"counts vary between calls: {', '.join(varying)}"
    commands = sum(n for name, n in timing.transfers.items() if "unmap" not in name)
    if timing.counts.get("transfers", 0) > commands and not attempt.settings.kernels:
        yield (
            "an upload through COPY_HOST_PTR is no command: it is in the counts and host_time, "
            "but not in transfer_time"
        )
    if drift := _drift((timing.device_time or timing.host_time).values):
        yield (
            f"the times drifted by {format_change(drift)} while they were sampled. If the call "
            "needs longer to settle, raise warmup="
        )


def _drift(times: Sequence[float]) -> float | None:
    """The change from first to last, if blocks' minima move almost only one way (Kendall)."""
    if (size := len(times) // _DRIFT_BLOCKS) < 3:
        return None
    levels = [min(times[i * size : (i + 1) * size]) for i in range(_DRIFT_BLOCKS)]
    change = levels[-1] / levels[0] - 1
    inversions = sum((b - a) * change <= 0 for a, b in combinations(levels, 2))
    return change if inversions <= _MOST_INVERSIONS and abs(change) > _LEAST_DRIFT else None
