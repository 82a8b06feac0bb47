"""What is asked of a timer: by its test, by the run, and by a parent process."""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from pytest_clperf.config.settings import Layer, Settings
from pytest_clperf.measure.stopping import Plan
from pytest_clperf.model.records import Measurement, Method, Name

Block = Callable[[], dict[str, list[float]]]
"""Times one short turn, and gives its samples of each metric."""


@dataclass(frozen=True)
class MeasureRequest:
    """How to take one measurement."""

    settings: Settings
    plan: Plan
    method: Method | None = None
    """That of the measurement that it will be compared with. The settings come first."""
    once: bool = False
    """There will be exactly one call."""
    with_references: bool = False
    digest_inputs: bool = False


@dataclass(frozen=True, kw_only=True)
class TimerOptions:
    """What the pytest run wants from one test's measurements."""

    test: str
    nodeid: str
    params: Mapping[str, str | int | float] = field(default_factory=dict)
    param_digests: Mapping[str, str] = field(default_factory=dict)
    layers: Sequence[Layer] = ()
    disabled: bool = False
    with_references: bool = False
    with_facts: bool = False
    with_proof: bool = False
    with_trace: bool = False
    method_of: Callable[[Name], Method | None] = lambda name: None
    rename: Callable[[str], str] = str
    """Takes what differs between checkouts out of a measurement's name."""
    on_measurement: Callable[[Measurement], None] = lambda measurement: None
    progress: Callable[[str], None] = lambda text: None

    # A fresh process is also told these.
    wanted: Collection[Name] | None = None
    """The other measurements are made as briefly as they can be."""
    effort: float = 1.0
    take_turns: Callable[[Name, Block], None] | None = None
    on_build: Callable[[Path], None] = lambda path: None
    on_program: Callable[[Sequence[Path]], None] = lambda paths: None
    """Gets the program's file, and the files among its arguments."""

    def wants(self, name: Name) -> bool:
        return not self.disabled and (self.wanted is None or name in self.wanted)

    def request(self, settings: Settings, name: Name) -> MeasureRequest:
        if self.disabled:
            return MeasureRequest(settings, Plan(warmup=0, rounds=1), once=True)
        wanted, warmup, rounds = self.wants(name), settings.warmup, settings.rounds
        if self.take_turns or not wanted:
            plan = Plan(warmup, rounds, budget=0, least_rounds=3, warmup_budget=0.03)
        else:
            has_p95 = any(limit.stat == "p95" for limit in settings.limits)
            least = 100 if has_p95 else Plan.least_rounds
            plan = Plan(warmup, rounds, budget=Plan.budget * self.effort, least_rounds=least)
        return MeasureRequest(
            settings,
            plan,
            self.method_of(name),
            with_references=self.with_references and wanted,
            digest_inputs=self.with_proof and wanted,
        )
