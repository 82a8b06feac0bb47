"""What fails a test, and what fails a whole comparison."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from pytest_clperf.judge.regression import Baseline
from pytest_clperf.model.records import Record

UNDECIDED = ("new", "incomparable", "inconclusive")


def verdict_fails(record: Record, strict: bool) -> bool:
    if record.accepted:
        return False
    return record.verdict == "slower" or (strict and record.verdict in UNDECIDED)


def fails(record: Record, strict: bool) -> bool:
    return verdict_fails(record, strict) or any(
        check.fails or (strict and check.state == "inconclusive") for check in record.checks
    )


def compared_nothing(records: Sequence[Record]) -> str | None:
    """Why a comparison that was asked for has checked nothing, if it has."""
    verdicts = {record.verdict for record in records}
    if not records:
        return "no measurement was made"
    if verdicts == {None}:
        return "every measurement has max_regression=None"
    if verdicts <= {None, "new", "incomparable"}:
        return "every measurement is " + " or ".join(sorted(filter(None, verdicts)))
    return None


def may_be_last(record: Record) -> bool:
    """Whether a saved measurement can serve as `last`. A retry must not pass on a bad one."""
    doubted = record.verdict in ("slower", "inconclusive") and not record.accepted
    return record.outcome == "passed" and not doubted


def missing(baseline: Baseline, records: Iterable[Record]) -> list[Record]:
    """The baseline's measurements, on the devices of this run, that this run lacks."""
    made = {(record.key, record.device.key) for record in records}
    devices = {device for _, device in made}
    saved = (entry.record for entry in baseline.entries())
    return [r for r in saved if r.device.key in devices and (r.key, r.device.key) not in made]
