"""Run work-groups, a warp at a time. native.py compiles this."""

from __future__ import annotations

from ctypes import addressof, c_int64, c_uint32

from pytest_clperf.simulate.machine.native import at_once
from pytest_clperf.simulate.machine.state import (
    ACCESS,
    BARRIER,
    COMPUTE,
    ENDLESS,
    FINISHED,
    LOAD,
    MOST_LANES,
    OUT_OF_BOUNDS,
    RETURN,
    RUNNING,
    WAITING,
    WARP,
    Machine,
    Numbers,
    Step,
    Warp,
)
from pytest_clperf.simulate.machine.traffic import count_request, lowest_lane
from pytest_clperf.simulate.ptx.layout import OFFSET_BITS

END = 2**32 - 1
"""The place after a kernel's last step."""
_TURN = 1 << 16
"""The steps after which a warp lets the others run, in case that it waits for one of them."""
_Words = c_uint32 * MOST_LANES
_Mask = c_int64 * 1


def run_groups(machine: Machine, first: int, last: int) -> int:
    """Gives 0, or the fault that stopped it."""
    for group in range(first, last):
        start_group(machine, group)
        state = run_group(machine)
        if state != FINISHED:
            return state
    return 0


def start_group(machine: Machine, group: int) -> None:
    machine.group = group + 1
    row = group // machine.across
    for number in range(machine.warp_count):
        warp = machine.warps[number]
        warp.mask, warp.at, warp.state = warp.present, machine.entry, RUNNING
        warp.time, warp.clock = 0, 0
        x = _Words.from_address(warp.registers + machine.group_id)
        y = _Words.from_address(warp.registers + machine.group_id + 4 * WARP)
        z = _Words.from_address(warp.registers + machine.group_id + 8 * WARP)
        across, down, deep = group % machine.across, row % machine.down, row // machine.down
        for lane in at_once(WARP):
            x[lane], y[lane], z[lane] = across, down, deep


def run_group(machine: Machine) -> int:
    deadline = machine.steps + machine.most_steps
    while machine.steps < deadline:
        least, time, clock = FINISHED, 0, 0
        for number in range(machine.warp_count):
            warp = machine.warps[number]
            if warp.state == RUNNING:
                began = warp.time
                warp.state = run_warp(machine, warp)
                machine.own_time += warp.time - began
            if warp.state == OUT_OF_BOUNDS:
                return OUT_OF_BOUNDS
            least, time, clock = (
                min(least, warp.state),
                max(time, warp.time),
                max(clock, warp.clock),
            )
        if least == FINISHED:
            machine.time += time
            machine.longest = max(machine.longest, time)
            return FINISHED
        for number in range(machine.warp_count):
            warp = machine.warps[number]
            if least == WAITING and warp.state == WAITING:
                warp.state, warp.time, warp.clock = RUNNING, time, clock
    return ENDLESS


def run_warp(machine: Machine, warp: Warp) -> int:
    """Until a barrier, its end, a fault, or the end of its turn. Gives its new state."""
    code, registers, mask, at = machine.code, warp.registers, warp.mask, warp.at
    start, steps = at, 0
    while True:
        step = code[at]
        lanes = mask & (_Mask.from_address(registers + step.guard)[0] ^ step.flip)
        if step.kind <= ACCESS:
            if lanes:
                if step.kind != COMPUTE and not locate(machine, warp, step, lanes):
                    machine.fault_step = at
                    return OUT_OF_BOUNDS
                step.handler(registers, addressof(step), lanes)
            at += 1
            continue
        steps += at + 1 - start
        count_block(machine, warp, step, mask, lanes)
        ended, to = at, step.taken if lanes else step.next
        if step.kind == RETURN:
            to = _Words.from_address(registers + step.address)[lowest_lane(mask)]
        if lanes and lanes != mask:
            to = min(step.taken, step.next)
            mask = part(warp, step, mask, lanes)
        if warp.depth and warp.places[warp.depth - 1] <= to:
            wait(warp, to, mask)
            warp.depth -= 1
            to, mask = warp.places[warp.depth], warp.masks[warp.depth]
        at, start = to, to
        is_waiting = step.kind == BARRIER and lanes
        if at == END or is_waiting or (steps > _TURN and at <= ended):
            warp.at, warp.mask = at, mask
            machine.steps += steps
            machine.fault_step = ended if at <= ended else machine.fault_step
            return FINISHED if at == END else WAITING if is_waiting else RUNNING


def count_block(machine: Machine, warp: Warp, step: Step, mask: int, taken: int) -> None:
    visits = machine.visits[step.number]
    visits.runs += 1
    visits.lanes += mask.bit_count()
    visits.present += warp.present.bit_count()
    visits.parted += min(taken.bit_count(), (mask & ~taken).bit_count())
    warp.time += step.cycles
    if machine.clock:
        for lane in range(WARP):
            Numbers.from_address(warp.registers + machine.clock)[lane] = warp.time


def part(warp: Warp, step: Step, mask: int, taken: int) -> int:
    """The lanes that go to the later place wait there. Gives the others."""
    later = taken if step.taken > step.next else mask & ~taken
    wait(warp, max(step.taken, step.next), later)
    return mask & ~later


def wait(warp: Warp, at: int, lanes: int) -> None:
    for level in range(warp.depth):
        if warp.places[level] == at:
            warp.masks[level] |= lanes
            return
    level = warp.depth
    warp.depth += 1
    while level and warp.places[level - 1] < at:
        warp.places[level], warp.masks[level] = warp.places[level - 1], warp.masks[level - 1]
        level -= 1
    warp.places[level], warp.masks[level] = at, lanes


def locate(machine: Machine, warp: Warp, step: Step, lanes: int) -> int:
    """Give each lane its real address, or a harmless one. False if one is out of bounds."""
    given = Numbers.from_address(warp.registers + step.address)
    pointers = Numbers.from_address(warp.registers + machine.pointers)
    offsets, nowhere, left = machine.offsets, addressof(machine.nowhere), lanes
    while left:
        address = given[lowest_lane(left)] + step.offset
        number = address >> OFFSET_BITS
        region = machine.regions[number if number > 0 and number < machine.region_count else 0]
        shift, most = step.offset - (number << OFFSET_BITS), region.size - step.size
        inside = 0
        for lane in at_once(WARP):
            offset = given[lane] + shift
            inside |= ((offset | most - offset) >= 0) << lane
        inside &= left
        if not inside:
            machine.fault_address = address
            return False
        stride, done = region.stride, lanes & ~left
        start = region.start + warp.first_item * stride
        for lane in at_once(WARP):
            offset, is_outside, earlier = given[lane] + shift, ~inside >> lane & 1, pointers[lane]
            offsets[lane] = offset | -is_outside
            other = earlier if done >> lane & 1 else nowhere
            pointers[lane] = other if is_outside else start + offset + lane * (stride & 0xFFFFFFFF)
        region.is_written |= step.use != LOAD
        if machine.is_counting:
            count_request(machine, warp, step, number, inside)
        left &= ~inside
    return True
