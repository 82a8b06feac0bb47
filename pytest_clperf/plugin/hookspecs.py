"""Hooks for a `conftest.py`."""

from __future__ import annotations

from typing import TYPE_CHECKING

import pytest

if TYPE_CHECKING:
    import pyopencl as cl

    from pytest_clperf.measure.timing import Timing, Verdict


def pytest_clperf_modify_devices(config: pytest.Config, devices: list[cl.Device]) -> None:
    """Filter or reorder the selected devices, in place."""


@pytest.hookspec(firstresult=True)
def pytest_clperf_make_context(config: pytest.Config, device: cl.Device) -> cl.Context | None:
    """Supply the context for `device`, or return None to leave it to the plugin."""


def pytest_clperf_measured(item: pytest.Item, timing: Timing, verdict: Verdict | None) -> None:
    """Receive each measurement, after its test's body. `verdict` is None without a comparison."""
