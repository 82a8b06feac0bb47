"""One run of a test or program, and its result."""

from __future__ import annotations

import time
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Literal, NamedTuple

from pytest_clperf.measure.job import Identity, Job
from pytest_clperf.measure.randomness import Randomness
from pytest_clperf.measure.simulation import Kept
from pytest_clperf.model.records import Measurement, Name, Record, TestOutcome
from pytest_clperf.workers.messages import Done

if TYPE_CHECKING:
    from pytest_clperf.measure.assemble import Finished
    from pytest_clperf.measure.calibration import Calibration
    from pytest_clperf.measure.timer import Timer
    from pytest_clperf.session.options import Options

_NO_BASELINE = "max_regression was not checked: that takes --cl-baseline or --cl-against"


class Filing(NamedTuple):
    """What pytest-benchmark files a test's entries under."""

    nodeid: str
    name: str
    param: str | None = None
    group: str | None = None


@dataclass(kw_only=True)
class TestResult:
    """What the process that ran a test tells the one that reports."""

    filing: Filing
    test: str
    uses_timer: bool = True
    outcome: TestOutcome = "unfinished"
    measurements: list[Measurement] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    matched: dict[str, bool] = field(default_factory=dict)
    """For each selector or pattern, the note to show if it matches in no test of the run."""
    overrides: list[str] = field(default_factory=list)
    """The keywords whose flags the test overrode."""


class Start(NamedTuple):
    """What is settled before a test runs."""

    job: Job = Job()
    randomness: Randomness | None = None
    theirs: Done | None = None
    """The other side's run of a whole test, which comes first."""


@dataclass(kw_only=True)
class TestRun:
    identity: Identity
    result: TestResult
    slug: str | None
    """Its device, unless it picks one itself."""
    file: Path | None = None
    start: Start = field(default_factory=Start)
    began: float = field(default_factory=time.monotonic)
    took: float = 0.0
    timer: Timer | None = None
    calibration: Calibration | None = None
    finished: list[Finished] = field(default_factory=list)
    failed_by_limit: bool = False

    @property
    def records(self) -> list[Record]:
        return [finished.record for finished in self.finished]

    @property
    def kept(self) -> dict[Name, Kept]:
        return {done.record.key[1]: done.kept for done in self.finished if done.kept}

    @property
    def binaries(self) -> list[set[str]]:
        return self.timer.binaries if self.timer else []

    def notes(self, options: Options) -> Iterator[str]:
        """What was asked of its measurements, and not done."""
        compares = options.compares
        for settings in (finished.settings for finished in self.finished):
            if settings.regression_origin and settings.max_regression and not compares:
                yield _NO_BASELINE
            if compares and not settings.max_regression:
                yield "not compared, because max_regression is None"
            if stat := settings.idle_stat:
                yield f"stat={stat!r} picks nothing: it needs a limit beside it"
        for record in self.records if options.target else ():
            if why := record.absent.get("simulated:registers"):
                yield f"registers, spills and occupancy were not simulated: {why}"
        if self.finished and (calibration := self.calibration):
            yield from filter(None, [calibration.clocks.why_absent])
            if why := calibration.why_not_native:
                yield f"only commands from pyopencl are seen: {why}"

    def stop_measuring(self) -> None:
        self.took = self.took or time.monotonic() - self.began
        if self.timer is not None:
            self.finished += self.timer.close()

    def done(self, outcome: Literal["passed", "failed", "skipped"], message: str = "") -> Done:
        """For the parent of a fresh process."""
        self.stop_measuring()
        built = sorted(self.timer.built_files) if self.timer else ()
        return Done(outcome, message, self.records, self.binaries, built, self.kept)

    def close(self, keep_measurements: bool = True) -> TestResult:
        self.stop_measuring()
        test_result = self.result
        ending = {"outcome": test_result.outcome, "failed_by_limit": self.failed_by_limit}
        for finished in self.finished:
            finished.record = finished.record.replace(**ending)
            test_result.measurements += [finished.measurement] if keep_measurements else []
            test_result.notes += finished.notes
        test_result.notes = list(dict.fromkeys(test_result.notes))
        test_result.overrides = sorted(
            {k for e in self.finished for k in e.settings.overridden_flags}
        )
        return test_result
