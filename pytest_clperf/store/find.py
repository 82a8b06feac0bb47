"""Find the saved runs that a reference means: `last`, a file, a name, a number or a revision."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable
from dataclasses import replace
from functools import cache, cached_property
from pathlib import Path
from typing import NamedTuple

from pytest_clperf.judge.baseline import Baseline, Entry
from pytest_clperf.judge.outcome import may_be_last
from pytest_clperf.model.errors import SettingError, StoreError
from pytest_clperf.model.records import Record
from pytest_clperf.model.runs import Run
from pytest_clperf.store import git, runs
from pytest_clperf.store.index import Damage, Heading, Identity, Listing, identity_of, list_runs

_SAVE = "Save one with --benchmark-autosave."


def find_baseline(
    reference: str,
    storage: Path,
    folder: Path,
    before: str | None = None,
    rename: runs.Rename = str,
) -> Baseline:
    return Finder(storage, folder, rename).baseline(reference, before)


def find_run(reference: str, storage: Path, folder: Path, rename: runs.Rename = str) -> Run:
    return Finder(storage, folder, rename).run(reference)


class _Match(NamedTuple):
    listed: list[Listing]
    damaged: list[Damage]
    commit: str | None = None
    """Only the runs saved on a clean tree at this commit are meant."""
    as_it_is: bool = False
    """A number or a file names one run, failures included."""

    def includes(self, run: Run) -> bool:
        return not self.commit or (run.commit.id == self.commit and not run.commit.dirty)


class _Source(NamedTuple):
    listing: Listing
    heading: Heading


class Finder:
    """Looks up any number of references with one pass over `storage`.

    `folder` is where relative paths start, and the repository that revisions belong to. `rename`
    is applied to each record's test id, name and text parameters.
    """

    def __init__(self, storage: Path, folder: Path, rename: runs.Rename = str) -> None:
        self._storage, self._folder, self._rename = storage, folder, cache(rename)
        self._saved = runs.saved_files(storage)

    @cached_property
    def _everything(self) -> _Match:
        return _Match(*list_runs(self._saved))

    def run(self, reference: str) -> Run:
        """A run to judge, failed measurements and all. `last` is the newest; a commit's merge."""
        match = self._match(reference, passing=False)
        meant = [each for each in match.listed if match.includes(each.run)]
        meant = meant if match.commit else meant[-1:]
        _passed_over(match.damaged, meant)
        if not meant:
            raise StoreError(self._nothing_there(reference, match))
        records: dict[Identity, Record] = {}
        for each in meant:
            run = runs.read_run(each.path, self._rename)
            records |= {identity_of(record): record for record in run.records}
        return replace(run, records=tuple(records.values()) if match.commit else run.records)

    def baseline(self, reference: str, before: str | None = None, name: str = "") -> Baseline:
        """`last` means the last before the run to be judged: `name`, saved at the time `before`."""
        match = self._match(reference, passing=True)
        if reference == "last" and before is not None:
            match = _Match(
                [each for each in match.listed if (each.run.when, each.run.name) < (before, name)],
                [each for each in match.damaged if each.when <= before],
            )
        chosen = self._choose(match)
        warnings = _passed_over(match.damaged, [last.listing for last, _ in chosen.values()])
        if not chosen:
            raise StoreError(self._nothing_there(reference, match))
        latest, errors = self._load(last for last, _ in chosen.values())
        if errors:
            raise errors[0]
        earliest, errors = self._load(first for last, first in chosen.values() if first is not last)
        warnings += map(_warning, errors)
        entries = (replace(latest[key], first=earliest.get(key)) for key in chosen if key in latest)
        return Baseline(f"the baseline ({reference})", entries, warnings)

    def _choose(self, match: _Match) -> dict[Identity, tuple[_Source, _Source]]:
        """Each measurement's latest value, and its value when first saved or last accepted."""
        chosen: dict[Identity, tuple[_Source, _Source]] = {}
        firsts: dict[Identity, _Source] = {}
        identity = cache(lambda heading: heading.renamed(self._rename).identity)
        for listing in match.listed:
            run, meant = listing.run, match.includes(listing.run)
            if run.compared_nothing and not match.as_it_is:
                continue
            if retired := set(run.retired):
                firsts = {k: v for k, v in firsts.items() if not self._places(v) & retired}
            if retired and meant:
                chosen = {k: v for k, v in chosen.items() if not self._places(v[0]) & retired}
            for heading in listing.headings if match.as_it_is else _passing(listing):
                key, source = identity(heading), _Source(listing, heading)
                if key not in firsts or _starts_again(firsts[key].heading, heading):
                    firsts[key] = source
                if meant:
                    chosen.pop(key, None)
                    chosen[key] = source, firsts[key]
        return chosen

    def _places(self, source: _Source) -> set[str]:
        """`Record.place`, as the version that saved it spelt it, and as this one does."""
        saved = source.heading
        label = saved.renamed(self._rename).label
        return {f"{saved.label} on {saved.device.key}", f"{label} on {saved.device_key}"}

    def _load(self, sources: Iterable[_Source]) -> tuple[dict[Identity, Entry], list[StoreError]]:
        wanted: dict[Path, list[Heading]] = {}
        for listing, heading in sources:
            wanted.setdefault(listing.path, []).append(heading)
        entries, errors = {}, []
        for path, headings in wanted.items():
            try:
                run = runs.read_run(path, self._rename, {each.test for each in headings})
            except StoreError as error:
                errors.append(error)
                continue
            origin = f"run {_short(run.name)} ({'commit ' if run.commit.id else ''}{run.commit})"
            keys = {(h.renamed(self._rename).identity, h.outcome, h.verdict) for h in headings}
            for record in run.records:
                if (identity_of(record), record.outcome, record.verdict) in keys:
                    entries[identity_of(record)] = Entry(record, origin, run.commit.id)
        return entries, errors

    def _match(self, reference: str, passing: bool) -> _Match:
        if reference == "last":
            return self._everything
        if paths := self._files_named(reference):
            return _Match(*list_runs(paths), as_it_is=len(paths) == 1 or reference.isdecimal())
        commit = git.find_commit(self._folder, reference)
        if git.merge_base_sides(reference):
            commit = self._nearest_saved(reference, commit, passing)
        elif not commit and re.fullmatch(r"[0-9a-f]{7,40}", reference):  # not in this clone
            commits = {each.run.commit.id for each in self._everything.listed}
            known = [each for each in commits if each.startswith(reference)]
            commit = known[0] if len(known) == 1 else None
        if commit:
            return self._everything._replace(commit=commit)
        if os.path.isdir(self._folder / reference):  # noqa: PTH112 - Path raises on a long name
            raise StoreError(
                f"the baseline {reference!r} is a folder. For the runs in it, use "
                f"--benchmark-storage={reference} (--storage in clperf), and the baseline last."
            )
        newest = ", ".join(_short(path.stem) for path in self._saved[-5:])
        raise StoreError(
            f"the baseline {reference!r} does not exist: it is no file, no git revision, and no "
            f"run in {self._storage}. " + (f"Runs saved there: {newest}." if newest else _SAVE)
        )

    def _files_named(self, reference: str) -> list[Path]:
        for path in (self._folder / reference, self._storage / reference):
            if os.path.isfile(path):  # noqa: PTH113 - Path raises on a long name
                return [path]
        stem = reference.removesuffix(".json")
        for matches in (
            lambda path: stem.isdecimal() and str(runs.number_of(path)) == stem.lstrip("0"),
            lambda path: stem in (path.stem, path.stem.partition("_")[2]),
            lambda path: stem == f"{path.parent.name}/{path.stem}",
        ):
            if named := list(filter(matches, self._saved)):
                return named
        return []

    def _nearest_saved(self, reference: str, base: str | None, passing: bool) -> str:
        """The merge base, or its nearest ancestor that has a saved run."""
        if base is None:
            try:
                why = git.why_no_commit(self._folder, reference)
            except SettingError:
                why = f"{self._folder} is not in a git repository."
            raise StoreError(f"the baseline {reference!r} has no merge base. {why}")
        saved = {
            each.run.commit.id
            for each in self._everything.listed
            if not each.run.commit.dirty and (not passing or _passing(each))
        }
        if nearest := next((c for c in git.ancestors(self._folder, base) if c in saved), None):
            return nearest
        _passed_over(self._everything.damaged, [])
        remedy = f"Save one there with --benchmark-autosave, or use --cl-against={reference}."
        if git.git(self._folder, "rev-parse", "--is-shallow-repository") == "true":
            remedy = (
                "This is a shallow clone, which lacks older commits: run git fetch --unshallow "
                f"(fetch-depth: 0 in GitHub Actions). {remedy}"
            )
        raise StoreError(
            f"no passing run in {self._storage} was saved on a clean tree at {reference} (the "
            f"merge base, {base[:10]}) or at any of its ancestors. {remedy}"
        )

    def _nothing_there(self, reference: str, match: _Match) -> str:
        if match.commit:
            return (
                f"no passing run in {self._storage} was saved on a clean tree at {reference} "
                f"({match.commit[:10]}). Check that commit out and run with --benchmark-autosave, "
                f"or compare with --cl-against={reference}."
            )
        if match.as_it_is:
            path = self._files_named(reference)[-1]
            return f"{path} holds no measurement by pytest-clperf. {_SAVE}"
        return (
            f"the baseline {reference!r} does not exist: no run in {self._storage} holds a "
            f"cl_timer measurement that passed. {_SAVE}"
        )


def _passing(listing: Listing) -> list[Heading]:
    headings = [] if listing.run.compared_nothing else listing.headings
    return [each for each in headings if may_be_last(each.outcome, each.verdict, each.accepted)]


def _starts_again(first: Heading, later: Heading) -> bool:
    return later.accepted or later.verdict == "incomparable" or later.method != first.method


def _passed_over(damaged: list[Damage], needed: list[Listing]) -> list[str]:
    """Warnings of the damaged runs. One that may be newer than a needed run is an error."""
    oldest = min((each.run.when for each in needed), default="")
    for damage in damaged:
        if damage.when > oldest:
            raise damage.error
    return [_warning(damage.error) for damage in damaged]


def _warning(error: StoreError) -> str:
    return f"an older run was passed over: {error}"


def _short(name: str) -> str:
    """An autosaved run goes by its number."""
    return re.sub(r"_([0-9a-f]{40}|unversioned)_\d{8}_\d{6}.*", "", name)
