"""The recorder that sits below pyopencl, and sees C, C++ and Python alike. See docs/recorder.md."""

from pytest_clperf.capture.native.hooks import (
    doubt,
    install_everywhere,
    obstacle,
    prepare,
    way_in,
)
from pytest_clperf.capture.native.launches import keep_sources
from pytest_clperf.capture.native.recorder import NativeRecorder

__all__ = [
    "NativeRecorder",
    "doubt",
    "install_everywhere",
    "keep_sources",
    "obstacle",
    "prepare",
    "way_in",
]
