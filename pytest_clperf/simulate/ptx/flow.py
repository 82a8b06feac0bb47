"""Cut a function into blocks, and order them so that lanes which part meet again.

The machine always runs the lanes that are at the earliest place. That joins them where a GPU does,
if a block comes after all that lead to it, and a loop's blocks lie together with one way back.
"""

from __future__ import annotations

import heapq
from collections.abc import Iterator
from dataclasses import dataclass, field

from pytest_clperf.simulate.errors import NotSimulatedError
from pytest_clperf.simulate.ptx.parser import Function, Instruction, Place

_ENDS_A_BLOCK = ("bra", "ret", "exit", "call", "bar", "barrier")


@dataclass(eq=False)
class Block:
    body: list[Instruction] = field(default_factory=list)
    last: Instruction | None = None
    """A branch, a call or a barrier."""
    taken: Block | None = None
    """Where the lanes go that `last` applies to."""
    next: Block | None = None
    """Where the others go. With neither, the function ends."""
    is_rolled: bool = False

    @property
    def successors(self) -> list[Block]:
        return [block for block in (self.taken, self.next) if block]

    @property
    def place(self) -> Place:
        return self.last.place if self.last else self.body[-1].place if self.body else Place()


def blocks_of(function: Function) -> list[Block]:
    """The first is the entry, and the last the only way out."""
    labels = {
        step: Block(is_rolled=step in function.rolled)
        for step in function.body
        if isinstance(step, str)
    }
    blocks, end = [block := Block()], Block()
    for step in function.body:
        if isinstance(step, str):
            block.next = block = labels[step]
            blocks.append(block)
        elif step.opcode[0] not in _ENDS_A_BLOCK or "warp" in step.opcode:
            block.body.append(step)
        else:
            block.last, after = step, Block()
            is_jump = step.opcode[0] in ("bra", "ret", "exit")
            if is_jump:
                block.taken = labels.get(str(step.operands[0])) if step.operands else end
                if not block.taken:
                    raise NotSimulatedError(f"it jumps to {step.operands[0]}, which is no label")
            block.next = after if step.guard or not is_jump else None
            blocks.append(block := after)
    block.next = end
    reached = set(_depth_first([blocks[0]], set(blocks)))
    return [*_ordered([block for block in blocks if block in reached]), end]


def _ordered(blocks: list[Block]) -> Iterator[Block]:
    """In topological order, with each loop as one node. The compiler's order breaks ties."""
    rank = {block: at for at, block in enumerate(blocks)}
    parts = {min(map(rank.__getitem__, part)): part for part in _components(blocks)}
    part_of = {block: key for key, part in parts.items() for block in part}
    entries: dict[int, list[Block]] = {key: [] for key in parts}
    for block in blocks:
        for to in block.successors:
            if to in rank and part_of[to] != part_of[block]:
                entries[part_of[to]].append(to)
    waiting = {key: len(ways) for key, ways in entries.items()}
    ready = sorted(key for key, ways in waiting.items() if not ways)
    while ready:
        part = sorted(parts[key := heapq.heappop(ready)], key=rank.__getitem__)
        for to in (to for block in part for to in block.successors):
            if to in rank and part_of[to] != key:
                waiting[part_of[to]] -= 1
                if not waiting[part_of[to]]:
                    heapq.heappush(ready, part_of[to])
        if len(part) == 1:
            yield from part
            continue
        head = min(entries[key] or part, key=rank.__getitem__)
        latch = Block(next=head)
        for block in part:
            block.taken = latch if block.taken is head else block.taken
            block.next = latch if block.next is head else block.next
        yield from _ordered(part)
        yield latch


def _components(blocks: list[Block]) -> Iterator[list[Block]]:
    """The strongly connected ones, by Kosaraju's method."""
    before: dict[Block, list[Block]] = {block: [] for block in blocks}
    for block in blocks:
        for to in block.successors:
            before.get(to, []).append(block)
    left = set(blocks)
    for root in reversed([*_depth_first(blocks, set(blocks))]):
        if root in left:
            left.remove(root)
            part = [root]
            for block in part:
                part += (new := left.intersection(before[block]))
                left -= new
            yield part


def _depth_first(roots: list[Block], left: set[Block]) -> Iterator[Block]:
    """Each block of `left` that can be reached, after those that it leads to."""
    path: list[tuple[Block | None, Iterator[Block]]] = [(None, iter(roots))]
    while path:
        if to := next((to for to in path[-1][1] if to in left), None):
            left.remove(to)
            path.append((to, iter(to.successors)))
        elif block := path.pop()[0]:
            yield block
