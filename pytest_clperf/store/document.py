"""Parse a saved run: pytest-benchmark's JSON, with a record under each entry's `extra_info`."""

from __future__ import annotations

import contextlib
import json
from datetime import datetime, timezone
from pathlib import Path
from typing import Any, Generic, Literal, TypeVar

import msgspec

from pytest_clperf.model import text
from pytest_clperf.model.errors import StoreError
from pytest_clperf.model.records import FORMAT
from pytest_clperf.model.runs import Commit, Ending, Run

T = TypeVar("T")

MAX_BYTES = 10**9
_REMEDY = "Restore the file, delete it, or save a new run with --benchmark-autosave."
_NAME_A_RUN = "Name a file that --benchmark-save, --benchmark-autosave or --benchmark-json wrote."


class About(msgspec.Struct):
    """The file's top-level `clperf` key."""

    complete: bool = True
    ending: Ending = "finished"
    retired: tuple[str, ...] = ()
    compared_nothing: bool = False
    unmeasured: tuple[str, ...] = ()
    other_failures: tuple[str, ...] = ()


class Partial(msgspec.Struct, frozen=True, kw_only=True, gc=False):
    """Base of the types that name just the keys of a record that their reader needs."""

    format: Literal[1]


class _Extra(msgspec.Struct, Generic[T]):
    clperf: T | msgspec.UnsetType = msgspec.UNSET


class _Entry(msgspec.Struct, Generic[T]):
    extra_info: _Extra[T] = msgspec.field(default_factory=_Extra)


class _Document(msgspec.Struct, Generic[T]):
    benchmarks: list[_Entry[T]]
    datetime: Any = None
    commit_info: Any = None
    clperf: About | None = None


def skim(path: Path, kind: type[T]) -> tuple[Run | None, list[T]]:
    """As `parse`, and several times faster: keys that `kind` lacks are never built."""
    with contextlib.suppress(ValueError, RecursionError):
        found = msgspec.json.decode(_read(path), type=_Document[kind])  # type: ignore[valid-type]
        extras = (entry.extra_info.clperf for entry in found.benchmarks)
        entries: list[Any] = [each for each in extras if each is not msgspec.UNSET]
        return _run(path, found.datetime, found.commit_info, found.clperf, entries), entries
    # msgspec reads strict UTF-8 JSON alone. Python also writes NaN and lone surrogates.
    run, saved = parse(path)
    return run, [convert(path, each, kind) for each in saved]


def parse(path: Path) -> tuple[Run | None, list[dict[str, Any]]]:
    """The run without its records, and their JSON. None for plain `benchmark` tests alone."""
    source = text.decode(_read(path))
    try:
        document = _mapping(json.loads(source))
    except (ValueError, RecursionError) as error:
        remedy = _REMEDY if path.suffix.lower() == ".json" else _NAME_A_RUN
        raise StoreError(f"{path} {_json_trouble(source, error)}. {remedy}") from error
    if not isinstance(document.get("benchmarks"), list):
        raise StoreError(f"{path} is not a saved run: it has no list of benchmarks. {_NAME_A_RUN}")
    extras = (_mapping(_mapping(entry).get("extra_info")) for entry in document["benchmarks"])
    entries = [extra["clperf"] for extra in extras if "clperf" in extra]
    for version in (_mapping(entry).get("format") for entry in entries):
        if type(version) is not int or version < 1:
            raise damaged(path, "an entry has no format number")
        if version > FORMAT:
            raise StoreError(
                f"{path} is in format {version}, newer than format {FORMAT}, which this version "
                "reads. Upgrade pytest-clperf."
            )
    about = document.get("clperf")
    about = None if about is None else convert(path, about, About, 'under "clperf"')
    return _run(
        path, document.get("datetime"), document.get("commit_info"), about, entries
    ), entries


def convert(path: Path, value: object, kind: type[T], where: str = "in one entry") -> T:
    try:
        return msgspec.convert(value, kind)
    except (ValueError, OverflowError) as error:
        problem = str(error).replace("`$.", "`").replace(" - at ", " at ")
        raise damaged(path, f"{where}, {problem[:1].lower()}{problem[1:200]}") from error


def damaged(path: Path, problem: str) -> StoreError:
    return StoreError(f"{path} is damaged: {problem}. {_REMEDY}")


def commit_of(commit_info: object) -> Commit:
    info = _mapping(commit_info)
    name = str(info.get("id") or "")
    if name in ("", "unversioned", "unknown"):
        return Commit()
    return Commit(name, str(info.get("branch") or ""), bool(info.get("dirty")))


def modified_at(path: Path) -> str:
    """Now, for a file that does not say."""
    try:
        return _sortable(datetime.fromtimestamp(path.stat().st_mtime, timezone.utc))
    except (OSError, ValueError, OverflowError):
        return _sortable(datetime.now(timezone.utc))


def _read(path: Path) -> bytes:
    try:
        if (size := path.stat().st_size) <= MAX_BYTES:
            return path.read_bytes()
    except OSError as error:
        raise StoreError(f"cannot read {path}: {error.strerror}. Check the path.") from error
    raise StoreError(
        f"{path} is too large: {size / 1e9:.1f} GB, and the limit for a saved run is "
        f"{MAX_BYTES / 1e9:g} GB. Save it with --benchmark-save, without --benchmark-save-data."
    )


def _run(
    path: Path, when: object, commit_info: object, about: About | None, entries: list[Any]
) -> Run | None:
    if about is None and not entries:
        return None
    about = about or About()
    try:
        saved_at = _sortable(datetime.fromisoformat(str(when).replace("Z", "+00:00")))
    except (ValueError, OverflowError):
        saved_at = modified_at(path)
    return Run(
        name=path.stem,
        when=saved_at,
        commit=commit_of(commit_info),
        records=(),
        ending=about.ending if about.complete else "killed",
        unmeasured=about.unmeasured,
        other_failures=about.other_failures,
        retired=about.retired,
        compared_nothing=about.compared_nothing,
    )


def _sortable(moment: datetime) -> str:
    moment = moment if moment.tzinfo else moment.replace(tzinfo=timezone.utc)
    return moment.astimezone(timezone.utc).isoformat(timespec="microseconds")


def _json_trouble(source: str, error: Exception) -> str:
    body = source.strip()
    if not body:
        return "is empty"
    if body.startswith("{") and body.count("{") > body.count("}"):
        return "is cut short: its JSON stops before the end"
    return f"is not valid JSON ({error})"


def _mapping(value: object) -> dict[str, Any]:
    return value if isinstance(value, dict) else {}
