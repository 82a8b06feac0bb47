"""Find the saved runs that a reference means: `last`, a file, a name, a number or a revision."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable
from dataclasses import replace
from functools import cache, cached_property
from pathlib import Path
from typing import NamedTuple

from pytest_clperf import git
from pytest_clperf.judge.baseline import Baseline, Entry
from pytest_clperf.model.errors import SettingError, StoreError
from pytest_clperf.model.runs import Run
from pytest_clperf.model.units import some_of
from pytest_clperf.store import runs
from pytest_clperf.store.index import Damage, Listing, Mention, list_runs, mention
from pytest_clperf.store.migrate import Rename

_SAVE = "Save one with --benchmark-autosave."


def find_baseline(reference: str, storage: Path, folder: Path, rename: Rename = str) -> Baseline:
    return Finder(storage, folder, rename).baseline(reference)


class _Candidates(NamedTuple):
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
    mention: Mention


class Finder:
    """Looks up any number of references with one pass over `storage`.

    `folder` is where relative paths start, and the repository that revisions belong to. `rename`
    is applied to each record's test id, name and text parameters.
    """

    def __init__(self, storage: Path, folder: Path, rename: Rename = str) -> None:
        self._storage, self._folder, self._rename = storage, folder, cache(rename)
        self._saved = runs.saved_files(storage)

    @cached_property
    def _everything(self) -> _Candidates:
        return _Candidates(*list_runs(self._saved, self._rename))

    def run(self, reference: str) -> Run:
        """A run to judge, failed measurements and all. `last` is the newest; a commit's merge."""
        match = self._match(reference, passing=False)
        meant = [listing for listing in match.listed if match.includes(listing.run)]
        meant = meant if match.commit else meant[-1:]
        _passed_over(match.damaged, meant)
        if not meant:
            raise StoreError(self._nothing_there(reference, match))
        read = [runs.read_run(listing.path, self._rename) for listing in meant]
        merged = {mention(r, run).identity: r for run in read for r in run.records}
        return replace(read[-1], records=tuple(merged.values())) if match.commit else read[-1]

    def baseline(self, reference: str, judged: Run | None = None) -> Baseline:
        """For a run that is already saved, `judged`, `last` means the last before it."""
        match = self._match(reference, passing=True)
        groups = [match.listed]
        if reference == "last":
            if judged:
                moment = judged.when, judged.name
                is_stored = any((r.run.when, r.run.name) == moment for r in match.listed)
                match = _Candidates(
                    [saved for saved in match.listed if (saved.run.when, saved.run.name) < moment],
                    [damage for damage in match.damaged if damage.when <= judged.when],
                )
                judged = judged if is_stored else None  # a file from elsewhere is judged as HEAD
            groups = self._by_kinship(match.listed, judged)
        chosen = _choose(groups, match)
        warnings = _passed_over(match.damaged, [last.listing for last, _ in chosen])
        if not chosen:
            raise StoreError(self._nothing_there(reference, match))
        own = {listing.path for listing in groups[-1]}
        if borrowed := [last for last, _ in chosen if last.listing.path not in own]:
            warnings.append(self._borrowing(borrowed))
        latest = self._load(last for last, _ in chosen)
        earliest = self._load((first for last, first in chosen if first is not last), warnings)
        others = self._load(borrowed) if len(borrowed) < len(chosen) else {}
        entries = (
            replace(entry, first=earliest.get(key), borrowed=key in others)
            for key, entry in latest.items()
        )
        return Baseline(f"the baseline ({reference})", entries, warnings)

    def _by_kinship(self, listed: list[Listing], judged: Run | None) -> list[list[Listing]]:
        """Runs of other branches, then of the branch's lost commits, and last its ancestors'."""
        try:
            line = set(git.ancestors(self._folder, judged.commit.id if judged else "HEAD"))
        except SettingError:  # no repository, or not that of the runs
            return [listed]
        branch = judged.commit.branch if judged else git.current_branch(self._folder)
        groups: list[list[Listing]] = [[], [], []]
        for listing in listed:
            commit = listing.run.commit
            groups[2 if commit.id in line else 1 if commit.branch == branch else 0].append(listing)
        return groups

    def _borrowing(self, sources: list[_Source]) -> str:
        what = some_of([source.mention.place for source in sources], 3)
        where = some_of([_origin(source.listing.run) for source in sources], 3)
        return (
            f"no ancestor of this commit has a good saved run of {what}, so `last` takes {where}."
            + self._if_shallow()
        )

    def _if_shallow(self) -> str:
        why = f" This is a shallow clone, which lacks older commits: fetch {git.ALL_HISTORY}."
        return why if git.is_shallow(self._folder) else ""

    def _load(
        self, sources: Iterable[_Source], warnings: list[str] | None = None
    ) -> dict[object, Entry]:
        """By identity. A damaged run is an error, or is added to `warnings` if they are given."""
        wanted: dict[Path, set[Mention]] = {}
        for source in sources:
            wanted.setdefault(source.listing.path, set()).add(source.mention)
        entries: dict[object, Entry] = {}
        for path, mentions in wanted.items():
            try:
                run = runs.read_run(path, self._rename, check=False)
                for record in run.records:
                    if (found := mention(record, run)) in mentions:
                        runs.check_numbers(path, record)
                        entries[found.identity] = Entry(record, _origin(run), run.commit.id)
            except StoreError as error:
                if warnings is None:
                    raise
                warnings.append(_warning(error))
        return entries

    def _match(self, reference: str, passing: bool) -> _Candidates:
        if reference == "last":
            return self._everything
        if paths := self._files_named(reference):
            as_it_is = len(paths) == 1 or reference.isdecimal()
            return _Candidates(*list_runs(paths, self._rename), as_it_is=as_it_is)
        commit = git.find_commit(self._folder, reference)
        if git.merge_base_sides(reference):
            commit = self._nearest_saved(reference, commit, passing)
        elif not commit and re.fullmatch(r"[0-9a-f]{7,40}", reference):  # not in this clone
            commits = {listing.run.commit.id for listing in self._everything.listed}
            known = [saved for saved in commits if saved.startswith(reference)]
            commit = known[0] if len(known) == 1 else None
        if commit:
            return self._everything._replace(commit=commit)
        if os.path.isdir(self._folder / reference):  # noqa: PTH112 - Path raises on a long name
            raise StoreError(
                f"the baseline {reference!r} is a folder. For the runs in it, use "
                f"--benchmark-storage={reference} (--storage in clperf), and the baseline last."
            )
        newest = ", ".join(short_name(path.stem) for path in self._saved[-5:])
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
            listing.run.commit.id
            for listing in self._everything.listed
            if not listing.run.commit.dirty and (not passing or listing.has_good_value)
        }
        if nearest := next((c for c in git.ancestors(self._folder, base) if c in saved), None):
            return nearest
        _passed_over(self._everything.damaged, [])
        raise StoreError(
            f"no passing run in {self._storage} was saved on a clean tree at {reference} (the "
            f"merge base, {base[:10]}) or at any of its ancestors.{self._if_shallow()} Save one "
            f"there with --benchmark-autosave, or use --cl-against={reference}."
        )

    def _nothing_there(self, reference: str, match: _Candidates) -> str:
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


def sources_of_last(listed: list[Listing]) -> list[Listing]:
    """The runs that `last` would read, if these were all the runs."""
    chosen = _choose([listed], _Candidates(listed, []))
    return [source.listing for pair in chosen for source in pair]


def _choose(groups: list[list[Listing]], match: _Candidates) -> list[tuple[_Source, _Source]]:
    """Each measurement's latest value, and its value when first saved or last accepted.

    A later group's value replaces an earlier group's.
    """
    chosen: dict[object, tuple[_Source, _Source]] = {}
    for group in groups:
        firsts: dict[object, _Source] = {}
        for listing in group:
            meant = match.includes(listing.run)
            if not listing.run.compared_nothing and (retired := set(listing.run.retired)):
                firsts = {k: v for k, v in firsts.items() if v.mention.place not in retired}
                if meant:
                    chosen = {k: v for k, v in chosen.items() if v[0].mention.place not in retired}
            for found in (m for m in listing.mentions if m.is_good or match.as_it_is):
                key, source = found.identity, _Source(listing, found)
                first = firsts.setdefault(key, source)
                if found.starts_again or found.method != first.mention.method:
                    firsts[key] = source
                if meant:
                    chosen.pop(key, None)
                    chosen[key] = source, firsts[key]
    return list(chosen.values())


def _passed_over(damaged: list[Damage], needed: list[Listing]) -> list[str]:
    """Warnings of the damaged runs. One that may be newer than a needed run is an error."""
    oldest = min((listing.run.when for listing in needed), default="")
    for damage in damaged:
        if damage.when > oldest:
            raise damage.error
    return [_warning(damage.error) for damage in damaged]


def _warning(error: StoreError) -> str:
    return f"an older run was passed over: {error}"


def _origin(run: Run) -> str:
    return f"run {short_name(run.name)} ({'commit ' if run.commit.id else ''}{run.commit})"


def short_name(name: str) -> str:
    """An autosaved run goes by its number."""
    return re.sub(r"_([0-9a-f]{40}|unversioned)_\d{8}_\d{6}.*", "", name)
