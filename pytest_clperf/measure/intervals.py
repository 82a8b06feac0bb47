"""From one call's commands to its times. Everything here is in nanoseconds."""

from __future__ import annotations

from array import array
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field

from pytest_clperf.model.calls import Call, Command

# Two clocks are compared, and each has its own tick.
_WALL_SLACK, _WALL_FACTOR = 2_000, 1.001


@dataclass(slots=True)
class Tally:
    """The commands of one name."""

    count: int = 0
    untimed: int = 0
    time: int = 0
    to_submit: int = 0
    to_start: int = 0
    ordered: bool = True


@dataclass(slots=True)
class Totals:
    kernels: dict[str, Tally] = field(default_factory=dict)
    transfers: dict[str, Tally] = field(default_factory=dict)
    first: Command | None = None
    last_end: int = 0
    busy: int = 0
    """The time with at least one command running."""
    shared: int = 0
    """The time with at least two."""
    span: int = 0
    other_queues: bool = False
    fault: str | None = None
    """Why the timestamps cannot be true, if they cannot."""


def totals_of(call: Call, wanted: Callable[[Command], bool] | None = None) -> Totals:
    """One pass, since a program's commands are read from a file."""
    found, starts, ends = Totals(), array("q"), array("q")
    commands: Iterable[Command] = call.activity.commands
    for command in filter(wanted, commands) if wanted else commands:
        kind, name, queue, queued, submit, start, end, untimed = command
        found.first = found.first or command
        found.other_queues |= queue != 0
        if kind != "bracket":
            group = found.kernels if kind == "kernel" else found.transfers
            tally = group.get(name) or group.setdefault(name, Tally())
            tally.count += untimed or 1
            tally.untimed += untimed
            tally.time += end - start
            tally.to_submit += submit - queued
            tally.to_start += start - submit
            tally.ordered &= 0 < queued <= submit <= start
        if start <= 0:
            found.fault = "a command's START is 0"
        elif not start <= end < 2**63:
            found.fault = "a command's END is before its START"
        else:
            starts.append(start)
            ends.append(end)
    if starts:
        found.busy, found.shared, found.span = occupancy(starts, ends)
        found.last_end = max(ends)
        found.fault = found.fault or _fault(call, found)
    return found


def occupancy(starts: Sequence[int], ends: Sequence[int]) -> tuple[int, int, int]:
    """The time with at least one interval open, with at least two, and from first to last."""
    if len(starts) == 1:
        return ends[0] - starts[0], 0, ends[0] - starts[0]
    import numpy as np

    # How many are open at a moment does not depend on which end belongs to which start.
    opens, closes = np.sort(starts), np.sort(ends)
    span = int(closes[-1] - opens[0])
    idle = np.maximum(opens[1:] - closes[:-1], 0).sum()
    np.maximum(opens[2:], closes[:-2], out=opens[2:])
    return span - int(idle), int(np.maximum(closes[:-1] - opens[1:], 0).sum()), span


def _fault(call: Call, totals: Totals) -> str | None:
    if totals.busy == 0:
        return "START and END are equal: the call is shorter than a tick of the device's clock"
    wall = call.done - call.begin + call.lead
    if totals.span > wall * _WALL_FACTOR + _WALL_SLACK or totals.busy >= wall:
        return "the device reports more time than passed on the wall clock"
    return None
