"""Keep this run's saved files valid as it goes, and write them whole at the end."""

from __future__ import annotations

import tempfile
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

from pytest_clperf.model.errors import StoreError
from pytest_clperf.plugin.benchmark_adapter import Benchmark
from pytest_clperf.store import files
from pytest_clperf.store.journal import Journal, write_run


class Saver:
    def __init__(self, benchmark: Benchmark) -> None:
        self._benchmark = benchmark
        self._journals: dict[Path, Journal | None] = {}

    @cached_property
    def _destinations(self) -> list[tuple[Path, bool]]:
        """Fixed at the first measurement: another run may have saved since this one began."""
        return self._benchmark.destinations()

    def check(self) -> None:
        for path, _ in self._benchmark.destinations():
            files.check_writable(path)

    def add_draft(self, entry: Any) -> None:
        self._each(lambda journal, data: journal.add_draft(entry.as_dict(include_data=data)))

    def settle(self, entries: Sequence[Any]) -> None:
        if entries or self._journals:
            self._each(
                lambda journal, data: journal.settle(
                    [e.as_dict(include_data=data) for e in entries]
                )
            )

    def _each(self, write: Callable[[Journal, bool], None]) -> None:
        for path, with_data in self._destinations:
            try:
                if path not in self._journals and (path.is_file() or not path.exists()):
                    head = self._benchmark.document(with_data, final=False)
                    self._journals[path] = Journal(path, {**head, "clperf": {"complete": False}})
                if journal := self._journals.get(path):
                    write(journal, with_data)
            except StoreError:
                self._journals[path] = None  # `finish` tries again, and says what is wrong

    def finish(
        self, entries: Sequence[Any], about: Mapping[str, Any]
    ) -> tuple[list[Path], list[str]]:
        """Returns the files written, and the errors."""
        destinations, written, errors = self._destinations, [], []
        self._benchmark.hand_over(entries)
        for path, with_data in destinations:
            document = {**self._benchmark.document(with_data, final=True), "clperf": about}
            try:
                write_run(path, document)
                written.append(path)
            except StoreError as error:
                errors.append(f"{error}{_rescue(path, document)}")
        return written, errors


def _rescue(path: Path, document: Mapping[str, Any]) -> str:
    try:
        elsewhere = Path(tempfile.mkdtemp(prefix="clperf-unsaved-"), path.name)
        write_run(elsewhere, document)
    except (OSError, StoreError):
        return ""
    return f" The run is kept in {elsewhere}."
