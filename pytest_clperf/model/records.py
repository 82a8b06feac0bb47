"""The frozen records of a finished measurement: what is judged, stored and shown.

`Record` is the saved format (docs/format.md). A new field needs a default, so that older files
still open. Times are in seconds, and changes are fractions: 0.1 is 10% slower.
"""

from __future__ import annotations

from array import array
from dataclasses import dataclass, field
from typing import Literal

from pytest_clperf.model.calls import Call, Capture

FORMAT = 1

TIME_METRICS = (
    "device_time",
    "kernel_time",
    "transfer_time",
    "span",
    "host_time",
    "enqueue_time",
    "host_cpu_time",
    "launch_overhead",
    "queue_delay",
    "submit_delay",
)

VerdictName = Literal["slower", "inconclusive", "incomparable", "new", "faster", "ok"]
WORST_FIRST: tuple[VerdictName, ...] = (
    "slower",
    "inconclusive",
    "incomparable",
    "new",
    "faster",
    "ok",
)


@dataclass(frozen=True, slots=True)
class DeviceInfo:
    name: str
    platform: str
    driver: str
    kind: str
    """`gpu`, `cpu`, `accelerator`, `custom` or `simulator`."""
    key: str
    """What the device is known by: platform and name, less what a driver update changes."""
    slug: str
    """Its part of a test id. Twins share a key and differ in slug."""


@dataclass(frozen=True, slots=True)
class Summary:
    min: float
    median: float
    mean: float
    max: float
    p95: float
    stddev: float
    rounds: int


@dataclass(frozen=True, slots=True)
class KernelSummary:
    launches: int
    time: float | None = None
    """Median, per call, of the time in this kernel's launches."""


@dataclass(frozen=True, slots=True)
class ProcessResult:
    """What one process saw. Processes, not samples, are the independent unit."""

    levels: dict[str, tuple[float, float]]
    """For each metric and counter: its quiet level (the 10th percentile) and its median."""
    rounds: int
    references: dict[str, float] = field(default_factory=dict)
    """Quiet levels of the fixed kernels that ran between the samples."""
    throttled: bool = False


@dataclass(frozen=True, slots=True)
class Rate:
    work: float
    """Bytes, operations or items per call, as the test declared them."""
    per_second: float | None = None
    peak: float | None = None
    """The best rate that the plugin's own kernel reached on this device."""


@dataclass(frozen=True, slots=True)
class Check:
    """An absolute limit, held against a measurement."""

    keyword: str
    state: Literal["held", "broken", "unmeasured", "inconclusive"]
    message: str
    miss: float | None = None
    """The factor by which a broken limit was missed, in the process that came closest."""

    @property
    def fails(self) -> bool:
        return self.state in ("broken", "unmeasured")


@dataclass(frozen=True, slots=True)
class Judgement:
    """A verdict with its evidence. `new` and `incomparable` have no numbers."""

    verdict: VerdictName
    reason: str
    metric: str | None = None
    change: float | None = None
    low: float | None = None
    high: float | None = None
    old: float | None = None
    new: float | None = None
    limit: float | None = None
    baseline: str = ""
    """The run or revision compared with, in words."""
    causes: tuple[str, ...] = ()
    """What else differs: kernels that grew, launches, driver, build options."""
    old_samples: tuple[float, ...] = ()
    """The baseline's `Record.samples`, where both sides have the same headline."""


@dataclass(frozen=True, slots=True, kw_only=True)
class Record:
    """One measurement on one device."""

    test: str
    """The test's id without the device's slug."""
    name: str | None = None
    index: int = 1
    """Its place among the test's unnamed measurements, from 1."""
    unnamed: int = 1
    """How many unnamed measurements the test made."""
    params: dict[str, str | int | float] = field(default_factory=dict)
    device: DeviceInfo
    headline: Literal["device_time", "host_time"]
    capture: Capture = "events"
    metrics: dict[str, Summary]
    absent: dict[str, str] = field(default_factory=dict)
    """Why each missing metric could not be measured."""
    counters: dict[str, Summary] = field(default_factory=dict)
    launches: int | None = None
    most_launches: int | None = None
    kernels: dict[str, KernelSummary] = field(default_factory=dict)
    first_call: float | None = None
    net_device_time: float | None = None
    overlap: float | None = None
    rates: dict[str, Rate] = field(default_factory=dict)
    """Keyed by `bytes`, `flops` and `items`."""
    samples: tuple[float, ...] = ()
    """Up to 64 of the headline's samples, evenly spaced and in order."""
    warmup: tuple[float, ...] = ()
    """Up to 16 of the headline's warm-up calls, in order."""
    noise: float | None = None
    """Half the headline's interquartile range, over its median."""
    dropped: int = 0
    resolution: float = 0.0
    """A difference smaller than this is timer noise."""
    draws: tuple[ProcessResult, ...] = ()
    clocks: dict[str, int] = field(default_factory=dict)
    settings: dict[str, str | int] = field(default_factory=dict)
    max_regression: dict[str, float] = field(default_factory=dict)
    """The limit for each watched metric; the key `headline` stands for the headline."""
    software: dict[str, str] = field(default_factory=dict)
    build_options: tuple[str, ...] = ()
    warnings: tuple[str, ...] = ()
    advice: tuple[str, ...] = ()
    checks: tuple[Check, ...] = ()
    comparison: Judgement | None = None
    outcome: Literal["passed", "failed", "skipped", "unfinished"] = "unfinished"
    accepted: bool = False

    @property
    def key(self) -> tuple[str, str | int]:
        """What the measurement is known by, on any device."""
        return self.test, self.index if self.name is None else self.name

    @property
    def suffix(self) -> str:
        """What tells it from the test's other measurements: `#name`, `#2` or nothing."""
        if self.name is None:
            return f"#{self.index}" if self.unnamed > 1 else ""
        return f"#{self.name}"

    @property
    def label(self) -> str:
        return self.test + self.suffix

    @property
    def verdict(self) -> VerdictName | None:
        return self.comparison.verdict if self.comparison else None

    @property
    def throttling(self) -> float:
        """The factor by which a lowered clock may have stretched the times; 1 if it was not."""
        if not any(draw.throttled for draw in self.draws[:1]):
            return 1.0
        return self.clocks.get("max_sm_mhz", 1) / max(self.clocks.get("sm_mhz", 1), 1)

    @property
    def place(self) -> str:
        """The measurement and its device, as `Run.retired` names them."""
        return f"{self.label} on {self.device.key}"

    @property
    def cache(self) -> str:
        return str(self.settings.get("cache", "warm"))


@dataclass(frozen=True, slots=True)
class Result:
    """A record, with the bulky parts that only the current run has."""

    record: Record
    data: array[float] = field(default_factory=lambda: array("d"))
    """Every sample of the headline."""
    trace: tuple[Call, ...] = ()
    """A few timed calls, kept only for `--cl-trace`."""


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
    retired: tuple[str, ...] = ()
    """`Record.place` of what the baseline had and this run, under `--cl-accept`, did not."""
    compared_nothing: bool = False
    """The run failed for that reason, so its measurements cannot become `last`."""
    unmeasured: tuple[str, ...] = ()
    """The tests that use the timer, and failed before they had a measurement."""
