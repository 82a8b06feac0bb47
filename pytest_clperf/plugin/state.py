"""One test that uses OpenCL, from its setup to its teardown."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

import pytest

from pytest_clperf.config import settings
from pytest_clperf.config.settings import Layer
from pytest_clperf.gate.one_run import Start, TestRun
from pytest_clperf.measure.job import Job, TakeTurns
from pytest_clperf.plugin import items

if TYPE_CHECKING:
    from pytest_clperf.measure.body import BodyRun
    from pytest_clperf.session.options import Options

_UNMATCHED = "matched no device in this run, so its limits were not checked"


@dataclass(kw_only=True)
class TestState(TestRun):
    item: pytest.Item
    is_auto: bool
    markers: list[Layer]
    layers: list[Layer] = field(default_factory=list)
    """The markers for its device, then the flags and the ini file if the test is measured."""
    body_run: BodyRun | None = None
    in_body: bool = False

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
                self.result.matched[f"device={selector!r} {_UNMATCHED}"] = applies
        if self.is_auto or items.uses_timer(self.item):
            self.layers += [options.flags, options.ini]


@dataclass
class Assignment:
    """What a fresh process is doing with a test. It outlasts the runs of the test."""

    job: Job
    take_turns: TakeTurns | None
    inspects: bool | None = None
    """This run of the test's body is for its digest and its launches. None in the first run."""
    state: TestState | None = None
    """Of the latest run."""


STATE = pytest.StashKey[TestState]()
START = pytest.StashKey[Start]()
ASSIGNMENT = pytest.StashKey[Assignment]()
