"""Read events, and say what a runtime's errors mean."""

from __future__ import annotations

import math
from functools import lru_cache
from typing import Any

import numpy as np
import pyopencl as cl
from pyopencl import _cl

from pytest_clperf.capture.intercept import Logged
from pytest_clperf.model.calls import Command
from pytest_clperf.model.errors import MeasurementError

_STATUS = cl.event_info.COMMAND_EXECUTION_STATUS
_QUEUED, _SUBMIT = cl.profiling_info.QUEUED, cl.profiling_info.SUBMIT
_START, _END = cl.profiling_info.START, cl.profiling_info.END
_NOT_WORK = (cl.command_type.MARKER, cl.command_type.BARRIER, cl.command_type.USER)
_fill = _cl._enqueue_fill_buffer
_ZERO = np.zeros(1, np.int32)

_REMEDIES = {
    "WORK_GROUP_SIZE": "The local size must divide the global size and fit the device.",
    "WORK_ITEM_SIZE": "The local size is larger than device.max_work_item_sizes allows.",
    "GLOBAL_WORK_SIZE": "The global size must be above zero in every dimension.",
    "ALLOCATION_FAILURE": "The device is out of memory: use smaller buffers.",
    "BUFFER_SIZE": "A buffer is empty or too large for the device's memory.",
    "OUT_OF_HOST_MEMORY": "The host is out of memory: use smaller buffers.",
    "OUT_OF_RESOURCES": "The device ran out of resources, or a kernel faulted and lost it.",
    "DEVICE_NOT_AVAILABLE": "The device was lost: check its driver's log.",
    "INVALID_COMMAND_QUEUE": "The device may have been lost to a fault in an earlier kernel.",
}


def explain(error: Exception) -> str:
    message = str(error).strip()
    remedy = next((text for code, text in _REMEDIES.items() if code in message), "")
    return f"OpenCL refused the call: {message}. {remedy}".strip()


class KernelNames(dict[cl.Kernel, str]):
    """Asking the driver for a name takes longer than a launch does."""

    def __missing__(self, kernel: cl.Kernel) -> str:
        if len(self) > 256:  # a callable may make a new kernel object for every call
            self.clear()
        name = self[kernel] = kernel.function_name
        return name


def read(logged: Logged, queue: int, names: KernelNames, timed: bool) -> Command:
    """A finished command. Raises `MeasurementError` if it failed or had nothing to do."""
    event, what, size = logged
    name = what if size is None else names[what]
    if size is not None and 0 in size:
        raise MeasurementError(
            f"kernel {name} was launched with global size {tuple(size)}: an empty launch runs "
            "nothing, so its time would mean nothing. Check how the size is computed."
        )
    if (status := event.get_info(_STATUS)) < 0:
        codes: Any = cl.status_code
        code = codes.to_string(status, "status %d")
        raise MeasurementError(
            f"the command {name} failed on the device ({code}), so it has no time. Check its "
            "arguments and memory accesses, and the events that it waits for."
        )
    kind: Any = "transfer" if size is None else "kernel"
    if not timed:
        return Command(kind, name, queue, 0, 0, 0, 0)
    at = event.get_profiling_info
    try:
        return Command(kind, name, queue, at(_QUEUED), at(_SUBMIT), at(_START), at(_END))
    except cl.Error:  # the checks on each sample turn this into a reason
        return Command(kind, name, queue, 0, 0, 0, 0)


def stamp(queue: cl.CommandQueue, opening: bool) -> cl.Event:
    """One end of a bracket. It is a tiny fill, since some drivers stamp markers wrongly."""
    unordered = queue.properties & cl.command_queue_properties.OUT_OF_ORDER_EXEC_MODE_ENABLE
    if unordered and not opening:
        cl.enqueue_barrier(queue)
    if can_fill(queue.device):
        event = _fill(queue, _scratch(queue.context), _ZERO, 0, _ZERO.nbytes, None)
    else:
        event = cl.enqueue_marker(queue)
    if unordered and opening:
        cl.enqueue_barrier(queue)
    queue.flush()
    return event


@lru_cache(maxsize=8)
def can_fill(device: cl.Device) -> bool:
    """OpenCL 1.1 has no fill, and asking for one may crash the loader."""
    versions = device.version, device.platform.version
    return not any(version.startswith(("OpenCL 1.0", "OpenCL 1.1")) for version in versions)


@lru_cache(maxsize=8)
def _scratch(context: cl.Context) -> cl.Buffer:
    return cl.Buffer(context, cl.mem_flags.READ_WRITE, 64)


def between(opening: Any, closing: Any) -> tuple[int, int]:
    return opening.get_profiling_info(_END), closing.get_profiling_info(_START)


def foreign_queue(result: object, log: list[Logged], before: cl.Event) -> list[cl.CommandQueue]:
    """The queue of a returned event that this call enqueued without pyopencl seeing it."""
    if not isinstance(result, cl.Event) or result.command_type in _NOT_WORK:
        return []
    if any(event == result for event, _, _ in log):
        return []
    try:
        finished = result.command_execution_status == cl.command_execution_status.COMPLETE
        if finished and result.profile.end <= before.profile.end:
            return []  # an event from before the call
    except cl.Error:
        pass
    return [result.command_queue]


def as_count(name: str, value: Any) -> float:
    """A counter's reading: a number, or an array that holds one."""
    try:
        count = float(np.asarray(value).item()) if not isinstance(value, str) else math.nan
    except (TypeError, ValueError):
        count = math.nan
    if not math.isfinite(count):
        raise MeasurementError(
            f"the counter {name!r} gave {repr(value)[:60]}: it must return one finite number."
        )
    return count
