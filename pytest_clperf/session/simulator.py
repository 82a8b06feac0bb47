"""Get a process ready to simulate kernels: `--cl-target` and `--cl-explain`."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from pytest_clperf.capture import native
from pytest_clperf.config import selection
from pytest_clperf.model.errors import MeasurementError, SettingError
from pytest_clperf.opencl import devices, sources
from pytest_clperf.session.options import Options

if TYPE_CHECKING:
    import pyopencl as cl


def prepare(options: Options, selected: Sequence[cl.Device] | None = None) -> None:
    """Before a library looks at a device, or builds. Refuses a run that could simulate nothing."""
    from pytest_clperf.simulate import tools
    from pytest_clperf.simulate.targets import find_target

    flag = "--cl-target" if options.target else "--cl-explain"
    if options.recorder == "pyopencl":
        raise SettingError(f"{flag} needs the native recorder: drop --cl-recorder=pyopencl")
    if why := tools.missing(target := find_target(options.target or "nvidia")):
        raise SettingError(f"{flag} needs the simulator, but {why}")
    try:
        native.switch_off_caches()
        if options.target:
            native.stand_in(target, _selected(options) if selected is None else selected)
        else:
            native.keep_sources(sources.cache_folder())
    except (MeasurementError, OSError) as error:
        raise SettingError(f"{flag} cannot see the kernels' sources: {error}") from None


def _selected(options: Options) -> list[cl.Device]:
    """As far as the flags tell, before any `pytest_clperf_modify_devices`."""
    listed = devices.discover()
    wanted = options.selectors or ["all"]
    chosen = selection.select(wanted, list(listed.values()), options.selector_source)
    return [device for device, listing in listed.items() if listing in chosen]
