"""What one launch asks of a GPU, whatever its sizes and rates. The model needs nothing else."""

from __future__ import annotations

from typing import Any

import msgspec
import numpy as np
from numpy.typing import NDArray

from pytest_clperf.simulate.machine.state import Site

Table = NDArray[Any]
_PLACE = [(name, "f8") for name in ("file", "line", "column")]
PRICED = ("slots", "integers", "doubles", "specials", "barriers", "shuffles", "textures", "prints")
LINE = np.dtype(_PLACE + [(name, "f8") for name in (*PRICED, "active", "present", "path", "parts")])
"""A place in the source. `active` and `present` are lanes, summed over its slots. `path` is its
cycles in the warps' chains of dependent steps, and `parts` the idle lanes that its branch makes."""
COUNTED = np.dtype([(name, "f8", np.dtype(kind).shape) for name, kind in Site._fields_])
SITE = np.dtype(
    _PLACE
    + [(n, "f8") for n in ("use", "is_uncached", "is_counter", "follows_store", "batch", "overlap")]
    + COUNTED.descr
)
"""A load, a store or an atomic. The loads of one `batch` are in flight together; 0 is none.
So many runs of the batch share one wait as `overlap` says.
A counter is an atomic that adds one, which local memory does for all lanes at once."""


class Profile(msgspec.Struct, frozen=True, kw_only=True):
    groups: int
    items: int
    """Of one work-group."""
    local_bytes: int
    registers: int | None
    private_bytes: int
    spills: float
    """Loads and stores of spilled registers, for each instruction."""
    length: float
    """The instructions of the code that were reached."""
    footprints: list[float]
    """The lines of memory that it used, of each region. A cache holds whole lines."""
    hottest: float
    """The most atomics that follow each other at one line of memory."""
    waiting: float
    """A group's time over the mean of its warps', which wait for each other."""
    longest: float
    """The slowest group's time over the mean."""
    group_lines: float
    """The lines of memory that one group uses."""
    line_table: bytes
    site_table: bytes

    @property
    def lines(self) -> Table:
        return np.frombuffer(self.line_table, LINE)

    @property
    def sites(self) -> Table:
        return np.frombuffer(self.site_table, SITE)
