"""The pytest plugin. Every run loads this module, so it and its imports stay small.

PYTEST_DONT_REWRITE
"""

from __future__ import annotations

from typing import TYPE_CHECKING

import pytest

from pytest_clperf.plugin import hookspecs, plain_imports
from pytest_clperf.plugin.entry import ENTRY, EntryHooks
from pytest_clperf.plugin.fixtures import (
    _clperf_slug,
    cl_context,
    cl_device,
    cl_queue,
    cl_timer,
)
from pytest_clperf.plugin.startup import pytest_addoption, pytest_load_initial_conftests

if TYPE_CHECKING:
    from pytest_clperf.workers.serving import Parent
    from pytest_clperf.workers.suites import PytestSuite

__all__ = [
    "_clperf_slug",
    "cl_context",
    "cl_device",
    "cl_queue",
    "cl_timer",
    "pytest_addoption",
    "pytest_load_initial_conftests",
]


def run_as_worker(suite: PytestSuite, parent: Parent, scratch: str) -> None:
    """The entry point of a fresh process."""
    from pytest_clperf.plugin import worker

    worker.main(suite, parent, scratch)


def pytest_addhooks(pluginmanager: pytest.PytestPluginManager) -> None:
    pluginmanager.add_hookspecs(hookspecs)


def pytest_configure(config: pytest.Config) -> None:
    config.add_cleanup(plain_imports.install())
    config.addinivalue_line(
        "markers",
        "clperf(**limits): limits and options for cl_timer's measurements, such as "
        "max_device_time='2ms', max_regression='5%', stat='p95', device='gpu'.",
    )
    config.stash[ENTRY] = EntryHooks(config, run_as_worker)
    config.pluginmanager.register(config.stash[ENTRY], "clperf-entry")
