"""Small statistics that know nothing of devices. numpy loads on first use."""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence
from typing import TypeVar

from pytest_clperf.model.records import Summary

T = TypeVar("T")

QUIET = 0.1
"""Disturbances only ever add time, so a low quantile repeats where the median does not."""


def quantile(ordered: Sequence[float], share: float) -> float:
    """Linear interpolation in an ascending sequence, as numpy's default does it."""
    place = share * (len(ordered) - 1)
    below = math.floor(place)
    above = min(below + 1, len(ordered) - 1)
    return ordered[below] + (place - below) * (ordered[above] - ordered[below])


def median(values: Sequence[float]) -> float:
    ordered = sorted(values)
    return (ordered[len(ordered) // 2] + ordered[(len(ordered) - 1) // 2]) / 2


def quiet_level(values: Sequence[float]) -> float:
    return quantile(sorted(values), QUIET)


def lower_quartile(values: Sequence[float]) -> tuple[float, float]:
    """The value at or below the first quartile, and the next larger one if there is any."""
    ordered = sorted(values)
    place = (len(ordered) - 1) // 4
    return ordered[place], ordered[min(place + 1, len(ordered) - 1)]


def summarize(values: Sequence[float]) -> Summary:
    import numpy as np

    data = np.sort(np.asarray(values, dtype=float))
    count, low, high = len(data), float(data[0]), float(data[-1])
    return Summary(
        min=low,
        median=float(data[count // 2] + data[(count - 1) // 2]) / 2,
        mean=min(max(float(data.mean()), low), high),
        max=high,
        p95=float(quantile(data.data, 0.95)),
        stddev=float(data.std(ddof=1)) if count > 1 else 0.0,
        rounds=count,
    )


def median_interval(values: Sequence[float], z: float = 1.96) -> tuple[float, float]:
    """A distribution-free interval for the median of independent samples."""
    ordered = sorted(values)
    reach = min(0.5, z / (2 * math.sqrt(len(ordered))))
    return quantile(ordered, 0.5 - reach), quantile(ordered, 0.5 + reach)


def relative_spread(values: Sequence[float]) -> float:
    """Half the interquartile range, over the median."""
    ordered = sorted(values)
    return (quantile(ordered, 0.75) - quantile(ordered, 0.25)) / 2 / quantile(ordered, 0.5)


def squared_deviations(values: Sequence[float]) -> float:
    centre = sum(values) / len(values)
    return sum((value - centre) ** 2 for value in values)


@functools.lru_cache(maxsize=1024)
def t_critical(tail: float, freedom: float) -> float:
    """The value that Student's t exceeds with probability `tail`, which is 0.25 at most.

    Newton's method, from below. Importing scipy for this would cost each process half a second.
    """
    half = freedom / 2
    peak = math.exp(math.lgamma(half + 0.5) - math.lgamma(half)) / math.sqrt(math.pi * freedom)
    t, step = math.sqrt(-math.log(4 * tail * (1 - tail))), math.inf
    while step > 1e-9 * t:
        x = freedom / (freedom + t * t)
        # The hypergeometric series of the incomplete beta function.
        series, term, n = 0.0, 1.0, half
        while term > 1e-12:
            series, term, n = series + term, term * x * (n + 0.5) / (n + 1), n + 1
        step = t * series / freedom - tail / (peak * x ** (half + 0.5))
        t += step
    return t


def thin(values: Sequence[T], most: int) -> list[T]:
    """At most `most` values, evenly spaced, with the first and the last."""
    if len(values) <= most:
        return list(values)
    return [values[round(i * (len(values) - 1) / (most - 1))] for i in range(most)]


def rounded(value: float) -> float:
    """Six significant digits: far below any noise, and half the size in a saved run."""
    return float(f"{value:.6g}")
