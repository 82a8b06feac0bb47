"""What a run asks of one test's measurements, in its own process or in a fresh one."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import NamedTuple

from pytest_clperf.config.settings import Settings
from pytest_clperf.measure.randomness import Randomness
from pytest_clperf.measure.stopping import Plan
from pytest_clperf.model.records import Method, Name

Block = Callable[[], dict[str, list[float]]]
"""Times one short turn, and gives its samples of each metric."""
TakeTurns = Callable[[Name, Block], None]
_TARGET_BUDGET = 0.03
"""With a target, at any effort up to the usual. A call of ten times this is sampled once."""


class Identity(NamedTuple):
    """What a test is known by. It is the same in every process and checkout."""

    test: str
    """The id without the device."""
    params: Mapping[str, str | int | float] = {}
    param_digests: Mapping[str, str] = {}
    source: str | None = None


@dataclass(frozen=True, kw_only=True)
class Job:
    once: bool = False
    """Make exactly one call, as `--benchmark-disable` asks."""
    with_references: bool = False
    with_facts: bool = False
    with_proof: bool = False
    with_trace: bool = False
    with_simulation: bool = False
    """Keep the launches of one call."""
    defers_simulation: bool = False
    """They are simulated only if the test reads their numbers. The gate does the rest."""
    target: str | None = None
    """The GPU that kernels are judged for: its name, or the path of its file."""
    fill: bool = False
    keep_in: Path | None = None
    """The run's folder for the data of kept launches."""
    is_screen: bool = False
    """A verdict needs only a rough reading of it, since suspects are timed again."""
    digests_first_run: bool = False
    """Digesting makes commands wait, which a whole test may not bear. This one is known to."""

    # A fresh process is also told these.
    test: str = ""
    slug: str | None = None
    """The device, for a test that runs once on each."""
    today: tuple[str, bytes] | None = None
    """For a side that lacks the test: the id of its file there, and today's text of the file."""
    wanted: Mapping[Name, Method] | None = None
    """How to take each measurement. The test's others are made as briefly as they can be."""
    peaks: Mapping[str, float | str] = field(default_factory=dict)
    effort: float = 1.0
    """The share of the usual time to sample for. At 0, a few calls are made and no limit is
    checked."""
    first_run: bool = False
    """A whole test is run just once, as the parent ran it."""
    randomness: Randomness | None = None
    """For every run of the test."""
    turns: bool = False
    is_warm: bool = False
    """The program has run before, and all that its warm-up fills is on disk."""

    def wants(self, name: Name) -> bool:
        return not self.once and (self.wanted is None or name in self.wanted)

    def method(self, name: Name) -> Method | None:
        return (self.wanted or {}).get(name)

    def of(self, name: Name) -> Job:
        """The job as it applies to one of the test's measurements."""
        if self.wants(name):
            return self
        return replace(self, effort=0, with_references=False, with_facts=False, with_proof=False)

    def plan(self, usual: Plan, settings: Settings) -> Plan:
        if self.once:
            return Plan(warmup=0, rounds=1)
        warmup = usual.warmup if settings.warmup is None else settings.warmup
        warmup = 0 if self.is_warm else warmup
        plan = replace(usual, warmup=warmup, rounds=settings.rounds or usual.rounds)
        if self.target:  # only the host's own work is measured, and a call may take seconds
            least, warmup = min(plan.least_rounds, 3), 1 if warmup is None else warmup
            plan = replace(plan, warmup=warmup, least_rounds=least, fewest_rounds=1)
            plan = replace(plan, budget=_TARGET_BUDGET / min(self.effort or 1, 1))
        if not self.effort:
            least = min(plan.least_rounds // 2, 3)
            return replace(plan, budget=0, least_rounds=least, warmup_budget=0.03)
        has_p95 = any(limit.stat == "p95" for limit in settings.limits)
        least = min(100, plan.most_rounds) if has_p95 else plan.least_rounds
        fewest = plan.fewest_rounds if self.effort >= 1 else 1
        budget = plan.budget * self.effort
        if self.is_screen and not settings.limits:
            budget /= 2
        return replace(plan, budget=budget, least_rounds=least, fewest_rounds=fewest)
