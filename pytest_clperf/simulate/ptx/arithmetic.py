"""PTX's arithmetic, comparisons and conversions, with its roundings."""

from __future__ import annotations

import functools
import math
import operator
from collections.abc import Callable, Sequence
from typing import NamedTuple

from pytest_clperf.simulate.ptx.lanes import Lanes, Writer

COMPARISONS = "eq ne lt le gt ge lo ls hi hs equ neu ltu leu gtu geu num nan"
_ROUNDINGS = {"rni": "roundeven", "rzi": "trunc", "rmi": "floor", "rpi": "ceil"}
_JOINS = {"and": operator.and_, "or": operator.or_, "xor": operator.xor}
CLASSES = "finite infinite number notanumber normal subnormal"


class How(NamedTuple):
    """An instruction's modifiers, and what it is written with."""

    words: Sequence[str]
    writer: Writer
    result: str
    """The kind of its first result."""

    def one_of(self, words: str) -> str:
        return next((word for word in words.split() if word in self.words), "")


def widened(a: Lanes) -> Lanes:
    return a.to(f"{a.kind[0]}{2 * a.bits}")


def product_of(how: How, a: Lanes, b: Lanes) -> Lanes:
    if "hi" in how.words:
        return (widened(a) * widened(b) >> a.bits).to(a.kind)
    return a * b


def product_of_24(how: How, a: Lanes, b: Lanes) -> Lanes:
    whole = widened(a << 8 >> 8) * widened(b << 8 >> 8)
    return (whole >> 16 * ("hi" in how.words)).to(a.kind)


def _rounded(how: How, nearest: Lanes, error: Callable[[], Lanes], *operands: Lanes) -> Lanes:
    """`error` has the sign of the exact result less the nearest one, unless that overflowed."""
    if mode := how.one_of("rz rm rp"):
        finite = (abs(operand) < math.inf for operand in operands)
        overflows = functools.reduce(operator.and_, finite, abs(nearest).test("eq", math.inf))
        lost, bits = error(), nearest.view(f"s{nearest.bits}")
        is_negative = bits < 0
        is_low, is_high = (
            is_negative.where(overflows, lost > 0),
            (~is_negative).where(overflows, lost < 0),
        )
        moves = {"rp": is_low, "rm": is_high, "rz": is_low.where(is_negative, is_high)}[mode]
        step = bits.like(-1).where(is_negative ^ is_high, 1)
        nearest = (bits + step).where(moves, bits).view(nearest.kind)
    return nearest.where(nearest > 0, 0).min(1) if "sat" in how.words else nearest


def _to_float(a: Lanes, kind: str) -> Lanes:
    """Few processors make a half of a double. A float on the way, rounded to odd, loses nothing."""
    if (a.kind, kind) == ("f64", "f16"):
        single = a.to("f32")
        bits, back = single.view("u32"), single.to("f64")
        odd = (bits - (abs(back) > abs(a)).to("u32")) | back.test("ne", a).to("u32")
        a = odd.view("f32")
    return a.to(kind)


def _fma(a: Lanes, b: Lanes, c: Lanes) -> Lanes:
    if a.bits == 16:
        return _to_float(a.to("f64") * b.to("f64") + c.to("f64"), "f16")
    return a.call("fma", b, c)


def _fused(how: How, a: Lanes, b: Lanes, c: Lanes, nearest: Lanes) -> Lanes:
    def error() -> Lanes:
        x, y, z, near = (value.to("f64") for value in (a, b, c, nearest))
        product = x * y
        total = product + z
        part = total - product
        lost = (product - (total - part)) + (z - part)
        return (total - near) + lost + _fma(x, y, -product)

    return _rounded(how, nearest, error, a, b, c)


def _sum(how: How, a: Lanes, b: Lanes, c: Lanes) -> Lanes:
    """A sum that cancels is -0 when it is rounded down."""
    return _fused(how, a, b, c, -_fma(-a, b, -c) if "rm" in how.words else _fma(a, b, c))


def add(how: How, a: Lanes, b: Lanes) -> Lanes:
    if a.is_float:
        return _fused(how, a, a.like(1), b, -(-a - b) if "rm" in how.words else a + b)
    return a.call("sadd.sat", b) if "sat" in how.words else a + b


def subtract(how: How, a: Lanes, b: Lanes) -> Lanes:
    return a.call("ssub.sat", b) if "sat" in how.words and not a.is_float else add(how, a, -b)


def multiply(how: How, a: Lanes, b: Lanes) -> Lanes:
    return _fused(how, a, b, a.like(0), a * b) if a.is_float else product_of(how, a, b)


def multiply_add(how: How, a: Lanes, b: Lanes, c: Lanes) -> Lanes:
    if a.is_float:
        return _sum(how, a, b, c)
    return add(how, product_of(how, a, b), c)


def divide(how: How, a: Lanes, b: Lanes) -> Lanes:
    if a.is_float:
        return _rounded(how, nearest := a / b, lambda: _fma(-nearest, b, a) / b, a, b.like(1) / b)
    is_zero, is_minus_one = b.test("eq", 0), b.test("eq", -1 if a.is_signed else 0)
    if a.bits < 64:  # doubles hold these exactly, and have a vector instruction
        quotient = (a.to("f64") / b.to("f64")).to(a.kind)
    else:
        quotient = a / b.where(~(is_zero | is_minus_one), 1)
    return (-a).where(is_minus_one, quotient).where(~is_zero, -1)


def root(how: How, a: Lanes) -> Lanes:
    return _rounded(how, nearest := a.call("sqrt"), lambda: _fma(-nearest, nearest, a), a)


def with_carry(how: How, a: Lanes, b: Lanes, carry: Lanes) -> tuple[Lanes, Lanes]:
    kind, uses_carry = f"u{a.bits}", how.words[0].endswith("c")
    a, b, carried = (
        widened(a.to(kind)),
        widened(b.to(kind)),
        carry.to(f"u{2 * a.bits}") * uses_carry,
    )
    total = a - b - carried if how.words[0].startswith("sub") else a + b + carried
    overflows = (total >> a.bits // 2).test("ne", 0)
    return total.to(kind), overflows if "cc" in how.words else carry


def convert(how: How, a: Lanes) -> Lanes:
    if rounding := how.one_of(" ".join(_ROUNDINGS)):
        a = a.call(_ROUNDINGS[rounding])
    if how.result[0] == "f":
        nearest = _to_float(a, how.result)

        def error() -> Lanes:
            if a.is_float:
                return a - nearest.to(a.kind)
            is_past = nearest.to("f64").test("ge", 2 ** (a.bits - a.is_signed))
            return (a - nearest.to(a.kind)).view(f"s{a.bits}").where(~is_past, -1)

        return _rounded(how, nearest, error, *[a] * a.is_float)
    if "sat" in how.words and not a.is_float:
        most, wide = 2 ** (int(how.result[1:]) - (how.result[0] == "s")), widened(a)
        most = min(most, 2 ** (wide.bits - 1))
        a = wide.to(f"s{wide.bits}").max(-most * (how.result[0] == "s")).min(most - 1)
    if a.is_float and (a.bits == 64 or how.result[1:] == "64"):  # a NaN sets the top bit alone
        return a.to(how.result).where(a.test("num", a), 2 ** (int(how.result[1:]) - 1))
    return a.to(how.result)


def dot(how: How, a: Lanes, b: Lanes, c: Lanes) -> Lanes:
    """Of four bytes with four, or of two halves of a word with two bytes."""

    def part(word: Lanes, bits: int, place: int) -> Lanes:
        return (word >> bits * place).to(f"{word.kind[0]}{bits}").to("s32")

    count, first = int(how.words[0][2]), 2 * ("hi" in how.words)
    products = (part(a, 32 // count, at) * part(b, 8, first + at) for at in range(count))
    return functools.reduce(operator.add, products, c)


def is_of_class(how: How, a: Lanes) -> Lanes:
    size, least = abs(a), 2.0 ** (-126 if a.bits == 32 else -1022)
    is_finite, is_subnormal = size < math.inf, (size < least) & (size > 0)
    classes = is_finite, size.test("eq", math.inf), a.test("num", a), a.test("nan", a)
    return (*classes, is_finite & ~is_subnormal, is_subnormal)[
        CLASSES.split().index(how.one_of(CLASSES))
    ]


def compare(how: How, a: Lanes, b: Lanes, *other: Lanes) -> tuple[Lanes, ...]:
    found = a.test(how.one_of(COMPARISONS), b)
    if found.count > how.writer.warp:  # a pair of halves
        return tuple(found.pick(range(half, found.count, 2)) for half in (0, 1))
    if other:
        return tuple(_JOINS[how.one_of("and or xor")](v, other[0]) for v in (found, ~found))
    return found, ~found
