"""The notes under a run's table: whatever was asked for and not checked."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from pytest_clperf.model.runs import Run
from pytest_clperf.model.units import format_tally, some_of
from pytest_clperf.plugin.account import Account
from pytest_clperf.plugin.flags import flag_of
from pytest_clperf.plugin.inventory import Inventory
from pytest_clperf.plugin.process import Process
from pytest_clperf.report.messages import missing_note

_NARROWING = ("keyword", "markexpr", "deselect", "lf", "stepwise", "ignore", "ignore_glob")
_SHARED_CPU = (
    "under xdist no two measurements share a device, but other workers' CPU load still disturbs "
    "a CPU device"
)


class Missing(NamedTuple):
    test: str
    label: str
    place: str | None = None
    """`Record.place`, if it is gone for good and that is accepted."""


def missing(
    process: Process,
    run: Run,
    accounts: Sequence[Account],
    inventory: Inventory,
    their_tests: Sequence[str],
) -> list[Missing]:
    """What the other side measures and this run should have, as far as its selection tells."""
    config, baseline = process.config, process.baseline
    if run.ending != "finished" or any(getattr(config.option, n, None) for n in _NARROWING):
        return []
    outcomes = {account.test: account.outcome for account in accounts}
    gone = [Missing(test, test) for test in their_tests if test not in outcomes]
    for record in baseline.missing(run.records) if baseline else ():
        # A selected test that gives no account no longer uses OpenCL, or lacks --cl-auto.
        has_run = record.test in inventory.tests and record.subject != "test"
        outcome = outcomes.get(record.test, "passed" if has_run else None)
        for_good = outcome == "passed" or inventory.is_removed(record.test, config.rootpath)
        is_accepted = any(each.matches(record) for each in process.options.acceptances)
        if outcome != "failed":
            place = record.place if for_good and is_accepted else None
            gone.append(Missing(record.test, record.label, place))
    folder = config.invocation_params.dir
    scopes = [(folder / each).resolve() for each in config.args if "::" not in each]

    def should_have_run(test: str) -> bool:
        file, is_in_file, _ = test.partition("::")  # one of `clperf run` is in none
        in_scope = any(map((config.rootpath / file).resolve().is_relative_to, scopes))
        return inventory.tests.get(test, bool(is_in_file) and in_scope)

    return [each for each in gone if should_have_run(each.test)]


def notes(
    process: Process, run: Run, accounts: Sequence[Account], missing_labels: Sequence[str]
) -> list[str]:
    options = process.options
    tests_by_note: dict[str, list[str]] = {}
    matched = dict.fromkeys((each.unmatched for each in options.acceptances if each.pattern), False)
    for account in accounts:
        for note in account.notes:
            tests_by_note.setdefault(note, []).append(account.test.rpartition("::")[2])
        matched |= {note: now or matched.get(note, False) for note, now in account.matched.items()}
    found = [*(process.baseline.warnings if process.baseline else ())]
    found += (f"{note} ({some_of(tests, 3)})" for note, tests in tests_by_note.items())
    found += (note for note, has_matched in matched.items() if not has_matched)
    if options.acceptances and not (process.saving or options.against):
        flag = options.acceptances[0].source.partition("=")[0]
        found.append(f"{flag} left the baseline as it was: add --benchmark-autosave")
    flags = [flag_of(name) for name, limit in options.flags.values.items() if limit]
    if flags and not run.records:
        found.append(f"{', '.join(flags)} was not checked: no measurement was made")
    if options.auto and not run.records and not found:
        found.append("--cl-auto measured nothing: no test that passed enqueued OpenCL work")
    overrides = Counter(keyword for account in accounts for keyword in account.overrides)
    found += (f"{format_tally(n, 'test')} overrode {flag_of(k)}" for k, n in overrides.items())
    if missing_labels:
        found.append(missing_note(missing_labels, options.against or "the baseline"))
    if process.is_xdist_controller and any(r.device.kind == "cpu" for r in run.records):
        found.append(_SHARED_CPU)
    return found
