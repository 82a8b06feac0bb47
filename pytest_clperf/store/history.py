"""Each measurement's values across the saved runs."""

from __future__ import annotations

from pathlib import Path

from pytest_clperf.judge.saved import run_level
from pytest_clperf.model.errors import StoreError
from pytest_clperf.model.history import History, SavedRun, Track
from pytest_clperf.model.records import DeviceInfo
from pytest_clperf.store import runs


def load_history(storage: Path, test: str = "", device: str = "") -> History:
    """The tracks whose label holds `test` and whose device fits `device`, in any letter case."""
    points: dict[tuple[str, str, str, str, str], list[tuple[SavedRun, float, DeviceInfo]]] = {}
    passed_over = []
    for path in runs.saved_files(storage):
        try:
            run = runs.read_run(path)
        except StoreError as error:
            passed_over.append(str(error))
            continue
        for r in run.records:
            if levels := [p.levels[r.headline][0] for p in r.processes if not p.throttled]:
                point = SavedRun(run.name, run.when, run.commit), run_level(levels), r.device
                kind = r.label, r.device.key, r.headline, r.capture, r.cache
                points.setdefault(kind, []).append(point)
    tracks = []
    for (label, _, *how), found in sorted(points.items()):
        saved, values, devices = zip(*sorted(found, key=lambda point: point[0].when), strict=True)
        if test.casefold() in label.casefold() and any(_fits(d, device) for d in set(devices)):
            tracks.append(Track(label, devices[-1], how[0], how[1], how[2], saved, values))
    return History(tuple(tracks), tuple(passed_over))


def _fits(device: DeviceInfo, text: str) -> bool:
    names = (device.name, device.platform, device.slug, device.kind)
    return any(text.casefold() in name.casefold() for name in names)
