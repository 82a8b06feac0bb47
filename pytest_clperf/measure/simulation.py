"""Keep the launches of one call, and hand them to the simulator."""

from __future__ import annotations

import contextlib
import weakref
from collections.abc import Sequence
from pathlib import Path

from pytest_clperf.model.launches import Launch, LostLaunch
from pytest_clperf.model.simulated import Simulated
from pytest_clperf.opencl.children import scratch_folder

LONGEST = 1800.0
"""The seconds that one measurement's simulation may take. The simulator's own limits come first."""


class Kept:
    """One call's launches, and the folder that holds their data for as long as this lives."""

    def __init__(self) -> None:
        self._stack = contextlib.ExitStack()
        self.folder = self._stack.enter_context(scratch_folder())
        weakref.finalize(self, self._stack.close)
        self.launches: Sequence[Launch | LostLaunch] = ()

    def simulate(self, target: str | None, device: str, root: Path) -> dict[str, Simulated | str]:
        """By kernel, its numbers or why it has none. Without a target, it is for the device."""
        from pytest_clperf.simulate import gpu_of_device, simulate

        like_device = gpu_of_device(device)
        with self._stack:
            return simulate(self.launches, target or getattr(like_device, "name", "nvidia"), root)
