"""Make the devices of this process, and of the programs that it records, stand in for a target."""

from __future__ import annotations

import ctypes
import os
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import pyopencl as cl

from pytest_clperf.capture.native import library
from pytest_clperf.capture.standin import starting
from pytest_clperf.capture.standin.workload import seconds_of_work
from pytest_clperf.opencl import errors, view, watchdog

_LONGEST, _PAUSE = 1800.0, 5.0
"""The most seconds that a timeout leaves out, and a pause after which they count afresh."""
_folder: Path | None = None
"""The server's, while devices stand in."""


def stand_in(target: object, devices: Sequence[cl.Device]) -> None:
    """From now on, code sees only `devices`, and they answer as `target`. The hooks must be in."""
    global _folder
    _folder, loaded = starting.server_for(target), library.load()
    if not view.switches:
        view.switches.append(loaded.clperf_see_real_device)
        errors.refusals.append(loaded.clperf_refusal)
        watchdog.excuses.append(_Excuse())
        _let_variables_choose()
    platforms = [device.platform for device in devices]
    ordered = sorted(devices, key=lambda device: platforms.index(device.platform))
    loaded.clperf_show(
        (ctypes.c_void_p * len(ordered))(*(d.int_ptr for d in ordered)), len(ordered)
    )
    loaded.clperf_stand_in(os.fsencode(_folder))


def step_down() -> None:
    global _folder
    _folder = None
    library.load().clperf_stand_in(None)


def is_standing_in() -> bool:
    return _folder is not None


def variables() -> dict[str, str]:
    """For a program."""
    return {"CLPERF_RECORD_TARGET": str(_folder)} if _folder else {}


def stopwatch() -> Callable[[], float]:
    """Gives the seconds that the server has worked from now on, which a timeout leaves out."""
    folder = _folder
    start = seconds_of_work(folder) if folder else 0
    return lambda: min(seconds_of_work(folder) - start, _LONGEST) if folder else 0


class _Excuse:
    """Whether the server has worked since the watchdog last asked. An endless call still ends."""

    def __init__(self) -> None:
        self._worked, self._seconds, self._last_change = stopwatch(), 0.0, time.monotonic()

    def __call__(self) -> bool:
        before, self._seconds = self._seconds, self._worked()
        if has_worked := self._seconds > before:
            self._last_change = time.monotonic()
        elif time.monotonic() - self._last_change > _PAUSE and self._seconds < _LONGEST:
            self._worked, self._seconds = stopwatch(), 0.0
        return has_worked


def last_fault() -> str:
    """Why a simulated kernel last failed."""
    try:
        return Path(_folder or os.devnull, "fault").read_text("utf-8")
    except OSError:
        return "the simulator's process ended while it ran a kernel. Check the machine's memory"


def _let_variables_choose() -> None:
    """`PYOPENCL_CTX` and `PYOPENCL_TEST` name a real device, among all of the machine's."""
    from pyopencl import tools

    choosers: list[tuple[Any, str]] = [
        (cl, "choose_devices"),
        (tools, "get_test_platforms_and_devices"),
    ]
    if os.environ.get("PYOPENCL_CTX") or os.environ.get("PYOPENCL_TEST"):
        for module, name in choosers:
            setattr(module, name, view.real_device()(getattr(module, name)))
