"""Which recorder sees a queue's commands: `--cl-recorder`."""

from __future__ import annotations

import pyopencl as cl

from pytest_clperf.capture import native
from pytest_clperf.capture.pyopencl import PyopenclRecorder
from pytest_clperf.capture.recorder import Recorder
from pytest_clperf.model.calls import RecorderName
from pytest_clperf.model.errors import SettingError
from pytest_clperf.opencl.probes import Digester


def choose(wanted: str, queue: cl.CommandQueue) -> tuple[RecorderName, str | None]:
    """The recorder for `auto`, `native` or `pyopencl`, and why `auto` fell back, if it did."""
    if wanted == "pyopencl":
        return "pyopencl", None
    obstacle = native.obstacle(queue)
    if obstacle and wanted == "native":
        raise SettingError(
            f"--cl-recorder=native cannot work on {queue.device.name.strip()}: {obstacle}. "
            "With --cl-recorder=auto, the pyopencl recorder takes its place."
        )
    return ("pyopencl", obstacle) if obstacle else ("native", None)


def make(name: RecorderName, queue: cl.CommandQueue, digester: Digester | None = None) -> Recorder:
    return native.NativeRecorder(queue, digester) if name == "native" else PyopenclRecorder(queue)
