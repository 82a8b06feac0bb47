"""Which slowdowns have been accepted, and by what."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from pytest_clperf.model.records import Record
from pytest_clperf.model.text import printable

TRAILER = "Clperf-Accept"


class Acceptance(NamedTuple):
    pattern: str
    """Part of a measurement's id. Empty for every measurement."""
    source: str
    """The flag or the commit."""

    @property
    def unmatched(self) -> str:
        return f"{self.pattern!r}, from {self.source}, matched no measurement: it accepted nothing"

    def matches(self, record: Record, nodeid: str = "") -> bool:
        ids = record.label, printable(record.label), nodeid + record.suffix
        return any(self.pattern in each for each in ids)


def accept(record: Record, acceptances: Sequence[Acceptance], nodeid: str = "") -> Record:
    """`nodeid` is the id with the device, as pytest prints it."""
    found = next((each for each in acceptances if each.matches(record, nodeid)), None)
    return record.replace(accepted=True, accepted_by=found.source) if found else record
