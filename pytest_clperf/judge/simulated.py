"""Verdicts and explanations from simulated kernels. These have no noise, but a model errs."""

from __future__ import annotations

import difflib
import itertools
import math
import statistics
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

from pytest_clperf.judge.reasons import reason
from pytest_clperf.model.metrics import COST
from pytest_clperf.model.records import Judgement
from pytest_clperf.model.simulated import Burden, Line, Simulated
from pytest_clperf.model.text import printable
from pytest_clperf.model.units import format_bytes, format_change, format_duration, format_percent

# The model's error in the logarithm of a ratio of costs (docs/simulation.md).
_ERROR_OF_CHANGE = 0.3
_ERROR_OF_TRADE = 0.7
_WORSE = 1.02
_NAMED_SHARE = 0.15
_MOST_FINDINGS = 3


@dataclass(frozen=True, slots=True)
class Finding:
    kernel: str
    file: str
    line: int
    cause: str
    text: str
    """Such as `uncoalesced load: 32 sectors for each request, was 4`."""

    def __str__(self) -> str:
        return printable(f"{self.kernel}  {self.file}:{self.line}  {self.text}")


def compare(old: Mapping[str, Simulated], new: Mapping[str, Simulated], limit: float) -> Judgement:
    """Judges the total cost of each side's kernels, by name. Neither side may be empty."""
    if len({(each.target, each.model) for each in (*old.values(), *new.values())}) > 1:
        return reason("other-model").judgement(COST)
    is_alike = {k.compiler for k in old.values()} == {k.compiler for k in new.values()}
    before, after = (
        sum(k.cost if is_alike else k.cost_without_compiler for k in side.values())
        for side in (old, new)
    )
    ratio = math.log(after / before)
    error = _error(old, new, ratio)
    change, low, high = (math.expm1(ratio + side * error) for side in (0, -1, 1))
    size = {"change": format_change(change), "limit": format_percent(limit)}
    if low > limit and find_causes(old, new):
        why = reason("simulated-slower", **size)
    elif (1 + high) * (1 + limit) < 1:
        why = reason("simulated-faster", **size)
    elif high <= limit:
        why = reason("simulated-ok", **size)
    else:
        doubt = f"the model can't tell {format_change(low)} from {format_change(high)}"
        doubt = "no cause was found" if low > limit else doubt
        why = reason("needs-gpu", why="cost {change}, limit {limit}; ".format(**size) + doubt)
    return why.overrule(Judgement("ok", "", COST, change, low, high, before, after, limit))


def _error(old: Mapping[str, Simulated], new: Mapping[str, Simulated], ratio: float) -> float:
    """A part of the change itself, more where one resource is traded for another, and sampling."""
    if sorted(k.cost for k in old.values()) == sorted(k.cost for k in new.values()):
        return 0
    busy: list[Counter[str]] = [Counter(), Counter()]
    spreads = []
    for times, side in zip(busy, (old, new), strict=True):
        cost = sum(kernel.cost for kernel in side.values())
        spreads.append({name: k.sampling_error * k.cost / cost for name, k in side.items()})
        for kernel in side.values():
            times.update({name: time for name, (time, _) in kernel.resources.items()})
    sampling = sum(spread**2 for side in spreads for spread in side.values())
    for name in sorted(old.keys() & new.keys()):
        shared = _correlation(old[name].samples, new[name].samples)
        sampling -= 2 * shared * spreads[0][name] * spreads[1][name]
    least = min(sum(kernel.cost for kernel in side.values()) for side in (old, new))
    gained, lost = (max((a - b).values(), default=0) for a, b in (busy, busy[::-1]))
    traded = min(gained, lost) / least
    return _ERROR_OF_CHANGE * abs(ratio) + _ERROR_OF_TRADE * traded + 2 * math.sqrt(abs(sampling))


def _correlation(old: Sequence[float], new: Sequence[float]) -> float:
    count = min(len(old), len(new))
    if count < 8 or len(set(old[:count])) < 2 or len(set(new[:count])) < 2:
        return 0
    return statistics.correlation(old[:count], new[:count])


def find_causes(old: Mapping[str, Simulated], new: Mapping[str, Simulated]) -> tuple[Finding, ...]:
    """What costs more and has also got worse by its own count, with the line where it grew most."""
    rises = []
    gone = [b for name, kernel in old.items() if name not in new for b in kernel.burdens]
    for name, kernel in new.items():
        before = old.get(name)
        pairs = pair_lines(before.lines if before else (), kernel.lines)
        for burden in kernel.burdens:
            was = _alike(burden, before.burdens if before else gone)
            now = _alike(burden, kernel.burdens) or burden
            places = [
                (own.cost - (past.cost if past else 0), line, own, past)
                for earlier, line in pairs
                if line and (own := _alike(burden, line.burdens))
                for past in [_alike(burden, earlier.burdens if earlier else ())]
            ]
            rise = now.cost - (was.cost if was else 0)
            if rise <= 0 or (was and now.level < was.level * _WORSE) or not kernel.lines:
                continue
            if places:
                _, line, own, past = max(places, key=lambda place: place[0])
                if (
                    own.needed
                    and (past or was)
                    and own.level >= (past or was or own).level * _WORSE
                ):
                    now, was = own, past or was
            else:
                line = max(kernel.lines, key=lambda each: each.cost)
            text = describe(now, was or Burden(now.cause, now.detail, 0, 0))
            rises.append((rise, Finding(name, line.file, line.number, now.cause, text)))
    rises.sort(key=lambda each: -each[0])
    named = (finding for rise, finding in rises if rise >= _NAMED_SHARE * rises[0][0])
    return tuple(dict.fromkeys(named))[:_MOST_FINDINGS]


def _alike(burden: Burden, among: Iterable[Burden]) -> Burden | None:
    """A kernel has one occupancy, whatever limits it."""
    same = [each for each in among if each.cause == burden.cause]
    if burden.cause == "occupancy" and same:
        sums = (sum(getattr(each, name) for each in same) for name in ("cost", "total", "needed"))
        return Burden("occupancy", same[0].detail, *sums)
    return next((each for each in same if each.detail == burden.detail), None)


def pair_lines(old: Iterable[Line], new: Iterable[Line]) -> list[tuple[Line | None, Line | None]]:
    """Each line beside its earlier self, in order. None stands for a line added or removed."""
    sides = list(old), list(new)
    before, after = ([line.text.strip() for line in side] for side in sides)
    pairs: list[tuple[Line | None, Line | None]] = []
    for _, a, a_end, b, b_end in difflib.SequenceMatcher(None, before, after, False).get_opcodes():
        pairs += itertools.zip_longest(sides[0][a:a_end], sides[1][b:b_end])
    return pairs


def _figure(burden: Burden) -> str:
    if burden.requests:
        return f"{burden.total / burden.requests:.3g}"
    if burden.needed:
        return f"{float(f'{100 * burden.needed / burden.total:.2g}'):g}%"
    if burden.cause in ("spills", "memory traffic"):
        return format_bytes(burden.total)
    return f"{burden.total:,.0f}"


def describe(burden: Burden, was: Burden | None = None) -> str:
    """A cause and its count, such as `uncoalesced load: 32 sectors for each request, was 4`."""
    now, detail = _figure(burden), burden.detail
    unit = "passes" if detail.startswith("constant") else "sectors"
    text = {
        "uncoalesced": f"uncoalesced {detail}: {now} {unit} for each request",
        "bank conflicts": f"bank conflicts: {now} passes for each {detail}",
        "divergence": f"divergence: {now} of lanes are active",
        "partial warps": f"partial warps: {now} of lanes are filled",
        "occupancy": f"occupancy: {now}",
        "work-groups": f"occupancy: {now} work-groups to start",
        "spills": f"spills: {now} of private memory traffic",
        "atomics": f"atomics: {now} on {detail} memory",
        "contention": f"atomics: {now} in turn on one spot of global memory",
        "double precision": f"double precision: {now} instructions",
        "memory traffic": f"memory traffic: {now} of {detail} memory",
    }.get(burden.cause, f"{burden.cause}: {now}")
    if was and (was.total or not burden.needed):
        is_plain = (
            burden.requests and was.total / was.requests * _WORSE > burden.total / burden.requests
        )
        text += "" if is_plain else f", was {_figure(was)}"
    else:
        is_plain = bool(burden.requests)
    if is_plain:
        text += f", where {burden.needed / burden.requests:.3g} would do"
    return text + (f" (limited by {detail})" if burden.cause == "occupancy" else "")


def explain(name: str, kernel: Simulated, most: int = 5) -> list[str]:
    """The lines that cost most, and why."""
    head = f"{name} on {kernel.target} (simulated): an estimated {format_duration(kernel.cost)}"
    rows = [f"{head}, bound by {kernel.bound}"]
    for line in sorted(kernel.lines, key=lambda each: -each.cost)[:most]:
        if line.cost >= 0.01 * kernel.cost or (line.burdens and len(rows) == 1):
            causes = [b for b in line.burdens[:2] if b.cost >= _NAMED_SHARE * line.cost]
            place = f"{line.file}:{line.number}  {line.cost / kernel.cost:.0%}"
            rows += [f"  {place}  {'; '.join(map(describe, causes))}"]
            rows += [f"      {line.text.strip().expandtabs(1)}"] if line.text else []
    return list(map(printable, rows))
