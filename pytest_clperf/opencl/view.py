"""With a target, every device answers as the target does, except to the plugin's own code."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator

switches: list[Callable[[int], int]] = []
"""The recorder's, once it stands in. It sets this thread's view, and gives the one before."""


@contextlib.contextmanager
def real_device() -> Iterator[None]:
    """Also a decorator. Programs that are made inside it stay the real device's."""
    before = [(switch, switch(True)) for switch in switches]
    try:
        yield
    finally:
        for switch, was_real in before:
            switch(was_real)
