"""Each measurement's values across the saved runs, read without decoding whole records."""

from __future__ import annotations

import math
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

from pytest_clperf.judge.saved import run_level
from pytest_clperf.model.errors import StoreError
from pytest_clperf.model.history import History, SavedRun, Track
from pytest_clperf.model.records import DeviceInfo, Record
from pytest_clperf.store import codec, runs
from pytest_clperf.store.skim import skim_document

_IDENTITY = ("test", "name", "index", "unnamed", "headline", "capture")


class _Kind(NamedTuple):
    """What two values must share to stand in one track."""

    label: str
    named: bool
    unnamed: int
    device: str
    headline: str
    capture: str
    cache: str


class _Reading(NamedTuple):
    device: DeviceInfo
    levels: list[float]


def load_history(storage: Path, test: str = "", device: str = "") -> History:
    """The tracks whose label holds `test` and whose device fits `device`, in any letter case."""
    points: dict[_Kind, list[tuple[SavedRun, float, DeviceInfo]]] = {}
    passed_over = []
    reader = _Reader()
    for path in runs.saved_files(storage):
        try:
            run, readings = reader.read(path)
        except StoreError as error:
            passed_over.append(str(error))
            continue
        for kind, reading in readings.items():
            points.setdefault(kind, []).append((run, run_level(reading.levels), reading.device))
    tracks = []
    for kind, found in sorted(points.items()):
        found.sort(key=lambda point: point[0].when)
        saved, values, devices = zip(*found, strict=True)
        if test.casefold() in kind.label.casefold() and any(_fits(d, device) for d in set(devices)):
            tracks.append(
                Track(
                    kind.label, devices[-1], kind.headline, kind.capture, kind.cache, saved, values
                )
            )
    return History(tuple(tracks), tuple(passed_over))


def _fits(device: DeviceInfo, text: str) -> bool:
    names = (device.name, device.platform, device.slug, device.kind)
    return any(text.casefold() in name.casefold() for name in names)


class _Reader:
    """Reads files, and checks each distinct measurement's identity only once."""

    def __init__(self) -> None:
        self._known: dict[str, tuple[_Kind, DeviceInfo]] = {}

    def read(self, path: Path) -> tuple[SavedRun, dict[_Kind, _Reading]]:
        """Twin devices share a key, so their draws are pooled."""
        document = skim_document(path)
        readings: dict[_Kind, _Reading] = {}
        for saved in runs.saved_records(document):
            try:
                kind, device = self._identify(saved)
                levels = list(_levels(saved, kind.headline))
            except (LookupError, TypeError, ValueError, AttributeError, OverflowError) as error:
                raise StoreError(
                    f"{path} is damaged: an entry lacks its test, its device or its times. "
                    "Restore the file or delete it."
                ) from error
            if levels:
                readings.setdefault(kind, _Reading(device, [])).levels.extend(levels)
        commit = runs.commit_of(document.get("commit_info"))
        return SavedRun(path.stem, runs.saved_at(document, path), commit), readings

    def _identify(self, saved: dict[str, Any]) -> tuple[_Kind, DeviceInfo]:
        fields = {name: saved[name] for name in (*_IDENTITY, "device") if name in saved}
        fields["settings"] = {"cache": saved.get("settings", {}).get("cache", "warm")}
        if (spelling := repr(fields)) not in self._known:
            record = codec.decode(Record, fields | {"metrics": {}})
            named, device = record.name is not None, record.device
            unnamed = 0 if named else record.unnamed
            how = record.headline, record.capture, record.cache
            self._known[spelling] = _Kind(record.label, named, unnamed, device.key, *how), device
        return self._known[spelling]


def _levels(saved: dict[str, Any], headline: str) -> Iterator[float]:
    for draw in saved["draws"]:
        if not draw.get("throttled") and headline in draw["levels"]:
            level = draw["levels"][headline][0]
            if not 0 <= level < math.inf:
                raise ValueError(level)
            if level:
                yield float(level)
