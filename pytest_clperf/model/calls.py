"""What one call of the timed function did, as raw timestamps in nanoseconds."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Literal, NamedTuple

Capture = Literal["events", "bracket", "host"]


class Command(NamedTuple):
    """One OpenCL command, on the device's clock, whose origin is not the host's.

    A `bracket` stands for all that ran on one queue between two stamps. Only its `start` and
    `end` mean anything.
    """

    kind: Literal["kernel", "transfer", "bracket"]
    name: str
    queue: int
    """Queues are numbered from 0 within one call; 0 is the timer's own."""
    queued: int
    submit: int
    start: int
    end: int


class Call(NamedTuple):
    """One call, on the host's monotonic clock."""

    begin: int
    returned: int
    done: int
    cpu: int
    """CPU time that the process used from `begin` to `done`."""
    commands: Sequence[Command]
    """In the order of enqueueing. Their timestamps are 0 where capture is `host`."""
    lead: int = 0
    """How long before `begin` a bracket was opened."""
