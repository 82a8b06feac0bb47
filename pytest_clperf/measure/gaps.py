"""Waits that no recorded command explains: the pyopencl recorder's sign of native work."""

from __future__ import annotations

from bisect import bisect_right
from collections.abc import Sequence

from pytest_clperf.model.calls import TracedCall


def least_gap(calls: Sequence[TracedCall]) -> int:
    """The wait that every call had, in nanoseconds.

    Unseen work can run while the host is delayed inside a call, and then leaves no wait. So a
    call's lateness in returning counts as a wait.
    """
    took = [call.returned - call.begin for call in calls]
    usual = sorted(took)[len(took) // 4]
    return min(unexplained(c) + max(t - usual, 0) for c, t in zip(calls, took, strict=True))


def unexplained(call: TracedCall) -> int:
    """The longest that the host or a command waited with no recorded command running.

    The host's own pauses do not count, since a driver may hold commands back until the next
    enqueue or the final wait.
    """
    waited = call.done - call.returned
    if not call.commands:
        return waited
    queued = sorted(command.queued for command in call.commands)
    flushes = sorted([*queued, queued[0] + call.returned - call.begin])
    longest, free_since = 0, 0
    for command in sorted(call.commands, key=lambda command: command.start):
        flushed = flushes[max(bisect_right(flushes, command.start) - 1, 0)]
        wait = command.start - max(free_since, flushed)
        if command.kind == "transfer":  # drivers stage host memory, mostly before SUBMIT
            length = command.end - command.start
            wait -= length + min(max(command.submit - command.queued, 0), 10 * length)
        longest, free_since = max(longest, wait), max(free_since, command.end)
    return max(longest, waited - max(free_since - queued[-1], 0))
