"""One pytest run: its measurements, its commit and how it ended."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal

from pytest_clperf.model.records import Record

Ending = Literal["finished", "killed", "interrupted", "stopped", "collection failed"]


@dataclass(frozen=True, slots=True)
class Commit:
    id: str = ""
    """Empty outside version control."""
    branch: str = ""
    dirty: bool = False

    def __str__(self) -> str:
        if not self.id:
            return "no commit"
        return self.id[:10] + (" with uncommitted changes" if self.dirty else "")


@dataclass(frozen=True, slots=True)
class Run:
    """The measurements of one pytest run."""

    name: str
    """The stem of its file, or what to call the current run."""
    when: str
    """ISO 8601, UTC."""
    commit: Commit
    records: tuple[Record, ...]
    ending: Ending = "finished"
    unmeasured: tuple[str, ...] = ()
    """The tests that use the timer, and failed before they had a measurement."""
    other_failures: tuple[str, ...] = ()
    """The other tests that failed."""
    retired: tuple[str, ...] = ()
    """`Record.place` of what the baseline had and this run, under `--cl-accept`, did not."""
    compared_nothing: bool = False
    """The run failed for that reason, so its measurements cannot become `last`."""
