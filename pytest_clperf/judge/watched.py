"""Which numbers `max_regression` names, and whether a measurement has them."""

from __future__ import annotations

from collections.abc import Iterator
from fnmatch import fnmatchcase

from pytest_clperf.judge import comparable
from pytest_clperf.model.metrics import (
    ALL_COUNTS,
    COUNTS,
    HEADLINE,
    HOST_WORK,
    KERNEL_PREFIX,
    SIMULATED_PREFIX,
)
from pytest_clperf.model.records import Check, Record
from pytest_clperf.model.units import some_of

_LONGER = 1.1


def named(old: Record, new: Record) -> dict[str, float]:
    """The limit on each metric that is named. A name that is given outright beats a group's."""
    limits: dict[str, float] = {}
    given = new.max_regression
    for name in sorted(given.keys() - {HEADLINE}, key=lambda n: (not _is_group(n), -given[n], n)):
        limits |= dict.fromkeys(_expanded(name, old, new), given[name])
    return limits


def _is_group(name: str) -> bool:
    return name == ALL_COUNTS or bool(set(name) & set("*?["))


def _expanded(name: str, old: Record, new: Record) -> list[str]:
    if name == ALL_COUNTS:
        both = (n for n in COUNTS if n in old.counts and n in new.counts)
        return [n for n in both if not comparable.obstacle(old, new, n)]
    if name.startswith(KERNEL_PREFIX):
        pattern = name.removeprefix(KERNEL_PREFIX)
        return [KERNEL_PREFIX + k for k in new.kernels if fnmatchcase(k, pattern)] or [name]
    if name == "device_time" and name in new.metrics and not comparable.same_clock(old, new):
        return [name if new.target else "host_time"]  # every way of measuring has that
    return [name]


def has(record: Record, metric: str) -> bool:
    if metric.startswith(KERNEL_PREFIX):
        pattern = metric.removeprefix(KERNEL_PREFIX)
        return any(fnmatchcase(name, pattern) and k.time for name, k in record.kernels.items())
    if metric.startswith(SIMULATED_PREFIX):
        return bool(record.target) and not record.absent.keys() & {metric, "simulated"}
    if metric == ALL_COUNTS:
        return bool(record.counts)
    return metric in {*record.metrics, *record.counters, *record.counts, HEADLINE}


def why_not_simulated(record: Record, metric: str) -> str:
    if not record.target:
        return "that takes --cl-target"
    return record.absent.get("simulated") or record.absent.get(metric, "no kernel is launched")


def unmeasured(record: Record) -> list[Check]:
    """A failing check for each metric that `max_regression` names and the record lacks."""

    def why(name: str) -> str:
        if name.startswith(SIMULATED_PREFIX):
            return why_not_simulated(record, name)
        if name.startswith(KERNEL_PREFIX) and "kernel_time" in record.metrics:
            return f"no kernel matches. The call launches {some_of(list(record.kernels), 12)}"
        name = "kernel_time" if name.startswith(KERNEL_PREFIX) else name
        return record.absent.get("launches" if name == ALL_COUNTS else name, "it was not measured")

    return [
        Check("max_regression", "unmeasured", f"max_regression on {n} cannot be checked: {why(n)}")
        for n in record.max_regression
        if not has(record, n)
    ]


def is_timed_loop(old: Record, new: Record) -> bool:
    """Whether the number of launches is left to chance or to the clock. More launches that also
    take longer are more work."""
    before, after = (side.count_range("launches") for side in (old, new))
    if not (before and after) or (before[0] == before[2] and after[0] == after[2]):
        return False
    times = [side.metrics["host_time"].median for side in (old, new)]
    return after[0] <= before[2] or times[1] < _LONGER * times[0]


def why_only_simulated(old: Record, new: Record) -> str | None:
    """Why, with a target, the host's own work cannot be compared."""
    if "kernels" in new.settings:
        return "kernels= leaves it out"
    fewer, more = sorted(side.launches or 0 for side in (old, new))
    if is_timed_loop(old, new) and more > _LONGER * fewer:
        return "it grows with the number of launches, which varies"
    lacking = (side for side in (new, old) if HOST_WORK not in side.metrics)
    absent = (side.absent.get(HOST_WORK, "the baseline lacks that number") for side in lacking)
    return comparable.obstacle(old, new, HOST_WORK) or next(absent, None)


def not_compared(old: Record, new: Record) -> Iterator[str]:
    """What was asked for, and was left out or replaced."""
    given, limits = new.max_regression, named(old, new)
    if left := [name for name in COUNTS if ALL_COUNTS in given and name not in limits]:
        why = new.absent.get(left[0]) or comparable.obstacle(old, new, left[0])
        yield f"{', '.join(left)} not compared: {why or 'the baseline has no such count'}"
    is_whole = new.target and HEADLINE in given and "kernels" not in new.settings
    if is_whole and (why := why_only_simulated(old, new)):
        yield f"the host's own work was not compared: {why}"
    if is_whole and not (old.command_costs and new.command_costs):
        yield "transfers, launches and waits were not compared: one side has no counts of them"
    on_device = "device_time" in (old.headline, new.headline)
    if given.keys() & {HEADLINE, "device_time"} and on_device and not new.target:
        if not comparable.same_clock(old, new):
            why = comparable.obstacle(old, new, "device_time") or "only one side has it"
            yield f"host_time was compared in place of device_time: {why}"
        elif old.primed != new.primed:
            side = "the baseline" if old.primed else "this run"
            yield f"{side} alone was primed, so each command may differ by an empty kernel's time"
