"""The saved measurements to compare with."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from pytest_clperf.model.records import Name, Record


@dataclass(frozen=True)
class Entry:
    record: Record
    origin: str
    """The run that it came from, in words."""
    commit: str = ""
    first: Entry | None = None
    """The same measurement when it was first saved or last accepted, if that was earlier."""
    borrowed: bool = False
    """It is from another branch, so this one may never have had the measurement."""


class Baseline:
    """Of two entries with one key and device, the later wins."""

    def __init__(self, name: str, entries: Iterable[Entry], warnings: Sequence[str] = ()) -> None:
        self.name, self.warnings = name, warnings
        self._entries: dict[str, dict[tuple[Name, str, str], Entry]] = {}
        for entry in entries:
            record = entry.record
            of_test = self._entries.setdefault(record.test, {})
            key = record.key[1], record.device.key, record.device.slug
            of_test.pop(key, None)
            of_test[key] = entry

    def entries(self, test: str | None = None) -> list[Entry]:
        tests = self._entries.values() if test is None else [self._entries.get(test, {})]
        return [entry for of_test in tests for entry in of_test.values()]

    @property
    def size(self) -> int:
        return max(sum(map(len, self._entries.values())), 1)

    @property
    def sources(self) -> dict[str, str | None]:
        """Each test's id, and the digest of its source."""
        return {entry.record.test: entry.record.source for entry in self.entries()}

    def counterpart(self, record: Record) -> Entry | None:
        """The same measurement: on this very device, else on its twin, else on any other."""
        (test, name), device = record.key, record.device
        test = test if test in self._entries else record.former_id or test
        of_test = self.entries(test)
        found = [entry for entry in of_test if entry.record.key[1] == name]
        if not found and isinstance(name, int):  # the test now makes more measurements
            found = [entry for entry in of_test if entry.record.key[1] == 1]
        return max(
            reversed(found),
            key=lambda e: (e.record.device.key == device.key, e.record.device.slug == device.slug),
            default=None,
        )

    def missing(self, records: Sequence[Record]) -> list[Entry]:
        """Its measurements, on the devices of `records`, that are not among them."""
        made = {((t, r.key[1]), r.device.key) for r in records for t in (r.test, r.former_id)}
        devices = {device for _, device in made}
        saved = (e for e in self.entries() if e.record.device.key in devices or not records)
        return [
            e for e in saved if (e.record.key, e.record.device.key) not in made and not e.borrowed
        ]
