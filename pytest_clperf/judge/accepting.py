"""Which slowdowns have been accepted, and by what."""

from __future__ import annotations

import re
from typing import NamedTuple

from pytest_clperf.model.text import printable

TRAILER = "Clperf-Accept"

# An id's parts are its folders, file, classes, test, parameters and measurement's name.
_PART_STARTS, _PART_ENDS = r"(?:^|(?<=[/#\[])|(?<=::))", r"(?=$|::|[/#\[\]]|\.py::)"


class Acceptance(NamedTuple):
    pattern: str
    """Whole parts of a measurement's id, with `*` for any text. Empty for every measurement."""
    source: str
    """The flag or the commit."""

    @property
    def unmatched(self) -> str:
        return f"{self.pattern!r}, from {self.source}, matched no measurement: it accepted nothing"

    def matches(self, *ids: str) -> bool:
        pieces = self.pattern.removeprefix("./").removesuffix("::").rstrip("/").split("*")
        parts = re.compile(_PART_STARTS + ".*".join(map(re.escape, pieces)) + _PART_ENDS, re.S)
        return not self.pattern or any(map(parts.search, (*ids, *map(printable, ids))))
