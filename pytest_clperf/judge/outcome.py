"""What fails a test, and the outcome of a run, which pytest, `clperf` and every report show."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from pytest_clperf.model.records import Check, Record
from pytest_clperf.model.runs import Run
from pytest_clperf.model.units import some_of

STATUSES = (
    "slower",
    "broken limit",
    "test failed",
    "inconclusive",
    "incomparable",
    "new",
    "skipped",
    "accepted",
    "faster",
    "ok",
    "measured",
)
"""Worst first."""

_UNDECIDED = ("new", "incomparable", "inconclusive")
_BROKEN = ("fails-there", "fails-again", "shared-code")
_ENDINGS = {
    "killed": "the run was killed before it finished, so tests are missing",
    "interrupted": "the run was interrupted, so tests are missing",
    "stopped": "the run stopped early, after a failure, so tests may be missing",
    "collection failed": "pytest failed to collect some tests, so they are missing",
}


@dataclass(frozen=True)
class Outcome:
    run: Run
    problems: tuple[str, ...] = ()
    """What fails the run, other than its measurements."""
    notes: tuple[str, ...] = ()
    strict: bool = False
    warnings: tuple[str, ...] = ()
    """What the reader must know before any verdict."""
    explains: bool = False
    """Reports are to list each simulated kernel's costliest lines."""

    @property
    def passed(self) -> bool:
        return not self.problems and not any(fails(r, self.strict) for r in self.run.records)

    @property
    def summary(self) -> str:
        """`failed: 1 slower, 9 ok`."""
        counts = Counter(map(status_of, self.run.records))
        parts: list[str] = [] if self.run.ending == "finished" else [self.run.ending]
        if self.run.unmeasured:
            parts.append(f"{len(self.run.unmeasured)} failed before measuring")
        parts += (f"{counts[status]} {status}" for status in STATUSES if counts[status])
        return f"{'passed' if self.passed else 'failed'}: {', '.join(parts) or 'no measurement'}"


def outcome_of(
    run: Run,
    strict: bool = False,
    problems: Sequence[str] = (),
    notes: Sequence[str] = (),
    warnings: Sequence[str] = (),
) -> Outcome:
    """The `warnings` fail a strict run."""
    found = [_ENDINGS[run.ending]] if run.ending in _ENDINGS else []
    if strict:
        found, warnings = [*found, *(f"{warning} (--cl-strict)" for warning in warnings)], ()
    if run.unmeasured:
        tests = some_of(run.unmeasured, 20)
        found.append(f"failed before measuring, so nothing was checked: {tests}")
    if run.other_failures:
        found.append(f"other tests failed: {some_of(run.other_failures, 5)}")
    accepted: dict[str, list[str]] = {}
    for record in run.records:
        if status_of(record) == "accepted":
            accepted.setdefault(record.accepted_by or "--cl-accept", []).append(record.label)
    listed = (f"accepted by {by}: {some_of(labels, 20)}" for by, labels in accepted.items())
    return Outcome(run, (*found, *problems), (*listed, *notes), strict, tuple(warnings))


def status_of(record: Record) -> str:
    """The one word for a measurement, in every table."""
    if record.outcome == "skipped":  # as an expected failure is reported
        return "skipped"
    if record.verdict == "slower" and not record.accepted:
        return "slower"
    if any(check.fails for check in record.checks):
        return "broken limit"
    if _failed_by_itself(record):
        return "test failed"
    if any(check.state == "inconclusive" for check in record.checks):
        return "inconclusive"
    return "accepted" if record.verdict == "slower" else record.verdict or "measured"


def failing_checks(record: Record, strict: bool) -> list[Check]:
    return [c for c in record.checks if c.fails or (strict and c.state == "inconclusive")]


def verdict_fails(record: Record, strict: bool) -> bool:
    if record.accepted:
        return False
    return record.verdict == "slower" or (strict and record.verdict in _UNDECIDED)


def fails(record: Record, strict: bool) -> bool:
    if record.outcome == "skipped":
        return False
    broken = bool(failing_checks(record, strict))
    return broken or verdict_fails(record, strict) or _failed_by_itself(record)


def _failed_by_itself(record: Record) -> bool:
    return record.outcome == "failed" and not record.failed_by_limit


def compared_nothing(records: Sequence[Record], may_all_be_new: bool) -> str | None:
    """Why a comparison that was asked for has checked nothing, if that is to fail the run.

    A change may add measurements. Where all are new and others have gone, it has lost the gate.
    """
    verdicts = {record.verdict for record in records}
    if not records:
        return "no measurement was made"
    is_excused = all(record.accepted for record in records)
    if is_excused or (may_all_be_new and verdicts - {None} == {"new"}):
        return None
    if verdicts == {None}:
        return "no measurement has anything that max_regression watches"
    if verdicts <= {None, "new", "incomparable"}:
        return "every measurement is " + " or ".join(sorted(filter(None, verdicts)))
    return None


def is_set_up_broken(records: Sequence[Record]) -> bool:
    return any(record.comparison and record.comparison.code in _BROKEN for record in records)


def may_be_last(outcome: str, verdict: str | None, accepted: bool) -> bool:
    """Whether a saved measurement can serve as `last`. A retry must not pass on a bad one."""
    return outcome == "passed" and (accepted or verdict not in ("slower", "inconclusive"))
