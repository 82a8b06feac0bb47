"""Steps and slow creep in a series of times. All the work is on logarithms, so on ratios."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise
from typing import TYPE_CHECKING

from pytest_clperf.config.settings import DEFAULT_MAX_REGRESSION
from pytest_clperf.model.history import Step, Trend
from pytest_clperf.stats import estimators

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray

    Floats = NDArray[np.float64]

_LASTING = 3
"""A level counts once this many runs agree on it."""
_AGREE = 4.0
"""Runs agree when they are within this many standard deviations of the noise."""
_FALSE_ALARM = 0.0005
_LEAST_NOISE = 0.001
_LEAST_STEP = 0.01
_LEAST_CREEP = 0.05
_PLAUSIBLE = 7.35
"""The 95% point of the likelihood ratio for a change point's place."""


def find_trend(values: Sequence[float]) -> Trend:
    """What changed in `values`: times above zero, oldest first."""
    import numpy as np

    logs = np.log(np.asarray(values, dtype=float))
    places = np.arange(len(values))
    while len(places) >= 2 * _LASTING:
        supported = _supported(logs[places])
        if supported.all():
            trend = _fit(logs[places], places, len(values))
            stray = values[-1] / trend.fitted[-1] - 1
            is_stray = places[-1] < len(values) - 1 and abs(stray) >= _LEAST_STEP
            return replace(trend, stray=stray) if is_stray else trend
        places = places[supported]
    return Trend(())


def _fit(logs: Floats, places: NDArray[np.intp], count: int) -> Trend:
    """The trend of `count` runs, from those at `places`."""
    import numpy as np

    noise = _noise(logs)
    edges = _edges(logs, noise)
    segments = [logs[start:end] for start, end in pairwise(edges)]

    # Steps fitted to a steady slope would blame commits that did no more than their neighbours.
    line = np.polyval(np.polyfit(places, logs, 1), np.arange(count))
    advantage = ((logs - line[places]) ** 2).sum() - sum(s.var() * len(s) for s in segments)
    if len(segments) > 1 and advantage < 2 * math.log(len(logs)) * (len(segments) - 2) * noise**2:
        rise = math.expm1(line[-1] - line[0])
        return Trend(tuple(np.exp(line).tolist()), creep=rise if rise >= _LEAST_CREEP else None)

    levels = [math.exp(np.median(segment)) for segment in segments]
    starts = [0, *places[edges[1:-1]].tolist()]
    shifts = [
        Step(starts[i], levels[i - 1], levels[i], _doubt(logs, places, edges[i - 1 : i + 2], noise))
        for i in range(1, len(levels))
    ]
    return Trend(
        tuple(np.repeat(levels, np.diff([*starts, count])).tolist()),
        tuple(step for step in shifts if abs(step.change) >= _LEAST_STEP),
        _creep(shifts),
    )


def _noise(logs: Floats) -> float:
    """The standard deviation from run to run, which steps and stray runs do not inflate."""
    import numpy as np

    jumps = np.abs(np.diff(logs)) / math.sqrt(2)
    rough = max(1.4826 * float(np.median(jumps)), _LEAST_NOISE)
    return max(math.sqrt(np.mean(jumps[jumps <= _AGREE * rough] ** 2)), _LEAST_NOISE)


def _supported(logs: Floats) -> NDArray[np.bool_]:
    """Which runs have neighbours that agree with them. The rest met a busy machine."""
    import numpy as np

    padded = np.pad(logs, _LASTING, constant_values=np.inf)
    windows = np.lib.stride_tricks.sliding_window_view(padded, 2 * _LASTING + 1)
    agreeing = np.abs(windows - logs[:, None]) <= _AGREE * _noise(logs)
    return np.asarray(agreeing.sum(axis=1) >= _LASTING)


def _edges(logs: Floats, noise: float) -> list[int]:
    """Where each level starts, and where the last one ends."""
    import ruptures

    count = len(logs)
    penalty = estimators.t_critical(_FALSE_ALARM / count, 2 * count / 3) ** 2
    search = ruptures.KernelCPD(kernel="linear", min_size=_LASTING)
    return [0, *map(int, search.fit_predict((logs - logs.mean()) / noise, pen=penalty))]


def _doubt(logs: Floats, places: NDArray[np.intp], edges: Sequence[int], noise: float) -> int:
    """The distance, in runs, to the farthest other place that fits a step nearly as well."""
    import numpy as np

    start, edge, end = edges
    before, after = logs[start:edge].mean(), logs[edge:end].mean()
    moved = logs[start : end - 1]
    cost = np.cumsum((moved - before) ** 2 - (moved - after) ** 2) / noise**2
    fits = start + 1 + np.flatnonzero(cost <= cost[edge - start - 1] + _PLAUSIBLE)
    return int(max(places[fits[-1]] - places[edge], places[edge] - places[fits[0] - 1] - 1))


def _creep(shifts: Sequence[Step]) -> float | None:
    """The net effect of the steps within the default limit, unless one of them is most of it."""
    limit = math.log1p(DEFAULT_MAX_REGRESSION["headline"])
    small = [size for step in shifts if abs(size := math.log1p(step.change)) < limit]
    rise = math.expm1(sum(small))
    return rise if rise >= _LEAST_CREEP and max(small) < 0.75 * sum(small) else None
