"""Find the saved runs that a reference means: `last`, a file, a name, a number or a revision."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from pytest_clperf.core.errors import StoreError
from pytest_clperf.core.records import Run
from pytest_clperf.judge.gate import may_be_last
from pytest_clperf.judge.regression import Baseline, Entry
from pytest_clperf.store import git, runs

_SAVE = "Save one with --benchmark-autosave."


def find_baseline(reference: str, storage: Path, folder: Path) -> Baseline:
    """`folder` is where relative paths start, and the repository that revisions belong to."""
    entries: dict[tuple[object, ...], Entry] = {}
    for run in find_runs(reference, storage, folder):
        origin = f"run {run.name[:24]} ({run.commit})"
        retired = set(run.retired)
        entries = {k: e for k, e in entries.items() if e.record.label not in retired}
        for record in run.records:
            key = record.key, record.device.key, record.device.slug
            entries.pop(key, None)
            entries[key] = Entry(record, origin)
    return Baseline(f"the baseline ({reference})", entries.values())


def find_runs(
    reference: str, storage: Path, folder: Path, as_baseline: bool = True
) -> Iterator[Run]:
    """At least one run with measurements, oldest first. One is in memory at a time.

    The run that is being judged keeps its failed measurements: they are the point.
    """
    paths, commit = _paths(reference, storage, folder)
    if len(paths) > 1:
        paths.sort(key=lambda path: runs.saved_at(runs.read_document(path), path))
    found = False
    for run in map(runs.read_run, paths):
        if commit and (run.commit.id != commit or run.commit.dirty):
            continue
        # A number or a file names one run, which is taken as it is.
        if as_baseline and (reference == "last" or (len(paths) > 1 and not reference.isdecimal())):
            run = replace(run, records=tuple(filter(may_be_last, run.records)))
        if run.records:
            found = True
            yield run
    if not found:
        raise StoreError(_nothing_there(reference, storage, paths, commit))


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
    newest = ", ".join(path.stem[:24] for path in saved[-5:])
    raise StoreError(
        f"the baseline {reference!r} does not exist: it is no file, no git revision, and no run "
        f"in {storage}. " + (f"Runs saved there: {newest}." if saved else _SAVE)
    )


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
