"""What every recorder says when a call cannot be timed."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import pyopencl as cl

NO_PROFILING = (
    "the call used a queue without profiling. Pass the code cl_timer.queue, or create its queue "
    "with properties=cl.command_queue_properties.PROFILING_ENABLE"
)
OTHER_THREAD = (
    "another thread enqueued commands between two calls, so the call's own commands cannot be told "
    "from that thread's. Stop background work first, and let the call wait for its threads"
)


def other_device(name: str) -> str:
    return (
        f"the call ran commands on another device, {name.strip()}. "
        "Pass the code cl_timer.queue or cl_timer.device"
    )


def empty_launch(kernel: str, size: Sequence[int]) -> str:
    return (
        f"kernel {kernel} was launched with global size {tuple(size)}: an empty launch runs "
        "nothing, so its time would mean nothing. Check how the size is computed."
    )


def failed_command(name: str, status: int) -> str:
    codes: Any = cl.status_code
    return (
        f"the command {name} failed on the device ({codes.to_string(status, 'status %d')}), so it "
        "has no time. Check its arguments and memory accesses, and the events that it waits for."
    )
