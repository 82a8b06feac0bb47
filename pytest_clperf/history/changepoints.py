"""Steps and slow creep in a series of times. All the work is on logarithms, so on ratios."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from pytest_clperf.stats import estimators

Floats = NDArray[np.float64]
Places = NDArray[np.intp]

LIMIT = 0.10
"""A steady series has no change this large, and creep is made of smaller ones."""
LEAST_STEP = 0.01
_LASTING = 3
"""The fewest runs that make a level."""
_OUTLYING = 4.0
"""In standard deviations of the noise."""
_FALSE_STEP, _FALSE_SLOPE, _FALSE_SPELL = 0.0005, 0.005, 0.001
_LEAST_NOISE = 0.001
_LEAST_CREEP = 0.05
_MOST_OUTLIERS = 0.25
_PLAUSIBLE = 7.35
"""The 95% point of the likelihood ratio for a change point's place."""


@dataclass(frozen=True, slots=True)
class LevelStep:
    index: int
    """The first run at the new level."""
    before: float
    after: float
    earliest: int
    latest: int
    """The least and the greatest `index` that the noise allows."""

    @property
    def change(self) -> float:
        return self.after / self.before - 1 if self.before else math.copysign(math.inf, self.after)


@dataclass(frozen=True, slots=True)
class Trend:
    fitted: tuple[float, ...] = ()
    """The level at each run with the noise taken out. Empty where the runs are too few."""
    steps: tuple[LevelStep, ...] = ()
    creep: float | None = None
    """A rise that built up in small changes."""
    stray: LevelStep | None = None
    """From the level to the latest run, where too few runs are off that level to make a step."""
    is_noisy: bool = False
    """The runs at the last level do not rule out a change of `LIMIT` among them."""


def exact_trend(values: Sequence[float]) -> Trend:
    """For numbers without noise: every change is a step."""
    pairs = enumerate(pairwise(values), 1)
    steps = tuple(LevelStep(at, old, new, at, at) for at, (old, new) in pairs if old != new)
    return Trend(tuple(values), steps) if len(values) > 1 else Trend()


def find_trend(values: Sequence[float]) -> Trend:
    """What changed in `values`: times above zero, oldest first."""
    if len(values) < 2 * _LASTING:
        return Trend(stray=_early_change(values))
    logs = np.log(np.asarray(values, dtype=float))
    places = _without_outliers(logs)
    noise = _noise(logs[places])
    trend = _with_first_runs(_fit(logs, places, noise), logs, noise)

    off = logs - np.log(trend.fitted)
    is_past_limit = abs(off[-1]) > math.log1p(LIMIT)
    is_outlier = places[-1] < len(logs) - 1 and abs(off[-1]) >= LEAST_STEP
    if (is_outlier or is_past_limit) and abs(off[-1]) > 3 * noise:
        start = max(np.flatnonzero(off / off[-1] < 0.5).tolist(), default=0) + 1
        if is_outlier or (off[places[places < start]] / off[-1] < 1).all():  # past the scatter
            stray = LevelStep(start, trend.fitted[-1], values[-1], start, start)
            trend = replace(trend, stray=stray)
    last_level = places[places >= (trend.steps[-1].index if trend.steps else 0)]
    is_scattered = len(places) < (1 - _MOST_OUTLIERS) * len(logs)
    is_young = trend.steps and len(last_level) < 2 * _LASTING
    may_hide = not is_young and _largest_step(off[last_level], noise) > LIMIT
    is_low = off[last_level[0] :] < -max(math.log1p(LIMIT), _OUTLYING * noise)
    has_dip = (is_low[1:] & is_low[:-1]).any()
    return replace(trend, is_noisy=bool(is_past_limit or is_scattered or may_hide or has_dip))


def rate_trend(rates: Sequence[float]) -> Trend:
    """As `find_trend`, for values that a busy machine lowers. Creep is then a fall."""

    def inverse(step: LevelStep) -> LevelStep:
        return replace(step, before=1 / step.before, after=1 / step.after)

    trend = find_trend([1 / rate for rate in rates])
    return Trend(
        tuple(1 / level for level in trend.fitted),
        tuple(map(inverse, trend.steps)),
        trend.creep and 1 / (1 + trend.creep) - 1,
        trend.stray and inverse(trend.stray),
        trend.is_noisy,
    )


def _early_change(values: Sequence[float]) -> LevelStep | None:
    """Among too few runs for a level: the latest ones, if all are past `LIMIT` from the first."""
    offs = [math.log(value / values[0]) for value in values]
    if not offs or abs(offs[-1]) <= math.log1p(LIMIT):
        return None
    start = max(at for at, off in enumerate(offs) if off / offs[-1] < 0.5) + 1
    return LevelStep(start, values[0], values[-1], start, start)


def _with_first_runs(trend: Trend, logs: Floats, noise: float) -> Trend:
    """Add a step after first runs that are too few for a level, and quicker than all that follow.

    A busy machine only adds time, so they are no outliers.
    """
    off = (logs - np.log(trend.fitted))[: trend.steps[0].index if trend.steps else None]
    count = int(np.argmax(off > off[0] / 2))
    if off[0] > -max(math.log1p(LIMIT), _OUTLYING * noise) or off[count:].min() < off[0] / 2:
        return trend
    step = LevelStep(count, math.exp(logs[:count].mean()), trend.fitted[count], count, count)
    fitted = (step.before,) * count + trend.fitted[count:]
    return replace(trend, fitted=fitted, steps=(step, *trend.steps))


def _noise(logs: Floats) -> float:
    """The standard deviation from run to run, which steps and outliers do not inflate.

    It comes from the smallest jumps between neighbours, up to the first that stands out from them.
    """
    jumps = np.sort(np.abs(np.diff(logs))) / math.sqrt(2)
    spread = np.maximum(np.sqrt(np.cumsum(jumps**2) / np.arange(1, len(logs))), _LEAST_NOISE)
    least = min(max(len(jumps) // 3, _LASTING), len(jumps) - 2)
    gaps = np.flatnonzero(jumps[least + 1 :] > _OUTLYING * spread[least:-1])
    return float(spread[least + gaps[0]] if len(gaps) else spread[-2])


def _without_outliers(logs: Floats) -> Places:
    """The runs that are in no brief spell above or below their neighbours.

    A busy machine only adds time. The more often it does, the longer a higher level must last.
    """
    count, margin = len(logs), (_OUTLYING + 1) * _noise(logs)
    lasting = _LASTING
    while True:
        places = np.flatnonzero(logs - _opening(logs, lasting) <= margin)
        # A few long spells are changes, and count once each. Of many, every run counts.
        spells = np.count_nonzero(np.diff(places) > 1)
        slow = count - len(places) if spells > _LASTING else spells
        chance = min(slow / (slow + len(places)), 0.6) if spells > 1 else 0.0
        if count * chance**lasting <= _FALSE_SPELL or lasting >= count // 2:
            break
        lasting += 1
    places = places[-logs[places] - _opening(-logs[places], _LASTING) <= margin]
    return places if len(places) >= _LASTING else np.arange(count)


def _opening(logs: Floats, width: int) -> Floats:
    """The series with every peak narrower than `width` cut off (morphological opening)."""
    windows, width = np.lib.stride_tricks.sliding_window_view, min(width, len(logs))
    floors = np.pad(windows(logs, width).min(axis=1), width - 1, constant_values=-np.inf)
    return np.asarray(windows(floors, width).max(axis=1))


def _fit(all_logs: Floats, places: Places, noise: float) -> Trend:
    """Levels with steps between them, or one line, through the runs at `places`."""
    count, logs = len(all_logs), all_logs[places]
    edges = _edges(logs, noise)
    segments = [logs[start:end] for start, end in pairwise(edges)]

    # Steps fitted to a steady slope would blame commits that did no more than their neighbours.
    line = np.polyval(np.polyfit(places, logs, 1), np.arange(count))
    rise, squares = math.expm1(line[-1] - line[0]), ((logs - line[places]) ** 2).sum()
    advantage = squares - sum(segment.var() * len(segment) for segment in segments)
    if len(segments) > 1:
        is_slope = advantage < 2 * math.log(len(logs)) * (len(segments) - 2) * noise**2
    else:
        freedom = len(logs) - 2
        needed = estimators.t_critical(_FALSE_SLOPE, freedom) ** 2 * squares / freedom
        is_slope = -advantage > needed and abs(rise) >= _LEAST_CREEP
    if is_slope:
        return Trend(tuple(np.exp(line).tolist()), creep=rise if rise >= _LEAST_CREEP else None)

    levels = [math.exp(np.median(segment)) for segment in segments]
    shifts = []
    for i, (before, after) in enumerate(pairwise(levels)):
        earliest, latest = _plausible_places(logs, places, edges[i : i + 3], noise)
        shifts.append(LevelStep(int(places[edges[i + 1]]), before, after, earliest, latest))
    starts = [0, *(step.index for step in shifts)]
    return Trend(
        tuple(np.repeat(levels, np.diff([*starts, count])).tolist()),
        tuple(step for step in shifts if abs(step.change) >= LEAST_STEP),
        _creep(shifts),
    )


def _edges(logs: Floats, noise: float) -> list[int]:
    """Where each level starts, and where the last one ends."""
    import ruptures  # an extra, whose absence the commands explain

    if (count := len(logs)) < 2 * _LASTING:
        return [0, count]
    penalty = estimators.t_critical(_FALSE_STEP / count, 2 * count / 3) ** 2
    search = ruptures.KernelCPD(kernel="linear", min_size=_LASTING)
    return [0, *map(int, search.fit_predict((logs - logs.mean()) / noise, pen=penalty))]


def _plausible_places(
    logs: Floats, places: Places, edges: Sequence[int], noise: float
) -> tuple[int, int]:
    """The first and the last run at which a step fits nearly as well as where it was put."""
    start, edge, end = edges
    before, after = logs[start:edge].mean(), logs[edge:end].mean()
    moved = logs[start : end - 1]
    cost = np.cumsum((moved - before) ** 2 - (moved - after) ** 2) / noise**2
    fits = start + 1 + np.flatnonzero(cost <= cost[edge - start - 1] + _PLAUSIBLE)
    return int(places[fits[0] - 1]) + 1, int(places[fits[-1]])


def _largest_step(logs: Floats, noise: float) -> float:
    """A 95% upper bound on a lasting step at any one place in `logs`."""
    count = len(logs)
    if count < 2 * _LASTING:
        return math.inf
    before = np.arange(_LASTING, count - _LASTING + 1)
    weight = 1 / before + 1 / (count - before)
    sizes = np.abs(np.cumsum(logs - logs.mean())[before - 1]) * weight
    error = estimators.t_critical(0.05, 2 * count / 3) * noise * np.sqrt(weight)
    return math.expm1((sizes + error).max())


def _creep(shifts: Sequence[LevelStep]) -> float | None:
    """The net effect of the steps within the limit, unless one of them is most of it."""
    limit = math.log1p(LIMIT)
    small = [size for step in shifts if abs(size := math.log(step.after / step.before)) < limit]
    rise = math.expm1(sum(small))
    return rise if rise >= _LEAST_CREEP and max(small) < 0.75 * sum(small) else None
