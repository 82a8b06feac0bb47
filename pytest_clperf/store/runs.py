"""Saved runs: their files and numbers, and their records to JSON and back."""

from __future__ import annotations

import dataclasses
import itertools
import sys
from collections.abc import Callable, Container, Iterator, Mapping
from datetime import datetime, timezone
from functools import cache
from pathlib import Path
from typing import Any, Literal

import msgspec

from pytest_clperf.config import naming
from pytest_clperf.model.records import FORMAT, DeviceInfo, Record
from pytest_clperf.model.runs import Commit, Run
from pytest_clperf.store import document, files
from pytest_clperf.store.document import commit_of as commit_of
from pytest_clperf.store.journal import write_run

Rename = Callable[[str], str]

device_key = cache(naming.device_key)
"""Keys are worked out on reading, so that a device saved under an older spelling matches."""

_SHORTEST, _LONGEST = 1e-15, 1e9


def record_to_json(record: Record) -> dict[str, Any]:
    """The value of `extra_info["clperf"]`."""
    return {"format": FORMAT, "verdict": record.verdict, **msgspec.to_builtins(record)}


def record_from_json(saved: Mapping[str, Any]) -> Record:
    return msgspec.convert(saved, Record)


def about_to_json(run: Run) -> dict[str, Any]:
    """The value of the file's top-level `clperf`."""
    about = document.About(
        complete=run.ending != "killed",
        ending=run.ending,
        retired=run.retired,
        compared_nothing=run.compared_nothing,
        unmeasured=run.unmeasured,
        other_failures=run.other_failures,
    )
    return msgspec.structs.asdict(about)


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
    folder = storage / folder

    def taken() -> set[int]:
        return {number_of(p) for p in saved_files(storage) if p.parent in (folder, storage)}

    for number in itertools.count(max(taken(), default=0) + 1):
        path, claim = folder / f"{number:04}_{name}.json", folder / f".clperf-{number}.claim"
        try:
            folder.mkdir(parents=True, exist_ok=True)
            if _create(claim):
                try:
                    if number not in taken():  # its last holder may have finished since
                        write_run(path, _empty_run())
                        break
                finally:
                    claim.unlink()
        except OSError as error:
            raise files.cannot_write(path, error) from error
    return path


def _create(path: Path) -> bool:
    try:
        path.touch(exist_ok=False)
    except FileExistsError:
        return False
    return True


def _empty_run() -> dict[str, Any]:
    now = datetime.now(timezone.utc).isoformat()
    head = {"machine_info": {}, "commit_info": {}, "datetime": now}
    return {**head, "clperf": {"complete": False}, "benchmarks": []}


def read_run(path: Path, rename: Rename = str, tests: Container[str] | None = None) -> Run:
    """The run in `path`. One of plain `benchmark` tests alone has no records.

    `rename` is applied to test ids, names and text parameters. `tests` picks records by saved id.
    """
    run, entries = document.parse(path)
    records = [
        _checked(path, entry)
        for entry in entries
        if tests is None or str(entry.get("test")) in tests
    ]
    # 0.1.0 does not say why a test failed. One measurement's limit fails all of its test's.
    limited = {
        (each.test, each.device.slug)
        for each in records
        if any(check.fails for check in each.checks)
        or (each.verdict == "slower" and not each.accepted)
    }

    def current(record: Record) -> Record:
        device, by_limit = record.device, record.failed_by_limit
        if by_limit is None and record.outcome == "failed":
            by_limit = (record.test, device.slug) in limited
        return record.replace(
            test=rename(record.test),
            name=record.name and rename(record.name),
            params={k: rename(v) if isinstance(v, str) else v for k, v in record.params.items()},
            device=_with_key(device),
            failed_by_limit=by_limit,
        )

    run = run or Run(path.stem, document.modified_at(path), Commit(), ())
    return dataclasses.replace(
        run, records=tuple(map(current, records)), unmeasured=tuple(map(rename, run.unmeasured))
    )


class _Saved(Record, frozen=True, kw_only=True):
    format: Literal[1]


def skim_records(path: Path) -> list[Record]:
    """Many times faster than `read_run`. The caller checks the numbers that it uses."""
    _, records = document.skim(path, _Saved)
    return [record.replace(device=_with_key(record.device)) for record in records]


@cache
def _with_key(device: DeviceInfo) -> DeviceInfo:
    return dataclasses.replace(device, key=device_key(device.platform, device.name))


def is_time(value: float) -> bool:
    """Whether a clock could have given this many seconds."""
    return value == 0 or _SHORTEST <= value <= _LONGEST


def _checked(path: Path, entry: dict[str, Any]) -> Record:
    record = document.convert(path, entry, Record)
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
    return record


def _numbers(value: object) -> Iterator[float]:
    if isinstance(value, (int, float)):
        yield value
    elif isinstance(value, (dict, list, tuple)):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _numbers(item)
