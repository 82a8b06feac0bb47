"""Set up each test's measuring: its timer, or under `--cl-auto` the recording of its body."""

from __future__ import annotations

import contextlib
import functools
import unittest
from collections.abc import Generator, Iterator
from dataclasses import replace
from inspect import iscoroutinefunction
from typing import TYPE_CHECKING, Any

import pytest

from pytest_clperf.capture import native
from pytest_clperf.config import settings
from pytest_clperf.measure.auto import BodyAttempt, BodyRun
from pytest_clperf.measure.requests import TimerOptions
from pytest_clperf.measure.timer import Timer
from pytest_clperf.model.errors import ClperfError, SettingError
from pytest_clperf.model.records import DeviceInfo, Method, Name
from pytest_clperf.opencl.memory import release_free_memory
from pytest_clperf.plugin import items
from pytest_clperf.plugin.device_set import DeviceSet
from pytest_clperf.plugin.process import Process
from pytest_clperf.plugin.state import JOB, STATE, TestState

if TYPE_CHECKING:
    import pyopencl as cl

    from pytest_clperf.plugin.collector import ResultCollector

_OLDER_WAY = "measured the way that its baseline was; to change over, save a run with --cl-accept"


class Measuring:
    def __init__(
        self, process: Process, devices: DeviceSet, collector: ResultCollector | None
    ) -> None:
        self._process, self._options = process, process.options
        self._devices, self._collector = devices, collector

    def prepare(self, any_auto: bool) -> None:
        _ = self._process.benchmark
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

    def before_fixtures(self, item: pytest.Item) -> None:
        release_free_memory()
        # Host times of queues without profiling are compared with more of the same.
        if self._options.recorder != "pyopencl":
            info = self._devices.info(self._devices.devices[item.stash[STATE].slug or ""])
            methods = self._methods(item, info).values()
            native.force_profiling(Method("pyopencl", "host", False) not in methods)

    def make_timer(
        self, item: pytest.Item, device: cl.Device, context: cl.Context, queue: cl.CommandQueue
    ) -> Timer:
        state = item.stash[STATE]
        state.calibration = self._devices.calibration(device, queue)
        state.timer = Timer(device, context, state.calibration, self._timer_options(state))
        return state.timer

    def _timer_options(self, state: TestState) -> TimerOptions:
        assert state.calibration is not None
        process, run, item = self._process, self._options, state.item
        params, is_kept = items.parameters_of(item), process.saving or run.compares
        methods = self._methods(item, state.calibration.info)
        is_older = any(each.recorder == "pyopencl" for each in methods.values())
        if is_older and run.recorder == "auto" and state.calibration.recorder() == "native":
            state.notes.append(_OLDER_WAY)
        options = TimerOptions(
            test=item.stash[items.IDENTITY].test,
            nodeid=item.nodeid,
            params={name: process.rename.plain(value) for name, value in params.items()},
            param_digests={name: process.rename.digest(value) for name, value in params.items()},
            layers=state.layers,
            disabled=process.benchmark.disabled,
            with_references=process.saving or run.baseline is not None,
            with_facts=is_kept or bool(run.reports),
            with_proof=is_kept and run.proof,
            with_trace=run.trace is not None,
            method_of=methods.get,
            rename=process.rename,
            progress=process.say,
            on_program=state.programs.extend,
        )
        if job := item.stash.get(JOB, None):
            request = job.request
            state.calibration.peaks.update(request.peaks)
            return replace(
                options,
                wanted=request.wanted,
                effort=request.effort,
                with_references=request.with_references,
                with_facts=request.with_facts,
                with_proof=request.with_proof,
                take_turns=job.take_turns,
                on_build=job.on_build,
                on_program=job.on_program,
            )
        if self._collector and process.saving and not options.disabled:
            draft = functools.partial(self._collector.add_draft, state.filing())
            return replace(options, on_measurement=draft)
        return options

    def _methods(self, item: pytest.Item, device: DeviceInfo) -> dict[Name, Method]:
        """How the measurements were taken that this test's will be compared with."""
        if JOB in item.stash:
            return dict(item.stash[JOB].request.methods)
        baseline = self._process.baseline
        if baseline is None or (self._options.accept and self._process.saving):
            return {}
        saved = (entry.record for entry in baseline.entries(item.stash[items.IDENTITY].test))
        return {each.key[1]: each.method for each in saved if each.device.key == device.key}

    # Innermost, so that other plugins' work around the body is not the test's.
    @pytest.hookimpl(wrapper=True, trylast=True)
    def pytest_runtest_call(self, item: pytest.Item) -> Generator[None]:
        state = item.stash.get(STATE, None)
        if state is None or not state.is_auto or self._process.benchmark.disabled:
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
        run, job = None, state.item.stash.get(JOB, None)
        with contextlib.ExitStack() as stack:
            with _noting_errors(state):
                run = stack.enter_context(contextlib.closing(BodyRun(bool(job and job.inspects))))
            yield
            with _noting_errors(state):
                if run is not None:
                    run.finish(self._options.timeout)
                    state.body_run = run if run.call else None

    def add_body(self, state: TestState) -> None:
        """In a fresh process the run is one sample of several, and its job keeps them."""
        run, job = state.body_run, state.item.stash.get(JOB, None)
        assert run is not None
        if len(run.devices) != 1:
            return state.notes.append("not measured: it uses several devices")
        (device,) = run.devices
        if not self._devices.is_selected(device):
            return state.notes.append(f"not measured: {device.name.strip()} is not selected")
        with _noting_errors(state):
            queue = self._devices.queue(self._devices.context(device), device)
            state.calibration = self._devices.calibration(device, queue)
            if (attempt := job.body if job else None) is None:
                slug = state.calibration.info.slug
                state.choose_layers(self._options, lambda each: self._devices.matches(each, slug))
                merged = settings.merge(state.layers)
                attempt = BodyAttempt(state.calibration, self._timer_options(state), merged)
            attempt.add(run)
            if job:
                job.body = attempt
            else:
                state.finished.append(attempt.finish())
        return None


@contextlib.contextmanager
def _noting_errors(state: TestState) -> Iterator[None]:
    """A test that is measured as it is written keeps its outcome."""
    try:
        yield
    except ClperfError as error:
        state.notes.append(f"not measured: {error}")
