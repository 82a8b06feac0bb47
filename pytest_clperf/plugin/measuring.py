"""Set up each test's measuring: its timer, or under `--cl-auto` the recording of its body."""

from __future__ import annotations

import contextlib
import functools
import unittest
from collections.abc import Generator, Iterator
from inspect import iscoroutinefunction
from typing import TYPE_CHECKING, Any

import pytest

from pytest_clperf.capture import native
from pytest_clperf.config import settings
from pytest_clperf.measure.assemble import Finished
from pytest_clperf.measure.body import Body, BodyRun, RunAgain
from pytest_clperf.measure.simulation import Kept
from pytest_clperf.measure.timer import Owner, Timer
from pytest_clperf.model.errors import MeasurementError, SettingError
from pytest_clperf.plugin.process import Process
from pytest_clperf.plugin.state import ASSIGNMENT, STATE, TestState
from pytest_clperf.report import terminal
from pytest_clperf.session.devices import DeviceSet

if TYPE_CHECKING:
    import pyopencl as cl

    from pytest_clperf.plugin.collector import ResultCollector


class Measuring:
    def __init__(
        self, process: Process, devices: DeviceSet, collector: ResultCollector | None
    ) -> None:
        self._process, self._options = process, process.options
        self._devices, self._collector = devices, collector

    def prepare(self, any_auto: bool) -> None:
        _ = self._process.archive
        self._devices.start_recorders()
        self._devices.check_recorder()
        if any_auto:
            self.require_native_everywhere()

    def require_native_everywhere(self) -> None:
        off = (
            "--cl-recorder=pyopencl switches it off" if self._options.recorder == "pyopencl" else ""
        )
        if obstacle := off or native.install_everywhere():
            raise SettingError(
                f"--cl-auto and auto=True need the native recorder, but {obstacle}. "
                "`clperf doctor` checks each device; cl_timer works without it."
            )

    def make_timer(
        self, state: TestState, device: cl.Device, context: cl.Context, queue: cl.CommandQueue
    ) -> Timer:
        process, job = self._process, state.start.job
        assignment = state.item.stash.get(ASSIGNMENT, None)
        state.calibration = self._devices.calibration(device, queue)
        state.calibration.peaks.update(job.peaks)
        filing = state.result.filing  # a cycle through `state` would keep the test's buffers

        def on_measurement(finished: Finished) -> None:
            finished.timing.describe = functools.partial(terminal.describe, finished.record)
            if self._collector:
                self._collector.results.add_draft(filing, finished.measurement)

        owner = Owner(
            identity=state.identity,
            label=state.item.nodeid,
            layers=state.layers,
            job=job,
            rename=process.rename,
            root=process.config.rootpath,
            take_turns=assignment.take_turns if assignment else None,
            on_measurement=on_measurement,
            progress=process.say,
        )
        state.timer = Timer(device, context, state.calibration, owner)
        return state.timer

    # Innermost, so that other plugins' work around the body is not the test's.
    @pytest.hookimpl(wrapper=True, trylast=True)
    def pytest_runtest_call(self, item: pytest.Item) -> Generator[None]:
        state = item.stash.get(STATE, None)
        if state is None or not state.is_auto or self._process.archive.disabled:
            return (yield)
        if isinstance(item, pytest.Function) and isinstance(item.instance, unittest.TestCase):
            # Its `setUp` and `tearDown` run in this phase too, and are fixtures.
            item.obj = self._recorded(item.obj, state)
            if iscoroutinefunction(item.obj):  # pytest leaves unittest to look that kind up
                setattr(item.instance, item.name, item.obj)
            return (yield)
        with self._recording(state):
            return (yield)

    def _recorded(self, method: Any, state: TestState) -> Any:
        @functools.wraps(method)
        async def awaited() -> Any:
            with self._recording(state):
                return await method()

        return awaited if iscoroutinefunction(method) else self._recording(state)(method)

    @contextlib.contextmanager
    def _recording(self, state: TestState) -> Iterator[None]:
        run, assignment = None, state.item.stash.get(ASSIGNMENT, None)
        job, inspects = state.start.job, assignment.inspects if assignment else None
        # A first run may be the only one that does the work, so it keeps its launches too.
        digests = job.with_proof and (job.digests_first_run if inspects is None else inspects)
        kept = Kept(job.keep_in) if job.with_simulation and inspects is not False else None
        with contextlib.ExitStack() as stack:
            with _noting_errors(state):
                run = stack.enter_context(contextlib.closing(BodyRun(digests, kept)))
            yield
            with _noting_errors(state):
                if run is not None:
                    run.finish(self._options.timeout)
                    state.body_run = run if run.call else None

    def measure_body(self, state: TestState, again: RunAgain | None) -> None:
        """The run that has just passed is the first of a fresh process, or the only one here."""
        run, devices, notes = state.body_run, self._devices, state.result.notes
        assert run is not None
        # Where only a child process did the work, its device is not known.
        if len(used := run.devices or [*devices.devices.values()][:1]) != 1:
            return notes.append("not measured: it uses several devices")
        (device,) = used
        if not devices.is_selected(device):
            return notes.append(f"not measured: {devices.info(device).name} is not selected")
        slug = devices.info(device).slug
        state.choose_layers(self._options, lambda selector: devices.matches(selector, slug))
        with _noting_errors(state):
            queue = devices.queue(devices.context(device), device)
            timer = self.make_timer(state, device, queue.context, queue)
            body = Body(run, again, state.start.job)
            timer.measure_subject(body, settings.merge(state.layers))
        return state.stop_measuring()


@contextlib.contextmanager
def _noting_errors(state: TestState) -> Iterator[None]:
    """A test that is measured as it is written keeps its outcome."""
    try:
        yield
    except MeasurementError as error:
        state.result.notes.append(f"not measured: {error}")
