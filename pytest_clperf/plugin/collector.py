"""Gather every test's account into one table, one saved run and one exit status."""

from __future__ import annotations

from collections import Counter
from collections.abc import Generator, Mapping, Sequence
from datetime import datetime, timezone
from functools import partial
from typing import Any

import pytest

from pytest_clperf.model.units import format_tally
from pytest_clperf.judge import gate
from pytest_clperf.model.errors import ClperfError, SettingError
from pytest_clperf.model.records import Result, Run
from pytest_clperf.plugin.benchmark_adapter import Benchmark
from pytest_clperf.plugin.entry import Entry
from pytest_clperf.plugin.flags import flag_of
from pytest_clperf.plugin.saving import Saver
from pytest_clperf.report import messages, terminal
from pytest_clperf.report.files import check_report_path, check_trace_path, write_report
from pytest_clperf.report.trace import write_trace
from pytest_clperf.store import codec, runs


class ResultCollector:
    def __init__(self, entry: Entry) -> None:
        self._entry, self._config, self._options = entry, entry.config, entry.options
        self._benchmark = Benchmark(entry.config)
        self._saver = Saver(self._benchmark)
        self._results: list[Result] = []
        self._entries: list[Any] = []
        self._outcomes: dict[str, str] = {}
        self._unmeasured: list[str] = []
        self._noted: dict[str, list[str]] = {}
        self._selectors: dict[str, bool] = {}
        self._overrides: Counter[str] = Counter()
        self._their_tests: Sequence[str] = ()
        self._notes: list[str] = []
        self._written: list[str] = []

    def check_before_running(self) -> None:
        options = self._options
        if options.against is not None and self._entry.is_xdist_controller:
            raise SettingError(
                "--cl-against cannot run under xdist: its two sides take turns on a quiet "
                "machine, which other workers would disturb. Add -n0."
            )
        _ = self._entry.baseline
        for path in options.reports:
            check_report_path(path)
        if options.trace:
            check_trace_path(options.trace)
        self._saver.check()
        if options.reports or self._benchmark.saving:
            _ = self._benchmark.commit_info  # before a test can change the tree or the folder

    def add_draft(self, test: Mapping[str, Any], result: Result) -> None:
        self._saver.add_draft(self._benchmark.entry(result, test))

    def add(self, account: Mapping[str, Any]) -> None:
        results = [codec.decode_result(each) for each in account["results"]]
        entries = [self._benchmark.entry(result, account) for result in results]
        self._saver.settle(entries)
        self._results += results
        self._entries += entries
        self._outcomes[account["test"]] = account["outcome"]
        failed = account["outcome"] in ("failed", "unfinished")
        if failed and account["uses_timer"] and not results and not self._benchmark.disabled:
            self._unmeasured.append(account["test"])
        for note in account["notes"]:
            self._noted.setdefault(note, []).append(account["test"].rpartition("::")[2])
        for selector, matched in account["selectors"].items():
            self._selectors[selector] = matched or self._selectors.get(selector, False)
        self._overrides.update(account["overrides"])

    def other_side_has(self, tests: Sequence[str] | None) -> None:
        self._their_tests = tests or ()

    # Outermost, so that pytest-benchmark finds the entries when it finishes.
    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_sessionfinish(self, session: pytest.Session) -> Generator[None]:
        option, status = self._config.option, session.exitstatus
        if status != pytest.ExitCode.USAGE_ERROR and not (option.collectonly or option.setuponly):
            missing, failures = self._missing(session), self._failures()
            self._notes = [*failures, *self._remarks([label for label, _ in missing])]
            retired = [place for _, place in missing if place and self._options.accept]
            about = {"complete": True, "retired": retired, "compared_nothing": bool(failures)}
            self._write({**about, "unmeasured": self._unmeasured})
            failed = any(note.startswith(terminal.FAILED) for note in self._notes)
            if failed and status in (pytest.ExitCode.OK, pytest.ExitCode.NO_TESTS_COLLECTED):
                session.exitstatus = pytest.ExitCode.TESTS_FAILED
        return (yield)

    def _failures(self) -> list[str]:
        records = [result.record for result in self._results]
        why = gate.compared_nothing(records) if self._options.compares else None
        if why is None or (records and self._options.accept):
            return []
        if self._benchmark.disabled:
            why = "--benchmark-disable turns timing off"
        elif records and (other := self._options.against):
            why += f". Is {other} the right revision, or a checkout's root? If so, add --cl-accept"
        elif records:
            why += ". If that is intended, save this run with --cl-accept"
        return [f"{terminal.FAILED} a comparison was asked for, and nothing was compared: {why}"]

    def _remarks(self, missing: Sequence[str]) -> list[str]:
        notes = [messages.unmeasured_note(self._unmeasured)] if self._unmeasured else []
        notes += (f"{note} ({messages.some_of(tests, 3)})" for note, tests in self._noted.items())
        if self._options.accept and not (self._benchmark.saving or self._options.against):
            notes.append("--cl-accept left the baseline as it was: add --benchmark-autosave")
        flags = [flag_of(name) for name, limit in self._options.flags.values.items() if limit]
        if flags and not self._results:
            notes.append(f"{', '.join(flags)} was not checked: no measurement was made")
        notes += (
            f"{format_tally(count, 'test')} overrode {flag_of(keyword)}"
            for keyword, count in self._overrides.items()
        )
        notes += (
            f"device={selector!r} matched no device in this run, so its limits were not checked"
            for selector, matched in self._selectors.items()
            if not matched
        )
        if missing:
            notes.append(messages.missing_note(missing, self._options.against or "the baseline"))
        if self._entry.is_xdist_controller and any(
            r.record.device.kind == "cpu" for r in self._results
        ):
            notes.append(
                "under xdist no two measurements share a device, but other workers' CPU load "
                "still disturbs a CPU device"
            )
        return notes

    def _missing(self, session: pytest.Session) -> list[tuple[str, str | None]]:
        """What the baseline measured and this run should have, as far as its selection tells.

        Each label comes with its `Record.place`, unless its test was only skipped.
        """
        option, baseline = self._config.option, self._entry.baseline
        narrowed = ("keyword", "markexpr", "deselect", "lf", "stepwise", "ignore", "ignore_glob")
        stopped = session.shouldstop or session.shouldfail or session.exitstatus not in (0, 1)
        if stopped or any(getattr(option, name, None) for name in narrowed):
            return []
        gone: list[tuple[str, str, str | None]]
        gone = [(test, test, None) for test in self._their_tests if test not in self._outcomes]
        for record in gate.missing(baseline, (r.record for r in self._results)) if baseline else ():
            if (outcome := self._outcomes.get(record.test)) != "failed":
                gone.append(
                    (record.test, record.label, None if outcome == "skipped" else record.place)
                )
        folder, root = self._config.invocation_params.dir, self._config.rootpath
        scopes = [(folder / each).resolve() for each in self._config.args if "::" not in each]
        return [
            (label, place)
            for test, label, place in gone
            if any(map((root / test.partition("::")[0]).resolve().is_relative_to, scopes))
        ]

    def _write(self, about: Mapping[str, object]) -> None:
        options = self._options
        if self._entries:
            saved, errors = self._saver.finish(self._entries, about)
            self._written += (f"saved the run in {path}" for path in saved)
            self._notes += (f"{terminal.FAILED} {error}" for error in errors)
        writers = {}
        if options.reports:
            run = Run(
                "this run",
                datetime.now(timezone.utc).isoformat(),
                runs.commit_of(self._benchmark.commit_info),
                tuple(result.record for result in self._results),
                unmeasured=tuple(self._unmeasured),
            )
            writers = {p: partial(write_report, p, run, self._notes) for p in options.reports}
        if options.trace:
            writers[options.trace] = partial(write_trace, options.trace, self._results)
        for path, write in writers.items():
            try:
                write()
                self._written.append(f"wrote {path}")
            except ClperfError as error:
                self._notes.append(f"{terminal.FAILED} {error}")

    # Before pytest-benchmark's summary, which ends in an exception when its own gate trips.
    @pytest.hookimpl(tryfirst=True)
    def pytest_terminal_summary(self, terminalreporter: Any) -> None:
        if not (self._results or self._notes or self._written):
            return
        terminalreporter.section("clperf")
        records = [result.record for result in self._results]
        width = self._config.get_terminal_writer().fullwidth
        for line in terminal.render(records, self._notes, width):
            terminalreporter.write_line(line.text, **({line.style: True} if line.style else {}))
        for text in self._written:
            terminalreporter.write_line(text)
