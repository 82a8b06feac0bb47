"""What a runtime's errors mean, and what to do about them."""

from __future__ import annotations

from collections.abc import Callable

refusals: list[Callable[[int], bytes | None]] = []
"""The recorder's, once it stands in: why the target last gave an error code."""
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
    code = getattr(error, "code", None)
    for why in filter(None, (refusal(code) for refusal in refusals if isinstance(code, int))):
        return f"OpenCL refused the call: {message}: {why.decode(errors='replace')}."
    remedy = next((text for code, text in _REMEDIES.items() if code in message), "")
    return f"OpenCL refused the call: {message}. {remedy}".strip()
