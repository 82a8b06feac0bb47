"""Where tests are reported: combine their results, and show the outcome."""

from __future__ import annotations

import pickle
from collections.abc import Generator
from typing import Any

import pytest

from pytest_clperf.gate.one_run import TestResult
from pytest_clperf.gate.results import Results
from pytest_clperf.judge.outcome import Outcome
from pytest_clperf.model.errors import SettingError
from pytest_clperf.model.runs import Ending
from pytest_clperf.model.text import printable
from pytest_clperf.plugin.process import Process
from pytest_clperf.report import terminal

_SHARED_CPU = (
    "under xdist no two measurements share a device, but other workers' CPU load still disturbs "
    "a CPU device"
)


class ResultCollector:
    def __init__(self, process: Process) -> None:
        self._process, self._config = process, process.config
        self.results = Results(process.gate)
        self.is_asked = process.has_flags
        """The run has flags of ours, or tests that measure."""
        self._outcome: Outcome | None = None

    def check_before_running(self) -> None:
        if self._process.options.against is not None and self._process.is_xdist_controller:
            raise SettingError(
                "--cl-against cannot run under xdist: its two sides take turns on a quiet "
                "machine, which other workers would disturb. Add -n0."
            )
        self.results.check_before_running()

    @property
    def _runs_tests(self) -> bool:
        return not (self._config.option.collectonly or self._config.option.setuponly)

    @pytest.hookimpl(wrapper=True)
    def pytest_runtestloop(self) -> Generator[None, object, object]:
        if self._runs_tests:
            self.results.start(will_save=self.is_asked)
        return (yield)

    def add(self, sent: TestResult | bytes) -> None:
        test_result: TestResult = pickle.loads(sent) if isinstance(sent, bytes) else sent
        self.is_asked |= test_result.uses_timer or bool(test_result.measurements)
        self.results.add(test_result)

    # Outermost, so that pytest-benchmark finds the entries when it finishes.
    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_sessionfinish(self, session: pytest.Session) -> Generator[None]:
        status, results, process = session.exitstatus, self.results, self._process
        if status == pytest.ExitCode.USAGE_ERROR:
            results.saver.discard()
        elif self._runs_tests:
            ending = self._ending(session)
            # A run that failed to collect cannot tell whether it had anything to time.
            is_ours = self.is_asked or (ending != "finished" and results.saver.has_earlier_runs())
            kinds = (
                m.record.device.kind for a in results.test_results.values() for m in a.measurements
            )
            notes = [_SHARED_CPU] if process.is_xdist_controller and "cpu" in kinds else []
            self._outcome = results.finish(ending, is_ours, notes)
            if is_ours:
                process.archive.hand_over(results.entries)
            has_passed = status in (pytest.ExitCode.OK, pytest.ExitCode.NO_TESTS_COLLECTED)
            if has_passed and not self._outcome.passed:
                session.exitstatus = pytest.ExitCode.TESTS_FAILED
        return (yield)

    def _ending(self, session: pytest.Session) -> Ending:
        if "failed" in self._process.inventory.collectors.values():
            return "collection failed"
        if session.shouldstop or session.shouldfail:
            return "stopped"
        cut_short = (pytest.ExitCode.INTERRUPTED, pytest.ExitCode.INTERNAL_ERROR)
        return "interrupted" if session.exitstatus in cut_short else "finished"

    # Before pytest-benchmark's summary, which ends in an exception when its own gate trips.
    @pytest.hookimpl(tryfirst=True)
    def pytest_terminal_summary(self, terminalreporter: Any) -> None:
        outcome, written, config = self._outcome, self.results.written, self._config
        if outcome is None:
            return
        has_news = outcome.notes or outcome.warnings or (self.is_asked and outcome.problems)
        if outcome.run.records or written or has_news:
            terminalreporter.section("clperf")
            width, is_verbose = config.get_terminal_writer().fullwidth, config.option.verbose > 0
            has_shown_failures = config.option.tbstyle not in ("no", "line")
            for line in terminal.render(outcome, width, is_verbose, has_shown_failures):
                terminalreporter.write_line(line.text, **({line.style: True} if line.style else {}))
            for text in written:
                terminalreporter.write_line(printable(text))
