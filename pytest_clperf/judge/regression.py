"""One measurement against its counterpart: what may be compared, and the overall verdict."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace

from pytest_clperf.config.quantities import format_change
from pytest_clperf.judge.causes import causes
from pytest_clperf.judge.saved import compare_draws
from pytest_clperf.model.records import (
    TIME_METRICS,
    WORST_FIRST,
    Check,
    Judgement,
    ProcessResult,
    Record,
)

_SAME_CLOCK = 0.02

Rule = Callable[[str, float, float], Judgement]
"""Judges one metric, given its name, its limit and its floor of timer noise."""


@dataclass(frozen=True)
class Entry:
    """A baseline's measurement, and the run that it came from, in words."""

    record: Record
    origin: str


class Baseline:
    """The measurements to compare with. Of two with one key and device, the later wins."""

    def __init__(self, name: str, entries: Iterable[Entry]) -> None:
        self.name = name
        self._entries: dict[tuple[str, str | int], dict[tuple[str, str], Entry]] = {}
        for entry in entries:
            on_devices = self._entries.setdefault(entry.record.key, {})
            device = entry.record.device
            on_devices.pop((device.key, device.slug), None)
            on_devices[device.key, device.slug] = entry

    def entries(self) -> list[Entry]:
        return [entry for on_devices in self._entries.values() for entry in on_devices.values()]

    def counterpart(self, record: Record) -> Entry | None:
        """The same measurement: on this very device, else on its twin, else on any other."""
        saved = self._entries.get(record.key)
        if saved is None and record.name is None:  # the test now makes more measurements
            saved = self._entries.get((record.test, 1))
        device = record.device
        return max(
            reversed((saved or {}).values()),
            key=lambda e: (e.record.device.key == device.key, e.record.device.slug == device.slug),
            default=None,
        )

    def judge(self, record: Record, suite: int, final: bool = False) -> Judgement | None:
        """The verdict on the draws that `record` has so far. None if it watches no metric."""
        if not record.max_regression:
            return None
        if (entry := self.counterpart(record)) is None:
            return Judgement("new", f"{self.name} has no such measurement", baseline=self.name)
        old = entry.record

        def rule(metric: str, limit: float, floor: float) -> Judgement:
            before, after = (usable_draws(side.draws, metric) for side in (old, record))
            if not before or not after:
                return judge_zero(old, record, metric)
            # A card that is always at its power cap is as comparable as one that never is.
            shift = (record.throttling if after[0].throttled else 1) / (
                old.throttling if before[0].throttled else 1
            )
            if abs(shift - 1) < _SAME_CLOCK:
                return compare_draws(before, after, metric, limit, floor, suite, final)
            widened = (1 + limit) * max(shift, 1) - 1
            found = compare_draws(before, after, metric, widened, floor, suite, final)
            if found.verdict == "slower":
                return replace(found, reason=f"{found.reason}, which allows for throttling")
            where = "now" if shift > 1 else "when the baseline was saved"
            return replace(found, verdict="inconclusive", reason=f"the GPU was throttled {where}")

        return judge_counterparts(old, record, rule, entry.origin)


def usable_draws(draws: Sequence[ProcessResult], metric: str) -> list[ProcessResult]:
    """Those with a level above zero; of them, only the unthrottled if there are any."""
    positive = [draw for draw in draws if draw.levels.get(metric, (0.0,))[0] > 0]
    return [draw for draw in positive if not draw.throttled] or positive


def judge_zero(old: Record, new: Record, metric: str) -> Judgement:
    """A counter that is not above zero has no ratio, but can be unchanged."""
    before, after = ((side.metrics | side.counters)[metric].median for side in (old, new))
    if 0 <= after <= before:
        return Judgement("ok", f"{metric} went from {before:g} to {after:g}", metric)
    reason = f"{metric} went from {before:g} to {after:g}, and only values above 0 have a ratio"
    return Judgement("incomparable", reason, metric)


def obstacle(old: Record, new: Record) -> str | None:
    """Why the two cannot be compared at all."""
    if old.device.key != new.device.key:
        return f"the baseline is from another device, {old.device.name} ({old.device.platform})"
    if new.name is None and old.unnamed != new.unnamed:
        return (
            f"the test made {old.unnamed} unnamed measurements and now makes {new.unnamed}: "
            "give each a name="
        )
    if old.cache != new.cache:
        return f"the baseline was measured with a {old.cache} cache, and this with a {new.cache}"
    return None


def watched(old: Record, new: Record) -> dict[str, float]:
    """The limit on each metric to compare. Where capture differs, host time is the common one."""
    alike = (old.capture, old.headline) == (new.capture, new.headline)
    limits: dict[str, float] = {}
    for name, limit in new.max_regression.items():
        if name == "headline" or (name == "device_time" and name in new.metrics):
            name = new.headline if alike else "host_time"
        limits[name] = min(limit, limits.get(name, limit))
    return limits


def unmeasured(record: Record) -> list[Check]:
    """A failing check for each metric that `max_regression` names and the record lacks."""
    return [
        Check(
            "max_regression",
            "unmeasured",
            f"max_regression on {name} cannot be checked: {record.absent[name]}",
        )
        for name in record.max_regression
        if name in TIME_METRICS and name not in record.metrics
    ]


def judge_counterparts(old: Record, new: Record, rule: Rule, origin: str) -> Judgement:
    """The worst of the verdicts on the watched metrics, with whatever else has changed."""
    if reason := obstacle(old, new):
        return Judgement("incomparable", reason, baseline=origin)
    found = []
    for metric, limit in watched(old, new).items():
        if any(metric not in side.metrics | side.counters for side in (old, new)):
            lacking = "the baseline" if metric in new.metrics | new.counters else "this run"
            found.append(Judgement("incomparable", f"{lacking} has no {metric}", metric))
        else:
            floor = max(old.resolution, new.resolution) if metric in TIME_METRICS else 0.0
            found.append(rule(metric, limit, floor))
    worst, *others = sorted(found, key=lambda each: WORST_FIRST.index(each.verdict))
    also = tuple(
        f"{each.metric} is {each.verdict}"
        + (f", by {format_change(each.change)}" if each.change is not None else "")
        + f": {each.reason}"
        for each in others
        if each.verdict != "ok"
    )
    return replace(
        worst,
        baseline=origin,
        causes=also + causes(old, new, worst),
        old_samples=old.samples if old.headline == new.headline else (),
    )
