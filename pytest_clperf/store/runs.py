"""Saved runs: their files and numbers, and their records to JSON and back."""

from __future__ import annotations

import itertools
import sys
from collections.abc import Iterator
from datetime import datetime, timezone
from pathlib import Path
from typing import Any

import msgspec

from pytest_clperf.model.records import FORMAT, Record
from pytest_clperf.model.runs import Commit, Run
from pytest_clperf.model.secrets import concealed_record
from pytest_clperf.opencl.lock import locked
from pytest_clperf.store import document, files
from pytest_clperf.store.journal import write_run
from pytest_clperf.store.migrate import Rename

_SHORTEST, _LONGEST = 1e-15, 1e9


def record_to_json(record: Record) -> dict[str, Any]:
    """The value of `extra_info["clperf"]`."""
    return {
        "format": FORMAT,
        "verdict": record.verdict,
        **concealed_record(msgspec.to_builtins(record)),
    }


def about_to_json(run: Run) -> dict[str, Any]:
    """The value of the file's top-level `clperf`."""
    about = msgspec.convert(run, document.About, from_attributes=True)
    return msgspec.structs.asdict(about) | {"complete": run.ending != "killed"}


def saved_files(storage: Path) -> list[Path]:
    """Every run under `storage`, whichever Python version's folder it is in."""
    pattern = "[0-9][0-9][0-9][0-9]*_*.json"
    found = [*storage.glob(pattern), *storage.glob(f"*/{pattern}")]
    return sorted(found, key=lambda path: (path.parent, number_of(path), path.name))


def number_of(path: Path) -> int:
    digits = path.name.partition("_")[0]
    return int(digits) if digits.isdecimal() else 0


def reserve(storage: Path, folder: Path | str, name: str) -> Path:
    """Create the next numbered file in `storage / folder`, as a valid run with no entries."""
    folder, now = storage / folder, datetime.now(timezone.utc).isoformat()
    head = {"machine_info": {}, "commit_info": {}, "datetime": now, "clperf": {"complete": False}}
    try:
        folder.mkdir(parents=True, exist_ok=True)
        with locked(storage / ".clperf.lock"):
            taken = (number_of(p) for p in saved_files(storage) if p.parent in (folder, storage))
            path = folder / f"{max(taken, default=0) + 1:04}_{name}.json"
            write_run(path, {**head, "benchmarks": []})
    except OSError as error:
        raise files.cannot_write(folder, error) from error
    return path


def read_run(path: Path, rename: Rename = str, check: bool = True) -> Run:
    """The run in `path`. One of plain `benchmark` tests alone has no records."""
    run = document.read(path, rename) or Run(path.stem, document.modified_at(path), Commit(), ())
    for record in run.records if check else ():
        check_numbers(path, record)
    return run


def is_time(value: float) -> bool:
    """Whether a clock could have given this many seconds."""
    return value == 0 or _SHORTEST <= value <= _LONGEST


def check_numbers(path: Path, record: Record) -> None:
    levels = [process.levels.get(record.headline, (0.0, 0.0)) for process in record.processes]
    if record.headline not in record.metrics or not any(quiet > 0 for quiet, _ in levels):
        raise document.damaged(path, f"{record.label} has no {record.headline}")
    for key, value in msgspec.to_builtins(record.replace(params={})).items():
        if not all(abs(number) <= sys.float_info.max for number in _numbers(value)):
            raise document.damaged(path, f"{record.label} has no finite number in {key}")
    references = (time for process in record.processes for time in process.references.values())
    median = record.metrics[record.headline].median
    for time in (median, record.resolution, *itertools.chain(*levels), *references):
        if not is_time(time):
            raise document.damaged(path, f"{record.label} has a time of {time:g} s")


def _numbers(value: object) -> Iterator[float]:
    if isinstance(value, (int, float)):
        yield value
    elif isinstance(value, (dict, list, tuple)):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _numbers(item)
