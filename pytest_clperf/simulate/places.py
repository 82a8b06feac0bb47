"""Turn the machine's counts, which are by block and by access, into a profile's tables."""

from __future__ import annotations

from collections import defaultdict

import numpy as np

from pytest_clperf.simulate import profile
from pytest_clperf.simulate.engine import Ready
from pytest_clperf.simulate.machine import state
from pytest_clperf.simulate.pricing import IMAGE
from pytest_clperf.simulate.profile import Table
from pytest_clperf.simulate.ptx.parser import Place

RUNS, LANES, PRESENT, PARTED = range(4)
"""The columns of the blocks' visits."""
_UNCACHED = {"volatile", "cg", "cv", "relaxed", "acquire"}


def line_table(ready: Ready, visits: Table, lengths: Table) -> Table:
    linked, timetable = ready.loaded.code.linked, ready.timetable
    rows: dict[Place, Table] = defaultdict(lambda: np.zeros(len(profile.PRICED) + 4))
    idle = lengths * (visits[:, PRESENT] - visits[:, LANES])
    parting = _parting(ready, visits, idle)
    for at in np.flatnonzero(visits[:, RUNS]).tolist():
        runs, lanes, present, _ = visits[at]
        block, priced = linked.blocks[at], timetable.prices[at]
        for instruction, price in priced:
            name, slots = instruction.opcode[0], price.slots
            is_texture = name == "call" and IMAGE in linked.functions.get(block.taken or block, "")
            kinds = (
                name in ("bar", "barrier"),
                name in ("shfl", "redux"),
                is_texture,
                name == "printf",
            )
            path = timetable.paths[at] * slots / max(lengths[at], 1)
            own = [runs * amount for amount in (*price[:4], *kinds)]
            rows[timetable.place(block, instruction)] += (
                *own,
                lanes * slots,
                present * slots,
                runs * path,
                0,
            )
        if parting[at]:
            rows[timetable.place(block, block.last)][-1] += parting[at]
    table = np.array([[*place, *row] for place, row in rows.items()], float)
    return np.ravel(table.view(profile.LINE))


def _parting(ready: Ready, visits: Table, idle: Table) -> Table:
    """For each block, the idle lanes that its branch is to blame for: a share of those in the
    blocks that it jumps over, or in the loop that it leaves."""
    blocks = ready.loaded.code.linked.blocks
    rank = {block: at for at, block in enumerate(blocks)}
    loops = [(rank[to], at) for at, b in enumerate(blocks) for to in b.successors if rank[to] <= at]
    blame = np.zeros(len(blocks))
    for at in np.flatnonzero(visits[:, PARTED]).tolist():
        end = max(map(rank.__getitem__, blocks[at].successors))
        start = min((head for head, last in loops if head <= at <= last < end), default=at + 1)
        blame[at] = idle[start : end + 1].sum() * visits[at, PARTED] / visits[at, LANES]
    blame *= idle.sum() / max(blame.sum(), 1e-9)
    return blame


def site_table(ready: Ready, counts: Table, real_shares: Table) -> Table:
    """A sample takes data for new that the groups between would have met. `real_shares` has the
    share of each region's lines that can be new."""
    code, timetable = ready.loaded.code, ready.timetable
    batches = {site: number for number, sites in enumerate(timetable.batches, 1) for site in sites}
    blocks = {id(step): block for block in code.linked.blocks for step in block.body}
    uses = [step.use for step in code.steps if step.kind == state.ACCESS]
    facts = [
        (
            *timetable.place(blocks[id(site)], site),
            uses[at],
            bool(_UNCACHED & {*site.opcode}),
            site.operands[-1] == "1" or "inc" in site.opcode,
            id(site) in timetable.following_stores,
            batches.get(at, 0),
            timetable.overlaps.get(batches.get(at, 0) - 1, 1),
        )
        for at, site in enumerate(code.sites)
    ]
    table: Table = (
        np.hstack([np.reshape(facts, (len(counts), 9)), counts]).view(profile.SITE).ravel()
    )
    is_real = [timetable.is_access(blocks[id(site)], site) for site in code.sites]
    table = table[np.array(is_real, bool) & (table["requests"] > 0)]
    share = real_shares[table["region"].astype(int)]
    for histogram in ("shared", "far"):
        known = table[histogram].sum(axis=1, keepdims=True)
        table[histogram][:, -1] += table["cold"] * (1 - share) * (known[:, 0] == 0)
        table[histogram] *= 1 + (table["cold"] * (1 - share))[:, None] / np.where(
            known, known, np.inf
        )
    for name in ("cold", "bursts"):
        table[name] *= share
    return np.asarray(table)
