"""Get a process ready to simulate kernels: `--cl-target` and `--cl-explain`."""

from __future__ import annotations

import platformdirs

from pytest_clperf.capture import native
from pytest_clperf.model.errors import MeasurementError, SettingError
from pytest_clperf.session.options import Options


def keep_sources() -> None:
    """Before a library builds a program, or takes one from its cache."""
    native.keep_sources(platformdirs.user_cache_path("pytest-clperf") / "sources")


def prepare(options: Options) -> None:
    """Refuse a run that could not simulate anything."""
    from pytest_clperf.simulate import missing_tools

    flag = "--cl-target" if options.target else "--cl-explain"
    if options.recorder == "pyopencl":
        raise SettingError(f"{flag} needs the native recorder: drop --cl-recorder=pyopencl")
    if why := missing_tools(options.target or "nvidia"):
        raise SettingError(f"{flag} needs the simulator, but {why}")
    try:
        keep_sources()
    except (MeasurementError, OSError) as error:
        raise SettingError(f"{flag} cannot keep the kernels' sources: {error}") from None
