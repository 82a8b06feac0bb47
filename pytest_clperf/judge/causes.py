"""Split a slowdown into kernels, transfers and host time, and say what changed in each."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import NamedTuple

from pytest_clperf.judge import comparable, exact
from pytest_clperf.judge.saved import run_level
from pytest_clperf.model.calls import KernelFacts
from pytest_clperf.model.metrics import COMMANDS, HOST_WORK, KERNEL_PREFIX, TOTAL, TRANSFERS
from pytest_clperf.model.records import Judgement, KernelSummary, Record
from pytest_clperf.model.units import format_duration, format_metric, some_of

_TOO_GOOD = -0.9
_MOST_PARTS, _LEAST_SHARE = 6, 0.03
_MOST_VERSIONS = 3
_MUCH_LONGER = 2.0
_SEVERALFOLD, _NOTICEABLE_BUILD = 3.0, 0.5
_TRANSFERS, _HOST, _DEVICE = ("transfers", False), ("host", False), ("device", False)
_REST = ("all others", False)
_COUNTS_OF = {
    _TRANSFERS: {
        "transfers": "transfers",
        "bytes_to_device": "to the device",
        "bytes_from_device": "from the device",
        "bytes_on_device": "on the device",
    },
    _HOST: {
        "builds": "program builds",
        "kernels_created": "kernel objects made",
        "allocations": "allocations",
        "allocated_bytes": "allocated",
        "waits": "waits",
        "markers": "markers and barriers",
        "unreleased_bytes": "made and not released",
        "launches": "launches",
    },
}
TRANSFER_COUNTS = _COUNTS_OF[_TRANSFERS].keys()

Key = tuple[str, bool]
"""A part's name, and whether it is a kernel, which may be called `host` too."""


class _Part(NamedTuple):
    name: str
    growth: float
    changes: list[str]


def causes(old: Record, new: Record, judgement: Judgement) -> tuple[str, ...]:
    changes = _changes(old, new)
    lines: list[str] = []
    if judgement.verdict == "slower":
        growth = _growth(old, new, judgement)
        details = {key: changes.pop(key, []) or [_unchanged(key, old, new)] for key in growth}
        lines += _table([_Part(key[0], growth[key], details[key]) for key in growth])
    lines += _listed(changes)
    return (*lines, *_remarks(old, new, judgement), *_surroundings(old, new))


def differences(old: Record, new: Record) -> tuple[str, ...]:
    """What changed in the kernels and the counts."""
    return tuple(_listed(_changes(old, new)))


def has_changed(old: Record, new: Record, name: str) -> bool:
    """Whether a kernel that both launch has other code, build options or sizes."""
    before, after = old.kernels[name], new.kernels[name]
    same_driver = old.device.driver == new.device.driver
    return any(_kernel_changes(replace(before, launches=after.launches), after, same_driver))


def _listed(changes: Mapping[Key, list[str]]) -> Iterator[str]:
    return (f"{name}: {line}" for (name, _), lines in changes.items() for line in lines)


def _table(parts: list[_Part]) -> Iterator[str]:
    width = max((len(part.name) for part in parts), default=0)
    for part in parts:
        time = ("+" if part.growth >= 0 else "") + format_duration(part.growth)
        yield f"{part.name:<{width}}  {time:>9}  {part.changes[0]}".rstrip()
        yield from (f"{'':<{width + 13}}{line}" for line in part.changes[1:])


def _growth(old: Record, new: Record, judgement: Judgement) -> dict[Key, float]:
    """What each part adds to the judged time, largest first. Small parts are taken together."""
    metric = judgement.metric or ""
    growth = (judgement.new or 0) - (judgement.old or 0)
    if metric.startswith(KERNEL_PREFIX):
        return {(metric.removeprefix(KERNEL_PREFIX), True): growth}
    if metric in ("transfer_time", TRANSFERS):
        return {_TRANSFERS: growth}
    if metric in (COMMANDS, TOTAL) and old.command_costs and new.command_costs:
        before, after = old.command_costs, new.command_costs
        parts = {_TRANSFERS: after.transfers - before.transfers}
        parts[_HOST] = after.overhead - before.overhead if metric == TOTAL else 0
        return {key: part for key, part in parts.items() if part >= _LEAST_SHARE * growth}
    if metric == HOST_WORK:
        return {_HOST: growth}
    both_timed = all("device_time" in side.metrics for side in (old, new))
    if metric not in ("device_time", "kernel_time", "host_time") or not both_timed:
        return {}
    was, now = _parts(old, metric, judgement.old or 0), _parts(new, metric, judgement.new or 0)
    parts = {key: now.get(key, 0) - was.get(key, 0) for key in now | was}
    least = _LEAST_SHARE * growth
    large = sorted((k for k in parts if abs(parts[k]) >= least), key=lambda k: -abs(parts[k]))
    shown = {key: parts[key] for key in sorted(large[:_MOST_PARTS], key=lambda k: -parts[k])}
    rest = growth - sum(shown.values())
    return shown | {_REST: rest} if abs(rest) >= least else shown


def _parts(record: Record, metric: str, level: float) -> dict[Key, float]:
    """Times that add up to `level`. One process's medians give only the shares."""
    device = level
    if metric == "host_time":
        share = (_level(record, "device_time") or 0) / (_level(record, "host_time") or level)
        device = level * min(share, 1)
    weights = {(name, True): k.time for name, k in record.kernels.items() if k.time}
    if metric != "kernel_time" and "transfer_time" in record.metrics:
        weights[_TRANSFERS] = record.metrics["transfer_time"].median
    whole = sum(weights.values())
    parts = {key: device * weight / whole for key, weight in weights.items()}
    return (parts or {_DEVICE: device}) | {_HOST: level - device}


def _level(record: Record, metric: str) -> float | None:
    levels = [process.quiet(metric) for process in record.processes]
    return run_level(positive) if (positive := [level for level in levels if level > 0]) else None


def _changes(old: Record, new: Record) -> dict[Key, list[str]]:
    """For each part in which something countable changed, what did: a line for each count."""
    found: dict[Key, list[str]] = {}
    if old.launches is not None and new.launches is not None:
        for name in new.kernels | old.kernels:
            both = old.kernels.get(name), new.kernels.get(name)
            changes = "; ".join(_kernel_changes(*both, old.device.driver == new.device.driver))
            found[name, True] = [changes] if changes else []
    changed = exact.changed_counts(old, new)
    for key, labels in _COUNTS_OF.items():
        found[key] = [
            f"{' → '.join(exact.describe(name, side) for side in changed[name])} {label}"
            for name, label in labels.items()
            if name in changed
        ]
    if found[_TRANSFERS] and (kinds := _transfer_kinds(old, new)):
        found[_TRANSFERS][0] += f" ({kinds})"
    return {key: lines for key, lines in found.items() if lines}


def _transfer_kinds(old: Record, new: Record) -> str:
    counts = {name: (old.transfers.get(name, 0), n) for name, n in new.transfers.items()}
    grown = (f"{name} {a} → {b}" for name, (a, b) in counts.items() if b > a)
    return ", ".join(grown) or ", ".join(new.transfers)


def _unchanged(key: Key, old: Record, new: Record) -> str:
    """What can be said of a part that grew, though nothing countable changed in it."""
    name, is_kernel = key
    if is_kernel:
        both = [side.kernels[name] for side in (old, new) if name in side.kernels]
        known = len(both) == 2 and bool(comparable.same_code(*both))
        digests = {old.work_digest, new.work_digest}
        other_input = None not in digests and len(digests) == 2 and not _changes(old, new)
        if known and None not in (given := {summary.arguments for summary in both}):
            other_input |= len(given) == 2
        # A driver maps a buffer's pages when a kernel first uses them, within that kernel's time.
        before, after = (side.counts.get("allocations", 0) for side in (old, new))
        allocates = "allocations" in exact.changed_counts(old, new) and after > before
        return known * (
            "same code and geometry"
            + "; other arguments or data" * other_input
            + f"; {before} → {after} allocations, and new memory is slow at first use" * allocates
        )
    if old.counts.keys() != new.counts.keys() or not new.counts or key not in _COUNTS_OF:
        return ""
    return "same counts: look at the host's own code" if key == _HOST else "same number and size"


def _kernel_changes(
    old: KernelSummary | None, new: KernelSummary | None, same_driver: bool
) -> Iterator[str]:
    if old is None or new is None:
        yield "a new kernel" if new else "no longer launched"
        return
    if old.launches != new.launches:
        yield f"{old.launches} → {new.launches} launches"
    before, after = (side.namesakes or (side,) for side in (old, new))
    if len(before) != len(after):
        yield f"{len(before)} → {len(after)} kernels of this name"
    for place, pair in enumerate(zip(before, after, strict=False), 1):
        which = f"kernel {place} of this name: " if len(after) > 1 else ""
        # Another driver compiles any source to other code.
        facts = pair if same_driver else (replace(kernel, code=None) for kernel in pair)
        yield from (which + change for change in _changed_facts(*facts))


def _changed_facts(old: KernelFacts, new: KernelFacts) -> Iterator[str]:
    if old.code and new.code and old.code != new.code:
        yield "code changed"
    elif old.source and new.source and comparable.same_code(old, new) is None:
        yield "its program's source changed"
    if (
        None not in (old.build_options, new.build_options)
        and old.build_options != new.build_options
    ):
        yield f"build options {old.build_options or 'none'} → {new.build_options or 'none'}"
    for name in ("registers", "private_memory", "local_memory"):
        before, after = getattr(old, name), getattr(new, name)
        if None not in (before, after) and before != after:
            figures = " → ".join(format_metric(name, kernel) for kernel in (before, after))
            spills = name == "private_memory" and after > before
            yield f"{name.replace('_', ' ')} {figures}" + " (it spills out of registers)" * spills
    for name in ("global_size", "local_size") if old.global_size and new.global_size else ():
        before, after = ("×".join(map(str, getattr(k, name) or ["default"])) for k in (old, new))
        if before != after:
            yield f"{name.replace('_', ' ')} {before} → {after}"


def _remarks(old: Record, new: Record, judgement: Judgement) -> Iterator[str]:
    fewer = None not in (old.launches, new.launches) and (new.launches or 0) < (old.launches or 0)
    if judgement.verdict == "faster" and (fewer or (judgement.change or 0) < _TOO_GOOD):
        yield "this may be too good to be true: check that the call still does all its work"
    before, after = _level(old, "host_time"), _level(new, "host_time")
    if judgement.metric != "host_time" and not (new.first_run or new.target) and before and after:
        on_device = (_level(new, "device_time") or 0) - (_level(old, "device_time") or 0)
        if after - on_device > _MUCH_LONGER * before:
            yield f"host_time is much longer: {format_duration(before)} → {format_duration(after)}"
    if new.subject == "test" and old.source != new.source:
        why = (
            "the test was edited"
            if old.source
            else "the baseline cannot tell if the test was edited"
        )
        yield f"host_time cannot fail it: {why}"
    before, after = old.build_time, new.build_time
    # With the same source, only the driver's cache can differ.
    is_same = old.build_digest is not None and old.build_digest == new.build_digest
    if before and after and not is_same and after > max(_SEVERALFOLD * before, _NOTICEABLE_BUILD):
        yield (
            f"build_time went from {format_duration(before)} to {format_duration(after)}. It is "
            "not gated, since the driver may have served the earlier build from its cache"
        )


def changed_versions(old: Record, new: Record) -> dict[str, tuple[str, str]]:
    """Of the driver, and of the libraries that both have."""
    before, after = ({"the driver": side.device.driver, **side.software} for side in (old, new))
    return {n: (before[n], v) for n, v in after.items() if before.get(n, v) != v}


def _surroundings(old: Record, new: Record) -> Iterator[str]:
    if old.test != new.test:
        yield f"compared with {old.test}, which it seems to have been"
    versions = [(name, *both) for name, both in changed_versions(old, new).items()]
    for what, before, after in (
        *versions[:_MOST_VERSIONS],
        ("the build options", "; ".join(old.build_options), "; ".join(new.build_options)),
        ("the capture mode", old.capture, new.capture),
        ("the recorder", old.recorder, new.recorder),
    ):
        if before != after:
            yield f"{what} changed from {before or 'none'} to {after or 'none'}"
    if rest := [f"{name} {a} → {b}" for name, a, b in versions[_MOST_VERSIONS:]]:
        yield f"other versions changed too: {some_of(rest, 30)}"
