"""One measurement against its counterpart: what one limit watches, and the overall verdict."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import replace

from pytest_clperf.judge import target, watched
from pytest_clperf.judge.causes import causes
from pytest_clperf.judge.instrument import Instrument, growth, reads_past_limit
from pytest_clperf.judge.reasons import reason
from pytest_clperf.model.metrics import COUNTS, ESTIMATES, HEADLINE, KERNEL_PREFIX, unit_of
from pytest_clperf.model.records import WORST_FIRST, Judgement
from pytest_clperf.model.units import format_change

LEAST_HOST_LIMIT = 0.25
_LEAST_SHARE = 0.01
"""Of the call's device time, what one kernel must add to fail it alone."""
_AS_MUCH = 1.1
"""A kernel's growth and the fall beside it are both read with an error, so this much is equal."""


def compare(instrument: Instrument, origin: str) -> Judgement:
    """The worst of the verdicts on the watched metrics, with whatever else has changed."""
    old, new = instrument.old, instrument.new
    limits = watched.named(old, new)
    found = [one for metric, limit in limits.items() for one in instrument.named(metric, limit)]
    if HEADLINE in new.max_regression:
        whole = _one_limit(instrument, new.max_regression[HEADLINE])
        found = [one for one in whole if one.metric not in limits] + found
    nothing = reason("not-measured", side="the baseline", metric="watched count").judgement()
    worst, *others = sorted(found or [nothing], key=_importance)
    unmentioned = ("ok", "inconclusive") if worst.verdict == "slower" else ("ok",)
    also = [
        f"also {other.verdict}: {other.metric}"
        + (f", by {format_change(other.change)}" if other.change is not None else "")
        + ("" if other.verdict in ("slower", "faster") else f": {other.reason}")
        for other in others
        if other.verdict not in unmentioned
        and not (other.metric in COUNTS and other.new is not None)
        and other != worst
    ]
    explained = worst
    if worst.verdict == "slower" and worst.metric in COUNTS:  # a time shows what the count costs
        times = (one for one in found if unit_of(one.metric or "") == "s")
        grown = (replace(e, verdict="slower") for e in times if (e.change or 0) > (e.limit or 0))
        explained = min(grown, key=_importance, default=worst)
    if worst.code == "timer-noise":  # a ratio of noise is no change
        worst = replace(worst, change=None, low=None, high=None)
    worst = replace(
        worst,
        baseline=origin,
        causes=(*causes(old, new, explained), *also, *watched.not_compared(old, new)),
        old_samples=old.samples_of(worst.metric),
    )
    return target.with_lines(worst, old, new)


def _one_limit(instrument: Instrument, limit: float) -> list[Judgement]:
    """The rule of docs/verdicts.md: for a callable, a program and a whole test, with a target and
    without one."""
    device = instrument.device_time(limit)
    found = [device, *_single_kernels(instrument, device, limit)]
    if (whole := instrument.whole_call(limit)) is None:
        return found
    if reads_past_limit(device) and whole.saved > max(limit * (whole.found.new or 0), whole.noise):
        code = "moved-to-device" if whole.found.verdict == "faster" else "maybe-moved"
        change = format_change(device.change or 0) + " (simulated)" * target.is_simulated(device)
        return [reason(code, metric="device_time", change=change).overrule(whole.found)]
    if device.verdict == "faster" and (change_of_whole := whole.found.change or 0) > limit:
        found[0] = reason("host-slower", change=format_change(change_of_whole)).overrule(device)
    old, new = instrument.old, instrument.new
    if old.subject == "test" and old.source != new.source:
        return found  # an edited test may check more, which is no slowdown of the code
    for host, on_device in instrument.host_times(max(limit, LEAST_HOST_LIMIT)):
        own = growth(host) - (max if growth(host) > 0 else min)(on_device, 0)
        # One reading is noisy, so half of the limit is enough for a second look.
        is_near = reads_past_limit(host, share=1 if target.is_simulated(host) else 0.5)
        # The other side's first run may have filled a cache, in the time that ours has lost.
        may_hide = new.first_run and (1 + (host.change or 0)) * (1 + (host.limit or 0)) < 1
        is_notable = is_near if own > 0 else host.verdict == "faster" or may_hide
        found += [host] if is_notable and abs(own) > whole.noise else []
    return found


def _single_kernels(instrument: Instrument, device: Judgement, limit: float) -> Iterator[Judgement]:
    """The verdicts on kernels whose slowdown the call's total would hide."""
    for name in instrument.looped_kernels() if device.verdict != "faster" else ():
        yield from filter(reads_past_limit, instrument.named(KERNEL_PREFIX + name, limit))
    if device.verdict == "slower" or device.old is None:
        return
    least = max(_LEAST_SHARE * device.old, instrument.empty_kernel)
    for name, time in instrument.changed_kernels().items():
        if not reads_past_limit(instrument.kernel_time(name, limit, limit * time, least)):
            continue
        sure, possible = (
            instrument.kernel_time(name, limit, limit * time + _AS_MUCH * gain, least)
            for gain in instrument.gain_beside(name)
        )
        if reads_past_limit(possible):
            yield sure
        elif reads_past_limit(sure):
            change = format_change(sure.change or 0)
            yield reason("maybe-moved", metric=name, change=change).overrule(sure)


def _importance(found: Judgement) -> tuple[int, bool, float]:
    """Times come before counts. The host's includes the device's, so it leads only where it
    changed by twice as much. Of two that are in doubt, the one further past its limit leads."""
    is_time = unit_of(found.metric or "") == "s"
    if found.metric in ESTIMATES:  # what more processes could still decide comes first
        return WORST_FIRST.index(found.verdict), found.verdict == "inconclusive", -math.inf
    excess = max(growth(found) - (found.limit or 0) * (found.old or 0), 0)
    sizes = {"slower": abs(growth(found)), "faster": abs(growth(found)), "inconclusive": excess}
    size = sizes.get(found.verdict, 0) if is_time else 0
    weight = {"device_time": 1, "host_time": 0.5}.get(found.metric or "", 0.25)
    return WORST_FIRST.index(found.verdict), not is_time, -size * weight
