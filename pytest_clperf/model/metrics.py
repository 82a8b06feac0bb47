"""The table of metrics. Settings, limits, verdicts and reports all read it."""

from __future__ import annotations

from typing import Literal, NamedTuple

HEADLINE = "headline"
"""The key of `max_regression` under which a single limit is kept."""
ALL_COUNTS = "counts"
KERNEL_PREFIX = "kernel:"
"""`kernel:NAME` is that kernel's time per launch."""
SIMULATED_PREFIX = "simulated:"
ESTIMATES = COST, TRANSFERS, COMMANDS, TOTAL = tuple(
    SIMULATED_PREFIX + name for name in ("cost", "transfers", "commands", "total")
)
"""A target's time for a call's kernels, its transfers, both, and both with launches and waits."""
SIMULATED_UNITS = {"memory_bytes": "B", "spilled_bytes": "B"} | {
    name.removeprefix(SIMULATED_PREFIX): "s" for name in ESTIMATES
}
HOST_WORK = "outside_commands"


class MetricInfo(NamedTuple):
    name: str
    unit: str
    source: Literal["host", "device", "count", "kernel", "rate"]
    """The host's clock, the device's, the recorder's counts, the driver, or work over time."""
    limit: str | None = None
    """The keyword of its absolute limit."""
    work: str | None = None
    """For a rate, the option that declares the work."""

    @property
    def is_exact(self) -> bool:
        return self.source in ("count", "kernel")

    @property
    def lower_is_worse(self) -> bool:
        return self.source == "rate"


METRICS = {
    row.name: row
    for row in (
        MetricInfo("device_time", "s", "device", "max_device_time"),
        MetricInfo("kernel_time", "s", "device"),
        MetricInfo("transfer_time", "s", "device"),
        MetricInfo("span", "s", "device"),
        MetricInfo("host_time", "s", "host", "max_host_time"),
        MetricInfo("enqueue_time", "s", "host"),
        MetricInfo("host_cpu_time", "s", "host"),
        MetricInfo("launch_overhead", "s", "device", "max_launch_overhead"),
        MetricInfo("outside_kernels", "s", "device"),
        MetricInfo(HOST_WORK, "s", "device"),
        MetricInfo("queue_delay", "s", "device", "max_queue_delay"),
        MetricInfo("submit_delay", "s", "device"),
        MetricInfo("launches", "", "count", "max_launches"),
        MetricInfo("transfers", "", "count"),
        MetricInfo("bytes_to_device", "B", "count"),
        MetricInfo("bytes_from_device", "B", "count"),
        MetricInfo("bytes_on_device", "B", "count"),
        MetricInfo("allocations", "", "count"),
        MetricInfo("allocated_bytes", "B", "count"),
        MetricInfo("builds", "", "count"),
        MetricInfo("kernels_created", "", "count"),
        MetricInfo("waits", "", "count"),
        MetricInfo("markers", "", "count"),
        MetricInfo("unreleased_bytes", "B", "count"),
        MetricInfo("private_memory", "B", "kernel", "max_private_memory"),
        MetricInfo("local_memory", "B", "kernel", "max_local_memory"),
        MetricInfo("registers", "", "kernel", "max_registers"),
        MetricInfo("bandwidth", "B/s", "rate", "min_bandwidth", "bytes"),
        MetricInfo("flop_rate", "FLOP/s", "rate", "min_flop_rate", "flops"),
        MetricInfo("item_rate", "item/s", "rate", None, "items"),
    )
}
TIME_METRICS = tuple(name for name, row in METRICS.items() if row.unit == "s")
COUNTS = tuple(name for name, row in METRICS.items() if row.source == "count")
RATES = {row.work: row for row in METRICS.values() if row.work}


def unit_of(metric: str) -> str:
    """Empty for a plain number, such as a user's counter."""
    if metric.startswith(KERNEL_PREFIX):
        return "s"
    if metric.startswith(SIMULATED_PREFIX):
        return SIMULATED_UNITS.get(metric.removeprefix(SIMULATED_PREFIX), "")
    return METRICS[metric].unit if metric in METRICS else ""


def is_device_work(metric: str) -> bool:
    """Whether it is the time that commands took on the device, without the gaps between them."""
    return metric.startswith(KERNEL_PREFIX) or metric in (
        "device_time",
        "kernel_time",
        "transfer_time",
    )
