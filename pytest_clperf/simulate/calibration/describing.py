"""From a GPU's answers and times to the tables of its target file."""

from __future__ import annotations

import math
import re
from collections.abc import Mapping
from typing import NamedTuple

import msgspec
import numpy as np

from pytest_clperf.model.errors import MeasurementError
from pytest_clperf.simulate.calibration import counts, everyday, fit, micro
from pytest_clperf.simulate.hardware import Hardware, Model, Times
from pytest_clperf.simulate.profile import Profile
from pytest_clperf.simulate.targets import Target, bundled, find_target

WORST_ERROR = 0.25
"""At the median. A GPU with more has something that the model lacks."""
_CACHES = [megabytes << 20 for megabytes in (2, 3, 4, 6, 8, 16, 24, 32, 40, 48, 64, 96, 128)]


class Description(NamedTuple):
    hardware: Hardware
    model: Model
    errors: tuple[float, float]
    """At the median and for nine in ten, of the kernels that were not fitted."""
    checked: int
    """How many those were."""


def nearest(name: str, architecture: str) -> Target:
    """The bundled target to start from: the GPU itself, or the one that is most like it."""
    maker = "nvidia" if architecture.startswith("sm_") else "amd"

    def generation(text: str) -> int:
        return int(re.sub(r"^\D+|:.*", "", text), 16)

    def distance(target: Target) -> tuple[bool, int]:
        is_it = bool(target.matches and re.search(target.matches, name))
        return not is_it, abs(generation(target.hardware.architecture) - generation(architecture))

    like = min((t for t in map(find_target, bundled()) if t.hardware.maker == maker), key=distance)
    if like.hardware.warp != counts.WARP:
        raise MeasurementError(
            f"{name} runs {like.hardware.warp} work-items together, and the kernels were counted "
            f"for {counts.WARP}. Copy the file of {like.name}, and write its figures in by hand."
        )
    return like


def describe(
    hardware: Hardware, is_known: bool, times: Times, seconds: Mapping[str, float]
) -> Description:
    """`seconds` has each case that ran. Unless the GPU `is_known`, they tell its memory too."""
    profiles = counts.read()

    def of(cases: Mapping[str, object]) -> tuple[list[Profile], list[float]]:
        names = [name for name in cases if name in seconds]
        return [profiles[name] for name in names], [seconds[name] for name in names]

    def misfit(choice: Hardware) -> float:
        return float(np.abs(fit.errors(*of(micro.CASES), choice, Model(), times.launch)).sum())

    if not is_known:
        bandwidth = float(f"{2 * times.copy_rate / Model().memory_share:.3g}")
        sizes = (
            msgspec.structs.replace(hardware, bandwidth=bandwidth, last_cache=n) for n in _CACHES
        )
        hardware = min(sizes, key=misfit)
    model = fit.fit(*of(micro.CASES), hardware, Model(), times.launch)
    errors = np.abs(fit.errors(*of(everyday.CASES), hardware, model, times.launch))
    median, most = map(math.expm1, np.percentile(errors, (50, 90)))
    if median > WORST_ERROR:
        raise MeasurementError(
            f"the model cannot describe this GPU: it is off by {median:.0%} at the median. If "
            "other work was running on it, try again when it is idle. No file was written."
        )
    return Description(hardware, model, (median, most), len(errors))
