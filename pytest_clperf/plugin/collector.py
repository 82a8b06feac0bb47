"""Gather every test's account into one outcome: the table, the reports and the exit status."""

from __future__ import annotations

import contextlib
from collections.abc import Generator, Sequence
from dataclasses import replace
from datetime import datetime, timezone
from typing import Any

import pytest

from pytest_clperf.judge.outcome import Outcome, compared_nothing, outcome_of
from pytest_clperf.model.errors import ClperfError, SettingError
from pytest_clperf.model.records import Measurement
from pytest_clperf.model.runs import Commit, Ending, Run
from pytest_clperf.model.text import printable
from pytest_clperf.plugin import remarks
from pytest_clperf.plugin.account import Account, Filing
from pytest_clperf.plugin.inventory import Inventory
from pytest_clperf.plugin.process import Process
from pytest_clperf.plugin.saving import Saver
from pytest_clperf.report import terminal
from pytest_clperf.report.files import check_report_path, check_trace_path, write_report
from pytest_clperf.report.trace import write_trace
from pytest_clperf.rerun.messages import loads
from pytest_clperf.store import runs


class ResultCollector:
    def __init__(self, process: Process, inventory: Inventory) -> None:
        self._process, self._config, self._options = process, process.config, process.options
        self._inventory, self._saver = inventory, Saver(process)
        self._accounts: dict[str, Account] = {}
        """By node id: of a test that a plugin runs again, the last attempt counts."""
        self._entries: dict[str, list[Any]] = {}
        self.their_tests: Sequence[str] = ()
        self._expects_measurements = False
        self._outcome: Outcome | None = None
        self._written: list[str] = []

    def check_before_running(self) -> None:
        options, process = self._options, self._process
        if options.against is not None and process.is_xdist_controller:
            raise SettingError(
                "--cl-against cannot run under xdist: its two sides take turns on a quiet "
                "machine, which other workers would disturb. Add -n0."
            )
        _ = process.baseline
        for path in options.reports:
            check_report_path(path)
        if options.trace:
            check_trace_path(options.trace)
        if process.saving:
            self._saver.check()
        if options.reports or process.saving:
            _ = process.benchmark.commit_info  # before a test can change the tree or the folder

    def expect_measurements(self) -> None:
        self._expects_measurements = True
        self.check_before_running()

    @property
    def _runs_tests(self) -> bool:
        return not (self._config.option.collectonly or self._config.option.setuponly)

    @pytest.hookimpl(wrapper=True)
    def pytest_runtestloop(self) -> Generator[None, object, object]:
        """If the run is killed, its files must say so, and not show an earlier run's result."""
        if self._runs_tests:
            if self._process.saving and (self._expects_measurements or self._process.has_flags):
                self._saver.start()
            for path in filter(lambda p: p.is_file() or not p.exists(), self._options.reports):
                with contextlib.suppress(ClperfError):  # said at the end
                    write_report(path, outcome_of(self._run("killed")))
        return (yield)

    def add_draft(self, filing: Filing, measurement: Measurement) -> None:
        self._saver.add_draft(self._process.benchmark.entry(measurement, filing))

    def add(self, sent: Account | str) -> None:
        account: Account = loads(sent, Account) if isinstance(sent, str) else sent
        self._accounts[account.filing.nodeid] = account
        self._expects_measurements |= account.uses_timer or bool(account.measurements)
        entries = self._entries[account.filing.nodeid] = [
            self._process.benchmark.entry(each, account.filing) for each in account.measurements
        ]
        if self._process.saving and (entries or account.uses_timer):
            self._saver.settle(entries)

    # Outermost, so that pytest-benchmark finds the entries when it finishes.
    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_sessionfinish(self, session: pytest.Session) -> Generator[None]:
        status = session.exitstatus
        if status == pytest.ExitCode.USAGE_ERROR:
            self._saver.discard()
        elif self._runs_tests:
            self._outcome = self._finish(self._run(self._ending(session)))
            has_passed = status in (pytest.ExitCode.OK, pytest.ExitCode.NO_TESTS_COLLECTED)
            if has_passed and not self._outcome.passed:
                session.exitstatus = pytest.ExitCode.TESTS_FAILED
        return (yield)

    def _ending(self, session: pytest.Session) -> Ending:
        if "failed" in self._inventory.collectors.values():
            return "collection failed"
        if session.shouldstop or session.shouldfail:
            return "stopped"
        cut_short = (pytest.ExitCode.INTERRUPTED, pytest.ExitCode.INTERNAL_ERROR)
        return "interrupted" if session.exitstatus in cut_short else "finished"

    def _run(self, ending: Ending) -> Run:
        accounts, process = self._accounts.values(), self._process
        ours = {a.filing.nodeid for a in accounts if a.measurements or a.uses_timer}
        unmeasured = (a for a in accounts if a.uses_timer and not a.measurements)
        has_commit = self._options.reports or process.saving
        return Run(
            "this run",
            datetime.now(timezone.utc).isoformat(),
            runs.commit_of(process.benchmark.commit_info) if has_commit else Commit(),
            tuple(each.record for account in accounts for each in account.measurements),
            ending,
            unmeasured=tuple(a.test for a in unmeasured if a.outcome in ("failed", "unfinished")),
            other_failures=tuple(n for n in dict.fromkeys(self._inventory.failed) if n not in ours),
        )

    def _finish(self, run: Run) -> Outcome:
        options, process, accounts = self._options, self._process, list(self._accounts.values())
        missing = remarks.missing(process, run, accounts, self._inventory, self.their_tests)
        problems = self._nothing_compared(run)
        retired = tuple(each.place for each in missing if each.place)
        run = replace(run, retired=retired, compared_nothing=bool(problems))
        notes = remarks.notes(process, run, accounts, [each.label for each in missing])
        entries = [entry for each in self._entries.values() for entry in each]
        # A run that failed to collect cannot tell whether it had anything to time.
        is_ours = self._expects_measurements or process.has_flags
        is_ours = is_ours or (run.ending != "finished" and self._saver.has_earlier_runs())
        if entries or (is_ours and process.saving):
            saved, errors = self._saver.finish(entries, run)
            self._written += (f"saved the run in {path}" for path in saved)
            problems += errors
        outcome = outcome_of(run, options.strict, problems, notes)
        for path in (*options.reports, *filter(None, [options.trace])):
            try:
                if path in options.reports:
                    write_report(path, outcome)
                else:
                    write_trace(path, [each for a in accounts for each in a.measurements])
                self._written.append(f"wrote {path}")
            except ClperfError as error:
                problems.append(str(error))
        return outcome_of(run, options.strict, problems, notes)

    def _nothing_compared(self, run: Run) -> list[str]:
        why = compared_nothing(run.records) if self._options.compares else None
        if why is None or (run.records and all(record.accepted for record in run.records)):
            return []
        if self._process.benchmark.disabled:
            why = "--benchmark-disable turns timing off"
        elif run.records and (other := self._options.against):
            why += f". Is {other} the right revision, or a checkout's root? If so, add --cl-accept"
        elif run.records:
            why += ". If that is intended, save this run with --cl-accept"
        return [f"a comparison was asked for, and nothing was compared: {why}"]

    # Before pytest-benchmark's summary, which ends in an exception when its own gate trips.
    @pytest.hookimpl(tryfirst=True)
    def pytest_terminal_summary(self, terminalreporter: Any) -> None:
        if (outcome := self._outcome) is None:
            return
        is_asked = self._expects_measurements or self._process.has_flags
        if not (
            outcome.run.records or outcome.notes or self._written or (is_asked and outcome.problems)
        ):
            return
        terminalreporter.section("clperf")
        for line in terminal.render(outcome, self._config.get_terminal_writer().fullwidth):
            terminalreporter.write_line(line.text, **({line.style: True} if line.style else {}))
        for text in self._written:
            terminalreporter.write_line(printable(text))
