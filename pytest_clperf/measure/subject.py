"""What is timed: a callable, a program or a whole test."""

from __future__ import annotations

import math
import platform
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, ClassVar

import numpy as np

from pytest_clperf.config.settings import Settings
from pytest_clperf.measure.sampler import CallSampler, Repeatable
from pytest_clperf.measure.simulation import Kept
from pytest_clperf.measure.stopping import Plan
from pytest_clperf.measure.timing import Timing
from pytest_clperf.model.calls import Activity, KernelFacts
from pytest_clperf.model.errors import MeasurementError, SettingError
from pytest_clperf.model.records import Method
from pytest_clperf.opencl.devices import PYOPENCL_VERSION


class Subject(Repeatable):
    refused_options: ClassVar[Sequence[str]] = ()
    plan = Plan()
    """How long it is measured for, where nothing else is asked."""
    inspected: Activity | None = None
    """The call whose inputs were digested."""
    untyped_scalars = 0
    first_run = False

    @classmethod
    def check_options(cls, settings: Settings) -> None:
        as_it_runs = Settings(), Settings(capture="events", primed=False)
        if given := [
            name
            for name in cls.refused_options
            if all(getattr(settings, name) != getattr(usual, name) for usual in as_it_runs)
        ]:
            raise SettingError(
                f"{' and '.join(given)} cannot be set for a whole {cls.kind}, which runs as it is "
                "written. Leave that out, or unset a marker's with None; cl_timer.measure takes it."
            )

    def kernels(self) -> Mapping[str, KernelFacts]:
        return {}

    def keep_launches(self, shared: Path | None) -> Kept | str:
        """Make a call that is no sample, for the simulator; or say why its launches are lost."""
        return "its launches are not recorded"

    def software(self) -> dict[str, str]:
        """The versions of the libraries that it runs on."""
        return {"pyopencl": PYOPENCL_VERSION, "python": platform.python_version()}

    def choose_method(self, sampler: CallSampler) -> None:
        """After warm-up, which may have shown that it is better timed in another way."""

    def better_method(self, sampler: CallSampler) -> Method | None:
        """How to measure again, if this way has missed some of the work."""
        return None

    def timing(self, sampler: CallSampler) -> Timing:
        """Raises `MeasurementError` if the calls did no work."""
        return sampler.timing()


def read_counters(counters: Mapping[str, Callable[[], Any]]) -> dict[str, float]:
    """Each gives a number, or an array that holds one."""
    readings = {}
    for name, read in counters.items():
        value = read()
        try:
            number = math.nan if isinstance(value, str) else float(np.asarray(value).item())
        except (TypeError, ValueError):
            number = math.nan
        if not math.isfinite(number):
            raise MeasurementError(
                f"the counter {name!r} gave {repr(value)[:60]}: it must return one finite number."
            )
        readings[name] = number
    return readings
