"""The frozen records of a finished measurement: what is judged, stored and shown.

`Record` is the saved format (docs/format.md). A new field needs a default, so that older files
still open. Times are in seconds, and changes are fractions: 0.1 is 10% slower.
"""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any, Literal

import msgspec

from pytest_clperf.model.calls import Capture, KernelFacts, RecorderName, TracedCall
from pytest_clperf.model.simulated import Line, Simulated

FORMAT = 1

Name = str | int
"""A measurement's name, or its number among its test's unnamed ones."""
SubjectKind = Literal["callable", "program", "test"]
TestOutcome = Literal["passed", "failed", "skipped", "unfinished"]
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
class KernelSummary(KernelFacts):
    launches: int
    time: float | None = None
    """Median, per call, of the time in this kernel's launches."""
    per_launch: float | None = None
    delays: tuple[float, float] | None = None
    """A launch's mean time from QUEUED to SUBMIT, and from SUBMIT to START."""
    simulated: dict[str, int | float | str | None] | None = None


@dataclass(frozen=True, slots=True)
class ProcessResult:
    """What one process saw. Processes, not samples, are the independent unit."""

    levels: dict[str, tuple[float, float]]
    """For each metric and counter: its quiet level (the 10th percentile) and its median."""
    rounds: int
    references: dict[str, float] = field(default_factory=dict)
    """Quiet levels of the reference kernels that ran between the samples."""
    throttled: bool = False
    load: float = 1.0
    """How many times its CPU time a busy thread took. Over 1, other work shared its core."""

    def quiet(self, metric: str) -> float:
        return self.levels.get(metric, (0.0,))[0]


@dataclass(frozen=True, slots=True)
class Rate:
    work: float
    """Bytes, operations or items per call, as the test declared them."""
    per_second: float | None = None
    peak: float | None = None
    """The best rate that the plugin's own kernel reached on this device."""


@dataclass(frozen=True, slots=True)
class Check:
    """The result of checking one limit."""

    keyword: str
    state: Literal["held", "broken", "unmeasured", "inconclusive"]
    message: str
    miss: float | None = None
    """The factor by which a broken limit was missed, in the process that came closest. None for
    an exact number, which no other process has to confirm."""

    @property
    def fails(self) -> bool:
        return self.state in ("broken", "unmeasured")


@dataclass(frozen=True, slots=True)
class BlamedLine:
    file: str
    line: int
    text: str
    """The cause, and not the source."""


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
    """The parts of a slowdown, largest first, and whatever else differs."""
    old_samples: tuple[float, ...] = ()
    """The baseline's samples of the metric that was judged, where it kept them."""
    code: str = ""
    """The reason, as a fixed word: a key of `judge.reasons.REASONS`."""
    evidence: str = ""
    """How many processes were measured, and by which clock."""
    lines: tuple[BlamedLine, ...] = ()
    """The kernels' lines that made them cost more."""
    old_lines: dict[str, tuple[Line, ...]] = field(default_factory=dict)
    """The baseline's costliest lines, of each simulated kernel whose cost has changed."""


@dataclass(frozen=True, slots=True)
class Method:
    """How a measurement was taken. A fresh process takes it the same way."""

    recorder: RecorderName
    capture: Capture
    primed: bool


@dataclass(frozen=True, slots=True)
class LaunchDigests:
    """Of all of one kernel's launches in a call. None where the recorder could not tell."""

    source: str | None = None
    shape: str | None = None
    """The launches' number, sizes and plain arguments."""
    data: str | None = None


@dataclass(frozen=True, slots=True)
class CommandCosts:
    """A target's time for all of a call but its kernels."""

    transfers: float
    overhead: float
    """What enqueueing and waiting add, and the uploads of `COPY_HOST_PTR`."""
    empty_kernel: float
    created_bytes: int = 0


class Record(msgspec.Struct, frozen=True, kw_only=True, rename={"processes": "draws"}):
    """One measurement on one device."""

    test: str
    """The test's id without the device's slug."""
    name: str | None = None
    index: int = 1
    """Its place among the test's unnamed measurements, from 1."""
    unnamed: int = 1
    """How many unnamed measurements the test made."""
    params: dict[str, str | int | float] = {}
    param_digests: dict[str, str] = {}
    source: str | None = None
    """A digest of the test function's source."""
    former_id: str | None = None
    """The id that the test had in its baseline, if it was moved or renamed since."""
    device: DeviceInfo
    subject: SubjectKind = "callable"
    headline: Literal["device_time", "host_time"]
    capture: Capture = "events"
    recorder: RecorderName = "pyopencl"
    primed: bool = False
    metrics: dict[str, Summary]
    absent: dict[str, str] = {}
    """Why each missing metric or count could not be measured."""
    counters: dict[str, Summary] = {}
    counts: dict[str, int] = {}
    count_ranges: dict[str, tuple[int, int]] = {}
    """The least and the most of each count that varies between calls."""
    launches: int | None = None
    most_launches: int | None = None
    kernels: dict[str, KernelSummary] = {}
    target: str | None = None
    """The GPU that its kernels are judged for, by simulation."""
    simulations: dict[str, Simulated] = {}
    """By kernel. `absent["simulated"]` says why any is missing."""
    simulated_total: float | None = None
    simulator: dict[str, str] = {}
    """The version of each tool that made the simulated numbers."""
    command_costs: CommandCosts | None = None
    launch_digests: dict[str, LaunchDigests] = {}
    """By kernel."""
    launch_order: str | None = None
    """A digest of the order in which the kernels were launched."""
    cost_draws: tuple[float, ...] = ()
    """The kernels' cost in each process that was simulated. It varies where their data does."""
    fill: bool = False
    """It is compared as `--cl-fill` asks."""
    transfers: dict[str, int] = {}
    """The usual call's transfer commands, by name."""
    work_digest: str | None = None
    """Equal for two measurements only if they gave the device identical work."""
    first_call: float | None = None
    build_time: float | None = None
    build_digest: str | None = None
    net_device_time: float | None = None
    overlap: float | None = None
    rates: dict[str, Rate] = {}
    """Keyed by `bytes`, `flops` and `items`."""
    samples: tuple[float, ...] = ()
    """Up to 64 of the headline's samples, evenly spaced and in order."""
    other_samples: dict[str, tuple[float, ...]] = {}
    """The same for each other metric that `max_regression` watches."""
    warmup: tuple[float, ...] = ()
    """Up to 16 of the headline's warm-up calls, in order."""
    first_run: bool = False
    """Its one sample is the test's first run in a process, which depends on earlier tests."""
    noise: float | None = None
    """Half the headline's interquartile range, over its median."""
    dropped: int = 0
    untimed_launches: int = 0
    """If not 0, the device's times are estimates."""
    resolution: float = 0.0
    """A difference smaller than this is timer noise."""
    floor: dict[str, float] = {}
    """An empty kernel's median `device_time` and `host_time`, taken beside the measurement."""
    processes: tuple[ProcessResult, ...] = ()
    clocks: dict[str, int] = {}
    settings: dict[str, str | int] = {}
    max_regression: dict[str, float] = {}
    """The limit for each watched metric; the key `headline` holds a single limit."""
    software: dict[str, str] = {}
    build_options: tuple[str, ...] = ()
    warnings: tuple[str, ...] = ()
    advice: tuple[str, ...] = ()
    checks: tuple[Check, ...] = ()
    comparison: Judgement | None = None
    outcome: TestOutcome = "unfinished"
    failed_by_limit: bool | None = None
    """The test failed only because of a limit or a verdict. None in runs saved by 0.1.0."""
    accepted: bool = False
    accepted_by: str | None = None
    """The flag or the commit that accepted it."""

    def replace(self, **changes: Any) -> Record:
        return msgspec.structs.replace(self, **changes)

    @property
    def key(self) -> tuple[str, Name]:
        """What identifies the measurement, on any device."""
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
    def place(self) -> str:
        """The measurement and its device, as `Run.retired` names them."""
        return f"{self.label} on {self.device.key}"

    @property
    def verdict(self) -> VerdictName | None:
        return self.comparison.verdict if self.comparison else None

    @property
    def method(self) -> Method:
        return Method(self.recorder, self.capture, self.primed)

    @property
    def cache(self) -> str:
        return str(self.settings.get("cache", "warm"))

    @property
    def throttling(self) -> float:
        """The factor by which a lowered clock may have stretched the times; 1 if it was not."""
        if not any(process.throttled for process in self.processes[:1]):
            return 1.0
        return self.clocks.get("max_sm_mhz", 1) / max(self.clocks.get("sm_mhz", 1), 1)

    def count_range(self, name: str) -> tuple[int, int, int] | None:
        """A count's least, usual and greatest value."""
        if (usual := self.counts.get(name)) is None:
            return None
        least, most = self.count_ranges.get(name, (usual, usual))
        return least, usual, most

    def samples_of(self, metric: str | None) -> tuple[float, ...]:
        return self.samples if metric == self.headline else self.other_samples.get(metric or "", ())


@dataclass(frozen=True, slots=True)
class Measurement:
    """A record, with the bulky parts that only the current run has."""

    record: Record
    data: bytes = b""
    """Every sample of the headline, as doubles."""
    trace: tuple[TracedCall, ...] = ()
    """A few timed calls, kept only for `--cl-trace`."""
