"""Price all of a call but its kernels for a target: transfers, launches and waits."""

from __future__ import annotations

from collections.abc import Mapping

from pytest_clperf.model.records import CommandCosts
from pytest_clperf.simulate.hardware import Times

_NEEDED = ("launches", "transfers", "bytes_to_device", "bytes_from_device", "bytes_on_device")


def price_commands(
    counts: Mapping[str, int], transfers: Mapping[str, int], times: Times
) -> CommandCosts | None:
    """`transfers` has the number of commands of each name. None if a count is unknown."""
    if not counts.keys() >= {*_NEEDED, "waits"}:
        return None
    fills = sum(count for name, count in transfers.items() if "fill" in name)
    copies = sum(count for name, count in transfers.items() if "copy" in name or "cpy" in name)
    # The bytes of fills and copies are counted together, so they are shared out by command.
    filled = fills / (fills + copies) if fills else 0
    within = min(fills + copies, counts["transfers"])
    device = (
        (counts["transfers"] - within) * times.transfer
        + within * times.launch
        + counts["bytes_to_device"] / times.upload_rate
        + counts["bytes_from_device"] / times.download_rate
        + counts["bytes_on_device"] * (filled / times.fill_rate + (1 - filled) / times.copy_rate)
    )
    commands = counts["launches"] + counts["transfers"]
    overhead = commands * times.enqueue + max(counts["waits"], 1) * times.wait
    return CommandCosts(float(f"{device:.6g}"), float(f"{overhead:.6g}"), times.launch)
