"""Fit the model's constants to measured times."""

from __future__ import annotations

from collections.abc import Sequence

import msgspec
import numpy as np

from pytest_clperf.simulate.estimate import estimate
from pytest_clperf.simulate.hardware import Hardware, Model
from pytest_clperf.simulate.profile import Profile, Table

_TOLERATED = 0.08
"""A kernel that is off by more than this counts less and less: the model lacks something there."""
_PULL = 0.05
"""Towards a constant's first value, which decides where no kernel does."""
_STEP, _ROUNDS, _NO_BEARING = 0.02, 8, 1e-3


def errors(
    profiles: Sequence[Profile],
    times: Sequence[float],
    hardware: Hardware,
    model: Model,
    launch: float,
) -> Table:
    """The logarithm of each estimate over its measured time."""
    costs = np.array([estimate(profile, hardware, model).cost for profile in profiles])
    return np.asarray(np.log((costs + launch) / times))


def fit(
    profiles: Sequence[Profile],
    times: Sequence[float],
    hardware: Hardware,
    start: Model,
    launch: float,
) -> Model:
    """By Levenberg and Marquardt's method, in the constants' logarithms."""
    names, first = start.__struct_fields__, np.log(msgspec.structs.astuple(start))

    def model(point: Table) -> Model:
        return Model(**{n: float(f"{x:.4g}") for n, x in zip(names, np.exp(point), strict=True)})

    def softened(point: Table, which: Table) -> Table:
        chosen = [profiles[at] for at in which], [times[at] for at in which]
        off = errors(*chosen, hardware, model(point), launch)
        return np.asarray(
            np.sign(off) * _TOLERATED * np.sqrt(2 * np.hypot(1, off / _TOLERATED) - 2)
        )

    def residuals(point: Table) -> Table:
        return np.concatenate([softened(point, np.arange(len(times))), _PULL * (point - first)])

    point, now, unit = first, residuals(first), np.eye(len(first))
    slopes = np.vstack([np.ones((len(times), len(first))), _PULL * unit])
    for _ in range(_ROUNDS):
        for column, row in enumerate(unit):  # most constants bear on few kernels
            which = np.flatnonzero(np.abs(slopes[: len(times), column]) > _NO_BEARING)
            slopes[which, column] = (softened(point + _STEP * row, which) - now[which]) / _STEP
        steps = (
            np.linalg.solve(slopes.T @ slopes + damping * unit, -slopes.T @ now)
            for damping in (0.003, 0.03, 0.3, 3)
        )
        tried = ((point + step, residuals(point + step)) for step in steps)
        better, then = min(tried, key=lambda pair: float(pair[1] @ pair[1]))
        if then @ then > 0.997 * (now @ now):
            break
        point, now = better, then
    return model(point)
