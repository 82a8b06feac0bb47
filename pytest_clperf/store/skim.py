"""The few fields of a saved run that a history needs.

A long history is a gigabyte of JSON. msgspec passes over the fields that are not named here
without building them, which is several times faster than parsing all of it.
"""

from __future__ import annotations

import contextlib
from pathlib import Path
from typing import Any, TypedDict

from pytest_clperf.model.records import FORMAT
from pytest_clperf.store import runs


class _Levels(TypedDict, total=False):
    device_time: Any
    host_time: Any


class _ProcessResult(TypedDict, total=False):
    levels: _Levels
    throttled: Any


class _Record(TypedDict, total=False):
    format: int
    test: Any
    name: Any
    index: Any
    unnamed: Any
    device: Any
    headline: Any
    capture: Any
    settings: Any
    draws: list[_ProcessResult]


class _Extra(TypedDict, total=False):
    clperf: _Record


class _Entry(TypedDict, total=False):
    extra_info: _Extra


class _Document(TypedDict):
    datetime: Any
    commit_info: Any
    benchmarks: list[_Entry]


def skim_document(path: Path) -> dict[str, Any]:
    """Part of `runs.read_document(path)`, which reads or explains any file out of the ordinary."""
    import msgspec

    with contextlib.suppress(OSError, ValueError, RecursionError, msgspec.DecodeError):
        document = dict(msgspec.json.decode(path.read_bytes(), type=_Document))
        if all(1 <= saved.get("format", 0) <= FORMAT for saved in runs.saved_records(document)):
            return document
    return runs.read_document(path)
