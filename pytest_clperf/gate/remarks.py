"""The notes around a run's table: whatever was asked for and not checked."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from pytest_clperf.config.flags import flag_of
from pytest_clperf.config.ids import short_name
from pytest_clperf.gate.gate import Gate
from pytest_clperf.gate.trial import Account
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


def missing(gate: Gate, run: Run, accounts: Sequence[Account]) -> list[Missing]:
    """What the other side measures and this run should have, as far as its selection tells."""
    baseline, inventory = gate.baseline, gate.inventory
    if run.ending != "finished" or gate.archive.disabled:
        return []

    def is_accepted(label: str, commit: str | None = None) -> bool:
        found = gate.acceptances(commit)
        return any(
            a.matches(label)
            for a in (gate.options.acceptances if isinstance(found, str) else found)
        )

    gone = (
        [Missing(test, True, is_accepted(test)) for test in gate.other.gone] if gate.other else []
    )
    outcomes = {account.test: account.outcome for account in accounts}
    for entry in baseline.missing(run.records) if baseline else ():
        record = entry.record
        # A selected test that gives no account no longer uses OpenCL, or lacks --cl-auto.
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


def notes(gate: Gate, run: Run, accounts: Sequence[Account], gone: Sequence[Missing]) -> list[str]:
    options = gate.options
    tests_by_note: dict[str, list[str]] = {}
    matched = dict.fromkeys(
        (acceptance.unmatched for acceptance in options.acceptances if acceptance.pattern), False
    )
    for account in accounts:
        for note in account.notes:
            tests_by_note.setdefault(note, []).append(short_name(account.test))
        matched |= {note: now or matched.get(note, False) for note, now in account.matched.items()}
    known = gate.acceptances(None)
    for acceptance in () if isinstance(known, str) else known:
        if any(acceptance.matches(lost.label) for lost in gone):
            matched.pop(acceptance.unmatched, None)
    found = [*(gate.baseline.warnings if gate.baseline else ())]
    found += (f"{note} ({some_of(tests, 3)})" for note, tests in tests_by_note.items())
    found += (note for note, has_matched in matched.items() if not has_matched)
    if options.acceptances and not (gate.archive.is_saving or options.against):
        found.append(
            f"{options.acceptances[0].source} left the baseline as it was: add --benchmark-autosave"
        )
    flags = [flag_of(name) for name, limit in options.flags.values.items() if limit]
    if flags and not run.records:
        found.append(f"{', '.join(flags)} was not checked: no measurement was made")
    if options.auto and not run.records and not found and not gone:
        found.append("--cl-auto measured nothing: no test that passed enqueued OpenCL work")
    overrides = Counter(keyword for account in accounts for keyword in account.overrides)
    found += (f"{format_tally(n, 'test')} overrode {flag_of(k)}" for k, n in overrides.items())
    return found
