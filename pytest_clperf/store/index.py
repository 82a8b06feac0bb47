"""What each saved run holds, in so little memory that thousands of runs fit."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from pytest_clperf.judge.outcome import may_be_last
from pytest_clperf.model.errors import StoreError
from pytest_clperf.model.records import Record
from pytest_clperf.model.runs import Run
from pytest_clperf.store import document
from pytest_clperf.store.migrate import Rename


class Mention(NamedTuple):
    """What it takes to choose among saved records."""

    identity: tuple[object, ...]
    """The measurement and its very device."""
    place: str
    """As `Run.retired` names it."""
    method: tuple[object, ...]
    """Values that differ in this cannot be compared."""
    is_good: bool
    """It may serve as `last`."""
    starts_again: bool
    """Creep is counted from it."""


def mention(record: Record, run: Run) -> Mention:
    how = record.subject, record.headline, record.capture, record.primed, record.cache
    return Mention(
        (record.key, record.device.key, record.device.slug),
        record.place,
        (*how, record.settings.get("kernels"), record.name is None and record.unnamed),
        may_be_last(record.outcome, record.verdict, record.accepted) and not run.compared_nothing,
        record.accepted or record.verdict == "incomparable",
    )


class Listing(NamedTuple):
    path: Path
    run: Run
    """Without its records."""
    mentions: list[Mention]
    """One for each record, in order."""

    @property
    def has_good_value(self) -> bool:
        return any(mention.is_good for mention in self.mentions)


class Damage(NamedTuple):
    when: str
    """The latest time at which the run can have been saved."""
    error: StoreError


def list_runs(paths: Iterable[Path], rename: Rename = str) -> tuple[list[Listing], list[Damage]]:
    """This plugin's runs, oldest first, and the files that cannot be read."""
    listed: list[Listing] = []
    damaged: list[Damage] = []
    shared: dict[Mention, Mention] = {}
    for path in reversed(list(paths)):
        try:
            run = document.read(path, rename, outline=True)
        except StoreError as error:
            # A restored cache has new modification times, but numbers still give the order.
            later = [last.run.when for last in listed[-1:] if last.path.parent == path.parent]
            damaged.append(Damage(min([document.modified_at(path), *later]), error))
            continue
        if run:
            mentions = [shared.setdefault(m := mention(r, run), m) for r in run.records]
            listed.append(Listing(path, replace(run, records=()), mentions))
    listed.reverse()  # runs with one time stay in the order of their numbers
    return sorted(listed, key=lambda listing: listing.run.when), damaged
