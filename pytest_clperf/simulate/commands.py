"""Price all of a call but its kernels for a target: transfers, launches and waits."""

from __future__ import annotations

from collections.abc import Mapping

from pytest_clperf.model.calls import Activity
from pytest_clperf.model.records import CommandCosts
from pytest_clperf.simulate.hardware import Times

_NEEDED = ("launches", "transfers", "bytes_to_device", "bytes_from_device", "bytes_on_device")


def price_commands(
    counts: Mapping[str, int], transfers: Mapping[str, int], call: Activity, times: Times
) -> CommandCosts | None:
    """`counts` and `transfers`, the number of commands of each name, are the usual call's. `call`
    is one of the calls. None if a count is unknown."""
    if not counts.keys() >= {*_NEEDED, "waits"}:
        return None
    created = min(call.created_bytes, counts["bytes_to_device"])
    filled = min(call.filled_bytes, counts["bytes_on_device"])
    commands = sum(count for name, count in transfers.items() if "unmap" not in name)
    within = sum(count for name, count in transfers.items() if "fill" in name or "copy" in name)
    on_device = (
        (commands - within) * times.transfer
        + within * times.launch
        + (counts["bytes_to_device"] - created) / times.upload_rate
        + counts["bytes_from_device"] / times.download_rate
        + (counts["bytes_on_device"] - filled) / times.copy_rate
        + filled / times.fill_rate
    )
    overhead = (
        (counts["launches"] + counts["transfers"]) * times.enqueue
        + max(counts["waits"], 1) * times.wait
        + created / times.upload_rate
    )
    return CommandCosts(float(f"{on_device:.6g}"), float(f"{overhead:.6g}"), times.launch, created)
