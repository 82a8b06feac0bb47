"""The environment that pytest was started with, which fresh processes get.

What a conftest.py sets is part of this side's code. The other side's conftest.py sets its own.
"""

from __future__ import annotations

import os
from collections.abc import Generator

import pytest

_AT_START = pytest.StashKey[dict[str, str]]()


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_load_initial_conftests(early_config: pytest.Config) -> Generator[None]:
    early_config.stash[_AT_START] = dict(os.environ)
    return (yield)


def at_start(config: pytest.Config) -> dict[str, str]:
    """Where a conftest.py loads this plugin, the environment of now."""
    return config.stash.get(_AT_START, dict(os.environ))
