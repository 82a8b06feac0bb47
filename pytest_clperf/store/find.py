"""Find the saved runs that a reference means: `last`, a file, a name, a number or a revision."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from pytest_clperf.judge.gate import may_be_last
from pytest_clperf.judge.regression import Baseline, Entry
from pytest_clperf.model.errors import StoreError
from pytest_clperf.model.records import Record, Run
from pytest_clperf.store import git, runs

_SAVE = "Save one with --benchmark-autosave."


def find_baseline(
    reference: str, storage: Path, folder: Path, before: str | None = None
) -> Baseline:
    """`folder` is where relative paths start, and the repository that revisions belong to.

    `before` is when the run that will be judged was saved: `last` means the last before it.
    """
    entries: dict[tuple[object, ...], Entry] = {}
    paths, commit = _paths(reference, storage, folder)
    # A number or a file names one run, which is taken as it is.
    is_choosy = reference == "last" or commit or (len(paths) > 1 and not reference.isdecimal())
    for run in _read_in_order(paths, commit):
        too_late = reference == "last" and before is not None and run.when >= before
        if too_late or (is_choosy and run.compared_nothing):
            continue
        if retired := set(run.retired):
            entries = {k: e for k, e in entries.items() if e.record.place not in retired}
        origin = f"run {_short(run.name)} ({'commit ' if run.commit.id else ''}{run.commit})"
        for record in filter(may_be_last, run.records) if is_choosy else run.records:
            key = record.key, record.device.key, record.device.slug
            entries.pop(key, None)
            entries[key] = Entry(record, origin)
    if not entries:
        raise StoreError(_nothing_there(reference, storage, paths, commit))
    return Baseline(f"the baseline ({reference})", entries.values())


def find_run(reference: str, storage: Path, folder: Path) -> Run:
    """A run to judge, failed measurements and all. `last` is the newest; a commit's merge."""
    paths, commit = _paths(reference, storage, folder)
    newest = None
    records: dict[object, Record] = {}
    for newest in _read_in_order(paths, commit):
        records = records if commit else {}
        records |= {(each.key, each.device.key, each.device.slug): each for each in newest.records}
    if newest is None:
        raise StoreError(_nothing_there(reference, storage, paths, commit))
    return replace(newest, records=tuple(records.values()))


def _read_in_order(paths: list[Path], commit: str | None) -> Iterator[Run]:
    """The runs that have measurements, oldest first. One is in memory at a time."""
    if len(paths) > 1:
        paths = sorted(paths, key=lambda path: runs.saved_at(runs.read_document(path), path))
    for run in map(runs.read_run, paths):
        if run.records and (not commit or (run.commit.id == commit and not run.commit.dirty)):
            yield run


def _paths(reference: str, storage: Path, folder: Path) -> tuple[list[Path], str | None]:
    saved = runs.saved_files(storage)
    if reference == "last":
        return saved, None
    for path in (folder / reference, storage / reference):
        if _is_file(path):
            return [path], None
    stem = reference.removesuffix(".json")
    for matches in (
        lambda path: stem.isdecimal() and runs.number_of(path) == int(stem),
        lambda path: stem in (path.stem, path.stem.partition("_")[2]),
        lambda path: stem == f"{path.parent.name}/{path.stem}",
    ):
        if named := list(filter(matches, saved)):
            return named, None
    if commit := git.find_commit(folder, reference):
        return saved, commit
    if re.fullmatch(r"[0-9a-f]{7,40}", reference):  # a commit that this clone does not have
        commits = {runs.commit_of(runs.read_document(p).get("commit_info")).id for p in saved}
        if len(known := [each for each in commits if each.startswith(reference)]) == 1:
            return saved, known[0]
    if os.path.isdir(folder / reference):  # noqa: PTH112 - Path.is_dir raises on a long name
        raise StoreError(
            f"the baseline {reference!r} is a folder. For the runs in it, use "
            f"--benchmark-storage={reference} (--storage in clperf), and the baseline last."
        )
    newest = ", ".join(_short(path.stem) for path in saved[-5:])
    raise StoreError(
        f"the baseline {reference!r} does not exist: it is no file, no git revision, and no run "
        f"in {storage}. " + (f"Runs saved there: {newest}." if saved else _SAVE)
    )


def _short(name: str) -> str:
    """An autosaved run goes by its number."""
    return re.sub(r"_([0-9a-f]{40}|unversioned)_\d{8}_\d{6}.*", "", name)


def _is_file(path: Path) -> bool:
    try:
        return path.is_file()
    except OSError:  # a reference too long to be a path
        return False


def _nothing_there(reference: str, storage: Path, paths: list[Path], commit: str | None) -> str:
    if commit:
        return (
            f"no passing run in {storage} was saved on a clean tree at {reference} "
            f"({commit[:10]}). Check that commit out and run with --benchmark-autosave, or "
            f"compare with --cl-against={reference}."
        )
    if len(paths) == 1 and reference != "last":
        return f"{paths[0]} holds no measurement by pytest-clperf. {_SAVE}"
    return (
        f"the baseline {reference!r} does not exist: no run in {storage} holds a cl_timer "
        f"measurement that passed. {_SAVE}"
    )
