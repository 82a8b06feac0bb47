"""Whether two measurements may be compared. This is decided here alone."""

from __future__ import annotations

from dataclasses import astuple

from pytest_clperf.judge import exact
from pytest_clperf.model.calls import KernelFacts
from pytest_clperf.model.metrics import METRICS
from pytest_clperf.model.records import Record


def obstacle(old: Record, new: Record, metric: str | None = None) -> str | None:
    """Why `metric` cannot be compared between the two; without one, why nothing can."""
    if old.device.key != new.device.key and (metric or not new.target):
        return f"the baseline is from another device, {old.device.name} ({old.device.platform})"
    if new.name is None and old.unnamed != new.unnamed:
        return (
            f"the test made {old.unnamed} unnamed measurements and now makes {new.unnamed}: "
            "give each a name="
        )
    if old.subject != new.subject:
        return f"the baseline timed a {old.subject}, and this run a {new.subject}"
    if old.cache != new.cache:
        return f"the baseline was measured with a {old.cache} cache, and this with a {new.cache}"
    before, after = (side.settings.get("kernels", "every kernel") for side in (old, new))
    if before != after:
        return f"the baseline timed {before}, and this run {after}"
    for name in new.params:
        if name in old.params and _differs(old, new, name):
            was, now = old.params[name], new.params[name]
            how = f"was {was} and is now {now}" if was != now else "has another value"
            return f"the parameter {name} {how}, under the same test id"
    if new.target and not old.target:
        return "the baseline's kernels were not simulated: save one with --cl-target"
    if metric is None or (metric in METRICS and METRICS[metric].source == "host"):
        return None
    if old.recorder != new.recorder and (old.launches != new.launches or metric in new.counts):
        return f"the baseline used the {old.recorder} recorder, and this run the {new.recorder} one"
    if metric in new.counters or metric in new.counts:
        return None
    if old.capture != new.capture:
        return f"the baseline's capture mode was {old.capture}, and this run's is {new.capture}"
    return None


def _differs(old: Record, new: Record, name: str) -> bool:
    if old.param_digests and new.param_digests:
        return old.param_digests.get(name) != new.param_digests.get(name)
    values = {side.params[name] for side in (old, new)}  # text may hold an address or a path
    return len(values) == 2 and not any(isinstance(value, str) for value in values)


def same_clock(old: Record, new: Record) -> bool:
    """Whether both have a `device_time`, and it means the same."""
    both = old.headline == new.headline == "device_time"
    return both and not obstacle(old, new, "device_time")


def same_code(old: KernelFacts, new: KernelFacts) -> bool | None:
    """None if unknown. Sources that differ may still compile to the same code."""
    if old.code and new.code:
        return old.code == new.code
    return True if old.source and old.source == new.source else None


def same_kernels(old: Record, new: Record) -> bool | None:
    """Whether both ran the same code, as often and with the same geometry. None if unknown."""
    if old.launches != new.launches:
        return False
    if new.launches is None:
        return None
    pairs = [(old.kernels.get(name), new.kernels.get(name)) for name in old.kernels | new.kernels]
    codes = [a is not None and b is not None and same_code(a, b) for a, b in pairs]
    if None in codes:
        return None
    before, after = (
        {name: (k.launches, k.global_size, k.local_size) for name, k in r.kernels.items()}
        for r in (old, new)
    )
    return all(codes) and before == after


def same_commands(old: Record, new: Record) -> bool:
    """Whether one driver got the same kernels, arguments and counts. The data may differ."""
    before, after = ({name: k.arguments for name, k in r.kernels.items()} for r in (old, new))
    same = before == after and None not in after.values() and old.transfers == new.transfers
    same = same and old.device.driver == new.device.driver and not exact.changed_counts(old, new)
    return same and bool(same_kernels(old, new))


def same_work(old: Record, new: Record) -> bool:
    """Whether the digests prove that both gave one driver identical work."""
    same_driver = old.device.driver == new.device.driver
    return same_driver and new.work_digest is not None and old.work_digest == new.work_digest


def same_launches(old: Record, new: Record) -> bool:
    """Whether simulating the two could only give equal numbers."""
    is_known = new.launch_order is not None and all(
        all(astuple(digests)) for digests in new.launch_digests.values()
    )
    before, after = ((r.launch_digests, r.launch_order, r.command_costs) for r in (old, new))
    return is_known and before == after and new.kernels.keys() <= new.launch_digests.keys()
