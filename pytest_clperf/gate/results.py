"""Combine the tests' results, save the run and write its reports."""

from __future__ import annotations

import contextlib
from collections.abc import Sequence
from dataclasses import replace
from datetime import datetime, timezone
from itertools import filterfalse
from typing import Any

from pytest_clperf.gate import remarks
from pytest_clperf.gate.gate import Gate
from pytest_clperf.gate.one_run import Filing, TestResult
from pytest_clperf.gate.saving import Saver
from pytest_clperf.judge.outcome import Outcome, compared_nothing, is_set_up_broken, outcome_of
from pytest_clperf.model.errors import ClperfError
from pytest_clperf.model.records import Measurement
from pytest_clperf.model.runs import Commit, Ending, Run
from pytest_clperf.report.files import check_report_path, check_trace_path, write_report
from pytest_clperf.report.messages import missing_note
from pytest_clperf.report.trace import write_trace
from pytest_clperf.store.document import commit_of
from pytest_clperf.store.files import is_stream


class Results:
    def __init__(self, gate: Gate) -> None:
        self._gate, self._options, self._archive = gate, gate.options, gate.archive
        self.saver = Saver(gate.archive)
        self.test_results: dict[str, TestResult] = {}
        """By node id: of a test that a plugin runs again, the last attempt counts."""
        self._entries: dict[str, list[Any]] = {}
        self.written: list[str] = []

    def check_before_running(self) -> None:
        _ = self._gate.baseline
        for path in self._options.reports:
            check_report_path(path)
        if self._gate.keeper:
            self._gate.keeper.folder.check_may_be_written()
        if self._options.trace:
            check_trace_path(self._options.trace)
        self.saver.check()
        if self._options.reports or self._archive.is_saving:
            _ = self._archive.commit_info  # before a test can change the tree or the folder

    def start(self, will_save: bool) -> None:
        """If the run is killed, its files must say so, and not show an earlier run's result."""
        if will_save:
            self.saver.add([])
        if self._gate.keeper:
            self._gate.keeper.folder.clear()
        for path in filterfalse(is_stream, self._options.reports):
            with contextlib.suppress(ClperfError):  # said at the end
                write_report(path, outcome_of(self._run("killed")))

    def add_draft(self, filing: Filing, measurement: Measurement) -> None:
        if self._archive.is_saving:
            self.saver.add([self._archive.entry(measurement, filing)], is_draft=True)

    def add(self, test_result: TestResult) -> None:
        self.test_results[test_result.filing.nodeid] = test_result
        entries = [
            self._archive.entry(taken, test_result.filing) for taken in test_result.measurements
        ]
        self._entries[test_result.filing.nodeid] = entries
        if entries or test_result.uses_timer:
            self.saver.add(entries)

    @property
    def _measurements(self) -> list[Measurement]:
        return [
            taken
            for test_result in self.test_results.values()
            for taken in test_result.measurements
        ]

    @property
    def entries(self) -> list[Any]:
        return [entry for entries in self._entries.values() for entry in entries]

    def finish(self, ending: Ending, will_save: bool, more_notes: Sequence[str] = ()) -> Outcome:
        gate, options, test_results = self._gate, self._options, list(self.test_results.values())
        run = self._run(ending)
        gone = remarks.missing(gate, run, test_results)
        # Programs have no source by which every rename could be followed.
        has_lost_some = bool(gone) and not gate.inventory.has_every_program
        problems = self._nothing_compared(run, has_lost_some)
        run = replace(run, retired=remarks.retired(run, gone), compared_nothing=bool(problems))
        notes, warnings = (
            [*remarks.notes(gate, run, test_results, gone), *more_notes],
            [*gate.warnings],
        )
        other_side = options.against or "the baseline"
        if lost := [m.label for m in gone if m.for_good and not m.is_accepted]:
            warnings.append(missing_note(lost, other_side))
        if excused := [m.label for m in gone if m.is_accepted or not m.for_good]:
            notes.append(missing_note(excused, other_side))
        if will_save or run.records:
            saved, errors = self.saver.finish(self.entries, run)
            self.written += (f"saved the run in {path}" for path in saved)
            problems += errors
        if gate.keeper:
            try:
                self.written.append(gate.keeper.finish(ending))
            except ClperfError as error:
                problems.append(str(error))
        outcome = outcome_of(run, options.strict, problems, notes, warnings)
        outcome = replace(outcome, explains=options.explain)
        for path in (*options.reports, *filter(None, [options.trace])):
            try:
                if path in options.reports:
                    write_report(path, outcome)
                else:
                    write_trace(path, self._measurements)
                self.written.append(f"wrote {path}")
            except ClperfError as error:
                outcome = replace(outcome, problems=(*outcome.problems, str(error)))
        return outcome

    def _run(self, ending: Ending) -> Run:
        test_results, failed = (
            self.test_results.values(),
            dict.fromkeys(self._gate.inventory.failed),
        )
        ours = {a.filing.nodeid for a in test_results if a.measurements or a.uses_timer}
        unmeasured = (a for a in test_results if a.uses_timer and not a.measurements)
        has_commit = self._options.reports or self._archive.is_saving
        return Run(
            "this run",
            datetime.now(timezone.utc).isoformat(),
            commit_of(self._archive.commit_info) if has_commit else Commit(),
            tuple(measurement.record for measurement in self._measurements),
            ending,
            unmeasured=tuple(a.test for a in unmeasured if a.outcome in ("failed", "unfinished")),
            other_failures=tuple(nodeid for nodeid in failed if nodeid not in ours),
        )

    def _nothing_compared(self, run: Run, has_lost_some: bool) -> list[str]:
        other, against = self._gate.other, self._options.against
        may_all_be_new = not has_lost_some and not (other and other.is_a_folder)
        why = compared_nothing(run.records, may_all_be_new) if self._options.compares else None
        if why is None:
            return []
        if self._archive.disabled:
            why = "--benchmark-disable turns timing off"
        elif run.records and (self._options.against_env or self._options.against_python):
            why += ". Check that the tests run in the other side's environment, on this device"
        elif is_set_up_broken(run.records):
            why += ". If the other side lacks generated or compiled files, use --cl-against-setup"
        elif run.records and against:
            why += (
                f". Is {against} the right revision, or a checkout's root? If so, add --cl-accept"
            )
        elif run.records and all(record.verdict == "new" for record in run.records):
            why += ". If that is intended, save this run with --cl-accept"
        elif run.records:
            why += ". Compare with a run that was measured in the same way, on this device"
        return [f"a comparison was asked for, and nothing was compared: {why}"]
