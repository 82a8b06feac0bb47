"""Read a saved run: pytest-benchmark's JSON, with a record under each entry's `extra_info`."""

from __future__ import annotations

import contextlib
import json
import re
from datetime import datetime, timezone
from pathlib import Path
from typing import Any, Generic, TypeVar

import msgspec

from pytest_clperf.model import text
from pytest_clperf.model.errors import StoreError
from pytest_clperf.model.records import FORMAT
from pytest_clperf.model.runs import Commit, Ending, Run
from pytest_clperf.store.migrate import Rename, Saved, migrate

MAX_BYTES = 10**9
_REMEDY = "Restore the file, delete it, or save a new run with --benchmark-autosave."
_NAME_A_RUN = "Name a file that --benchmark-save, --benchmark-autosave or --benchmark-json wrote."


class About(msgspec.Struct):
    """The file's top-level `clperf` key. All but `complete` are fields of `Run`."""

    complete: bool = True
    ending: Ending = "finished"
    retired: tuple[str, ...] = ()
    compared_nothing: bool = False
    unmeasured: tuple[str, ...] = ()
    other_failures: tuple[str, ...] = ()


T = TypeVar("T")
_BULKY: dict[str, object] = {"processes": (), "samples": ()}
_BULKY |= {"metrics": {}, "kernels": {}, "simulations": {}}
# A record without the keys that take longest to build: the parser looks for them in vain.
_Outline = msgspec.defstruct(
    "_Outline",
    [(key, Any, msgspec.field(default=empty, name=f"_{key}")) for key, empty in _BULKY.items()],
    bases=(Saved,),
    kw_only=True,
    frozen=True,
)


class _Extra(msgspec.Struct, Generic[T]):
    clperf: T | msgspec.UnsetType = msgspec.UNSET


class _Entry(msgspec.Struct, Generic[T]):
    extra_info: _Extra[T] = msgspec.field(default_factory=_Extra)


class _Document(msgspec.Struct, Generic[T]):
    benchmarks: list[_Entry[T]]
    datetime: Any = None
    commit_info: Any = None
    clperf: About | None = None


def read(path: Path, rename: Rename = str, outline: bool = False) -> Run | None:
    """None for a run of plain `benchmark` tests alone. The caller checks the numbers it uses.

    An `outline` is twice as quick to read, and its records may lack their readings.
    """
    found = _decode(path, _Document[_Outline] if outline else _Document[Saved])  # type: ignore[valid-type]
    saved = [r for entry in found.benchmarks if isinstance(r := entry.extra_info.clperf, Saved)]
    if found.clperf is None and not saved:
        return None
    about = msgspec.structs.asdict(found.clperf or About())
    if not about.pop("complete"):
        about["ending"] = "killed"
    try:
        when = _sortable(datetime.fromisoformat(str(found.datetime).replace("Z", "+00:00")))
    except (ValueError, OverflowError):
        when = modified_at(path)
    return migrate(Run(path.stem, when, commit_of(found.commit_info), (), **about), saved, rename)


def _decode(path: Path, kind: type[_Document[Saved]]) -> _Document[Saved]:
    data = _bytes_of(path)
    with contextlib.suppress(msgspec.DecodeError, ValueError, RecursionError):
        return msgspec.json.decode(data, type=kind)
    # msgspec reads strict UTF-8 JSON alone. Python also writes NaN and lone surrogates.
    source = text.decode(data).strip()
    try:
        document = json.loads(source)
    except (ValueError, RecursionError) as error:
        trouble = f"is not valid JSON ({error})" if source else "is empty"
        if source.startswith("{") and source.count("{") > source.count("}"):
            trouble = "is cut short: its JSON stops before the end"
        remedy = _REMEDY if path.suffix.lower() == ".json" else _NAME_A_RUN
        raise StoreError(f"{path} {trouble}. {remedy}") from error
    if not isinstance(entries := _at(document, "benchmarks"), list):
        raise StoreError(f"{path} is not a saved run: it has no list of benchmarks. {_NAME_A_RUN}")
    found = (_at(entry, "extra_info", "clperf") for entry in entries)
    records = [record for record in found if record is not None]
    document["benchmarks"] = [{"extra_info": {"clperf": record}} for record in records]
    for version in (_at(record, "format") for record in records):
        if isinstance(version, int) and version > FORMAT:
            raise StoreError(
                f"{path} is in format {version}, newer than format {FORMAT}, which this version "
                "reads. Upgrade pytest-clperf."
            )
    try:
        return msgspec.convert(document, _Document[Saved])
    # msgspec 0.18 raises a SystemError for an integer that no float can hold.
    except (msgspec.ValidationError, ValueError, OverflowError, SystemError) as error:
        problem = re.sub(r" - at `\$\.(.*?clperf\.)?", " at `", str(error))
        raise damaged(path, problem[:1].lower() + problem[1:200]) from error


def damaged(path: Path, problem: str) -> StoreError:
    return StoreError(f"{path} is damaged: {problem}. {_REMEDY}")


def commit_of(info: object) -> Commit:
    name = str(_at(info, "id") or "")
    if name in ("", "unversioned", "unknown"):
        return Commit()
    return Commit(name, str(_at(info, "branch") or ""), bool(_at(info, "dirty")))


def modified_at(path: Path) -> str:
    """Now, for a file that does not say."""
    try:
        return _sortable(datetime.fromtimestamp(path.stat().st_mtime, timezone.utc))
    except (OSError, ValueError, OverflowError):
        return _sortable(datetime.now(timezone.utc))


def _bytes_of(path: Path) -> bytes:
    try:
        if (size := path.stat().st_size) <= MAX_BYTES:
            return path.read_bytes()
    except OSError as error:
        raise StoreError(f"cannot read {path}: {error.strerror}. Check the path.") from error
    raise StoreError(
        f"{path} is too large: {size / 1e9:.1f} GB, and the limit for a saved run is "
        f"{MAX_BYTES / 1e9:g} GB. Save it with --benchmark-save, without --benchmark-save-data."
    )


def _sortable(moment: datetime) -> str:
    moment = moment if moment.tzinfo else moment.replace(tzinfo=timezone.utc)
    return moment.astimezone(timezone.utc).isoformat(timespec="microseconds")


def _at(value: object, *keys: str) -> object:
    for key in keys:
        value = value.get(key) if isinstance(value, dict) else None
    return value
