"""What each saved run holds, from one light pass over the files."""

from __future__ import annotations

from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

import msgspec

from pytest_clperf.model.errors import StoreError
from pytest_clperf.model.records import Name, Record, TestOutcome, VerdictName
from pytest_clperf.model.runs import Run
from pytest_clperf.store import document, runs

Identity = tuple[tuple[str, Name], str, str]
"""A measurement's key, and its device's key and slug."""


class Device(msgspec.Struct, frozen=True, gc=False):
    name: str
    platform: str
    driver: str
    kind: str
    key: str
    slug: str


class _Settings(msgspec.Struct, frozen=True, gc=False):
    cache: str | int = "warm"
    kernels: str | int = ""


class _Comparison(msgspec.Struct, frozen=True, gc=False):
    verdict: VerdictName


class Heading(document.Partial, frozen=True, kw_only=True, gc=False):
    """The keys of a record that say what was measured, how, and with what result."""

    test: str
    name: str | None = None
    index: int = 1
    unnamed: int = 1
    device: Device
    subject: str = "callable"
    headline: str
    capture: str = "events"
    primed: bool = False
    settings: _Settings = _Settings()
    comparison: _Comparison | None = None
    outcome: TestOutcome = "unfinished"
    accepted: bool = False

    @property
    def verdict(self) -> VerdictName | None:
        return self.comparison.verdict if self.comparison else None

    @property
    def label(self) -> str:
        if self.name is not None:
            return f"{self.test}#{self.name}"
        return f"{self.test}#{self.index}" if self.unnamed > 1 else self.test

    @property
    def device_key(self) -> str:
        return runs.device_key(self.device.platform, self.device.name)

    @property
    def identity(self) -> Identity:
        name = self.index if self.name is None else self.name
        return (self.test, name), self.device_key, self.device.slug

    @property
    def method(self) -> tuple[object, ...]:
        """Values that differ in this cannot be compared."""
        unnamed = self.unnamed if self.name is None else 0
        return unnamed, self.subject, self.headline, self.capture, self.primed, self.settings

    def renamed(self, rename: runs.Rename) -> Heading:
        name = self.name and rename(self.name)
        return msgspec.structs.replace(self, test=rename(self.test), name=name)


def identity_of(record: Record) -> Identity:
    return record.key, record.device.key, record.device.slug


class Listing(NamedTuple):
    path: Path
    run: Run
    """Without its records."""
    headings: list[Heading]


class Damage(NamedTuple):
    when: str
    """The latest time at which the run can have been saved."""
    error: StoreError


def list_runs(paths: Iterable[Path]) -> tuple[list[Listing], list[Damage]]:
    """This plugin's runs, oldest first, and the files that cannot be read."""
    listed: list[Listing] = []
    damaged: list[Damage] = []
    shared: dict[Heading, Heading] = {}
    for path in reversed(list(paths)):
        try:
            run, headings = document.skim(path, Heading)
        except StoreError as error:
            # A restored cache has new modification times, but numbers still give the order.
            later = [each.run.when for each in listed[-1:] if each.path.parent == path.parent]
            damaged.append(Damage(min([document.modified_at(path), *later]), error))
            continue
        if run:
            listed.append(Listing(path, run, [shared.setdefault(h, h) for h in headings]))
    listed.reverse()  # runs with one time stay in the order of their numbers
    return sorted(listed, key=lambda each: each.run.when), damaged
