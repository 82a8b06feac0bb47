"""Which tests the project has, as far as this run has seen, and which of them failed."""

from __future__ import annotations

from dataclasses import dataclass, field
from pathlib import Path

from pytest_clperf.config.ids import split_id


@dataclass
class Inventory:
    root: Path
    collectors: dict[str, str] = field(default_factory=dict)
    """The outcome of collecting each whole folder, file and class, by its node id."""
    tests: dict[str, bool] = field(default_factory=dict)
    """Whether each collected test was selected, by its id without the device."""
    failed: list[str] = field(default_factory=list)
    """Node ids."""
    scopes: list[Path] = field(default_factory=list)
    """The folders and files of which the run was asked for every test."""
    is_narrowed: bool = False
    """Flags leave some of their files out."""
    has_every_program: bool = False
    """It was asked for all of the project's programs."""

    def add(self, other: Inventory) -> None:
        self.collectors |= other.collectors
        self.tests |= other.tests
        self.scopes, self.is_narrowed = other.scopes, other.is_narrowed

    def is_removed(self, test: str) -> bool:
        """A test whose file was skipped or ignored may still be there."""
        file = split_id(test)[0]
        if test in self.tests or not file:
            return test not in self.tests and self.has_every_program
        was_read = self.collectors.get(file) == "passed" and self.is_asked_for(test)
        return was_read or not (self.root / file).exists()

    def is_asked_for(self, test: str) -> bool:
        file = split_id(test)[0]
        if test in self.tests or not file:
            return self.tests.get(test, self.has_every_program)
        return any(map((self.root / file).resolve().is_relative_to, self.scopes))
