"""Turn a kernel's PTX into the machine's steps."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from pytest_clperf.simulate.errors import NotSimulatedError
from pytest_clperf.simulate.machine import state
from pytest_clperf.simulate.machine.core import END
from pytest_clperf.simulate.machine.handlers import Form, Slot
from pytest_clperf.simulate.machine.state import Step
from pytest_clperf.simulate.ptx import layout, operations
from pytest_clperf.simulate.ptx.flow import Block
from pytest_clperf.simulate.ptx.linker import CARRY, CLOCK, PRINT, Linked, link, names_in
from pytest_clperf.simulate.ptx.parser import Instruction, Module, Place, bits_of

SPECIAL = re.compile(r"%(?:n?tid|n?ctaid)\.[xyz]|%envreg\d+|%laneid|%warpid|%lanemask_[a-z]{2}")
_USES = {"ld": state.LOAD, "ldu": state.LOAD, "st": state.STORE}
_SPACES = {"const": state.CONSTANT}


@dataclass
class Code:
    linked: Linked
    steps: list[Step] = field(default_factory=list)
    forms: list[Form | None] = field(default_factory=list)
    """Of each step. One that ends a block, or prints, has none."""
    places: list[Place] = field(default_factory=list)
    sites: list[Instruction] = field(default_factory=list)
    entry: int = 0
    size: int = 0
    """The bytes of a warp's registers."""
    constants: dict[tuple[int | str, int], int] = field(default_factory=dict)
    """The register of each number, and of each name whose value the launch sets, by its bits."""
    comebacks: dict[str, int] = field(default_factory=dict)
    ends: list[Step] = field(default_factory=list)
    """The last step of each block."""
    printing: list[int] = field(default_factory=list)
    """The steps that call `printf`."""
    clock: int = 0
    group_id: int = 0
    pointers: int = 0


def assemble(module: Module, kernel: str, places: layout.Layout, warp: int) -> Code:
    """Raises `NotSimulatedError`, with the name of what it does not know."""
    return _Assembler(link(module, kernel, places), warp).code


class _Assembler:
    def __init__(self, linked: Linked, warp: int) -> None:
        self.code, self._warp, self._bits = Code(linked), warp, linked.registers
        self._registers: dict[str, int] = {}
        self._free: dict[int, list[int]] = defaultdict(list)
        self.code.pointers, self.code.group_id = self._new(64), self.code.size
        self._registers |= {f"%ctaid.{axis}": self._new(32) for axis in "xyz"}
        self._temporaries = _temporaries(linked)
        starts, ends = {}, []
        for block in linked.blocks:
            starts[block] = len(self.code.steps)
            self._add_body(block)
            ends.append(self._add(block.last or Instruction((), place=block.place), None))
        for number, (block, step) in enumerate(zip(linked.blocks, ends, strict=True)):
            step.kind, step.number = state.BRANCH, number
            step.taken, step.next = (
                starts[to] if to else END for to in (block.taken or block.next, block.next)
            )
            if block.last and block.last.opcode[0] in ("bar", "barrier"):
                step.kind = state.BARRIER
            elif block in linked.returns:
                step.kind, step.address = state.RETURN, self._register(linked.returns[block])
        self.code.comebacks = {name: starts[block] for block, name in linked.comebacks.items()}
        self.code.ends = ends
        self.code.clock = self._registers.get(CLOCK, 0)
        self.code.entry = starts[linked.entry]

    def _new(self, bits: int) -> int:
        start = self.code.size
        self.code.size += max(bits * self._warp // 8, 32)
        return start

    def _register(self, name: str) -> int:
        if name not in self._registers:
            free = self._free[self._bits[name]] if name in self._temporaries else []
            self._registers[name] = free.pop() if free else self._new(self._bits[name])
        return self._registers[name]

    def _constant(self, value: int | str, bits: int) -> int:
        if (value, bits) not in self.code.constants:
            self.code.constants[value, bits] = self._new(bits)
        return self.code.constants[value, bits]

    def _add_body(self, block: Block) -> None:
        last_uses = {name: at for at, step in enumerate(block.body) for name in names_in(step)}
        for at, instruction in enumerate(block.body):
            self._add_instruction(instruction)
            for name in dict.fromkeys(names_in(instruction)):
                if last_uses[name] == at and name in self._temporaries:
                    self._free[self._bits[name]].append(self._register(name))

    def _add(self, instruction: Instruction, form: Form | None) -> Step:
        guard = instruction.guard.lstrip("!")
        step = Step(guard=self._register(guard) if guard else self._constant(1, 1))
        step.flip = -instruction.guard.startswith("!")
        self.code.steps.append(step)
        self.code.forms.append(form)
        self.code.places.append(instruction.place)
        return step

    def _add_instruction(self, instruction: Instruction) -> None:
        if instruction.opcode == PRINT:
            addresses = (self.code.linked.addresses[str(name)] for name in instruction.operands)
            self.code.printing.append(len(self.code.steps))
            self._add(instruction, None).slots[:2] = [at % 2**32 for at in addresses]
            return
        opcode, operation = instruction.opcode, operations.find(instruction.opcode)
        first, *others = [*map(_several, instruction.operands)] or [()]
        written, read = (first, others) if operation.results else ((), [first, *others])
        words = [word for operand in read for word in operand] if operation.operands else []
        if "C" in operation.results:
            written, words = (*written, CARRY), [*words, CARRY]
        results = [*self._slots(opcode, operation.results, written)]
        operands = [*self._slots(opcode, operation.operands, words)]
        keeps_others = any(name not in self._temporaries for name in written)
        made, given = (tuple(slot for slot, _ in side) for side in (results, operands))
        step = self._add(instruction, Form(self._warp, opcode, made, given, keeps_others))
        step.slots[: len(results + operands)] = [offset for _, offset in results + operands]
        if "A" in operation.operands:
            base, _, offset = words[0].strip("[]").partition("+")
            step.kind, step.number = state.ACCESS, len(self.code.sites)
            step.address, step.offset = self._operand(base, "u64", 64)[1], int(offset or "0", 0)
            step.size = bits_of(opcode[-1]) // 8 * max(map(len, (first, *others)))
            step.use = _USES.get(opcode[0], state.ATOMIC)
            step.space = next(filter(None, map(_SPACES.get, opcode)), 0)
            self.code.sites.append(instruction)

    def _slots(
        self, opcode: Sequence[str], letters: str, words: Sequence[str]
    ) -> Iterator[tuple[Slot, int]]:
        types = [word for word in opcode if bits_of(word)] or ["b32"]
        kinds = {"T": types[-1], "D": types[0], "U": "u32", "P": "pred", "C": "pred"}
        kinds["W"] = f"{types[-1][0]}{2 * bits_of(types[-1])}"
        kinds["*"] = f"b{bits_of(types[-1]) // max(len(words), 1)}"
        if letters.endswith("*"):
            letters = letters.replace("T*", "T").ljust(len(words), letters[-2:][0])
        if len(words) > len(letters):
            raise NotSimulatedError(f"the simulator does not know this form of {'.'.join(opcode)}")
        for letter, word in zip(letters, words, strict=False):
            if letter == "A":
                yield Slot("u64", 64, 64), self.code.pointers
            else:
                kind = kinds[letter].partition("x")[0].replace("b", "u").replace("pred", "u1")
                yield self._operand(word, kind, bits_of(kinds[letter]))

    def _operand(self, word: str, kind: str, bits: int) -> tuple[Slot, int]:
        if stored := self._bits.get(word):
            return Slot(kind, bits, stored), self._register(word)
        if word == "_":
            return Slot(kind, bits, bits), self._new(bits)
        if word in self._registers:
            return Slot(kind, bits, 32), self._registers[word]
        value: int | str = word
        if not (SPECIAL.fullmatch(word) or word in self.code.linked.inputs):
            value = layout.number(word, bits, self.code.linked.addresses, kind[0] == "f") % 2**bits
        return Slot(kind, bits, bits), self._constant(value, bits)


def _several(operand: str | tuple[str, ...]) -> tuple[str, ...]:
    return tuple(operand.split("|")) if isinstance(operand, str) else operand


def _temporaries(linked: Linked) -> set[str]:
    """The registers that one block sets for all its lanes, and that no other block uses."""
    homes: dict[str, Block | None] = dict.fromkeys([CARRY, *linked.returns.values()])
    for block in linked.blocks:
        for instruction in block.body:
            written, read = linked.registers_of(instruction)
            for name in read:
                homes[name] = homes.get(name) if homes.get(name) is block else None
            for name in written:
                is_first = name not in homes and not instruction.guard
                homes[name] = block if is_first else None
        homes |= dict.fromkeys(names_in(block.last) if block.last else ())
    return {name for name, home in homes.items() if home}
