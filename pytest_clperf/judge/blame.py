"""Which lines of a simulated kernel cost most or cost more than before, and why."""

from __future__ import annotations

import difflib
import itertools
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace

from pytest_clperf.model.simulated import Burden, Line, Simulated
from pytest_clperf.model.text import printable
from pytest_clperf.model.units import format_bytes, format_duration

Kernels = Mapping[str, Simulated]
_WORSE = 1.02
_NAMED_SHARE = 0.15
"""Of a change in cost, for a cause to be named."""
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


def find_causes(old: Kernels, new: Kernels) -> tuple[Finding, ...]:
    """What costs more and has also got worse by its own count, with the line where it grew most."""
    rises = []
    gone = [b for name, kernel in old.items() if name not in new for b in kernel.burdens]
    for name, kernel in new.items():
        before = old.get(name)
        pairs = pair_lines(before.lines if before else (), kernel.lines)
        for burden in kernel.burdens if kernel.lines else ():
            was = _alike(burden, before.burdens if before else gone)
            now = _alike(burden, kernel.burdens) or burden
            line, own, past = _where_it_grew(now, pairs, kernel)
            if (rise := now.cost - (was.cost if was else 0)) <= 0:
                continue
            if own.needed and _is_worse(own, past or was):
                text = describe(own, past or was or Burden(now.cause, now.detail, 0, 0))
            elif _is_worse(now, was):
                text = describe(now, was or Burden(now.cause, now.detail, 0, 0))
            elif own.requests and own.needed and not past and own.level >= _WORSE:
                text = describe(own)
            elif before and (cache := _missed_more(now, before, kernel)):
                text = f"{describe(now)}, of which more now misses {cache}"
            else:
                continue
            rises.append((rise, Finding(name, line.file, line.number, now.cause, text)))
    rises.sort(key=lambda rise: -rise[0])
    change = sum(k.cost for k in new.values()) - sum(k.cost for k in old.values())
    least = _NAMED_SHARE * max([change, *(rise for rise, _ in rises)])
    named = (finding for rise, finding in rises if rise >= least)
    return tuple(dict.fromkeys(named))[:_MOST_FINDINGS]


def _where_it_grew(
    burden: Burden, pairs: Iterable[tuple[Line | None, Line | None]], kernel: Simulated
) -> tuple[Line, Burden, Burden | None]:
    """The line, with its own part of `burden` now and before."""
    places = (
        (line, own, _alike(burden, earlier.burdens if earlier else ()))
        for earlier, line in pairs
        if line and (own := _alike(burden, line.burdens))
    )
    anywhere = max(kernel.lines, key=lambda line: line.cost), replace(burden, needed=0), None
    return max(places, key=lambda at: at[1].cost - (at[2].cost if at[2] else 0), default=anywhere)


def _is_worse(now: Burden, was: Burden | None) -> bool:
    return not was or now.level >= was.level * _WORSE


def _missed_more(burden: Burden, before: Simulated, after: Simulated) -> str | None:
    """The cache that serves less of the same traffic, as the part behind it shows."""
    if (burden.cause, burden.detail) != ("memory traffic", "global"):
        return None
    for cache, behind in (("L2", "memory"), ("L1", "L2")):
        old, new = (kernel.resources.get(behind, (0, 0))[0] for kernel in (before, after))
        if new - old > _NAMED_SHARE * after.cost:
            return cache
    return None


def _alike(burden: Burden, among: Iterable[Burden]) -> Burden | None:
    """A kernel has one occupancy, whatever limits it."""
    same = [other for other in among if other.cause == burden.cause]
    if burden.cause == "occupancy" and same:
        sums = (sum(getattr(other, name) for other in same) for name in ("cost", "total", "needed"))
        return Burden("occupancy", same[0].detail, *sums)
    return next((other for other in same if other.detail == burden.detail), None)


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
        "latency": f"latency: {now} waits for memory",
        "printf": f"printf: {now} calls by warps",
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
    for line in sorted(kernel.lines, key=lambda line: -line.cost)[:most]:
        if line.cost >= 0.01 * kernel.cost or (line.burdens and len(rows) == 1):
            causes = [b for b in line.burdens[:2] if b.cost >= _NAMED_SHARE * line.cost]
            place = f"{line.file}:{line.number}  {line.cost / kernel.cost:.0%}"
            rows += [f"  {place}  {'; '.join(map(describe, causes))}"]
            rows += [f"      {line.text.strip().expandtabs(1)}"] if line.text else []
    return list(map(printable, rows))
