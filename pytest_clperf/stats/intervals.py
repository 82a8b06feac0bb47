"""Confidence bounds for the centre of a few values, some of which may be outliers."""

from __future__ import annotations

import math
from collections.abc import Sequence
from itertools import pairwise

from pytest_clperf.stats.estimators import median, squared_deviations, t_critical

_TRIM_ONE_IN, _BATCHES, _LEAST_BATCHES = 6, 8, 3


def lower_bound(values: Sequence[float], tail: float, least_scatter: float) -> float:
    """Dixon and Tukey's t bound for the winsorized mean, which no larger value can lower.

    A plain t bound falls when one value rises far above the rest. This one is the greatest that
    capping the values at some level gives.
    """
    ordered, count = sorted(values), len(values)
    cut = count // _TRIM_ONE_IN
    kept = ordered[cut : count - cut]
    winsorized = [kept[0]] * cut + kept + [kept[-1]] * cut
    reach = t_critical(tail, len(kept) - 1) / math.sqrt(count)

    def capped_at(cap: float) -> float:
        capped = [min(value, cap) for value in winsorized]
        scatter = math.sqrt(squared_deviations(capped) * (count - 1)) / (len(kept) - 1)
        return sum(capped) / count - reach * max(scatter, least_scatter)

    low, high = kept[0], kept[-1]
    while high - low > 1e-6:  # ternary search: the bound rises with the cap, and then falls
        third = (high - low) / 3
        if capped_at(low + third) < capped_at(high - third):
            low += third
        else:
            high -= third
    return capped_at(low)


def upper_bound(values: Sequence[float], tail: float, least_scatter: float) -> float:
    return -lower_bound([-value for value in values], tail, least_scatter)


def batch_medians(series: Sequence[float], tail: float) -> tuple[float, float, float]:
    """The median of a series whose neighbours are correlated, and its two bounds.

    They come from a t interval on the medians of consecutive batches, and are infinite for too few.
    """
    count = min(len(series), _BATCHES)
    edges = [place * len(series) // count for place in range(count + 1)]
    medians = [median(series[a:b]) for a, b in pairwise(edges)]
    middle, centre = median(series), sum(medians) / count
    if count < _LEAST_BATCHES:
        return middle, -math.inf, math.inf
    error = math.sqrt(squared_deviations(medians) / (count - 1) / count)
    reach = t_critical(tail, count - 1) * error
    return middle, min(centre - reach, middle), max(centre + reach, middle)
