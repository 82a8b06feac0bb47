"""What the simulator says of one kernel, over all of its launches in a call.

Every cost is a model's estimate in seconds, and never a measured time.
"""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from typing import Any, Literal

Cause = Literal[
    "uncoalesced",
    "bank conflicts",
    "divergence",
    "partial warps",
    "occupancy",
    "work-groups",
    "spills",
    "atomics",
    "contention",
    "double precision",
    "instructions",
    "memory traffic",
    "barriers",
    "latency",
    "printf",
    "launches",
]
NUMBERS = (
    "cost",
    "bound",
    "instructions",
    "memory_bytes",
    "coalescing",
    "bank_conflicts",
    "active_lanes",
    "atomics",
    "barriers",
    "double_instructions",
    "occupancy",
    "registers",
    "spilled_bytes",
)
HIGHER_IS_BETTER = ("coalescing", "active_lanes", "occupancy")
_SUMS = (
    "instructions",
    "memory_bytes",
    "bank_conflicts",
    "atomics",
    "barriers",
    "double_instructions",
)


@dataclass(frozen=True, slots=True)
class Burden:
    """The part of a cost that has one cause, and the count behind it."""

    cause: Cause
    detail: str
    """The kind of access, such as `load`, or what limits the occupancy. Often empty."""
    cost: float
    total: float
    """Sectors, passes, lanes, bytes or instructions: what the cause is counted in."""
    needed: float = 0
    """How much of `total` would do the same work. Zero for a cause that is a plain count."""
    requests: float = 0

    @property
    def level(self) -> float:
        """Rises as the cause gets worse."""
        return self.total / (self.needed or 1)

    def scaled(self, factor: float) -> Burden:
        counts = self.cost, self.total, self.needed, self.requests
        return Burden(self.cause, self.detail, *(factor * count for count in counts))


@dataclass(frozen=True, slots=True)
class Line:
    file: str
    """Relative to the project where it lies inside. `source` for text that no file holds."""
    number: int
    text: str
    burdens: tuple[Burden, ...] = ()

    @property
    def cost(self) -> float:
        return sum(burden.cost for burden in self.burdens)


@dataclass(frozen=True, slots=True, kw_only=True)
class Simulated:
    target: str
    model: int
    """The version of the model. Costs compare only within one version."""
    cost: float
    bound: str
    instructions: int
    memory_bytes: int
    coalescing: float
    bank_conflicts: int
    active_lanes: float
    atomics: int
    barriers: int
    double_instructions: int
    occupancy: float | None = None
    registers: int | None = None
    spilled_bytes: int | None = None
    absent: dict[str, str] = field(default_factory=dict)
    """Why a number is None."""
    code: str = ""
    """This and the next two are digests: of the compiled code, of that with each launch's sizes
    and plain arguments, and of all the data that the launches saw."""
    work: str = ""
    data: str = ""
    items: int = 0
    """Work-items, over all launches."""
    filled: Simulated | None = None
    """The same work on a GPU that stays full, with no overhead of launches."""
    unreached: tuple[str, ...] = ()
    """Where not every work-item was simulated: a digest of each line that none of them reached."""
    sampling_error: float = 0
    """The standard error that sampling work-groups leaves in `cost`, as a fraction."""
    error_factor: float = 1
    """The target's."""
    compiler: str | None = None
    cost_without_compiler: float | None = None
    samples: tuple[float, ...] = ()
    """These three are only in runs of model 1."""
    resources: dict[str, tuple[float, float]] = field(default_factory=dict)
    """For each part of the GPU: the time that it is busy, and its part of `cost`."""
    burdens: tuple[Burden, ...] = ()
    """Of the whole kernel. Their costs add up to `cost`."""
    lines: tuple[Line, ...] = ()
    """The costliest lines and their neighbours, in the order of the source."""

    @property
    def launches(self) -> float:
        return sum(burden.total for burden in self.burdens if burden.cause == "launches") or 1

    @property
    def overhead(self) -> float:
        """Of one launch."""
        return sum(part.cost for part in self.burdens if part.cause == "launches") / self.launches

    def scaled(self, factor: float) -> Simulated:
        """As if it were launched `factor` times as often."""
        sums: dict[str, Any] = {name: round(factor * getattr(self, name)) for name in _SUMS}
        return replace(
            self,
            **sums,
            cost=factor * self.cost,
            items=round(factor * self.items),
            filled=self.filled and self.filled.scaled(factor),
            resources={name: (factor * a, factor * b) for name, (a, b) in self.resources.items()},
            burdens=tuple(burden.scaled(factor) for burden in self.burdens),
            lines=tuple(
                replace(line, burdens=tuple(burden.scaled(factor) for burden in line.burdens))
                for line in self.lines
            ),
        )

    def numbers(self) -> dict[str, float | str | None]:
        """The public `simulated` dict."""
        return {name: getattr(self, name) for name in NUMBERS}
