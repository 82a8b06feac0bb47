"""The target's platform and device: their answers, and the memory that they refuse."""

from __future__ import annotations

from typing import Any

from pytest_clperf.capture.standin.refusals import RefusalError, Status
from pytest_clperf.capture.wire import words
from pytest_clperf.simulate.targets import Target, queries


def platform(target: Target, query: bytes) -> bytes:
    return _answer(queries.PLATFORM, target.platform, query)


def device(target: Target, query: bytes) -> bytes:
    return _answer(queries.DEVICE, target.device, query)


def _answer(
    known: dict[str, tuple[int, queries.QueryForm]], given: dict[str, Any], query: bytes
) -> bytes:
    for name, (number, form) in known.items():
        if (number,) == words(query) and name in given:
            return form.pack(given[name])
    raise RefusalError(Status.INVALID_VALUE)


def allocation(target: Target, numbers: bytes) -> bytes:
    """NVIDIA's driver makes such a buffer, which cannot be used."""
    (size,), limit = words(numbers), target.driver.largest_allocation
    if size > limit:
        nvidias, amds = Status.MEM_OBJECT_ALLOCATION_FAILURE, Status.INVALID_BUFFER_SIZE
        code = nvidias if target.is_nvidia else amds
        raise RefusalError(code, f"{target.name} allows a buffer {limit:,} bytes, not {size:,}")
    return b""


def shortage(target: Target, numbers: bytes) -> bytes:
    raise RefusalError(
        Status.MEM_OBJECT_ALLOCATION_FAILURE,
        f"{target.name} would allow a buffer of {words(numbers)[0]:,} bytes, but this machine's "
        "device does not. Give the test a smaller problem, or use a machine with more memory",
    )


def misaligned(target: Target, numbers: bytes) -> bytes:
    """NVIDIA's driver takes any origin."""
    if target.is_nvidia:
        return b""
    raise RefusalError(
        Status.MISALIGNED_SUB_BUFFER_OFFSET,
        f"on {target.name}, a sub-buffer must start at a multiple of "
        f"{target.device['mem_base_addr_align'] // 8} bytes, not at {words(numbers)[0]:,}",
    )
