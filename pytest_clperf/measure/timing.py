"""What `cl_timer` hands back to a test, and what hooks receive."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from pytest_clperf.measure.intervals import Totals
from pytest_clperf.model.calls import Call, Capture, KernelFacts, RecorderName
from pytest_clperf.model.metrics import HOST_WORK
from pytest_clperf.model.records import Judgement, Summary
from pytest_clperf.stats import estimators


class Metric:
    """One value per timed call, with its statistics. Seconds, except for a counter."""

    def __init__(self, values: Sequence[float]) -> None:
        self.values = values

    @cached_property
    def summary(self) -> Summary:
        return estimators.summarize(self.values)

    @cached_property
    def samples(self) -> list[float]:
        return list(self.values)

    @property
    def min(self) -> float:
        return self.summary.min

    @property
    def median(self) -> float:
        return self.summary.median

    @property
    def mean(self) -> float:
        return self.summary.mean

    @property
    def max(self) -> float:
        return self.summary.max

    @property
    def p95(self) -> float:
        return self.summary.p95

    @property
    def stddev(self) -> float:
        return self.summary.stddev

    def __repr__(self) -> str:
        return f"Metric(median={self.median:.4g}, rounds={len(self.values)})"


@dataclass(frozen=True)
class KernelTiming:
    """One kernel's part in a call. Its facts and simulated numbers are got when first read."""

    launches: int
    time: Metric | None
    per_launch: Metric | None = None
    delays: tuple[float, float] | None = None
    describe: Callable[[], KernelFacts] = field(default=KernelFacts, repr=False, compare=False)
    simulate: Callable[[], dict[str, Any] | None] | None = field(
        default=None, repr=False, compare=False
    )

    @property
    def simulated(self) -> dict[str, Any] | None:
        return self.simulate() if self.simulate else None

    @cached_property
    def facts(self) -> KernelFacts:
        return self.describe()

    @property
    def global_size(self) -> tuple[int, ...] | None:
        return self.facts.global_size

    @property
    def local_size(self) -> tuple[int, ...] | None:
        return self.facts.local_size

    @property
    def private_memory(self) -> int | None:
        return self.facts.private_memory

    @property
    def local_memory(self) -> int | None:
        return self.facts.local_memory

    @property
    def registers(self) -> int | None:
        return self.facts.registers

    @property
    def code(self) -> str | None:
        return self.facts.code


@dataclass(kw_only=True, repr=False)
class Timing:
    """One measurement. What could not be measured is `None`, and `absent` says why."""

    name: str | None = None
    capture: Capture
    recorder: RecorderName = "pyopencl"
    primed: bool = False
    result: Any = None
    host_time: Metric
    enqueue_time: Metric | None = None
    host_cpu_time: Metric | None = None
    device_time: Metric | None = None
    kernel_time: Metric | None = None
    transfer_time: Metric | None = None
    span: Metric | None = None
    launch_overhead: Metric | None = None
    outside_kernels: Metric | None = None
    outside_commands: Metric | None = None
    queue_delay: Metric | None = None
    submit_delay: Metric | None = None
    launches: int | None = None
    kernels: dict[str, KernelTiming] = field(default_factory=dict)
    transfers: dict[str, int] = field(default_factory=dict)
    counts: dict[str, int] = field(default_factory=dict)
    count_ranges: dict[str, tuple[int, int]] = field(default_factory=dict)
    """The least and the most of each count that varies between calls."""
    counters: dict[str, Metric] = field(default_factory=dict)
    first_call: float
    build_time: float | None = None
    net_device_time: float | None = None
    overlap: float | None = None
    bandwidth: float | None = None
    flop_rate: float | None = None
    item_rate: float | None = None
    bandwidth_share: float | None = None
    """`bandwidth` over the peak measured on this device."""
    flop_share: float | None = None
    dropped: int = 0
    """Calls left out of every metric because their timestamps were impossible."""
    untimed_launches: int = 0
    """Of a program's run, those that were only counted. If any, the device times are estimates."""
    absent: dict[str, str] = field(default_factory=dict)
    warnings: list[str] = field(default_factory=list)
    describe: Callable[[], str] | None = field(default=None, compare=False)
    simulate_total: Callable[[], float | None] | None = field(default=None, compare=False)

    @property
    def simulated_total(self) -> float | None:
        """The estimated time of the call's commands on the target."""
        return self.simulate_total() if self.simulate_total else None

    def __str__(self) -> str:
        """The terminal's rows for it."""
        return self.describe() if self.describe else repr(self)

    def __repr__(self) -> str:
        return (
            f"Timing(device_time={self.device_time}, host_time={self.host_time}, "
            f"launches={self.launches}, capture={self.capture!r})"
        )


def times_of(call: Call, device: Totals, plain: Totals) -> dict[str, float]:
    """One sample of each time metric. `device` is of the primed call, where there is one."""
    own = call.activity.own_time
    times: dict[str, float] = {
        "host_time": max(call.done - call.begin - own, plain.busy if own else 0, 1),
        "enqueue_time": max(call.returned - call.begin - own, 0),
        "host_cpu_time": max(call.cpu - own, 0),
    }
    first = plain.first
    if first is None or call.activity.untimed or device.fault or plain.fault:
        return times
    times |= {"device_time": device.busy, "span": device.span}
    if first.kind != "bracket":
        times["kernel_time"] = sum(tally.time for tally in device.kernels.values())
        times["transfer_time"] = sum(tally.time for tally in device.transfers.values())
        times["launch_overhead"] = times["host_time"] - plain.busy
        transfers = sum(tally.time for tally in plain.transfers.values())
        times["outside_kernels"] = max(times["launch_overhead"] + transfers, 0)
        times[HOST_WORK] = max(times["launch_overhead"], 0)
        times["shared"] = device.shared
        if 0 < first.queued <= first.start:
            times["queue_delay"] = first.start - first.queued
            if first.queued <= first.submit <= first.start:
                times["submit_delay"] = first.submit - first.queued
    return times


class Verdict(str):
    """A verdict's word, such as `"ok"`, with the evidence as attributes."""

    reason: str
    code: str
    change: float | None
    low: float | None
    high: float | None

    @classmethod
    def of(cls, judgement: Judgement) -> Verdict:
        verdict = cls(judgement.verdict)
        verdict.reason, verdict.code = judgement.reason, judgement.code
        verdict.change, verdict.low, verdict.high = judgement.change, judgement.low, judgement.high
        return verdict


@dataclass(frozen=True)
class Comparison:
    """The candidate's time over the reference's, and the interval of that ratio."""

    ratio: float
    low: float
    high: float
    verdict: Verdict
    candidate: Timing
    reference: Timing
