"""The host's clocks, out of reach of libraries that freeze time by replacing `time`'s functions."""

from __future__ import annotations

import os
import time
from functools import partial

now_ns = partial(time.perf_counter_ns)
now = partial(time.perf_counter)
# Windows counts CPU time in ticks of 16 ms. Its clocks stand still here, so the time is absent.
cpu_ns = partial(int if os.name == "nt" else time.process_time_ns)
thread_cpu = partial(float if os.name == "nt" else time.thread_time)

_LOAD_PROBE = 0.012
"""Longer than a few of the scheduler's time slices."""


def load_factor() -> float:
    """See `ProcessResult.load`. It spends a fixed CPU time, so that one pause cannot decide it."""
    began, cpu = now(), thread_cpu()
    if not cpu:  # Windows has no such clock
        return 1.0
    while (spent := thread_cpu() - cpu) < _LOAD_PROBE:
        pass
    return max((now() - began) / spent, 1.0)
