"""What xdist's controller and workers tell each other, apart from each test's account."""

from __future__ import annotations

from typing import Any

import pytest

from pytest_clperf.judge.baseline import Baseline, Entry
from pytest_clperf.rerun.messages import dumps, loads

_BASELINE = "clperf_baseline"


def send_baseline(baseline: Baseline, node: Any) -> None:
    node.workerinput[_BASELINE] = dumps((baseline.name, baseline.entries()))


def receive_baseline(config: pytest.Config) -> Baseline:
    return Baseline(*loads(vars(config)["workerinput"][_BASELINE], tuple[str, list[Entry]]))
