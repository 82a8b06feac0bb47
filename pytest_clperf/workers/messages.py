"""What a run and its fresh processes say to each other. A `Job` asks for a test to be run."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from pytest_clperf.measure.job import Job
from pytest_clperf.measure.simulation import Kept
from pytest_clperf.model.records import Name, Record

Request = Job | Literal["take a turn", "go on", "list tests", "release fixtures"]


class Test(NamedTuple):
    source: str | None = None
    """The digest of its function."""
    slugs: tuple[str | None, ...] = ()
    """The devices on which the run would measure it; None for a test that picks its own."""
    is_timed: bool = True
    """It asks to be measured. Any other is measured only if it enqueues work."""


@dataclass(frozen=True)
class Idle:
    tests: dict[str, Test] = field(default_factory=dict)
    """If it was asked for them."""


@dataclass(frozen=True)
class Offer:
    """The test has reached this measurement, and waits for turns."""

    name: Name
    samples: dict[str, list[float]] = field(default_factory=dict)
    """Those of the last turn."""


@dataclass(frozen=True)
class Done:
    outcome: Literal["passed", "failed", "skipped", "absent", "shared"]
    """`shared`: it used the other side's code."""
    message: str = ""
    records: Sequence[Record] = ()
    binaries: Sequence[set[str]] = ()
    """For each program that the test ran, the files that enqueued its work."""
    built_files: Sequence[str] = ()
    kept: Mapping[Name, Kept] = field(default_factory=dict)
    stuck: bool = False
    memory: int = 0
    """The bytes that the worker holds."""

    def counterpart(self, record: Record) -> Record | None:
        return next((ours for ours in self.records if ours.key[1] == record.key[1]), None)


Reply = Idle | Offer | Done
