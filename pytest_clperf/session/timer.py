"""`open_timer`: the timer of `cl_timer`, for scripts and notebooks."""

from __future__ import annotations

import contextlib
import sys
import warnings
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from pytest_clperf.capture import native
from pytest_clperf.config import selection
from pytest_clperf.measure.assemble import Finished
from pytest_clperf.measure.job import Identity, Job
from pytest_clperf.measure.timer import Owner, Timer
from pytest_clperf.model.errors import LimitError, SettingError
from pytest_clperf.opencl.watchdog import Watchdog
from pytest_clperf.report import messages, terminal
from pytest_clperf.session.devices import DeviceSet
from pytest_clperf.session.early_queues import FirstUse
from pytest_clperf.session.options import Given, Options

if TYPE_CHECKING:
    import pyopencl as cl

# A queue that the script makes from here on can be timed, though it asks for no profiling.
FirstUse(native.prepare)


@contextlib.contextmanager
def open_timer(
    device: str | cl.CommandQueue | None = None, *, timeout: str = "60s", recorder: str = "auto"
) -> Iterator[Timer]:
    """A timer on a queue of your own, or on the first device that a selector names.

    A broken limit raises `LimitError` at once. A call that outlasts `timeout` in a wait that cannot
    be interrupted ends the process.
    """
    flags = {"device": [device] if isinstance(device, str) else None}
    options = Options(Given(flags | {"timeout": timeout, "recorder": recorder}), Path.cwd(), None)
    with (
        contextlib.closing(Watchdog(options.timeout, stderr_fd=2)) as watchdog,
        contextlib.closing(DeviceSet(options, watchdog)) as devices,
    ):
        devices.start_recorders()
        if device is None or isinstance(device, str):
            if not devices.devices:
                raise SettingError(selection.NO_RUNTIME)
            first = min(devices.devices.values(), key=lambda d: devices.info(d).kind != "gpu")
            queue = devices.queue(devices.context(first), first)
        elif hasattr(device, "finish"):
            queue = device
        else:
            raise SettingError(
                f'open_timer got {type(device).__name__}. Pass a selector such as "gpu", a '
                "pyopencl.CommandQueue, or nothing."
            )

        def check(finished: Finished) -> None:
            timer.finished.clear()  # a script may use a name again, and may run for long
            finished.timing.describe = partial(terminal.describe, finished.record)
            _check(finished)

        say = partial(print, "clperf:", file=sys.stderr)
        owner = Owner(
            identity=Identity("call"),
            job=Job(),
            on_measurement=check,
            progress=say,
            holding_device=partial(devices.locked, [queue.device], say),
        )
        timer = Timer(queue.device, queue.context, devices.calibration(queue.device, queue), owner)
        try:
            yield timer
        finally:
            timer.close()


def _check(finished: Finished) -> None:
    record, settings = finished.record, finished.settings
    if settings.regression_origin and settings.max_regression:
        warnings.warn("max_regression was not checked: a script has no baseline", stacklevel=2)
    for check in record.checks:
        if check.state == "inconclusive":
            warnings.warn(messages.check_line(check, strict=False), stacklevel=2)
    if broken := [check.message for check in record.checks if check.fails]:
        raise LimitError("\n".join([*broken, f"  on {record.device.name}"]))
