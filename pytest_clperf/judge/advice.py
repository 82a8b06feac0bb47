"""Advice that a measurement's own numbers support."""

from __future__ import annotations

from collections.abc import Iterator

from pytest_clperf.model.records import Record

_IN_EVERY_CALL = {
    "builds": "every call builds a program: build it once, outside the call",
    "kernels_created": "every call makes a kernel object, as `program.name` does: keep one",
    "allocations": "every call allocates device memory: keep the buffers, or use a memory pool",
}
_SHORT_LAUNCH = 10
"""Overhead past this many times an empty kernel's host time, per launch, is not the launches'."""


def advice_for(record: Record, untyped_scalars: int) -> Iterator[str]:
    if record.subject != "callable":
        return
    repeated = [n for n in _IN_EVERY_CALL if (record.count_range(n) or (0,))[0] > 0]
    is_timed = record.floor and "launch_overhead" in record.metrics
    if repeated:
        yield _IN_EVERY_CALL[repeated[0]]
    elif is_timed and record.launches and not record.target:
        device, overhead = (record.metrics[n].median for n in ("device_time", "launch_overhead"))
        launch = record.floor["host_time"]
        floor = record.floor.get("device_time", launch)
        if device < 1.5 * record.launches * floor:
            yield (
                "at the device's floor: an empty kernel takes about as long. Give it more work to "
                "see a change"
            )
        elif device < overhead < _SHORT_LAUNCH * record.launches * launch and (
            device < record.launches * launch
        ):
            yield (
                "launch-bound: launching takes longer than the work. Do more in each launch, or "
                "launch less often"
            )
    if untyped_scalars:
        yield (
            "untyped numpy scalars cost about 12 µs each, at every launch: declare them with "
            "kernel.set_scalar_arg_dtypes()"
        )
