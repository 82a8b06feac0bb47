"""The one view that sampling has of a device."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Protocol

from pytest_clperf.model.calls import Call, Capture


class Subject(Protocol):
    """A callable on a device."""

    capture: Capture
    """May change during a careful call, which finds out what the callable does."""

    def call(self, careful: bool = False) -> Call:
        """Call it once, and wait for its commands. A careful call is not fit to be a sample."""

    def counters(self) -> Mapping[str, float]:
        """The user's counters, as the last call left them."""
