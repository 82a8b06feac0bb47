"""Builds the native recorder where there is a C compiler. The rest is in pyproject.toml."""

import sys
import sysconfig
from pathlib import Path

from setuptools import Extension, setup

SOURCES = Path("pytest_clperf/capture/native/src")

# A plain shared library, loaded with ctypes. Drivers keep pointers into it, hence `nodelete`.
RECORDER = Extension(
    "pytest_clperf.capture.native._recorder",
    sources=sorted(map(str, SOURCES.glob("*.c"))),
    depends=sorted(map(str, SOURCES.glob("*.h"))),
    extra_compile_args=["-std=gnu11", "-O2", "-fvisibility=hidden", "-pthread"],
    extra_link_args=["-pthread", "-Wl,-z,nodelete"],
    libraries=["dl"],
    py_limited_api=True,
    optional=True,
)

# The recorder uses nothing of Python's, so one wheel serves every version. Free-threaded Python
# has no such tag.
TAG = {} if sysconfig.get_config_var("Py_GIL_DISABLED") else {"py_limited_api": "cp310"}

setup(ext_modules=[RECORDER] if sys.platform == "linux" else [], options={"bdist_wheel": TAG})
