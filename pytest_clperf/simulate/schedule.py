"""What the assembler would make of each block: its instructions' prices, and its critical path."""

from __future__ import annotations

import itertools
import re
from collections import Counter, defaultdict
from dataclasses import dataclass, field

from pytest_clperf.simulate.machine.assembler import Code
from pytest_clperf.simulate.prices import Price
from pytest_clperf.simulate.pricing import IMAGE, ON_CHIP, priced_blocks
from pytest_clperf.simulate.ptx.flow import Block
from pytest_clperf.simulate.ptx.linker import names_in
from pytest_clperf.simulate.ptx.parser import Instruction, Place, bits_of

USUAL_MISS = 300
"""Cycles, for comparing one warp's time with another's before any miss has been counted."""
_PREDICATED = 10
"""A branch around this many instructions is no branch in the machine code."""
_UNROLLED, _LONGEST_UNROLLED = 4, 48
_BUSY_REGISTERS, _LEAST_IN_FLIGHT = 12, 4
"""The registers that loads in flight cannot have, and the least that they can."""
_JOINABLE = re.compile(r"(atom|red).*\.(add|inc|min|max|and|or|xor)\..*[bsu]32")


@dataclass
class Timetable:
    prices: list[list[tuple[Instruction, Price]]] = field(default_factory=list)
    """For each block. An instruction that is prepared elsewhere stands in both places."""
    paths: list[float] = field(default_factory=list)
    """The cycles that each block adds to a warp's chain of dependent steps, if no load misses."""
    batches: list[list[int]] = field(default_factory=list)
    """The sites of loads that are in flight together, so that a warp waits once for them all."""
    overlaps: dict[int, float] = field(default_factory=dict)
    """For a batch in a loop that the assembler unrolls: how many rounds share one wait."""
    cycles: list[int] = field(default_factory=list)
    """A rough time for each block, misses included."""
    callers: dict[Block, Place] = field(default_factory=dict)
    """For the blocks of a called function, where it is first called."""
    varying: set[str] = field(default_factory=set)
    """The registers that may differ between a warp's lanes."""
    following_stores: set[int] = field(default_factory=set)
    """The ids of the stores that follow another at once."""
    draws_tickets: bool = False
    """It uses what an atomic on global memory gives back."""
    in_images: set[Block] = field(default_factory=set)

    def place(self, block: Block, instruction: Instruction | None) -> Place:
        """The libraries' code has no place of its own."""
        own = instruction.place if instruction else block.place
        return own if own.line else self.callers.get(block, own)

    def is_joined(self, site: Instruction) -> bool:
        """The assembler lets one lane do an atomic for all, if they surely share its place."""
        addresses = tuple(word for word in site.operands if str(word).startswith("["))
        is_shared = self.varying.isdisjoint(names_in(Instruction((), addresses)))
        return is_shared and bool(_JOINABLE.fullmatch(".".join(site.opcode)))

    def is_access(self, block: Block, site: Instruction) -> bool:
        """Whether the machine code has it too. There, a fixed constant is an operand."""
        if block in self.in_images:
            return "global" in site.opcode
        is_fixed = "const" in site.opcode and not str(site.operands[1]).startswith("[%")
        return not is_fixed and ("param" not in site.opcode or str(site.operands[1])[:2] == "[%")


def plan(code: Code, registers: int | None) -> Timetable:
    table, functions = Timetable(priced_blocks(code)), code.linked.functions
    table.in_images = {block for block, name in functions.items() if IMAGE in name}
    steps = [step for block in code.linked.blocks for step in block.body]
    used = {name for step in steps for name in code.linked.registers_of(step)[1]}
    atomics = (step for step in steps if step.opcode[0] == "atom" and "shared" not in step.opcode)
    table.draws_tickets = any(step.operands[0] in used for step in atomics)
    table.varying = _varying(code)
    called: dict[str, Place] = {}
    for block in reversed(code.linked.blocks):  # callers come first
        table.callers[block] = called.get(functions[block], Place())
        if block.taken and functions[block.taken] != functions[block]:
            called[functions[block.taken]] = table.place(block, block.last)
    walk = _Walk(code, max((registers or 32) - _BUSY_REGISTERS, _LEAST_IN_FLIGHT))
    rank = {block: at for at, block in enumerate(code.linked.blocks)}
    heads = {to for block in rank for to in block.successors if rank[to] <= rank[block]}
    is_straight = False
    for block, priced in zip(rank, table.prices, strict=True):
        if block in heads or not is_straight:
            walk.start_stretch()
        accesses = (step for step in block.body if "global" in step.opcode)
        for first, second in itertools.pairwise(accesses):
            if first.opcode[0] == second.opcode[0] == "st":
                table.following_stores.add(id(second))
        began, batches = walk.time, len(walk.batches)
        counters = _unrolled_counters(block, priced, code)
        priced[:] = (
            (step, Price(*(part / _UNROLLED for part in price)) if id(step) in counters else price)
            for step, price in priced
        )
        for instruction, price in priced:
            walk.add(instruction, price)
        is_straight = _falls_through(block, rank, code.linked.blocks)
        if not is_straight and block.last and priced:
            walk.time += priced[-1][1].latency
        if counters and len(walk.batches) == batches + 1 and walk.may_overlap(block):
            table.overlaps[batches] = min(_UNROLLED, max(walk.room(batches), 1))
        table.paths.append(walk.time - began)
        slots, misses = sum(price.slots for _, price in priced), len(walk.batches) - batches
        table.cycles.append(round(walk.time - began + slots + USUAL_MISS * misses))
    table.batches = walk.batches
    return table


def _varying(code: Code) -> set[str]:
    made_from: dict[str, list[str]] = defaultdict(list)
    found = ["%tid.x", "%tid.y", "%tid.z", "%laneid", "atom", "shfl", "local"]
    for instruction in (step for block in code.linked.blocks for step in block.body):
        for name in (*names_in(instruction), *instruction.opcode):
            made_from[name] += code.linked.registers_of(instruction)[0]
    for name in found:
        found += made_from.pop(name, ())
    return set(found)


def _unrolled_counters(
    block: Block, priced: list[tuple[Instruction, Price]], code: Code
) -> set[int]:
    """The assembler unrolls a short loop whose counters take fixed steps. These instructions, by
    their ids, are then done once for several rounds."""
    is_short = sum(price.slots for _, price in priced) <= _LONGEST_UNROLLED
    if block not in block.successors or block.is_rolled or not (is_short and block.last):
        return set()
    steps = [s for s in block.body if s.opcode[0] == "add" and s.operands[0] in s.operands[1:]]
    steps = [step for step in steps if step.opcode[-1][0] != "f"]
    test = next((s for s in block.body if s.operands[:1] == (block.last.guard.lstrip("!"),)), None)
    is_counted = test and any(step.operands[0] in test.operands for step in steps)
    is_fixed = all(len(code.linked.registers_of(step)[1]) == 1 for step in steps)
    has_atomics = any(step.opcode[0] in ("atom", "red") for step in block.body)
    return (
        {*map(id, [*steps, test, block.last])}
        if is_counted and is_fixed and not has_atomics
        else set()
    )


def _falls_through(block: Block, rank: dict[Block, int], blocks: list[Block]) -> bool:
    if block.last and block.last.opcode[0] != "bra":
        return block.last.opcode[0] == "call"
    last = max(map(rank.__getitem__, block.successors), default=0)
    is_forward = all(rank[to] > rank[block] for to in block.successors)
    skipped = blocks[rank[block] + 1 : last][:_PREDICATED]
    return is_forward and sum(len(other.body) + 1 for other in skipped) <= _PREDICATED


class _Walk:
    """Within a stretch of code, an instruction starts once its operands are there."""

    def __init__(self, code: Code, in_flight: int) -> None:
        self._linked, self._in_flight = code.linked, in_flight
        self._sites = {id(instruction): number for number, instruction in enumerate(code.sites)}
        self._ready: dict[str, tuple[float, int]] = {}
        """For a register, or a space of memory: when it is ready, and after how many batches."""
        self._words: Counter[int] = Counter()
        self._floor, self.time = (0.0, 0), 0.0
        self.batches: list[list[int]] = []

    def start_stretch(self) -> None:
        self._floor = self.time, len(self.batches)

    def room(self, batch: int) -> float:
        """How many such batches the registers hold."""
        return self._in_flight / self._words[batch]

    def may_overlap(self, loop: Block) -> bool:
        """Whether a round's loads can start before the last round has its own."""
        loads = [step for step in loop.body if step.opcode[:2] == ("ld", "global")]
        stores = any(step.opcode[:2] == ("st", "global") for step in loop.body)
        loaded = {name for step in loads for name in self._linked.registers_of(step)[0]}
        for step in loop.body * 2:
            written, read = self._linked.registers_of(step)
            loaded.update(written if loaded.intersection(read) else ())
        is_chain = any(loaded.intersection(self._linked.registers_of(step)[1]) for step in loads)
        return not is_chain and all("nc" in step.opcode or not stores for step in loads)

    def add(self, instruction: Instruction, price: Price) -> None:
        written, read = self._linked.registers_of(instruction)
        name, words = instruction.opcode[0], {*instruction.opcode}
        space = next(iter(words & ON_CHIP), "global")
        if name in ("ld", "atom") and "nc" not in words:  # it may not pass a store
            read = [*read, space]
        inputs = [self._floor, *(self._ready[name] for name in read if name in self._ready)]
        start, level = max(time for time, _ in inputs), max(level for _, level in inputs)
        if name in ("st", "atom", "red"):
            self._ready[space] = start, level
        if name in ("ld", "ldu", "atom") and space == "global" and id(instruction) in self._sites:
            size = max(bits_of(instruction.opcode[-1]) // 32, 1) * len(written)
            while self._words[level] and self._words[level] + size > self._in_flight:
                level += 1
            self._words[level] += size
            self.batches += [[] for _ in range(level + 1 - len(self.batches))]
            self.batches[level].append(self._sites[id(instruction)])
            level += 1
        self._ready |= dict.fromkeys(written, (start + price.latency, level))
        self.time = max(self.time, start)
