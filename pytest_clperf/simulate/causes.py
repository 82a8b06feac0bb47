"""Lay a launch's cost on the places in its source, and there on the causes."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from pytest_clperf.model.simulated import Burden, Cause
from pytest_clperf.simulate.estimate import Estimate
from pytest_clperf.simulate.machine import state
from pytest_clperf.simulate.machine.state import LINE, SECTOR
from pytest_clperf.simulate.profile import Profile, Table
from pytest_clperf.simulate.ptx.parser import Place

_USES = {state.LOAD: "load", state.STORE: "store", state.ATOMIC: "atomic"}
_SUMMED = ("requests", "lanes", "passes", "phases", "asked", "sectors")
Row = Mapping[str, Any]


def burdens_of(profile: Profile, found: Estimate, warp: int) -> Iterator[tuple[Place, Burden]]:
    """Their costs add up to the estimate's."""
    lines, sites = profile.lines, profile.sites
    on_lines, on_sites, idle = _spread(profile, found)
    places = [Place(*map(int, row)) for row in lines[["file", "line", "column"]].tolist()]
    rows = dict(zip(places, lines, strict=True))
    accesses: dict[tuple[Place, int, int], Table] = defaultdict(lambda: np.zeros(len(_SUMMED) + 4))
    columns = [on_sites[part] for part in ("", "latency", "atomics")] + [found.waits]
    summed = np.column_stack([*(sites[name] for name in _SUMMED), *columns])
    keys = sites[["file", "line", "column", "space", "use"]].tolist()
    for (*place, space, use), row in zip(keys, summed, strict=True):
        accesses[Place(*map(int, place)), int(space), int(use)] += row
    burdens: list[tuple[Place, Burden]] = []
    for (place, space, use), row in accesses.items():
        site = dict(
            zip((*_SUMMED, "cost", "latency", "atomics", "waits"), row.tolist(), strict=True)
        )
        burdens += ((place, b) for b in _of_access(site, space, use, rows[place], warp))
        if site["atomics"]:
            turns = profile.hottest * site["atomics"] / found.parts["atomics"]
            burdens.append((place, Burden("contention", "", site["atomics"], turns)))
    with_doubles = {place[:2] for place in places if rows[place]["doubles"]}
    for place, cost in zip(places, (on_lines[""] + on_lines["latency"]).tolist(), strict=True):
        has_doubles = place[:2] in with_doubles
        burdens += ((place, b) for b in _of_instructions(rows[place], cost, warp, has_doubles))
    totals: dict[Place, float] = defaultdict(float)
    for place, burden in burdens:
        totals[place] += burden.cost
    costliest = max(totals, key=totals.__getitem__)
    yield from ((place, burden) for place, burden in burdens if burden.cause != "divergence")
    yield from _on_branches(rows, sum(b.cost for _, b in burdens if b.cause == "divergence"))
    spilled = profile.spills * lines["slots"].sum() * warp * 4
    yield costliest, Burden("spills", "registers", on_lines["spills"].sum(), spilled)
    yield costliest, Burden("work-groups", "", found.parts["dispatch"], profile.groups)
    in_use = found.occupancy * found.in_use
    yield (
        costliest,
        Burden("occupancy", found.limit, idle, 1e9 * found.cost, 1e9 * found.cost * in_use),
    )


def _spread(profile: Profile, found: Estimate) -> tuple[dict[str, Table], dict[str, Table], float]:
    """The cost of each line and of each site, with some parts apart; and that of an idle GPU."""
    on_lines: dict[str, Table] = defaultdict(lambda: np.zeros(len(profile.lines)))
    on_sites: dict[str, Table] = defaultdict(lambda: np.zeros(len(profile.sites)))
    idle = 0.0
    for name, demand in found.demands.items():
        useful = 1 if demand.is_shared else found.in_use
        useful *= found.occupancy if name == "latency" else 1
        idle += found.parts[name] * (1 - useful)
        share = found.parts[name] * useful / (demand.total or 1)
        is_spill = name.startswith(("L1", "L2")) and profile.spills > 0
        on_lines["spills" if is_spill else name * (name == "latency")] += share * demand.lines
        on_sites[name * (name in ("latency", "atomics"))] += share * demand.sites
    return on_lines, on_sites, idle


def _of_access(site: Row, space: int, use: int, line: Any, warp: int) -> Iterator[Burden]:
    """Each kind of waste takes its share of the cost. What is left is the work itself."""
    cost, requests = site["cost"] + site["latency"], site["requests"]
    where = "local" if space == state.LOCAL else "global"
    if space == state.PRIVATE:
        yield Burden("spills", "", cost, 4 * site["lanes"])
        return
    if use == state.ATOMIC:
        yield Burden("atomics", where, cost, site["lanes"])
        return
    cause: Cause = "bank conflicts" if space == state.LOCAL else "uncoalesced"
    total, needed = site["passes"], site["phases"]
    if space == state.GLOBAL:
        total, needed = site["sectors"], max(requests, site["asked"] / SECTOR)
    detail = "constant " * (space == state.CONSTANT) + _USES[use]
    yield Burden(cause, detail, cost * (1 - needed / total), total, needed, requests)
    yield Burden("latency", "", site["latency"] * needed / total, site["waits"])
    *wasted, left = _of_lanes(line, site["cost"] * needed / total, warp, is_own=False)
    yield from wasted
    yield Burden("memory traffic", where, left.cost, site["sectors"] * SECTOR or total * LINE)


def _of_lanes(line: Any, cost: float, warp: int, is_own: bool) -> Iterator[Burden]:
    """The lanes that are missing, those that are idle, and last the instructions themselves."""
    slots, present, active = (float(line[name]) for name in ("slots", "present", "active"))
    lanes = slots * warp
    missing, idle = (cost * part / (lanes or 1) for part in (lanes - present, present - active))
    yield Burden("partial warps", "", missing, is_own * lanes, is_own * present)
    yield Burden("divergence", "", idle, 0)
    yield Burden("instructions", "", cost - missing - idle, slots)


def _of_instructions(line: Any, cost: float, warp: int, has_doubles: bool) -> Iterator[Burden]:
    if line["prints"]:
        yield Burden("printf", "", cost, float(line["prints"]))
        return
    *wasted, left = _of_lanes(line, cost, warp, is_own=True)
    yield from wasted
    cost = left.cost
    doubles = line["doubles"] + has_doubles * line["specials"]  # with the conversions beside them
    kinds: dict[Cause, float] = {"double precision": doubles, "barriers": line["barriers"]}
    for cause, count in kinds.items():
        share = min(1, 2 * float(count) / (left.total or 1))
        yield Burden(cause, "", cost * share, float(count))
        cost *= 1 - share
    yield Burden("instructions", "", cost, left.total)


def _on_branches(rows: Mapping[Place, Any], cost: float) -> Iterator[tuple[Place, Burden]]:
    """Divergence is laid on the branch that parts the lanes. Its count is the whole kernel's."""
    idle, present = (
        sum(float(row[name]) for row in rows.values()) for name in ("parts", "present")
    )
    for place, row in rows.items():
        if share := float(row["parts"]) / idle if idle else float(row["present"]) / present:
            yield (
                place,
                Burden("divergence", "", cost * share, present * share, (present - idle) * share),
            )
