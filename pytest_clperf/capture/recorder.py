"""The protocol that every way of seeing commands implements."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Protocol

from pytest_clperf.model.calls import Activity, Capture, KernelFacts, RecorderName


class Recorder(Protocol):
    """Sees the calls of one measurement. It is made for the timer's queue.

    Each call is `begin()`, the user's code, then `wait()`. The host's clock is read between those
    steps, so `wait` and whatever the recorder does inside the user's code count as host time.
    Commands outside a call are not recorded. One recorder is entered at a time, but one may be
    entered again after another has been.
    """

    @property
    def name(self) -> RecorderName: ...

    @property
    def capture(self) -> Capture: ...

    def __enter__(self) -> None: ...

    def __exit__(self, *exception: object) -> None:
        """Stop recording, also in the middle of a call. This never waits for the device."""

    def begin(self, inspect: bool = False) -> None:
        """An inspected call is no sample, so the recorder may take its time over it."""

    def is_done(self) -> bool:
        """End the call, flush its queues, and tell whether they are finished. It never blocks,
        and may be repeated before `wait`."""

    def wait(self) -> None:
        """End the call, and block until its queues and the timer's are finished."""

    def read(self) -> list[Activity]:
        """The calls that have been waited for since the last `read`, oldest first."""

    def kernels(self) -> Mapping[str, KernelFacts]:
        """By name, each kernel that has been launched. It may be slow the first time."""
