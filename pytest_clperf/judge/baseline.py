"""The saved measurements to compare with, and the verdict against one of them."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

from pytest_clperf.judge import comparable, regression
from pytest_clperf.judge.saved import compare_processes
from pytest_clperf.judge.verdict import Question
from pytest_clperf.model.metrics import HEADLINE
from pytest_clperf.model.records import DeviceInfo, Judgement, Name, ProcessResult, Record
from pytest_clperf.model.units import format_change, format_percent

_SAME_CLOCK = 0.02


@dataclass(frozen=True)
class Entry:
    record: Record
    origin: str
    """The run that it came from, in words."""
    commit: str = ""
    first: Entry | None = None
    """The same measurement when it was first saved or last accepted, if that was earlier."""


class Baseline:
    """Of two entries with one key and device, the later wins."""

    def __init__(self, name: str, entries: Iterable[Entry], warnings: Sequence[str] = ()) -> None:
        self.name, self.warnings = name, warnings
        self._entries: dict[str, dict[tuple[Name, str, str], Entry]] = {}
        for entry in entries:
            record = entry.record
            of_test = self._entries.setdefault(record.test, {})
            key = record.key[1], record.device.key, record.device.slug
            of_test.pop(key, None)
            of_test[key] = entry

    def entries(self, test: str | None = None) -> list[Entry]:
        tests = self._entries.values() if test is None else [self._entries.get(test, {})]
        return [entry for of_test in tests for entry in of_test.values()]

    def counterpart(self, key: tuple[str, Name], device: DeviceInfo) -> Entry | None:
        """The same measurement: on this very device, else on its twin, else on any other."""
        test, name = key
        of_test = self.entries(test)
        found = [entry for entry in of_test if entry.record.key[1] == name]
        if not found and isinstance(name, int):  # the test now makes more measurements
            found = [entry for entry in of_test if entry.record.key[1] == 1]
        return max(
            reversed(found),
            key=lambda e: (e.record.device.key == device.key, e.record.device.slug == device.slug),
            default=None,
        )

    def missing(self, records: Iterable[Record]) -> list[Record]:
        """Its measurements, on the devices of `records`, that are not among them."""
        made = {(record.key, record.device.key) for record in records}
        devices = {device for _, device in made}
        saved = (entry.record for entry in self.entries())
        return [r for r in saved if r.device.key in devices and (r.key, r.device.key) not in made]

    def judge(self, record: Record, suite: int, final: bool = False) -> Judgement | None:
        """The verdict on the processes that `record` has so far. None if it watches no metric."""
        if not record.max_regression:
            return None
        if (entry := self.counterpart(record.key, record.device)) is None:
            return Judgement("new", f"{self.name} has no such measurement", baseline=self.name)

        def rule(question: Question) -> Judgement:
            return _compare(entry.record, record, replace(question, final=final))

        found = regression.compare(entry.record, record, rule, entry.origin, suite)
        if found.verdict != "slower" and entry.first and (creep := _creep(entry.first, record)):
            return replace(found, causes=(creep, *found.causes))
        return found


def usable(processes: Sequence[ProcessResult], metric: str) -> list[ProcessResult]:
    """Those with a level above zero; of them, only the unthrottled if there are any."""
    positive = [each for each in processes if each.quiet(metric) > 0]
    return [each for each in positive if not each.throttled] or positive


def _compare(old: Record, new: Record, question: Question) -> Judgement:
    before, after = (usable(side.processes, question.metric) for side in (old, new))
    if not before or not after:
        return regression.compare_without_ratio(old, new, question)
    # A card that is always at its power cap is as comparable as one that never is.
    shift = (new.throttling if after[0].throttled else 1) / (
        old.throttling if before[0].throttled else 1
    )
    if abs(shift - 1) < _SAME_CLOCK:
        return compare_processes(before, after, question)
    widened = (1 + question.limit) * max(shift, 1) - 1
    found = compare_processes(before, after, replace(question, limit=widened))
    if found.verdict == "slower":
        return replace(found, reason=f"{found.reason}, which allows for throttling")
    when = "now" if shift > 1 else "when the baseline was saved"
    return replace(found, verdict="inconclusive", reason=f"the GPU was throttled {when}")


def _creep(first: Entry, record: Record) -> str | None:
    """Steps that were each within the limit, and together are past it."""
    old, metric = first.record, record.headline
    limit = record.max_regression.get(metric, record.max_regression.get(HEADLINE))
    if limit is None or old.headline != metric or comparable.obstacle(old, record, metric):
        return None
    question = regression.question(old, record, metric, limit, suite=1)
    found = _compare(old, record, question)
    if comparable.same_work(old, record) or found.verdict in ("ok", "faster"):
        return None
    if (found.change or 0) <= limit or (found.low or 0) <= 0:
        return None
    since = "last accepted" if old.accepted else "first saved"
    return (
        f"creep: small steps add up to {format_change(found.change or 0)} in {metric}, past the "
        f"{format_percent(limit)} limit, since it was {since} in {first.origin}"
    )
