"""The recorder that sits below pyopencl, and sees C, C++ and Python alike. See docs/devices.md."""

from pytest_clperf.capture.native.hooks import (
    doubt,
    install_everywhere,
    obstacle,
    prepare,
    stand_in,
)
from pytest_clperf.capture.native.launches import keep_sources, switch_off_caches
from pytest_clperf.capture.native.recorder import NativeRecorder
from pytest_clperf.capture.native.target import step_down

__all__ = [
    "NativeRecorder",
    "doubt",
    "install_everywhere",
    "keep_sources",
    "obstacle",
    "prepare",
    "stand_in",
    "step_down",
    "switch_off_caches",
]
