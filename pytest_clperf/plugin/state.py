"""One test that uses OpenCL, from its setup to the account that the collector gets."""

from __future__ import annotations

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pytest

from pytest_clperf.config import settings
from pytest_clperf.config.settings import Layer
from pytest_clperf.model.records import Name, Record
from pytest_clperf.plugin import items
from pytest_clperf.plugin.account import Account, Filing
from pytest_clperf.rerun.messages import RerunRequest

if TYPE_CHECKING:
    from pytest_clperf.measure.assemble import Finished
    from pytest_clperf.measure.auto import BodyAttempt, BodyRun
    from pytest_clperf.measure.calibration import Calibration
    from pytest_clperf.measure.requests import Block
    from pytest_clperf.measure.timer import Timer
    from pytest_clperf.plugin.options import Options

_UNMATCHED = "matched no device in this run, so its limits were not checked"


@dataclass
class Job:
    """What a fresh process is doing with a test. It outlasts the runs of the test's body."""

    request: RerunRequest
    take_turns: Callable[[Name, Block], None] | None = None
    on_build: Callable[[Path], None] = lambda path: None
    on_program: Callable[[Sequence[Path]], None] = lambda paths: None
    records: list[Record] = field(default_factory=list)
    body: BodyAttempt | None = None
    inspects: bool = False
    """This run of the body is for the digest of its inputs."""


@dataclass
class TestState:
    item: pytest.Item
    slug: str | None
    is_auto: bool
    markers: list[Layer]
    layers: list[Layer] = field(default_factory=list)
    """The markers for its device, then the flags and the ini file if the test is measured."""
    matched: dict[str, bool] = field(default_factory=dict)
    """See `Account.matched`."""
    began: float = field(default_factory=time.monotonic)
    timer: Timer | None = None
    body_run: BodyRun | None = None
    calibration: Calibration | None = None
    finished: list[Finished] = field(default_factory=list)
    programs: list[Path] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    outcome: Any = "unfinished"
    in_body: bool = False
    failed_by_limit: bool = False

    @property
    def records(self) -> list[Record]:
        return [each.record for each in self.finished]

    @records.setter
    def records(self, records: list[Record]) -> None:
        self.finished = [f.with_record(r) for f, r in zip(self.finished, records, strict=True)]

    @property
    def has_limits(self) -> bool:
        """Under `--cl-auto`, the flags are not meant for tests that enqueue nothing."""
        merged = settings.merge(self.markers if self.is_auto else self.layers)
        return bool(merged.limits or (merged.regression_origin and merged.max_regression))

    def choose_layers(self, options: Options, is_its_device: Callable[[str], bool]) -> None:
        self.layers = []
        for layer in self.markers:
            selector = layer.values.get("device")
            if applies := not selector or is_its_device(selector):
                self.layers.append(layer)
            if selector:
                note = f"device={selector!r} {_UNMATCHED}"
                self.matched[note] = applies
        if self.is_auto or items.uses_timer(self.item):
            self.layers += [options.flags, options.ini]

    def stop_measuring(self) -> None:
        if self.timer is not None:
            self.finished += self.timer.close()

    def filing(self) -> Filing:
        item, marker = self.item, self.item.get_closest_marker("benchmark")
        group = marker.kwargs.get("group") if marker else None
        param = getattr(getattr(item, "callspec", None), "id", None)
        fullname = item.name if items.given_id(item) else item.nodeid
        return Filing(
            item.nodeid, fullname, item.name, param, None if group is None else str(group)
        )

    def account(self, with_measurements: bool) -> Account:
        self.records = [
            record.replace(outcome=self.outcome, failed_by_limit=self.failed_by_limit)
            for record in self.records
        ]
        measurements = [each.measurement for each in self.finished]
        notes = (*self.notes, *(note for each in self.finished for note in each.notes))
        return Account(
            filing=self.filing(),
            test=self.item.stash[items.IDENTITY].test,
            outcome=self.outcome,
            uses_timer=items.uses_timer(self.item),
            measurements=measurements if with_measurements else [],
            notes=list(dict.fromkeys(notes)),
            matched=self.matched,
            overrides=sorted({k for each in self.finished for k in each.settings.overridden_flags}),
        )


STATE = pytest.StashKey[TestState]()
JOB = pytest.StashKey[Job]()
