"""What stands for a measurement's times where it has a target. The runner's own are not shown."""

from __future__ import annotations

from pytest_clperf.model.metrics import COMMANDS, COST, TOTAL, TRANSFERS
from pytest_clperf.model.records import Record


def estimate(record: Record, metric: str) -> float | None:
    """None unless all that it covers was estimated."""
    is_whole = "simulated" not in record.absent and (record.simulations or not record.kernels)
    cost = sum(kernel.cost for kernel in record.simulations.values()) if is_whole else None
    transfers = record.command_costs.transfers if record.command_costs else None
    commands = None if cost is None else cost + (transfers or 0)
    found = {COST: cost, TRANSFERS: transfers, COMMANDS: commands, TOTAL: record.simulated_total}
    return found.get(metric) or None


def headline(record: Record) -> tuple[str, float | None]:
    """The metric that sums the measurement up, and its value."""
    if not record.target:
        return record.headline, record.metrics[record.headline].median
    metric = COMMANDS if estimate(record, TRANSFERS) else COST
    return metric, estimate(record, metric)
