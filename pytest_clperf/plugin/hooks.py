"""The hooks around each test that uses OpenCL."""

from __future__ import annotations

import contextlib
from collections.abc import Generator, Sequence
from dataclasses import replace
from functools import cached_property, partial
from typing import TYPE_CHECKING

import pytest

from pytest_clperf.judge import gate
from pytest_clperf.measure.caller import is_stuck
from pytest_clperf.measure.timer import Terms, Timer
from pytest_clperf.measure.timing import Verdict
from pytest_clperf.model.errors import ClperfError
from pytest_clperf.model.text import printable
from pytest_clperf.opencl.lock import device_lock
from pytest_clperf.plugin import items
from pytest_clperf.plugin.benchmark_adapter import Benchmark
from pytest_clperf.plugin.device_set import NO_DEVICE, DeviceSet
from pytest_clperf.plugin.entry import WORKER, Entry
from pytest_clperf.plugin.hangs import Hangs
from pytest_clperf.plugin.reruns import Reruns
from pytest_clperf.plugin.state import STATE, TestState
from pytest_clperf.report import messages

if TYPE_CHECKING:
    import pyopencl as cl

_NO_BASELINE = "max_regression was not checked: that takes --cl-baseline or --cl-against"
_DISABLED = "no limit was checked: under --benchmark-disable each callable runs once, untimed"


class TestHooks:
    def __init__(self, entry: Entry) -> None:
        self._entry, self._config, self._options = entry, entry.config, entry.options
        self._worker = entry.config.pluginmanager.get_plugin(WORKER)
        self.benchmark = Benchmark(entry.config)
        self._above_timers: set[object] = set()
        self._reruns = Reruns(entry, self._say)
        self._hangs = Hangs(entry, self._last_account, self._reruns.close)
        self._config.pluginmanager.register(self._hangs, "clperf-hangs")
        self._config.add_cleanup(self._reruns.close)

    @cached_property
    def rig(self) -> DeviceSet:
        return DeviceSet(self._config, self._options, self._hangs.watchdog)

    def prepare(self, selected: Sequence[pytest.Item]) -> None:
        """Refuse what is wrong, before any test runs."""
        for item in selected:
            items.marker_layers(item)
        if self._options.selector_source == "--cl-device":
            _ = self.rig
        timed = list(filter(items.uses_timer, selected))
        self._above_timers = {node for item in timed for node in item.listchain()}
        if timed and not self._config.option.collectonly and self._worker is None:
            if self._entry.reports_here:
                self._entry.ledger.check_before_running()
            self._reruns.prepare(timed, self.benchmark.saving)

    def make_timer(
        self, item: pytest.Item, device: cl.Device, context: cl.Context, queue: cl.CommandQueue
    ) -> Timer:
        trial, entry = item.stash[STATE], self._entry
        errand = self._worker.errand if self._worker else None
        drawing = self.benchmark.saving or self._options.baseline is not None
        terms = Terms(
            test=items.id_without_device(item),
            nodeid=item.nodeid,
            params=items.parameters_of(item),
            layers=trial.layers,
            disabled=self.benchmark.disabled,
            with_references=errand.with_references if errand else drawing,
            with_trace=self._options.trace is not None,
            errand=errand,
        )
        if entry.reports_here and self.benchmark.saving and not terms.disabled:
            terms = replace(terms, on_result=partial(entry.ledger.add_draft, trial.identity()))
        trial.calibration = self.rig.calibration(device, queue)
        trial.timer = Timer(device, context, trial.calibration, terms)
        return trial.timer

    # Outermost, so that waiting for the device does not count against pytest-timeout.
    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtest_protocol(
        self, item: pytest.Item, nextitem: pytest.Item | None
    ) -> Generator[None, object, object]:
        slug = items.slug_of(item)
        with contextlib.ExitStack() as stack:
            if slug is not None and slug != NO_DEVICE:
                stack.enter_context(device_lock(self.rig.hardware(slug), self._say))
            result = yield
            if nextitem is not None and nextitem.path != item.path:
                self._reruns.release_fixtures()
            return result

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_setup(self, item: pytest.Item) -> None:
        slug, markers = items.slug_of(item), items.marker_layers(item)
        marked = {node for node, _ in item.iter_markers_with_node("clperf")}
        if slug is None and marked <= self._above_timers:  # a module may mix kinds of test
            return
        named = {layer.values["device"] for layer in markers if layer.values.get("device")}
        matched = {each: slug is not None and self.rig.matches(each, slug) for each in named}
        layers = [layer for layer in markers if matched.get(layer.values.get("device"), True)]
        if items.uses_timer(item):
            layers += [self._options.flags, self._options.ini]
        trial = item.stash[STATE] = TestState(item, layers, matched)
        if slug == NO_DEVICE:
            trial.notes.append(f"skipped: {self.rig.why_none}")
            if self._options.strict:
                pytest.fail(f"{self.rig.why_none} (--cl-strict)", pytrace=False)
            pytest.skip(self.rig.why_none)
        if slug is not None and is_stuck(self.rig.devices[slug]):
            trial.notes.append(f"not run: an earlier test's call still occupies {slug}")
            pytest.skip(trial.notes[-1])

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_call(self, item: pytest.Item) -> Generator[None]:
        if STATE not in item.stash:
            return (yield)
        trial = item.stash[STATE]
        try:
            yield
            if trial.timer and trial.timer.hang:  # the test caught it, but the device is lost
                raise trial.timer.hang
        except (Exception, pytest.fail.Exception, pytest.skip.Exception):
            self._conclude(trial, body_passed=False)
            raise
        if failures := self._conclude(trial, body_passed=True):
            pytest.fail("\n".join(failures), pytrace=False)
        return None

    def _conclude(self, trial: TestState, body_passed: bool) -> list[str]:
        """Judge the test's measurements. Returns what fails it."""
        trial.stop_measuring()
        self._hangs.watchdog.disarm()
        if self._worker is not None or not trial.made:
            return []
        if self.benchmark.disabled:
            trial.notes.append(_DISABLED)
            return []
        options, failures = self._options, []
        records = self._reruns.judge(trial, may_rerun=body_passed)
        trial.records = [replace(record, accepted=options.accept) for record in records]
        for made, record in zip(trial.made, trial.records, strict=True):
            if made.settings.regression_asked and not options.compares:
                trial.notes.append(_NO_BASELINE)
            if options.compares and not record.max_regression:
                trial.notes.append("not compared, because max_regression is None")
            if stat := made.settings.idle_stat:
                trial.notes.append(f"stat={stat!r} picks nothing: it needs a limit beside it")
            trial.item.user_properties += messages.properties(record)
            verdict = record.comparison and Verdict.of(record.comparison)
            trial.item.ihook.pytest_clperf_measured(
                item=trial.item, timing=made.timing, verdict=verdict
            )
            fails = gate.verdict_fails(record, options.strict)
            failures += messages.failure_lines(record, fails, options.strict)
        if trial.calibration and trial.calibration.clocks.why_absent:
            trial.notes.append(trial.calibration.clocks.why_absent)
        return failures

    # Outermost, so that it sees what xfail and other plugins made of the outcome.
    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtest_makereport(
        self, item: pytest.Item, call: pytest.CallInfo[None]
    ) -> Generator[None, pytest.TestReport, pytest.TestReport]:
        report = yield
        if (trial := item.stash.get(STATE, None)) is None:
            return report
        if report.failed and call.excinfo and isinstance(call.excinfo.value, ClperfError):
            own = [each for each in call.excinfo.traceback if each.path == item.path]
            where = f"\n(at {item.location[0]}:{own[-1].lineno + 1})" if own else ""
            report.longrepr = f"{call.excinfo.typename}: {call.excinfo.value}{where}"
        if report.failed or (
            trial.outcome == "unfinished" and (report.skipped or call.when == "call")
        ):
            # An expected failure is reported as skipped, and is no baseline either.
            trial.outcome = report.outcome
        if call.when == "teardown" and self._worker is None:
            vars(report)["clperf"] = self._last_account(item)
        return report

    def _last_account(self, item: pytest.Item) -> dict[str, object] | None:
        """The test's account. Its timings, and the buffers that they hold, can then go."""
        if (trial := item.stash.get(STATE, None)) is None:
            return None
        del item.stash[STATE]
        trial.stop_measuring()
        if not trial.made and trial.has_limits and trial.outcome != "failed":
            why = "was skipped" if trial.outcome == "skipped" else "made no measurement"
            trial.notes.append(f"limits were not checked: the test {why}")
        return trial.account(with_results=not self.benchmark.disabled)

    def _say(self, text: str) -> None:
        """Show a line at once, even in the middle of a test."""
        manager = self._config.pluginmanager
        terminal, capture = map(manager.get_plugin, ("terminalreporter", "capturemanager"))
        if terminal is not None:
            with capture.global_and_fixture_disabled() if capture else contextlib.nullcontext():
                terminal.ensure_newline()
                if self._config.get_terminal_writer().width_of_current_line:  # -q's row of dots
                    terminal.line("")
                terminal.line(f"clperf: {printable(text)}")
                terminal.flush()
