"""For each form of instruction, a function that does it for a whole warp.

A kernel has a few dozen forms however long it is, so compiling them takes no time to speak of.
"""

from __future__ import annotations

import threading
from collections.abc import Iterable
from typing import NamedTuple

from pytest_clperf.simulate.machine import native
from pytest_clperf.simulate.machine.state import Step
from pytest_clperf.simulate.ptx import operations
from pytest_clperf.simulate.ptx.arithmetic import How
from pytest_clperf.simulate.ptx.lanes import Lanes, Writer


class Slot(NamedTuple):
    """How a register is read or written."""

    kind: str
    """As `Lanes` has it."""
    bits: int
    """Of the instruction's type, which may hold two of `kind`."""
    stored: int
    """The register's bits, which may be more."""


class Form(NamedTuple):
    warp: int
    opcode: tuple[str, ...]
    results: tuple[Slot, ...]
    operands: tuple[Slot, ...]
    keeps_others: bool
    """Whether the lanes that do not take part must keep their values."""


_compiled: dict[Form, int] = {}
_lock = threading.Lock()


def addresses_of(forms: Iterable[Form]) -> dict[Form, int]:
    with _lock:
        if new := [form for form in dict.fromkeys(forms) if form not in _compiled]:
            names = [f"form{len(_compiled) + number}" for number in range(len(new))]
            writers = [*map(_write, new)]
            parts = sorted({line for writer in writers for line in writer.declarations})
            for name, writer in zip(names, writers, strict=True):
                head = f"define void @{name}(ptr %registers, ptr %step, i64 %mask) nounwind {{"
                parts += [head, *writer.lines, "ret void", "}"]
            _compiled.update(zip(new, native.load("\n".join(parts), names), strict=True))
    return _compiled


def _write(form: Form) -> Writer:
    writer = Writer(form.warp)

    def pointer(number: int) -> str:
        field = writer.emit(f"getelementptr i8, ptr %step, i64 {Step.slots.offset + 4 * number}")
        offset = writer.emit(f"load i32, ptr {field}")
        return writer.emit(f"getelementptr i8, ptr %registers, i32 {offset}")

    def stored(at: str, slot: Slot) -> Lanes:
        return writer.lane.made(f"load {{}}, ptr {at}, align 1", f"u{slot.stored}")

    def write(values: list[Lanes]) -> None:
        writer.lines += [f"store {v}, ptr {at}, align 1" for v, at in zip(values, to, strict=True)]

    operands = [
        stored(pointer(number), slot).to(f"u{slot.bits}").view(slot.kind)
        for number, slot in enumerate(form.operands, len(form.results))
    ]
    how = How(form.opcode, writer, form.results[0].kind if form.results else "")
    computed = operations.find(form.opcode).compute(how, *operands) or ()
    results = [computed] if isinstance(computed, Lanes) else computed
    values = [
        value.view(f"{'s' if slot.kind[0] == 's' else 'u'}{slot.bits}").to(f"u{slot.stored}")
        for value, slot in zip(results, form.results, strict=False)
    ]
    to = [*map(pointer, range(len(values)))]
    if form.keeps_others and values:
        is_whole = writer.emit(f"icmp eq i64 %mask, {2**form.warp - 1}")
        writer.lines += [f"br i1 {is_whole}, label %whole, label %part", "part:"]
        active, old = writer.active, map(stored, to, form.results)
        write([value.where(active, other) for value, other in zip(values, old, strict=True)])
        writer.lines += ["ret void", "whole:"]
    write(values)
    return writer
