"""One test that uses OpenCL, from its setup to what the ledger is told."""

from __future__ import annotations

import time
from dataclasses import dataclass, field, replace
from typing import Any

import pytest

from pytest_clperf.config import settings
from pytest_clperf.config.settings import Layer
from pytest_clperf.measure.calibration import Calibration
from pytest_clperf.measure.timer import Made, Timer
from pytest_clperf.model.records import Record, Result
from pytest_clperf.plugin import items
from pytest_clperf.store import codec


@dataclass
class TestState:
    item: pytest.Item
    layers: list[Layer]
    selectors: dict[str, bool]
    """Each `device=` of its markers, and whether it matched."""
    began: float = field(default_factory=time.monotonic)
    timer: Timer | None = None
    calibration: Calibration | None = None
    made: list[Made] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    outcome: Any = "unfinished"

    @property
    def records(self) -> list[Record]:
        return [made.result.record for made in self.made]

    @records.setter
    def records(self, records: list[Record]) -> None:
        self.made = [
            replace(made, result=replace(made.result, record=record))
            for made, record in zip(self.made, records, strict=True)
        ]

    @property
    def has_limits(self) -> bool:
        merged = settings.merge(self.layers)
        return bool(merged.limits or merged.regression_asked)

    def stop_measuring(self) -> None:
        if self.timer is not None:
            self.made += self.timer.close()

    def identity(self) -> dict[str, Any]:
        """What pytest-benchmark files an entry under."""
        item, marker = self.item, self.item.get_closest_marker("benchmark")
        group = marker.kwargs.get("group") if marker else None
        return {
            "nodeid": item.nodeid,
            "name": item.name,
            "param": getattr(getattr(item, "callspec", None), "id", None),
            "group": None if group is None else str(group),
        }

    def account(self, with_results: bool) -> dict[str, Any]:
        """Plain data, since it may travel from an xdist worker on another host."""
        results: list[Result] = [
            replace(made.result, record=replace(made.result.record, outcome=self.outcome))
            for made in self.made
            if with_results
        ]
        return {
            **self.identity(),
            "test": items.id_without_device(self.item),
            "outcome": self.outcome,
            "uses_timer": items.uses_timer(self.item),
            "results": [codec.encode_result(result) for result in results],
            "notes": list(dict.fromkeys(self.notes)),
            "selectors": self.selectors,
            "overrides": sorted({k for made in self.made for k in made.settings.overridden_flags}),
        }


STATE = pytest.StashKey[TestState]()
