"""Read saved runs: pytest-benchmark's files, with a record under each entry's `extra_info`."""

from __future__ import annotations

import json
from datetime import datetime, timezone
from pathlib import Path
from typing import Any

from pytest_clperf.model import text
from pytest_clperf.model.errors import StoreError
from pytest_clperf.model.records import FORMAT, Commit, Record, Run
from pytest_clperf.store import codec

_REMEDY = "Restore the file, delete it, or save a new run with --benchmark-autosave."
_NAME_A_RUN = "Name a file that --benchmark-save, --benchmark-autosave or --benchmark-json wrote."


def record_to_json(record: Record) -> dict[str, Any]:
    """The value of `extra_info["clperf"]`."""
    return {"format": FORMAT, "verdict": record.verdict, **codec.encode(record)}


def saved_files(storage: Path) -> list[Path]:
    """Every run under `storage`, whichever Python version's folder it is in."""
    pattern = "[0-9][0-9][0-9][0-9]*_*.json"
    return sorted([*storage.glob(pattern), *storage.glob(f"*/{pattern}")])


def number_of(path: Path) -> int | None:
    digits = path.name.partition("_")[0]
    return int(digits) if digits.isdecimal() else None


def read_run(path: Path) -> Run:
    """The run in `path`. One of plain `benchmark` tests alone has no records."""
    document = read_document(path)
    about = _mapping(document.get("clperf"))
    return Run(
        name=path.stem,
        when=saved_at(document, path),
        commit=commit_of(document.get("commit_info")),
        records=tuple(_record(path, saved) for saved in saved_records(document)),
        retired=tuple(map(str, about.get("retired") or ())),
        compared_nothing=bool(about.get("compared_nothing")),
        unmeasured=tuple(map(str, about.get("unmeasured") or ())),
    )


def read_document(path: Path) -> dict[str, Any]:
    """The file's JSON, checked to be pytest-benchmark's and of a format that we read."""
    try:
        source = text.decode(path.read_bytes())
    except OSError as error:
        raise StoreError(f"cannot read {path}: {error.strerror}. Check the path.") from error
    try:
        document = json.loads(source)
    except (ValueError, RecursionError) as error:
        remedy = _REMEDY if path.suffix.lower() == ".json" else _NAME_A_RUN
        raise StoreError(f"{path} {_json_trouble(source, error)}. {remedy}") from error
    if not isinstance(_mapping(document).get("benchmarks"), list):
        raise StoreError(f"{path} is not a saved run: it has no list of benchmarks. {_NAME_A_RUN}")
    for saved in saved_records(document):
        version = _mapping(saved).get("format")
        if type(version) is not int or version < 1:
            raise StoreError(f"{path} is damaged: an entry has no format number. {_REMEDY}")
        if version > FORMAT:
            raise StoreError(
                f"{path} is in format {version}, newer than format {FORMAT}, which this version "
                "reads. Upgrade pytest-clperf."
            )
    return dict(document)


def saved_records(document: dict[str, Any]) -> list[Any]:
    """Each entry's `extra_info["clperf"]`, not yet decoded."""
    extras = (_mapping(_mapping(entry).get("extra_info")) for entry in document["benchmarks"])
    return [extra["clperf"] for extra in extras if "clperf" in extra]


def commit_of(commit_info: object) -> Commit:
    info = _mapping(commit_info)
    name = str(info.get("id") or "")
    if name in ("", "unversioned", "unknown"):
        return Commit()
    return Commit(name, str(info.get("branch") or ""), bool(info.get("dirty")))


def saved_at(document: dict[str, Any], path: Path) -> str:
    """When the run was saved, spelt so that later times sort later."""
    try:
        moment = datetime.fromisoformat(str(document.get("datetime")).replace("Z", "+00:00"))
    except ValueError:
        moment = datetime.fromtimestamp(path.stat().st_mtime, timezone.utc)
    moment = moment if moment.tzinfo else moment.replace(tzinfo=timezone.utc)
    return moment.astimezone(timezone.utc).isoformat(timespec="microseconds")


def _record(path: Path, saved: object) -> Record:
    try:
        record = codec.decode(Record, saved)
    except codec.MalformedError as error:
        raise StoreError(f"{path} is damaged: in one entry, {error}. {_REMEDY}") from error
    measured = [draw.levels.get(record.headline, (0.0,))[0] > 0 for draw in record.processes]
    if record.headline not in record.metrics or not any(measured):
        raise StoreError(f"{path} is damaged: {record.label} has no {record.headline}. {_REMEDY}")
    return record


def _json_trouble(source: str, error: Exception) -> str:
    body = source.strip()
    if not body:
        return "is empty"
    if body.startswith("{") and body.count("{") > body.count("}"):
        return "is cut short: its JSON stops before the end"
    return f"is not valid JSON ({error})"


def _mapping(value: object) -> dict[str, Any]:
    return value if isinstance(value, dict) else {}
