"""The notes around a run's table: whatever was asked for and not checked."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from pytest_clperf.config.flags import flag_of
from pytest_clperf.config.ids import short_name
from pytest_clperf.gate.gate import Gate
from pytest_clperf.gate.one_run import TestResult
from pytest_clperf.judge.outcome import may_be_last
from pytest_clperf.model.runs import Run
from pytest_clperf.model.units import format_tally, some_of


class Missing(NamedTuple):
    label: str
    for_good: bool
    """It was not just skipped."""
    is_accepted: bool
    place: str | None = None
    """`Record.place`, for one of a saved run."""


def missing(gate: Gate, run: Run, test_results: Sequence[TestResult]) -> list[Missing]:
    """What the other side measures and this run should have, as far as its selection tells."""
    baseline, inventory = gate.baseline, gate.inventory
    if run.ending != "finished" or gate.archive.disabled:
        return []

    def is_accepted(label: str, commit: str | None = None) -> bool:
        found = gate.acceptances(commit)
        acceptances = gate.options.acceptances if isinstance(found, str) else found
        return any(acceptance.matches(label) for acceptance in acceptances)

    removed = gate.other.gone if gate.other else ()
    gone = [Missing(test, True, is_accepted(test)) for test in removed]
    outcomes = {test_result.test: test_result.outcome for test_result in test_results}
    for entry in baseline.missing(run.records) if baseline else ():
        record = entry.record
        # A selected test that gives no result no longer uses OpenCL, or lacks --cl-auto.
        has_run = record.test in inventory.tests and record.subject != "test"
        outcome = outcomes.get(record.test, "passed" if has_run else None)
        for_good = outcome == "passed" or inventory.is_removed(record.test)
        is_left_out = inventory.is_narrowed and outcome is None and not for_good
        if outcome != "failed" and inventory.is_asked_for(record.test) and not is_left_out:
            accepted = is_accepted(record.label, entry.commit)
            gone.append(Missing(record.label, for_good, accepted, record.place))
    return gone


def retired(run: Run, gone: Sequence[Missing]) -> tuple[str, ...]:
    """What `last` is to drop: the accepted losses, and the old ids of tests that were renamed."""
    renamed = [
        record.replace(test=record.former_id).place
        for record in run.records
        if record.former_id and may_be_last(record.outcome, record.verdict, record.accepted)
    ]
    return (*(m.place for m in gone if m.place and m.for_good and m.is_accepted), *renamed)


def notes(
    gate: Gate, run: Run, test_results: Sequence[TestResult], gone: Sequence[Missing]
) -> list[str]:
    options = gate.options
    tests_by_note: dict[str, list[str]] = {}
    for test_result in test_results:
        for note in test_result.notes:
            tests_by_note.setdefault(note, []).append(short_name(test_result.test))
    found = [*(gate.baseline.warnings if gate.baseline else ())]
    found += (f"{note} ({some_of(tests, 3)})" for note, tests in tests_by_note.items())
    found += _unmatched(gate, test_results, gone)
    if options.acceptances and not (gate.archive.is_saving or options.against):
        found.append(
            f"{options.acceptances[0].source} left the baseline as it was: add --benchmark-autosave"
        )
    flags = [flag_of(name) for name, limit in options.flags.values.items() if limit]
    if flags and not run.records:
        found.append(f"{', '.join(flags)} was not checked: no measurement was made")
    if options.auto and not run.records and not found and not gone:
        found.append("--cl-auto measured nothing: no test that passed enqueued OpenCL work")
    overrides = Counter(
        keyword for test_result in test_results for keyword in test_result.overrides
    )
    found += (f"{format_tally(n, 'test')} overrode {flag_of(k)}" for k, n in overrides.items())
    return found


def _unmatched(
    gate: Gate, test_results: Sequence[TestResult], gone: Sequence[Missing]
) -> list[str]:
    """A note for each acceptance that fits no measurement, and none that has gone."""
    notes = [given.unmatched for given in gate.options.acceptances if given.pattern]
    notes += (note for test_result in test_results for note in test_result.matched)
    used = {
        note for test_result in test_results for note, fits in test_result.matched.items() if fits
    }
    if not isinstance(known := gate.acceptances(None), str):
        used |= {given.unmatched for given in known if any(given.matches(m.label) for m in gone)}
    return [note for note in dict.fromkeys(notes) if note not in used]
