"""Price each instruction where it stands: the assembler joins some, and narrows others."""

from __future__ import annotations

import re
from collections import defaultdict

from pytest_clperf.simulate import prices
from pytest_clperf.simulate.machine.assembler import Code
from pytest_clperf.simulate.prices import FREE, Price
from pytest_clperf.simulate.ptx.parser import Instruction

IMAGE = "__clperf_image_"
"""A function whose name has this stands for one request to the texture unit."""
ON_CHIP = {"shared", "const", "local", "param"}


def priced_blocks(code: Code) -> list[list[tuple[Instruction, Price]]]:
    linked = code.linked
    bodies = [[*block.body, *filter(None, [block.last])] for block in linked.blocks]
    makers: dict[str, list[tuple[int, Instruction]]] = defaultdict(list)
    users: dict[str, list[tuple[int, Instruction]]] = defaultdict(list)
    for number, body in enumerate(bodies):
        for instruction in body:
            for names, table in zip(linked.registers_of(instruction), (makers, users), strict=True):
                for name in names:
                    table[name].append((number, instruction))
    narrow = _narrow(code, users)

    def text(instruction: Instruction) -> str:
        words, written = ".".join(instruction.opcode), linked.registers_of(instruction)[0]
        if written and written[0] in narrow:
            return (
                "mov"
                if words.startswith("cvt")
                else words.replace("64", "32").replace("wide", "lo")
            )
        if words.startswith("mov") and re.match(
            "%(tid|ctaid|laneid)", str(instruction.operands[1])
        ):
            return "mov special"
        if words.startswith("ld.const") and not str(instruction.operands[1]).startswith("[%"):
            return "ld.const fixed"
        if words == "mov.f64" and str(instruction.operands[1]).startswith("0d"):
            return "mov constant"
        is_by_constant = words.startswith("div.full") and instruction.operands[2] not in makers
        return words + " constant" * is_by_constant

    priced: list[list[tuple[Instruction, Price]]] = []
    prepared: dict[tuple[str, Price], tuple[int, Instruction]] = {}
    for number, body in enumerate(bodies):
        priced.append([])
        has_absorbed: set[int] = set()
        is_image = IMAGE in linked.functions[linked.blocks[number]]
        for instruction in body:
            own, written = text(instruction), linked.registers_of(instruction)[0]
            price, uses = prices.price(own), users[written[0]] if written else []
            if len(uses) == 1 and uses[0][0] == number and id(uses[0][1]) not in has_absorbed:
                is_chain = id(instruction) in has_absorbed and own == text(uses[0][1])
                if prices.fuses(own, text(uses[0][1])) and not is_chain:
                    has_absorbed.add(id(uses[0][1]))
                    price = FREE
            if part := prices.preparation(own):
                made = makers[divisor := str(instruction.operands[2])]
                prepared.setdefault((divisor, part), (made[-1][0] if made else 0, instruction))
            priced[-1].append((instruction, FREE if is_image else price))
    for (divisor, part), (number, user) in prepared.items():
        sources = {id(maker) for _, maker in makers[divisor]}
        places = (at for at, (step, _) in enumerate(priced[number]) if id(step) in sources)
        step = Instruction(("prepare",), (divisor, divisor), place=user.place)
        priced[number].insert(max(places, default=-1) + 1, (step, part))
    return priced


def _narrow(code: Code, users: dict[str, list[tuple[int, Instruction]]]) -> set[str]:
    """Registers of 64 bits that only make addresses on the chip, for which 32 bits do."""
    linked = code.linked
    narrow = {name for name in users if linked.registers[name] == 64}
    feeders: dict[str, list[str]] = defaultdict(list)
    wide = []
    for name in narrow:
        for _, user in users[name]:
            if user.opcode[0] in ("add", "sub", "shl", "mul", "mad", "mov", "or", "and", "selp"):
                is_narrow = (made := str(user.operands[0])) in narrow and "hi" not in user.opcode
                feeders[made].append(name)
            else:
                is_address = any(str(word).startswith(f"[{name}") for word in user.operands)
                is_narrow = is_address and bool(ON_CHIP & {*user.opcode})
            wide += [name] * (not is_narrow)
    for name in wide:
        if name in narrow:
            narrow.remove(name)
            wide += feeders[name]
    arithmetic = (step for block in linked.blocks for step in block.body if step.opcode[0] != "ld")
    return narrow & {name for step in arithmetic for name in linked.registers_of(step)[0]}
