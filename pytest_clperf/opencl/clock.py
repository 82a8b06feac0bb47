"""The host's clocks, out of reach of libraries that freeze time by replacing `time`'s functions."""

from __future__ import annotations

import time
from functools import partial

now_ns = partial(time.perf_counter_ns)
cpu_ns = partial(time.process_time_ns)
now = partial(time.perf_counter)
