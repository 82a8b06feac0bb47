"""Which tests the project has, as far as this run has seen, and which of them failed."""

from __future__ import annotations

import json
from pathlib import Path


class Inventory:
    def __init__(self) -> None:
        self.collectors: dict[str, str] = {}
        """The outcome of collecting each folder, file and class, by its node id."""
        self.tests: dict[str, bool] = {}
        """Whether each collected test was selected, by its id without the device."""
        self.failed: list[str] = []
        """Node ids."""

    def to_json(self) -> str:
        return json.dumps([self.collectors, self.tests])

    def add_json(self, text: str) -> None:
        collectors, tests = json.loads(text)
        self.collectors |= collectors
        self.tests |= tests

    def is_removed(self, test: str, root: Path) -> bool:
        """A test whose file was skipped or ignored may still be there."""
        file = test.partition("::")[0]
        was_read = self.collectors.get(file) == "passed"
        return test not in self.tests and (was_read or not (root / file).exists())
