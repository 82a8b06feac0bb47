"""A test as it is written: `--cl-auto`. One run of its body is one sample."""

from __future__ import annotations

import gc
import time
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from pytest_clperf.capture.native import NativeRecorder
from pytest_clperf.measure.job import Job
from pytest_clperf.measure.simulation import Kept
from pytest_clperf.measure.stopping import Plan
from pytest_clperf.measure.subject import Subject
from pytest_clperf.model.calls import Call, KernelFacts
from pytest_clperf.model.errors import MeasurementError
from pytest_clperf.opencl.clock import cpu_ns, now_ns

if TYPE_CHECKING:
    import pyopencl as cl


class BodyRun:
    """Records one run of a test's body, on whichever devices it uses."""

    def __init__(self, inspect: bool = False, kept: Kept | None = None) -> None:
        self.recorder = NativeRecorder(None)
        self.call: Call | None = None
        """None until the body has passed, and if it enqueued nothing."""
        self.devices: Sequence[cl.Device] = ()
        self.kept = kept
        if self.kept:
            self.recorder.keep_launches(self.kept.folder)
        self.recorder.__enter__()
        self.recorder.begin(inspect)
        self._paused = self._pause_began = 0
        gc.callbacks.append(self._time_collection)
        self._cpu, self._begin = cpu_ns(), now_ns()

    def _time_collection(self, phase: str, info: Mapping[str, int]) -> None:
        """A full collection that Python starts costs by all that the process holds, and falls in
        whichever test runs. Any other is the test's own work."""
        if phase == "start":
            is_due = gc.get_count()[0] > gc.get_threshold()[0]
            self._pause_began = now_ns() if is_due and info["generation"] == 2 else 0
        elif self._pause_began:
            self._paused += now_ns() - self._pause_began

    def finish(self, timeout: float) -> None:
        """A test may end with commands that wait for ever, so this never blocks on them."""
        returned = now_ns()
        while not self.recorder.is_done():
            if now_ns() - returned > timeout * 1e9:
                raise MeasurementError(f"its commands still ran after --cl-timeout={timeout:g}s")
            time.sleep(min((now_ns() - returned) / 5e10, 0.01))
        self.recorder.wait()
        done, cpu, paused = now_ns(), cpu_ns() - self._cpu, self._paused
        (activity,) = self.recorder.read()
        activity = activity._replace(own_time=activity.own_time + paused)
        if any(activity.commands) or activity.untimed:
            self.call = Call(self._begin, returned, done, cpu, activity)
            if self.kept:
                self.kept.launches = self.recorder.launches()
            self.devices = self.recorder.devices()

    def close(self) -> None:
        gc.callbacks.remove(self._time_collection)
        self.recorder.__exit__()


RunAgain = Callable[[bool], BodyRun | None]
"""Runs the test once more, as a sample or to be inspected. None if it did no work, or failed."""


class Body(Subject):
    """A first run pays for the builds, pools and caches that no earlier test has filled. So it is
    the sample only where there is no second."""

    kind = "test"
    refused_options = ("warmup", "rounds", "cache", "capture", "primed")

    def __init__(self, first: BodyRun, again: RunAgain | None, job: Job) -> None:
        self._again, self._last, self._kept = again, first, first.kept
        has_proof = job.with_proof and first.call and first.call.activity.sequence is not None
        if again and (has_proof or job.with_simulation) and (run := again(True)) and run.call:
            self.inspected, self._kept = run.call.activity, run.kept
        second = again and again(False)
        self._ready = [first, second] if second else [first]
        self._calls: list[Call] = []
        self.first_run = not second
        self.plan = Plan(warmup=1, precision=0, least_rounds=2, most_rounds=11)
        if self.first_run:
            self.inspected = first.call.activity if first.call else None
            self.plan, self._again = Plan(warmup=0, rounds=1), None

    def call(self, careful: bool = False, sample: bool = False, primed: bool = False) -> None:
        run = self._ready.pop(0) if self._ready else self._again and self._again(False)
        if run and run.call:
            if run.call.activity.error:
                raise MeasurementError(run.call.activity.error)
            self._last = run
            self._calls.append(run.call)

    def read(self) -> list[Call]:
        calls, self._calls = self._calls, []
        return calls

    def keep_launches(self, shared: Path | None) -> Kept | str:
        return self._kept or super().keep_launches(shared)

    def kernels(self) -> Mapping[str, KernelFacts]:
        return self._last.recorder.kernels(quick=True)
