"""Put a kernel and the functions that it calls into one list of blocks, in a few plain forms.

OpenCL has no recursion, so each function has one set of registers and one place for its
parameters. A function lies before its callers, so the lanes in it run before any that wait.
"""

from __future__ import annotations

import functools
import re
from collections.abc import Iterator
from dataclasses import dataclass, field

from pytest_clperf.simulate.errors import NotSimulatedError
from pytest_clperf.simulate.ptx import layout
from pytest_clperf.simulate.ptx.flow import Block, blocks_of
from pytest_clperf.simulate.ptx.parser import Instruction, Module, Operand, Variable, bits_of
from pytest_clperf.simulate.tools import INSTALL

CARRY, PRINT = "%carry", ("printf",)
CLOCK = "%cycles"
"""The machine keeps a warp's time in it."""
_CLOCKS: dict[Operand, str] = {"%clock": "0", "%clock64": "0", "%globaltimer": "1"}
"""How far to shift the cycles for each. A nanosecond is taken for two."""
_NAME = re.compile(r"[%$A-Za-z_][\w$]*(?:\.[xyz])?")
_WITHOUT_RESULT = ("st", "red", "bra", "call", "bar", "barrier", "prefetch", "nanosleep", "printf")


@dataclass
class Linked:
    parameters: list[Variable]
    registers: dict[str, int]
    addresses: dict[str, int]
    blocks: list[Block] = field(default_factory=list)
    entry: Block = field(default_factory=Block)
    functions: dict[Block, str] = field(default_factory=dict)
    returns: dict[Block, str] = field(default_factory=dict)
    """The last block of each called function, and the register that says where it goes on."""
    comebacks: dict[Block, str] = field(default_factory=dict)
    """The block after each call, and the input that stands for its place."""
    inputs: dict[str, tuple[int, int, bool]] = field(default_factory=dict)
    """Values that are known at the launch: an argument's offset, bytes, and if it is signed."""
    frame: int = 0
    """The bytes of a work-item's private memory."""

    def __post_init__(self) -> None:
        self.registers_of = functools.cache(self._registers_of)

    def _registers_of(self, instruction: Instruction) -> tuple[list[str], list[str]]:
        """Those that it writes, and those that it reads."""
        count = instruction.opcode[0] not in _WITHOUT_RESULT
        written = names_in(Instruction((), instruction.operands[:count]))
        read = names_in(Instruction((), instruction.operands[count:], instruction.guard))
        return [n for n in written if n in self.registers], [n for n in read if n in self.registers]


@functools.lru_cache(1 << 14)
def names_in(instruction: Instruction) -> list[str]:
    words = (word if isinstance(word, str) else " ".join(word) for word in instruction.operands)
    return _NAME.findall(" ".join([instruction.guard, *words]))


def link(module: Module, kernel: str, places: layout.Layout) -> Linked:
    return _Linker(module, kernel, places).linked


class _Linker:
    def __init__(self, module: Module, kernel: str, places: layout.Layout) -> None:
        parameters, self._module = module.functions[kernel].parameters, module
        self._arguments = layout.pack(parameters, layout.ARGUMENTS)[0]
        self.linked = linked = Linked(parameters, module.registers | {CARRY: 1}, self._arguments)
        self._entries: dict[str, Block | None] = {}
        self._aliases: dict[str, str] = {}
        linked.entry = self._add(kernel, is_called=False)
        private = [
            variable
            for name, variable in module.variables.items()
            if variable.space in ("local", "param") and name not in self._arguments | self._aliases
        ]
        addresses, frame = layout.pack(private, layout.PRIVATE)
        addresses |= {alias: addresses[name] for alias, name in self._aliases.items()}
        linked.addresses = places.addresses | self._arguments | addresses
        linked.frame = frame + -frame % 16

    def _add(self, name: str, is_called: bool = True) -> Block:
        if name not in self._module.functions and name.startswith("__nv_"):
            raise NotSimulatedError(f"{name[5:]} needs NVIDIA's maths library. Run {INSTALL}")
        if name not in self._module.functions:
            raise NotSimulatedError(f"it calls {name}, which the simulator does not have")
        if name in self._entries:
            if entry := self._entries[name]:
                return entry
            raise NotSimulatedError(f"{name} calls itself")
        self._entries[name], linked = None, self.linked
        blocks = blocks_of(self._module.functions[name])
        for block in blocks:
            block.body = [plain for step in block.body for plain in self._plain(step)]
            if block.last and block.last.opcode[0] == "call":
                self._link_call(block, block.last)
            elif block.last and {"red", "arrive"} & {*block.last.opcode}:
                raise NotSimulatedError(
                    f"the simulator does not know {'.'.join(block.last.opcode)}"
                )
        if is_called:
            linked.returns[blocks[-1]] = f"%return_{name}"
        linked.blocks += blocks
        linked.functions |= dict.fromkeys(blocks, name)
        self._entries[name] = blocks[0]
        return blocks[0]

    def _link_call(self, block: Block, call: Instruction) -> None:
        at = next(at for at, operand in enumerate(call.operands) if isinstance(operand, str))
        name, linked = str(call.operands[at]), self.linked
        results = [word for operand in call.operands[:at] for word in operand]
        arguments = [word for operand in call.operands[at + 1 : at + 2] for word in operand]
        if name == "vprintf":
            block.body.append(call._replace(opcode=PRINT, operands=tuple(arguments)))
            block.last = None
            return
        block.taken, function = self._add(name), self._module.functions[name]
        declared = [*filter(None, [function.result] * len(results)), *function.parameters]
        self._aliases |= zip(results + arguments, (v.name for v in declared), strict=True)
        assert block.next
        comeback = linked.comebacks.setdefault(block.next, f"%comeback{len(linked.comebacks)}")
        linked.registers[register := f"%return_{name}"], linked.inputs[comeback] = 32, (0, 0, False)
        block.body.append(call._replace(opcode=("mov", "u32"), operands=(register, comeback)))

    def _plain(self, step: Instruction) -> Iterator[Instruction]:
        """The same as instructions that `operations` has."""
        name, kind, operands = step.opcode[0], step.opcode[-1], [*step.operands]

        def before(opcode: str, bits: int, *given: Operand) -> Iterator[Instruction]:
            operands[at] = made = f"%made{len(self.linked.registers)}"
            self.linked.registers[made] = bits
            yield Instruction(tuple(opcode.split(".")), (made, *given), place=step.place)

        for at, operand in enumerate(step.operands):
            base, plus, offset = str(operand).strip("[]").partition("+")
            if operand in _CLOCKS:
                self.linked.registers[CLOCK] = 64
                yield from before("shr.u64", 64, CLOCK, _CLOCKS[operand])
            elif str(operand).startswith("!"):
                yield from before("not.pred", 1, base[1:])
            elif str(operand).startswith("[") and self.linked.registers.get(base) == 32:
                yield from before("pack.b64", 64, (base, str(layout.address(layout.LOCAL) >> 32)))
                operands[at] = f"[{operands[at]}{plus}{offset}]"
            elif name == "ld" and base in self._arguments:
                start, size = self._arguments[base] % 2**32 + int(offset or 0), bits_of(kind) // 8
                for to in [operands[0]] if isinstance(operands[0], str) else operands[0]:
                    self.linked.inputs[given := f"%input_{start}_{kind}"] = start, size, "s" in kind
                    opcode, start = ("mov", f"b{self.linked.registers.get(to, 64)}"), start + size
                    yield step._replace(opcode=opcode, operands=(to, given))
                return
        if name == "mov" and not all(isinstance(operand, str) for operand in operands):
            name = "pack" if isinstance(operands[0], str) else "unpack"
        elif name == "cvt" and len(operands) == 3 and "f16x2" in step.opcode:
            for at in (1, 2):
                yield from before(f"cvt.{step.opcode[1]}.f16.f32", 16, operands[at])
            step, name = step._replace(opcode=("pack", "b32")), "pack"
            operands[1:] = [(str(operands[2]), str(operands[1]))]
        yield step._replace(opcode=(name, *step.opcode[1:]), operands=tuple(operands))
