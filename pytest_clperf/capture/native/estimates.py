"""Estimate the times of the launches that src/sampling.c counted and did not time.

A stretch of such launches is expected to take as long as its kernels' samples say. Two measured
bounds correct that. It took no longer than the gap between the timed commands around it, and no
less than the command after it had to wait.
"""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

_MOST_EXCESS = 0.1
"""The share of a kernel's time that may come from the bounds of stretches with other kernels."""


def fill_in(untimed: NDArray[Any], drawn: NDArray[Any]) -> set[int]:
    """Replace the bounds in the `untimed` records by intervals of their estimated lengths.

    Gives the `what` of each kernel whose own time is unknown, because time that no sample explains
    passed in stretches that it shared.
    """
    what = untimed["what"].astype(np.intp)
    opened, queued, closed = (untimed[n].astype(np.int64) for n in ("queued", "submit", "start"))
    is_first = np.r_[True, (opened[1:] != opened[:-1]) | (closed[1:] != closed[:-1])]
    stretch = np.cumsum(is_first) - 1
    most = np.maximum(closed - opened, 0)[is_first]
    least = np.clip((closed - queued)[is_first], 0, most)

    # A launch that is longer than a usual stretch shows in the bounds, and must not count twice.
    durations = np.minimum(drawn["end"] - drawn["start"], np.median(most))
    sampled, kinds = drawn["what"].astype(np.intp), int(what.max()) + 1
    sums, sizes = np.bincount(sampled, durations, kinds), np.bincount(sampled, None, kinds)
    expected = untimed["untimed"] * np.maximum(sums / np.maximum(sizes, 1), 1)[what]
    whole = np.bincount(stretch, expected)
    lengths = (expected * (np.clip(whole, least, most) / whole)[stretch]).astype(np.int64)

    before = np.cumsum(lengths) - lengths
    starts = closed - np.bincount(stretch, lengths).astype(np.int64)[stretch]
    starts += before - before[is_first][stretch]
    untimed["queued"] = untimed["submit"] = untimed["start"] = starts
    untimed["end"] = starts + lengths

    is_shared = np.bincount(stretch)[stretch] > 1
    excess = np.bincount(what, (lengths - expected) * is_shared)
    return {*np.flatnonzero(excess > _MOST_EXCESS * np.bincount(what, lengths)).tolist()}
