"""What else differs between two measurements, to lead the reader from a verdict to its cause."""

from __future__ import annotations

from pytest_clperf.config.quantities import format_change, format_duration
from pytest_clperf.model.records import Judgement, Record

_TOO_GOOD = -0.9
_KERNELS_NAMED = 5


def causes(old: Record, new: Record, judgement: Judgement) -> tuple[str, ...]:
    found = _grown_kernels(old, new, judgement) if judgement.verdict == "slower" else []
    faster = judgement.verdict == "faster"
    if old.launches is not None and new.launches is not None:
        gone = ", ".join(name for name in old.kernels if name not in new.kernels)
        if new.launches < old.launches and (faster or gone):
            found.append(
                f"a launch has vanished{f' ({gone})' if gone else ''}: launches per call went "
                f"from {old.launches} to {new.launches}. If that is too good to be true, check "
                "that the call still does all its work"
            )
        elif new.launches != old.launches:
            found.append(f"launches per call went from {old.launches} to {new.launches}")
    if faster and not found and (judgement.change or 0) < _TOO_GOOD:
        found.append("this may be too good to be true: check that the call still does its work")
    surroundings = (
        ("the driver", old.device.driver, new.device.driver),
        ("pyopencl", old.software.get("pyopencl"), new.software.get("pyopencl")),
        ("the build options", "; ".join(old.build_options), "; ".join(new.build_options)),
        ("the capture mode", old.capture, new.capture),
    )
    found += (
        f"{what} changed from {before or 'none'} to {after or 'none'}"
        for what, before, after in surroundings
        if before != after
    )
    return tuple(found)


def _kernel_times(record: Record, metric: str | None, level: float | None) -> dict[str, float]:
    """Each kernel's part of the judged level. Its own time may be a disturbed process's."""
    scale = 1.0
    if metric in ("device_time", "kernel_time", "span") and level:
        scale = level / (record.metrics[metric].median or level)
    return {name: each.time * scale for name, each in record.kernels.items() if each.time}


def _grown_kernels(old: Record, new: Record, judgement: Judgement) -> list[str]:
    growth, earlier = [], _kernel_times(old, judgement.metric, judgement.old)
    for name, time in _kernel_times(new, judgement.metric, judgement.new).items():
        now = format_duration(time)
        if old.kernels and name not in old.kernels:
            growth.append((time, f"kernel {name} is new, and takes {now}"))
        elif (before := earlier.get(name)) and time > before:
            change = format_change(time / before - 1)
            line = f"kernel {name} grew from {format_duration(before)} to {now} ({change})"
            growth.append((time - before, line))
    total = sum(added for added, _ in growth)
    growth.sort(reverse=True)
    return [line for added, line in growth[:_KERNELS_NAMED] if added >= 0.1 * total]
