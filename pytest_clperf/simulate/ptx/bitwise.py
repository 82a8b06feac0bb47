"""PTX's shifts, bit fields and permutations."""

from __future__ import annotations

import functools
import operator

from pytest_clperf.simulate.ptx.arithmetic import How, widened
from pytest_clperf.simulate.ptx.lanes import Lanes

PERMUTATIONS = {
    "f4e": 0x6543_5432_4321_3210,
    "b4e": 0x0123_7012_6701_5670,
    "rc8": 0x3333_2222_1111_0000,
    "ecl": 0x3333_3222_3211_3210,
    "ecr": 0x3210_2210_1110_0000,
    "rc16": 0x3232_1010_3232_1010,
}
"""The bytes that each mode of `prmt` picks, for each of its four choices."""


def shift(how: How, a: Lanes, by: Lanes) -> Lanes:
    places = by.min(a.bits - 1).to(a.kind)
    shifted = a << places if how.words[0] == "shl" else a >> places
    return shifted if a.is_signed else shifted.where(by < a.bits, 0)


def funnel(how: How, low: Lanes, high: Lanes, by: Lanes) -> Lanes:
    both = widened(high) << 32 | widened(low)
    places = widened(by & 31 if "wrap" in how.words else by.min(32))
    return (both << places >> 32 if "l" in how.words else both >> places).to("u32")


def _field(a: Lanes, start: Lanes, length: Lanes) -> tuple[Lanes, Lanes, Lanes]:
    """In twice the width: `a`, the field's start, and ones for its length."""
    wide = widened(a)
    start, length = ((part & 255).min(a.bits).to(wide.kind) for part in (start, length))
    return wide, start, (wide.like(1) << length) - 1


def extract(how: How, a: Lanes, start: Lanes, length: Lanes) -> Lanes:
    wide, start, ones = _field(a, start, length)
    field, sign = wide >> start & ones, (ones + 1 >> 1) * a.is_signed
    return ((field ^ sign) - sign).to(a.kind)


def insert(how: How, a: Lanes, b: Lanes, start: Lanes, length: Lanes) -> Lanes:
    wide, start, ones = _field(a, start, length)
    return (widened(b) & ~(ones << start) | (wide & ones) << start).to(a.kind)


def highest_bit(how: How, a: Lanes) -> Lanes:
    bits = a ^ a >> a.bits - 1 if a.is_signed else a
    zeros = bits.call("ctlz", flag=True).to("u32")
    found = zeros if "shiftamt" in how.words else zeros.like(a.bits - 1) - zeros
    return found.where(bits.test("ne", 0), -1)


def permute(how: How, low: Lanes, high: Lanes, choices: Lanes) -> Lanes:
    both, result = widened(high) << 32 | widened(low), low.like(0)
    for place in range(4):
        choice = choices >> 4 * place
        byte = (both >> widened(choice & 7) * 8).to("s32") << 24
        result |= (byte >> 31).where((choice & 8) > 0, byte >> 24).to("u32") << 24 >> 24 - 8 * place
    return result


def permute_by_mode(how: How, low: Lanes, high: Lanes, choice: Lanes) -> Lanes:
    patterns = choice.writer.all("u64", PERMUTATIONS[how.one_of(" ".join(PERMUTATIONS))])
    return permute(how, low, high, (patterns >> widened(choice & 3) * 16).to("u32"))


def mask(how: How, start: Lanes, length: Lanes) -> Lanes:
    start, length = (widened(n & 31 if "wrap" in how.words else n.min(32)) for n in (start, length))
    return ((start.like(1) << length) - 1 << start).to("u32")


def look_up(how: How, a: Lanes, b: Lanes, c: Lanes, table: Lanes) -> Lanes:
    rows = (
        -(table >> row & 1)
        & (a if row & 4 else ~a)
        & (b if row & 2 else ~b)
        & (c if row & 1 else ~c)
        for row in range(8)
    )
    return functools.reduce(operator.or_, rows)


def pack(how: How, *parts: Lanes) -> Lanes:
    wide = (part.to(how.result) << place * part.bits for place, part in enumerate(parts))
    return functools.reduce(operator.or_, wide)
