"""The fixtures."""

from __future__ import annotations

import unittest
from typing import TYPE_CHECKING

import pytest

from pytest_clperf.plugin.entry import ENTRY

if TYPE_CHECKING:
    import pyopencl as cl

    from pytest_clperf.measure.timer import Timer


# This is the one that is parametrized, so that a project's own `cl_device` is left alone.
@pytest.fixture(scope="session")
def _clperf_slug(request: pytest.FixtureRequest) -> str:
    if (slug := request.config.stash[ENTRY].hooks.current_slug) is None:
        pytest.fail(
            "pytest-clperf's fixtures run a test once per device, which has to be known at "
            "collection: name the fixture among the test's arguments, or in `usefixtures`.",
            pytrace=False,
        )
    return slug


@pytest.fixture(scope="session")
def cl_device(pytestconfig: pytest.Config, _clperf_slug: str) -> cl.Device:
    """Each OpenCL device that --cl-device selects, in turn."""
    return pytestconfig.stash[ENTRY].hooks.devices.devices[_clperf_slug]


@pytest.fixture(scope="session")
def cl_context(pytestconfig: pytest.Config, cl_device: cl.Device) -> cl.Context:
    """The context of cl_device, for the whole run."""
    return pytestconfig.stash[ENTRY].hooks.devices.context(cl_device)


@pytest.fixture(scope="session")
def cl_queue(
    pytestconfig: pytest.Config, cl_device: cl.Device, cl_context: cl.Context
) -> cl.CommandQueue:
    """An in-order profiling queue on cl_device, for the whole run."""
    return pytestconfig.stash[ENTRY].hooks.devices.queue(cl_context, cl_device)


@pytest.fixture
def cl_timer(
    request: pytest.FixtureRequest,
    _clperf_slug: str,
    cl_device: cl.Device,
    cl_context: cl.Context,
    cl_queue: cl.CommandQueue,
) -> Timer:
    """Times OpenCL work: cl_timer(kernel, cl_timer.queue, global_size, local_size, *args)."""
    measuring = request.config.stash[ENTRY].hooks.measuring
    from pytest_clperf.plugin.state import STATE

    timer = measuring.make_timer(request.node.stash[STATE], cl_device, cl_context, cl_queue)
    if isinstance(request.instance, unittest.TestCase):  # whose methods take no fixtures
        vars(request.instance)["cl_timer"] = timer
    return timer
