"""The hooks around each test that uses OpenCL."""

from __future__ import annotations

import contextlib
import pickle
from collections.abc import Generator, Sequence
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import pytest

from pytest_clperf.gate.one_run import Start, TestResult
from pytest_clperf.judge.outcome import status_of
from pytest_clperf.model.errors import ClperfError, SettingError
from pytest_clperf.opencl.memory import release_free_memory
from pytest_clperf.plugin import items
from pytest_clperf.plugin.hangs import Hangs, is_stuck
from pytest_clperf.plugin.process import Process
from pytest_clperf.plugin.startup import scopes
from pytest_clperf.plugin.state import ASSIGNMENT, START, STATE, TestState
from pytest_clperf.report import messages
from pytest_clperf.workers.suites import PytestSuite

if TYPE_CHECKING:
    from pytest_clperf.plugin.collector import ResultCollector
    from pytest_clperf.plugin.measuring import Measuring
    from pytest_clperf.session.devices import DeviceSet

_PRELOADED = tuple(f"{__package__}.{name}" for name in ("worker", "hooks", "measuring"))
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
        self._hangs = Hangs(process, self._last_result)
        self.watchdog = self._hangs.watchdog
        self._config.pluginmanager.register(self._hangs, "clperf-hangs")

    @cached_property
    def devices(self) -> DeviceSet:
        from pytest_clperf.session.devices import DeviceSet

        config, hook = self._config, self._config.hook
        devices = DeviceSet(
            self._options,
            self.watchdog,
            lambda found: hook.pytest_clperf_modify_devices(config=config, devices=found),
            lambda device: hook.pytest_clperf_make_context(config=config, device=device),
        )
        config.add_cleanup(devices.close)
        return devices

    @cached_property
    def measuring(self) -> Measuring:
        from pytest_clperf.plugin.measuring import Measuring

        measuring = Measuring(self._process, self.devices, self._collector)
        self._config.pluginmanager.register(measuring, "clperf-measuring")
        return measuring

    def prepare(self, collected: Sequence[pytest.Item], selected: Sequence[pytest.Item]) -> None:
        """Refuse what is wrong, before any test runs."""
        collected = [*collected, *(set(selected) - set(collected))]
        items.identify(collected, self._process.rename)
        self._take_inventory(collected, selected)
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
                self._collector.is_asked = True
                self._collector.check_before_running()
            if not self._process.is_fresh:
                self._open_gate(collected, [*timed, *auto])

    def _take_inventory(
        self, collected: Sequence[pytest.Item], selected: Sequence[pytest.Item]
    ) -> None:
        config, inventory, given = self._config, self._process.inventory, vars(self._config.option)
        inventory.tests = dict.fromkeys((item.stash[items.ID] for item in collected), False)
        inventory.tests |= dict.fromkeys((item.stash[items.ID] for item in selected), True)
        inventory.is_narrowed = bool(given.get("ignore") or given.get("ignore_glob"))
        if not (given.get("lf") or given.get("stepwise")):
            whole = scopes(config, [argument for argument in config.args if "::" not in argument])
            # The ids of tests outside the root start at their argument, as if that were the root.
            root = config.rootpath.resolve()
            inventory.scopes = [scope if scope.is_relative_to(root) else root for scope in whole]

    @cached_property
    def _suite(self) -> PytestSuite:
        config, process = self._config, self._process
        seed = getattr(config.option, "randomly_seed", None)  # each process would draw its own
        return PytestSuite(
            main=process.run_as_worker,
            preloaded=_PRELOADED,
            arguments=(*[f"--randomly-seed={seed}"] * (type(seed) is int), *process.arguments),
            root=str(config.rootpath),
            ini=str(config.inipath) if config.inipath else None,
            plugins=tuple(p for p in config.invocation_params.plugins or () if type(p) is str),
            import_path=process.import_path,
        )

    def start_other_side(self) -> None:
        """Before the collection. A build would be long, so it waits to see that this side works."""
        if not (self._options.against_setup or self._config.option.collectonly):
            self._process.gate.start_other_side(self._suite, self._process.startup.environment)

    def _open_gate(self, collected: Sequence[pytest.Item], measured: Sequence[pytest.Item]) -> None:
        process, files = self._process, dict.fromkeys(str(item.path) for item in measured)
        suite = replace(self._suite, files=tuple(files))
        is_compared = self._options.compares
        tests = items.listing(collected if is_compared else measured, measured)
        process.gate.open(suite, tests, process.startup.environment)

    # Outermost, so that waiting for the device does not count against pytest-timeout.
    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtest_protocol(self, item: pytest.Item) -> Generator[None, object, object]:
        slug, options = self._slug(item), self._options
        slugs = [slug] if slug else []
        is_auto = items.is_auto(item, options.auto)
        if is_auto and (options.compares or self._process.saving):
            slugs = self.devices.slugs  # which one it will use is not known yet
        chosen = [self.devices.devices[name] for name in slugs if name in self.devices.devices]
        with contextlib.ExitStack() as stack:
            if chosen:
                stack.enter_context(self.devices.locked(chosen, self._process.say))
            if (is_auto or items.uses_timer(item)) and not self._process.is_fresh:
                items.identify([item], self._process.rename)
                test, slug = item.stash[items.ID], items.parametrized_slug(item)
                item.stash[START] = start = self._process.gate.start(test, slug, is_auto)
                stack.callback(item.stash.__delitem__, START)
                if start.randomness:
                    stack.enter_context(start.randomness.applied())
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
        test_result = TestResult(
            filing=items.filing_of(item),
            test=item.stash[items.ID],
            uses_timer=items.uses_timer(item),
        )
        state = item.stash[STATE] = TestState(
            identity=items.identity_of(item, self._process.rename),
            result=test_result,
            slug=items.parametrized_slug(item),
            file=item.path,
            item=item,
            is_auto=is_auto,
            markers=items.marker_layers(item),
        )
        if assignment := item.stash.get(ASSIGNMENT, None):
            assignment.state, state.start = state, Start(assignment.job)
        elif is_auto or items.uses_timer(item):
            state.start = item.stash.get(START, None) or Start(self._process.gate.job)
        state.choose_layers(self._options, lambda selector: self.devices.matches(selector, slug))
        if slug is None:
            return
        if slug not in self.devices.devices:
            state.result.notes.append(f"skipped: {self.devices.why_none}")
            if self._options.strict:
                pytest.fail(f"{self.devices.why_none} (--cl-strict)", pytrace=False)
            pytest.skip(self.devices.why_none)
        if is_stuck(self.devices.devices[slug]):
            state.result.notes.append(f"not run: an earlier test's call still occupies {slug}")
            pytest.skip(test_result.notes[-1])
        if not items.parametrized_slug(item) and len(self.devices.slugs) > 1:
            state.result.notes.append(f"a unittest.TestCase runs on the first device only, {slug}")
        if items.uses_timer(item):
            release_free_memory()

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
        passed = state.result.outcome != "failed" and not getattr(item, "_excinfo", None)
        if failures := self._conclude(state, passed):
            state.failed_by_limit = passed
            if not getattr(item, "_excinfo", None):
                pytest.fail("\n".join(failures), pytrace=False)
        return None

    def _conclude(self, state: TestState, body_passed: bool) -> list[str]:
        """Judge the test's measurements. Returns what fails it."""
        item, process = state.item, self._process
        state.stop_measuring()
        self.watchdog.disarm()
        if process.is_fresh or not (state.finished or (state.is_auto and body_passed)):
            return []
        # pytest-timeout bounds the test's own time. The workers have their own bound.
        if cancel := getattr(self._config.hook, "pytest_timeout_cancel_timer", None):
            cancel(item=item)
        if state.body_run and body_passed:
            self.measuring.measure_body(state, again=None)
        if not state.finished:
            process.gate.note_unmeasured(state)
            return []
        from pytest_clperf.measure.timing import Verdict

        process.gate.judge([process.gate.screen(state, may_rerun=body_passed)])
        failures = []
        for finished in () if process.archive.disabled else state.finished:
            record = finished.record
            item.user_properties += messages.properties(record)
            verdict = record.comparison and Verdict.of(record.comparison)
            item.ihook.pytest_clperf_measured(item=item, timing=finished.timing, verdict=verdict)
            failures += messages.failure_lines(record, self._options.strict)
        return failures

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_teardown(self, item: pytest.Item, nextitem: pytest.Item | None) -> None:
        """Fresh processes go first, so that what this one's fixtures write is what stays."""
        if "gate" in vars(self._process):
            if nextitem is None:
                self._process.gate.stop_workers()
            elif nextitem.path != item.path:
                self._process.gate.release_fixtures()

    # Outermost, so that it sees what xfail and other plugins made of the outcome.
    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtest_makereport(
        self, item: pytest.Item, call: pytest.CallInfo[None]
    ) -> Generator[None, pytest.TestReport, pytest.TestReport]:
        report = yield
        if (state := item.stash.get(STATE, None)) is None:
            return report
        if report.failed and call.excinfo and isinstance(call.excinfo.value, ClperfError):
            own = [frame for frame in call.excinfo.traceback if frame.path == item.path]
            where = f"\n(at {item.location[0]}:{own[-1].lineno + 1})" if own else ""
            report.longrepr = f"{call.excinfo.typename}: {call.excinfo.value}{where}"
        if call.when == "call" and state.failed_by_limit:
            self._report_limit(state, report)
        # An expected failure is reported as skipped, and is no baseline either.
        settles = not state.in_body and (report.skipped or call.when == "call")
        if report.failed or (settles and state.result.outcome == "unfinished"):
            state.result.outcome = report.outcome
        if call.when == "teardown":
            state.failed_by_limit &= not report.failed
            if test_result := self._last_result(item):
                vars(report)["clperf"] = test_result
        return report

    def _report_limit(self, state: TestState, report: Any) -> None:
        if hasattr(report, "wasxfail") and "slower" in map(status_of, state.records):
            report.outcome = "failed"  # a slowdown is accepted by name, and is never expected
            del report.wasxfail
        if crash := getattr(report.longrepr, "reprcrash", None):  # the short summary's line
            gists = (messages.gist(record, self._options.strict) for record in state.records)
            crash.message = next(filter(None, gists), crash.message)

    def _last_result(self, item: pytest.Item) -> object:
        """The test's result. Its timings, and the buffers that they hold, can then go."""
        if (state := item.stash.get(STATE, None)) is None:
            return None
        del item.stash[STATE]
        state.stop_measuring()
        if self._process.is_fresh:
            return None
        if not state.finished and state.has_limits and state.result.outcome != "failed":
            why = "was skipped" if state.result.outcome == "skipped" else "made no measurement"
            state.result.notes.append(f"limits were not checked: the test {why}")
        test_result = state.close(bool(state.finished) and not self._process.archive.disabled)
        return pickle.dumps(test_result) if self._process.is_xdist_worker else test_result
