"""The hooks around each test that uses OpenCL."""

from __future__ import annotations

import contextlib
from collections.abc import Generator, Sequence
from functools import cached_property
from typing import TYPE_CHECKING

import pytest

from pytest_clperf.model.errors import ClperfError, SettingError
from pytest_clperf.opencl.lock import device_lock
from pytest_clperf.plugin import items
from pytest_clperf.plugin.hangs import Hangs, is_stuck
from pytest_clperf.plugin.judging import Judging
from pytest_clperf.plugin.process import Process
from pytest_clperf.plugin.state import JOB, STATE, TestState
from pytest_clperf.rerun.messages import dumps

if TYPE_CHECKING:
    from pytest_clperf.plugin.collector import ResultCollector
    from pytest_clperf.plugin.device_set import DeviceSet
    from pytest_clperf.plugin.measuring import Measuring

_NO_LONGER = "not compared: it enqueued no OpenCL work, though it did in the baseline"
_NO_FORK = (
    "pytest-forked runs a test in a fork of this process, where OpenCL drivers hang. Leave out "
    "--forked and the forked marker: pytest-clperf starts fresh processes where it needs them."
)


class TestHooks:
    def __init__(self, process: Process, collector: ResultCollector | None) -> None:
        self._process, self._config, self._options = process, process.config, process.options
        self._collector = collector
        self._above_measured: set[object] = set()
        self.current_slug: str | None = None
        self._judging = Judging(process, collector)
        self._hangs = Hangs(process, self._last_account, self._judging.reruns.close)
        self._config.pluginmanager.register(self._hangs, "clperf-hangs")
        self._config.add_cleanup(self._judging.reruns.close)

    @cached_property
    def devices(self) -> DeviceSet:
        from pytest_clperf.plugin.device_set import DeviceSet

        return DeviceSet(self._config, self._options, self._hangs.watchdog)

    @cached_property
    def measuring(self) -> Measuring:
        from pytest_clperf.plugin.measuring import Measuring

        measuring = Measuring(self._process, self.devices, self._collector)
        self._config.pluginmanager.register(measuring, "clperf-measuring")
        return measuring

    def watch_every_device(self) -> None:
        self.measuring.require_native_everywhere()

    def prepare(
        self, collected: Sequence[pytest.Item], selected: Sequence[pytest.Item]
    ) -> dict[str, bool]:
        """Refuse what is wrong, before any test runs. Returns `Inventory.tests`."""
        items.identify([*collected, *(set(selected) - set(collected))], self._process.rename)
        for item in selected:
            items.marker_layers(item)
        auto = [item for item in selected if items.is_auto(item, self._options.auto)]
        timed = list(filter(items.uses_timer, selected))
        forks = getattr(self._config.option, "forked", False)
        for item in (*auto, *filter(items.uses_device, selected)):
            if forks or item.get_closest_marker("forked"):
                raise SettingError(_NO_FORK)
        if self._options.selector_source == "--cl-device" or any(map(items.uses_device, selected)):
            _ = self.devices
        self._above_measured = {node for item in (*timed, *auto) for node in item.listchain()}
        if (timed or auto) and not self._config.option.collectonly:
            self.measuring.prepare(any_auto=bool(auto))
            if self._collector:
                self._collector.expect_measurements()
            if not self._process.is_fresh:
                self._judging.reruns.prepare([*timed, *auto])
        tests = dict.fromkeys((item.stash[items.IDENTITY].test for item in collected), False)
        return tests | dict.fromkeys((item.stash[items.IDENTITY].test for item in selected), True)

    # Outermost, so that waiting for the device does not count against pytest-timeout.
    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtest_protocol(self, item: pytest.Item) -> Generator[None, object, object]:
        slug, options = self._slug(item), self._options
        slugs = [slug] if slug else []
        if items.is_auto(item, options.auto) and (options.compares or self._process.saving):
            slugs = self.devices.slugs  # which one it will use is not known yet
        with contextlib.ExitStack() as stack:
            for hardware in self.devices.hardware(slugs) if slugs else ():
                stack.enter_context(device_lock(hardware, self._process.say))
            return (yield)

    def _slug(self, item: pytest.Item) -> str | None:
        if not items.uses_device(item):
            return None
        return items.parametrized_slug(item) or self.devices.slugs[0]

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_setup(self, item: pytest.Item) -> None:
        slug = self.current_slug = self._slug(item)
        is_auto = items.is_auto(item, self._options.auto)
        marked = {node for node, _ in item.iter_markers_with_node("clperf")}
        if slug is None and not is_auto and marked <= self._above_measured:
            return  # a module may mix kinds of test
        items.identify([item], self._process.rename)
        state = item.stash[STATE] = TestState(item, slug, is_auto, items.marker_layers(item))
        state.choose_layers(self._options, lambda each: self.devices.matches(each, slug))
        if slug is None:
            return
        if slug not in self.devices.devices:
            state.notes.append(f"skipped: {self.devices.why_none}")
            if self._options.strict:
                pytest.fail(f"{self.devices.why_none} (--cl-strict)", pytrace=False)
            pytest.skip(self.devices.why_none)
        if is_stuck(self.devices.devices[slug]):
            state.notes.append(f"not run: an earlier test's call still occupies {slug}")
            pytest.skip(state.notes[-1])
        if not items.parametrized_slug(item) and len(self.devices.slugs) > 1:
            state.notes.append(f"a unittest.TestCase runs on the first device only, {slug}")
        if items.uses_timer(item):
            self.measuring.before_fixtures(item)

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_call(self, item: pytest.Item) -> Generator[None]:
        if (state := item.stash.get(STATE, None)) is None:
            return (yield)
        state.in_body = True
        try:
            yield
            if state.timer and state.timer.hang:  # the test caught it, but the device is lost
                raise state.timer.hang
        except (Exception, pytest.fail.Exception, pytest.skip.Exception):
            self._conclude(state, body_passed=False)
            raise
        finally:
            state.in_body = False
        # A subtest's failure is not raised, and neither is a `unittest.TestCase`'s.
        passed = state.outcome != "failed" and not getattr(item, "_excinfo", None)
        if failures := self._conclude(state, passed):
            state.failed_by_limit = passed
            if not getattr(item, "_excinfo", None):
                pytest.fail("\n".join(failures), pytrace=False)
        return None

    def _conclude(self, state: TestState, body_passed: bool) -> list[str]:
        """Judge the test's measurements. Returns what fails it."""
        state.stop_measuring()
        self._hangs.watchdog.disarm()
        if state.body_run and body_passed:
            self.measuring.add_body(state)
        if JOB in state.item.stash:
            state.item.stash[JOB].records = state.records
        if self._process.is_fresh or not state.finished:
            return []
        return self._judging.judge(state, may_rerun=body_passed)

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_teardown(self, item: pytest.Item, nextitem: pytest.Item | None) -> None:
        """Fresh processes go first, so that what this one's fixtures write is what stays."""
        if nextitem is None:
            self._judging.reruns.stop_workers()
        elif nextitem.path != item.path:
            self._judging.reruns.release_fixtures()

    # Outermost, so that it sees what xfail and other plugins made of the outcome.
    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtest_makereport(
        self, item: pytest.Item, call: pytest.CallInfo[None]
    ) -> Generator[None, pytest.TestReport, pytest.TestReport]:
        report = yield
        if (state := item.stash.get(STATE, None)) is None:
            return report
        if report.failed and call.excinfo and isinstance(call.excinfo.value, ClperfError):
            own = [each for each in call.excinfo.traceback if each.path == item.path]
            own = [] if items.given_id(item) else own
            where = f"\n(at {item.location[0]}:{own[-1].lineno + 1})" if own else ""
            report.longrepr = f"{call.excinfo.typename}: {call.excinfo.value}{where}"
        # An expected failure is reported as skipped, and is no baseline either.
        settles = not state.in_body and (report.skipped or call.when == "call")
        if report.failed or (settles and state.outcome == "unfinished"):
            state.outcome = report.outcome
        if call.when == "teardown":
            state.failed_by_limit &= not report.failed
            if account := self._last_account(item):
                vars(report)["clperf"] = account
        return report

    def _last_account(self, item: pytest.Item) -> object:
        """The test's account. Its timings, and the buffers that they hold, can then go."""
        if (state := item.stash.get(STATE, None)) is None:
            return None
        del item.stash[STATE]
        state.stop_measuring()
        if self._process.is_fresh:
            return None
        if not state.finished and state.has_limits and state.outcome != "failed":
            why = "was skipped" if state.outcome == "skipped" else "made no measurement"
            state.notes.append(f"limits were not checked: the test {why}")
        if state.is_auto and state.outcome == "passed" and not state.body_run:
            baseline, test = self._process.baseline, item.stash[items.IDENTITY].test
            state.notes += [_NO_LONGER] if baseline and baseline.entries(test) else []
        disabled = bool(state.finished) and self._process.benchmark.disabled
        account = state.account(with_measurements=not disabled)
        return dumps(account) if self._process.is_xdist_worker else account
