"""Each measurement's values across the saved runs of one branch."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from pytest_clperf.history.branch import follow
from pytest_clperf.history.tracks import History, Point, SavedRun, Track
from pytest_clperf.judge import causes, comparable
from pytest_clperf.judge.saved import run_level
from pytest_clperf.model.errors import SettingError, StoreError
from pytest_clperf.model.estimates import estimate, headline
from pytest_clperf.model.metrics import (
    COST,
    ESTIMATES,
    KERNEL_PREFIX,
    METRICS,
    is_device_work,
    unit_of,
)
from pytest_clperf.model.records import DeviceInfo, Name, Record
from pytest_clperf.model.runs import Run
from pytest_clperf.model.units import some_of
from pytest_clperf.store import document, runs
from pytest_clperf.store.index import Listing, list_runs

_Tracks = dict[tuple[tuple[str, Name], str], list[Track]]
_ONCE_A_RUN = ("build_time", "first_call", "net_device_time")


def load_history(
    storage: Path,
    folder: Path,
    test: str = "",
    device: str = "",
    metric: str | None = None,
    branch: str | None = None,
) -> History:
    """The tracks whose label holds `test` and whose device fits `device`, in any letter case.

    `folder` is in the repository. Without a `metric`, each measurement gives its headline.
    """
    listed, damaged = list_runs(runs.saved_files(storage))
    passed_over = [str(damage.error) for damage in reversed(damaged)]
    if not listed:
        return History("", (), (), {}, tuple(passed_over))
    line = follow(listed, folder, branch)
    tracks: _Tracks = {}
    saved: list[SavedRun] = []
    wanted: list[Record] = []
    for listing, number in zip(line.listed, _numbers(line.listed), strict=True):
        run = listing.run
        point = SavedRun(listing.path, number, run.when, run.commit, line.depths.get(run.commit.id))
        try:
            records = runs.read_run(listing.path, check=False).records
            chosen = [r for r in records if test.casefold() in r.label.casefold()]
            chosen = [r for r in chosen if _fits(r.device, device)]
            values = [_checked_value(listing.path, r, metric or _usual_metric(r)) for r in chosen]
        except StoreError as error:
            passed_over.append(str(error))
            continue
        saved.append(point)
        wanted = chosen or wanted
        _count_misses(tracks, run, records)
        for record, value in zip(chosen, values, strict=True):
            if value is not None:
                _add(tracks, record, metric or _usual_metric(record), Point(point, value))
    if metric and wanted and not tracks:
        names = some_of([name for record in wanted for name in _metrics_of(record)], 40)
        raise SettingError(f"--metric: no measurement has {metric!r}. Choose from {names}.")
    followed = {listing.path for listing in line.listed}
    left_out = Counter(other.run.commit.branch for other in listed if other.path not in followed)
    found = (track for alike in tracks.values() for track in alike)
    return History(line.name, tuple(saved), tuple(found), left_out, tuple(passed_over))


def _usual_metric(record: Record) -> str:
    return COST if record.target and record.kernels else headline(record)[0]


def _numbers(listed: Sequence[Listing]) -> Iterator[str]:
    """Each Python version's folder has its own numbers: `3.12/0007` tells them apart."""
    words = {listing.path.parent: listing.path.parent.name.split("-") for listing in listed}
    for path in (listing.path for listing in listed):
        own = [word for word in words[path.parent] if not all(word in w for w in words.values())]
        yield f"{'-'.join(own)}/{runs.number_of(path):04}".lstrip("/")


def _fits(device: DeviceInfo, text: str) -> bool:
    names = (device.name, device.platform, device.slug, device.kind)
    return any(text.casefold() in name.casefold() for name in names)


def _count_misses(tracks: _Tracks, run: Run, records: Iterable[Record]) -> None:
    """Count a miss for every track that `run` could have. `_add` takes it back."""
    devices, retired = {record.device.key for record in records}, set(run.retired)
    for (_, device), alike in tracks.items():
        for track in alike:
            track.missed += device in devices and run.ending == "finished"
            track.is_retired |= bool(retired) and track.record.place in retired


def _add(tracks: _Tracks, record: Record, metric: str, point: Point) -> None:
    """Continue the track that `record` can be compared with: on its own device, else a twin's."""
    alike = tracks.setdefault((record.key, record.device.key), [])
    fitting = (
        track
        for track in alike
        if track.metric == metric
        and track.points[-1].run is not point.run
        and (track.record.primed == record.primed or not is_device_work(metric))
        and not comparable.obstacle(track.record, record, metric)
        and (metric not in ESTIMATES or _model_of(track.record) == _model_of(record))
    )
    if track := max(
        fitting, key=lambda t: t.record.device.slug == record.device.slug, default=None
    ):
        point = _compared(point, track, record)
    else:
        alike.append(track := Track(record, metric, []))
    track.points.append(point)
    track.record, track.missed, track.is_retired = record, 0, False
    track.is_exact &= _is_exact(record, metric)


def _model_of(record: Record) -> tuple[object, ...]:
    return record.target, record.simulator, {found.model for found in record.simulations.values()}


def _compared(point: Point, track: Track, new: Record) -> Point:
    old = track.record
    if old.device.driver != new.device.driver:  # which also changes the compiled code
        change = f"the driver changed from {old.device.driver} to {new.device.driver}"
        return point._replace(changes=(change,))
    if comparable.same_work(old, new) and old.counts == new.counts:
        return point._replace(same="work")
    if changes := causes.differences(old, new):
        return point._replace(changes=changes)
    # Digests that differ in every run come from random data, and tell nothing.
    if old.work_digest and new.work_digest and any(p.same == "work" for p in track.points[-3:]):
        return point._replace(changes=("the kernels' arguments or data changed",))
    return point._replace(same="code" if comparable.same_kernels(old, new) else None)


def _is_exact(record: Record, metric: str) -> bool:
    if counter := record.counters.get(metric):
        return counter.min == counter.max and counter.rounds > 1
    if spread := record.count_range(metric):
        return spread[0] == spread[2]
    return metric in METRICS and METRICS[metric].is_exact


def _checked_value(path: Path, record: Record, metric: str) -> float | None:
    value = _value(record, metric)
    if value is not None and not (
        runs.is_time(value) if unit_of(metric) == "s" else abs(value) < 1e30
    ):
        raise document.damaged(path, f"{record.label} has an impossible {metric}")
    return value


def _value(record: Record, metric: str) -> float | None:
    """A quiet level is taken as a verdict takes it, from the processes that were not throttled."""
    if metric in ESTIMATES:
        return estimate(record, metric) if record.target else None
    if having := [process for process in record.processes if metric in process.levels]:
        unthrottled = [process for process in having if not process.throttled]
        levels = [process.quiet(metric) for process in unthrottled or having]
        is_plain = min(levels) <= 0 or len(set(levels)) == 1
        return min(levels) if is_plain else run_level(levels)
    if spread := record.count_range(metric):
        return spread[1]
    if metric in _ONCE_A_RUN:
        return getattr(record, metric)  # type: ignore[no-any-return]
    if (row := METRICS.get(metric)) and row.source == "kernel":
        facts = [getattr(kernel, metric) for kernel in record.kernels.values()]
        return max(facts) if facts and None not in facts else None
    return record.rates[row.work].per_second if row and row.work in record.rates else None


def _metrics_of(record: Record) -> list[str]:
    kernels = (KERNEL_PREFIX + name for name in record.kernels)
    names = (*METRICS, *ESTIMATES, *_ONCE_A_RUN, *record.counters, *kernels)
    return [name for name in names if _value(record, name) is not None]
