"""Run a launch on the machine, for its results or for its counts."""

from __future__ import annotations

import ctypes
import functools
import math
import os
import re
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

from pytest_clperf.model.launches import Expanded, Launch
from pytest_clperf.simulate import compiler, schedule
from pytest_clperf.simulate.compiler import Program
from pytest_clperf.simulate.errors import KernelError, NotSimulatedError
from pytest_clperf.simulate.machine import launching, state
from pytest_clperf.simulate.machine.assembler import assemble
from pytest_clperf.simulate.machine.launching import Bytes, Loaded, Session
from pytest_clperf.simulate.printf import format_call
from pytest_clperf.simulate.ptx import layout, parser
from pytest_clperf.simulate.ptx.parser import Place
from pytest_clperf.simulate.targets import Target

__all__ = ["Effects", "KernelError", "NotSimulatedError", "run"]

MOST_STEPS = 2_000_000_000
"""The instructions that the warps of one work-group may run before it is taken for endless."""
_WORTH_A_THREAD = 200_000
"""Instructions, which take about a millisecond."""
_KEEPS_ITS_ORDER = re.compile(r"\b(?:atom|red)\.(?!\S*shared)|\.volatile\.(?!shared)|vprintf")
_SPACES = {layout.LOCAL: "local", layout.PRIVATE: "private", layout.CONSTANTS: "constant"}


class Effects(NamedTuple):
    written: frozenset[int]
    """The memories that the kernel wrote to."""
    printed: str


class Ready(NamedTuple):
    program: Program
    name: str
    loaded: Loaded
    timetable: schedule.Timetable
    keeps_its_order: bool
    """Its result depends on the order of its work-groups, so that one thread runs them all."""


def program_of(launch: Launch, target: Target) -> Program:
    source = launch.source
    expanded = source if isinstance(source, Expanded) else compiler.expand(source, target)
    return compiler.build(expanded, target)


@functools.lru_cache(128)
def prepare(program: Program, name: str) -> Ready:
    if name not in program.signatures:
        raise NotSimulatedError("the source has no such kernel for the target")
    kernel, warp = program.kernel(name), program.target.hardware.warp
    if kernel.refusal:
        raise NotSimulatedError(kernel.refusal)
    module = parser.parse(kernel.ptx)
    places = layout.lay_out(module, program.variable_names)
    code = assemble(module, name, places, warp)
    timetable = schedule.plan(code, kernel.registers)
    for end, cycles in zip(code.ends, timetable.cycles, strict=True):
        end.cycles = cycles
    for step in (step for step in code.steps if step.use == state.ATOMIC):
        step.is_joined = timetable.is_joined(code.sites[step.number])
    loaded = launching.load(code, places, program.signatures[name], warp)
    return Ready(program, name, loaded, timetable, bool(_KEEPS_ITS_ORDER.search(kernel.ptx)))


class Running:
    """One thread's part of a launch."""

    def __init__(
        self, ready: Ready, launch: Launch, memories: Sequence[Bytes], is_counting: bool = False
    ) -> None:
        required = ready.loaded.signature.required_size
        size = launch.local_size or required
        size = size or ready.program.target.choose_local_size(launch.global_size)
        if any(whole % part for whole, part in zip(launch.global_size, size, strict=False)):
            raise NotSimulatedError("its work-groups do not divide its size")
        self._ready, self.printed = ready, list[str]()
        self.session = Session(ready.loaded, launch, size, memories, is_counting)
        self.machine, self.groups = self.session.machine, math.prod(self.session.groups)
        self.machine.most_steps = MOST_STEPS
        code, steps = ready.loaded.code, ready.loaded.steps
        if printing := code.printing:
            self._printer = state.Handler(lambda *_: None if is_counting else self._print(*_))
            self.machine.code = own = type(steps).from_buffer_copy(steps)
            for at in printing:
                own[at].handler = self._printer

    def run(self, first: int, last: int) -> None:
        """Raises `KernelError`."""
        if fault := self.session.run(first, last):
            what = self._out_of_bounds() if fault == state.OUT_OF_BOUNDS else self._endless()
            raise Fault(self._ready, self._ready.loaded.code.places[self.machine.fault_step], what)

    def _endless(self) -> str:
        return (
            f"a work-group was still in this loop after {MOST_STEPS:,} instructions. Look for an "
            "endless loop, or a wait for a later work-group"
        )

    def _out_of_bounds(self) -> str:
        step, half = self.machine.code[self.machine.fault_step], 1 << layout.OFFSET_BITS - 1
        number, offset = divmod(self.machine.fault_address + half, 2 * half)
        what = f"a {'read' if step.use == state.LOAD else 'write'} is out of bounds"
        if not 0 < number < self.machine.region_count:
            return f"{what}: its pointer is null, or leads to no buffer"
        where = f"{_SPACES[number]} memory" if number in _SPACES else "a buffer"
        size = self.machine.regions[number].size
        return f"{what}: {step.size} bytes at offset {offset - half:,} of {where} of {size:,} bytes"

    def _print(self, registers: int, step: int, mask: int) -> None:
        def read(lane: int, address: int) -> bytes:
            number, offset = divmod(address, 1 << layout.OFFSET_BITS)
            is_private = number == layout.PRIVATE
            start = offset + is_private * (warp.first_item + lane) * frame
            is_known = 0 < number < len(self.session.memory)
            return self.session.memory[number][start : start + 65536].tobytes() if is_known else b""

        def string(address: int) -> bytes:
            return read(0, address).partition(b"\0")[0]

        warps = self.machine.warps[: self.session.warps]
        warp = next(warp for warp in warps if warp.registers == registers)
        frame, slots = self._ready.loaded.code.linked.frame, state.Step.from_address(step).slots
        for lane in (lane for lane in range(state.MOST_LANES) if mask >> lane & 1):
            places = (read(lane, layout.address(layout.PRIVATE, at)) for at in slots[:2])
            text, arguments = (ctypes.c_int64.from_buffer_copy(data).value for data in places)
            self.printed.append(format_call(string(text), read(lane, arguments), string))


class Fault(KernelError):
    """It knows its place, so that a caller can name the project's own file."""

    def __init__(self, ready: Ready, place: Place, what: str) -> None:
        self.place, self.what = place, what
        file = ready.program.expanded.files[place.file][0]
        super().__init__(f"{ready.name}, at {file}:{place.line}: {what}")


def run(launch: Launch, target: Target, memories: Sequence[Bytes]) -> Effects:
    """The `memories` are changed in place. Raises `KernelError` and `NotSimulatedError`."""
    ready = prepare(program_of(launch, target), launch.kernel)
    parts = [first := Running(ready, launch, memories)]
    done = min(first.groups, 1)
    first.run(0, done)
    left, cores = first.groups - done, len(getattr(os, "sched_getaffinity", lambda _: [0])(0))
    threads = min(cores, left, first.machine.steps * left // _WORTH_A_THREAD)
    if ready.keeps_its_order or threads < 2:
        first.run(done, first.groups)
    else:
        parts += [Running(ready, launch, memories) for _ in range(threads - 1)]
        cuts = [done + left * part // threads for part in range(threads + 1)]
        with ThreadPoolExecutor(threads) as pool:
            list(pool.map(Running.run, parts, cuts, cuts[1:]))
    regions = {layout.FIRST_BUFFER + number: number for number in range(len(memories))}
    regions |= {} if launch.variables is None else {layout.VARIABLES: launch.variables}
    written = (n for at, n in regions.items() for p in parts if p.machine.regions[at].is_written)
    return Effects(frozenset(written), "".join(first.printed))
