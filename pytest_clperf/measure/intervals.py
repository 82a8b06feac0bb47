"""From one call's timestamps to its times. Everything here is in nanoseconds."""

from __future__ import annotations

from bisect import bisect_right
from collections.abc import Sequence

from pytest_clperf.model.calls import Call, Command

# Two clocks are compared, and each has its own tick.
_WALL_SLACK, _WALL_FACTOR = 2_000, 1.001


def occupancy(commands: Sequence[Command]) -> tuple[int, int, int]:
    """The time with at least one command running, with at least two, and from first to last."""
    if len(commands) == 1:
        length = commands[0].end - commands[0].start
        return length, 0, length
    intervals = sorted((command.start, command.end) for command in commands)
    busy = shared = 0
    covered = doubled = intervals[0][0]
    for start, end in intervals:
        if (both := min(end, covered)) > max(start, doubled):
            shared += both - max(start, doubled)
            doubled = both
        if end > covered:
            busy += end - max(start, covered)
            covered = end
    return busy, shared, covered - intervals[0][0]


def fault(call: Call, busy: int, span: int) -> str | None:
    """Why the call's device timestamps cannot be true, if they cannot."""
    for command in call.commands:
        if command.start <= 0:
            return "a command's START is 0"
        if command.end < command.start:
            return "a command's END is before its START"
    if busy == 0:
        return "START and END are equal: the call is shorter than a tick of the device's clock"
    wall = call.done - call.begin + call.lead
    if span > wall * _WALL_FACTOR + _WALL_SLACK or busy >= wall:
        return "the device reports more time than passed on the wall clock"
    return None


Gap = tuple[int, int]
"""A call's unexplained wait, and how long the call took to return."""


def gap_of(call: Call) -> Gap:
    return unexplained(call), call.returned - call.begin


def least_gap(gaps: Sequence[Gap]) -> int:
    """The wait that every call had. Unseen work can run while the host is held up inside a call,
    and then leaves no wait, so a call's lateness in returning counts as one."""
    usual = sorted(returned for _, returned in gaps)[len(gaps) // 4]
    return min(wait + max(returned - usual, 0) for wait, returned in gaps)


def unexplained(call: Call) -> int:
    """The longest that the host or a command waited with no captured command running.

    Work that pyopencl never saw shows up as such a wait. The host's own pauses do not count,
    since a driver may hold commands back until the next enqueue or the final wait.
    """
    waited = call.done - call.returned
    if not call.commands:
        return waited
    queued = sorted(command.queued for command in call.commands)
    kicks = sorted([*queued, queued[0] + call.returned - call.begin])
    longest, free_since = 0, 0
    for command in sorted(call.commands, key=lambda command: command.start):
        kicked = kicks[max(bisect_right(kicks, command.start) - 1, 0)]
        wait = command.start - max(free_since, kicked)
        if command.kind == "transfer":  # drivers stage host memory, mostly before SUBMIT
            length = command.end - command.start
            wait -= length + min(max(command.submit - command.queued, 0), 10 * length)
        longest, free_since = max(longest, wait), max(free_since, command.end)
    return max(longest, waited - max(free_since - queued[-1], 0))
