"""`clperf run`: a plugin that makes one program the run's only test. It is that test's file too."""

from __future__ import annotations

import json
import os
from typing import TYPE_CHECKING

import pytest

if TYPE_CHECKING:
    from pytest_clperf.measure.timer import Timer

# In a variable, so that `--cl-against` points its paths at the other checkout.
_GIVEN = json.loads(os.environ.get("CLPERF_RUN", "{}"))


def pytest_configure(config: pytest.Config) -> None:
    config.args = [__file__]


@pytest.hookimpl(tryfirst=True)
def pytest_sessionstart(session: pytest.Session) -> None:
    session.config.getini("python_functions")[:] = ["test_program"]


def pytest_itemcollected(item: pytest.Function) -> None:
    item.name = _GIVEN["name"] + item.name.removeprefix("test_program")


def test_program(cl_timer: Timer) -> None:
    cl_timer.run(_GIVEN["command"], **_GIVEN["options"])


vars(test_program)["clperf_id"] = _GIVEN.get("name")
