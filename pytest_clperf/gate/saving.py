"""Keep this run's saved files valid as it goes, and write them whole at the end."""

from __future__ import annotations

import contextlib
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from pytest_clperf.gate.archive import Archive
from pytest_clperf.model.errors import ClperfError, StoreError
from pytest_clperf.model.runs import Run
from pytest_clperf.store import files, runs
from pytest_clperf.store.journal import Journal, write_run


class Saver:
    def __init__(self, archive: Archive) -> None:
        self._archive = archive
        self._numbered: Path | None = None
        self._journals: dict[Path, Journal | None] = {}

    def _destinations(self, reserve: bool = True) -> list[tuple[Path, bool]]:
        """Each file that this run is to be saved in, and whether it gets every sample."""
        archive = self._archive
        if not archive.is_saving:
            return []
        found = [(archive.json_path, True)] if archive.json_path else []
        if name := archive.run_name:
            storage, machine = archive.storage_folder, archive.machine_id
            if reserve and self._numbered is None:
                with contextlib.suppress(StoreError):  # writing it says what is wrong
                    self._numbered = runs.reserve(storage, machine, name)
            path = self._numbered or storage / machine / f"0000_{name}.json"
            found.append((path, archive.saves_data))
        return found

    def check(self) -> None:
        for path, _ in self._destinations(reserve=False):
            files.check_writable(path)

    def has_earlier_runs(self) -> bool:
        """Whether this project saves measurements of ours, or only pytest-benchmark's."""
        with contextlib.suppress(ClperfError, OSError):
            saved = runs.saved_files(self._archive.storage_folder)
            return self._archive.is_saving and any(b'"clperf"' in p.read_bytes() for p in saved)
        return False

    def discard(self) -> None:
        if self._numbered:
            self._numbered.unlink(missing_ok=True)

    def add(self, entries: Sequence[Any], is_draft: bool = False) -> None:
        """The first call makes the files, even if it has no entries."""
        for path, with_data in self._destinations():
            try:
                if path not in self._journals and not files.is_stream(path):
                    head = self._archive.document(None, with_data)
                    self._journals[path] = Journal(path, {**head, "clperf": {"complete": False}})
                if journal := self._journals.get(path):
                    journal.add([e.as_dict(include_data=with_data) for e in entries], is_draft)
            except StoreError:
                self._journals[path] = None  # `finish` tries again, and says what is wrong

    def finish(self, entries: Sequence[Any], run: Run) -> tuple[list[Path], list[str]]:
        """Returns the files written, and the errors."""
        written, errors = [], []
        for path, with_data in self._destinations():
            document = self._archive.document(entries, with_data)
            document["clperf"] = runs.about_to_json(run)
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
