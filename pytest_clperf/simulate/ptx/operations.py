"""What each of PTX's instructions computes.

A row is the types of the results and of the operands, and a function of the operands. `T` is the
instruction's last type, `D` its first, `W` twice as wide as `T`, `U` 32 bits, `P` a predicate, `A`
an address and `C` the carry flag, which no operand names. A `*` repeats a type for a vector.
"""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable, Sequence
from typing import NamedTuple

from pytest_clperf.simulate.errors import NotSimulatedError
from pytest_clperf.simulate.ptx.lanes import Lanes, Writer
from pytest_clperf.simulate.ptx.parser import bits_of

_COMPARISONS = "eq ne lt le gt ge lo ls hi hs equ neu ltu leu gtu geu num nan"
_ROUNDINGS = {"rni": "roundeven", "rzi": "trunc", "rmi": "floor", "rpi": "ceil"}
_JOINS = {"and": operator.and_, "or": operator.or_, "xor": operator.xor}
_HARMLESS = (
    "rn ftz approx full sync aligned uni to global shared local const param entry func nc volatile "
    "weak relaxed acquire release acq_rel sc cta gl gpu sys ca cg cs lu cv wb wt v2 v4 v8 noftz L1 L2"
)
"""Modifiers that change a price, or nothing, but no result. A flushed denormal is kept."""


class How(NamedTuple):
    """An instruction's modifiers, and what it is written with."""

    words: Sequence[str]
    writer: Writer
    result: str
    """The kind of its first result."""

    def one_of(self, words: str) -> str:
        return next((word for word in words.split() if word in self.words), "")


class Operation(NamedTuple):
    results: str
    operands: str
    compute: Callable[..., Lanes | Sequence[Lanes] | None]
    modifiers: str = ""
    """Those that `compute` looks at."""


def _wide(a: Lanes) -> Lanes:
    return a.to(f"{a.kind[0]}{2 * a.bits}")


def _product(how: How, a: Lanes, b: Lanes) -> Lanes:
    if "hi" in how.words:
        return (_wide(a) * _wide(b) >> a.bits).to(a.kind)
    return a * b


def _product24(how: How, a: Lanes, b: Lanes) -> Lanes:
    whole = _wide(a << 8 >> 8) * _wide(b << 8 >> 8)
    return (whole >> 16 * ("hi" in how.words)).to(a.kind)


def _rounded(how: How, nearest: Lanes, error: Callable[[], Lanes]) -> Lanes:
    """`error` has the sign of the exact result less the nearest one."""
    if mode := how.one_of("rz rm rp"):
        lost, bits = error(), nearest.view(f"s{nearest.bits}")
        is_low, is_high, is_negative = lost > 0, lost < 0, bits < 0
        moves = {"rp": is_low, "rm": is_high, "rz": is_low.where(is_negative, is_high)}[mode]
        step = bits.like(-1).where(is_negative ^ is_high, 1)
        nearest = (bits + step).where(moves, bits).view(nearest.kind)
    return nearest.max(0).min(1) if "sat" in how.words else nearest


def _fused(how: How, a: Lanes, b: Lanes, c: Lanes, nearest: Lanes) -> Lanes:
    def error() -> Lanes:
        product = a * b
        total = product + c
        part = total - product
        lost = (product - (total - part)) + (c - part)
        return (total - nearest) + lost + a.call("fma", b, -product)

    return _rounded(how, nearest, error)


def _add(how: How, a: Lanes, b: Lanes) -> Lanes:
    if a.is_float:
        return _fused(how, a, a.like(1), b, a + b)
    return a.call("sadd.sat", b) if "sat" in how.words else a + b


def _subtract(how: How, a: Lanes, b: Lanes) -> Lanes:
    return a.call("ssub.sat", b) if "sat" in how.words and not a.is_float else _add(how, a, -b)


def _multiply(how: How, a: Lanes, b: Lanes) -> Lanes:
    return _fused(how, a, b, a.like(0), a * b) if a.is_float else _product(how, a, b)


def _multiply_add(how: How, a: Lanes, b: Lanes, c: Lanes) -> Lanes:
    if a.is_float:
        return _fused(how, a, b, c, a.call("fma", b, c))
    return _add(how, _product(how, a, b), c)


def _divide(how: How, a: Lanes, b: Lanes) -> Lanes:
    if a.is_float:
        return _rounded(how, nearest := a / b, lambda: (-nearest).call("fma", b, a) / b)
    if a.bits < 64:  # doubles hold these exactly, and have a vector instruction
        return (a.to("f64") / b.to("f64")).to(a.kind).where(b.test("ne", 0), -1)
    is_zero, is_minus_one = b.test("eq", 0), b.test("eq", -1 if a.is_signed else 0)
    quotient = (-a).where(is_minus_one, a / b.where(~(is_zero | is_minus_one), 1))
    return quotient.where(~is_zero, -1)


def _root(how: How, a: Lanes) -> Lanes:
    return _rounded(how, nearest := a.call("sqrt"), lambda: (-nearest).call("fma", nearest, a))


def _with_carry(how: How, a: Lanes, b: Lanes, carry: Lanes) -> tuple[Lanes, Lanes]:
    kind, uses_carry = f"u{a.bits}", how.words[0].endswith("c")
    a, b, carried = _wide(a.to(kind)), _wide(b.to(kind)), carry.to(f"u{2 * a.bits}") * uses_carry
    total = a - b - carried if how.words[0].startswith("sub") else a + b + carried
    overflows = (total >> a.bits // 2).test("ne", 0)
    return total.to(kind), overflows if "cc" in how.words else carry


def _shift(how: How, a: Lanes, by: Lanes) -> Lanes:
    places = by.min(a.bits - 1).to(a.kind)
    shifted = a << places if how.words[0] == "shl" else a >> places
    return shifted if a.is_signed else shifted.where(by < a.bits, 0)


def _funnel(how: How, low: Lanes, high: Lanes, by: Lanes) -> Lanes:
    both = _wide(high) << 32 | _wide(low)
    places = _wide(by & 31 if "wrap" in how.words else by.min(32))
    return (both << places >> 32 if "l" in how.words else both >> places).to("u32")


def _field(a: Lanes, start: Lanes, length: Lanes) -> tuple[Lanes, Lanes, Lanes]:
    """In twice the width: `a`, the field's start, and ones for its length."""
    wide = _wide(a)
    start, length = ((part & 255).min(a.bits).to(wide.kind) for part in (start, length))
    return wide, start, (wide.like(1) << length) - 1


def _extract(how: How, a: Lanes, start: Lanes, length: Lanes) -> Lanes:
    wide, start, ones = _field(a, start, length)
    field, sign = wide >> start & ones, (ones + 1 >> 1) * a.is_signed
    return ((field ^ sign) - sign).to(a.kind)


def _insert(how: How, a: Lanes, b: Lanes, start: Lanes, length: Lanes) -> Lanes:
    wide, start, ones = _field(a, start, length)
    return (_wide(b) & ~(ones << start) | (wide & ones) << start).to(a.kind)


def _highest_bit(how: How, a: Lanes) -> Lanes:
    bits = a ^ a >> a.bits - 1 if a.is_signed else a
    zeros = bits.call("ctlz", flag=True).to("u32")
    found = zeros if "shiftamt" in how.words else zeros.like(a.bits - 1) - zeros
    return found.where(bits.test("ne", 0), -1)


def _permute(how: How, low: Lanes, high: Lanes, choices: Lanes) -> Lanes:
    both, result = _wide(high) << 32 | _wide(low), low.like(0)
    for place in range(4):
        choice = choices >> 4 * place
        byte = (both >> _wide(choice & 7) * 8).to("s32") << 24
        result |= (byte >> 31).where((choice & 8) > 0, byte >> 24).to("u32") << 24 >> 24 - 8 * place
    return result


def _look_up(how: How, a: Lanes, b: Lanes, c: Lanes, table: Lanes) -> Lanes:
    rows = (
        -(table >> row & 1) & (a if row & 4 else ~a) & (b if row & 2 else ~b) & (c if row & 1 else ~c)
        for row in range(8)
    )
    return functools.reduce(operator.or_, rows)


def _compare(how: How, a: Lanes, b: Lanes, *other: Lanes) -> tuple[Lanes, ...]:
    found = a.test(how.one_of(_COMPARISONS), b)
    if found.count > how.writer.warp:  # a pair of halves
        return tuple(found.pick(range(half, found.count, 2)) for half in (0, 1))
    if other:
        return tuple(_JOINS[how.one_of("and or xor")](v, other[0]) for v in (found, ~found))
    return found, ~found


def _convert(how: How, a: Lanes) -> Lanes:
    if rounding := how.one_of(" ".join(_ROUNDINGS)):
        a = a.call(_ROUNDINGS[rounding])
    if how.result[0] == "f":
        nearest = a.to(how.result)

        def error() -> Lanes:
            if a.is_float:
                return a - nearest.to(a.kind)
            return (a.to("s128") - nearest.to("s128")).to("f32")

        return _rounded(how, nearest, error)
    if "sat" in how.words and not a.is_float:
        most, wide = 2 ** (int(how.result[1:]) - (how.result[0] == "s")), _wide(a)
        most = min(most, 2 ** (wide.bits - 1))
        a = wide.to(f"s{wide.bits}").max(-most * (how.result[0] == "s")).min(most - 1)
    return a.to(how.result)


def _pack(how: How, *parts: Lanes) -> Lanes:
    wide = (part.to(how.result) << place * part.bits for place, part in enumerate(parts))
    return functools.reduce(operator.or_, wide)


def _shuffle(how: How, a: Lanes, b: Lanes, c: Lanes, *members: Lanes) -> tuple[Lanes, Lanes]:
    lane, last = how.writer.lane, how.writer.warp - 1
    b, segment = b & last, c >> 8 & last
    first = lane & segment
    limit, mode = first | c & last & ~segment, how.one_of("up down bfly idx")
    source = {"up": lane - b, "down": lane + b, "bfly": lane ^ b, "idx": first | b & ~segment}[mode]
    is_valid = source.view("s32").test("ge" if mode == "up" else "le", limit)
    return a.of_lanes(source.where(is_valid, lane)), is_valid


def _vote(how: How, votes: Lanes, *members: Lanes) -> Lanes:
    def ballot(predicate: Lanes) -> Lanes:
        found = (predicate & how.writer.active).ballot()
        return found & members[0] if members and found.bits == 32 else found

    is_any, is_all = ballot(votes) > 0, ballot(~votes).test("eq", 0)
    found = {"any": is_any, "all": is_all, "uni": is_all | ~is_any, "ballot": ballot(votes)}
    return found[how.one_of("any all ballot uni")].to(how.result)


def _reduce(how: How, a: Lanes, members: Lanes) -> Lanes:
    name = how.one_of("add min max and or xor")
    least = -(2**31) * a.is_signed
    neutral = {"min": least + 2**32 - 1, "max": least, "and": -1}.get(name, 0)
    counted = a.where(how.writer.active, neutral)
    return counted.reduced(a.kind[0] + name if name in ("min", "max") else name)


def _atomic(how: How, address: Lanes, *values: Lanes) -> Lanes:
    name, kind = how.one_of("add and or xor min max inc dec exch cas"), values[0].kind[0]
    named = {"inc": "uinc_wrap", "dec": "udec_wrap", "exch": "xchg", "cas": "cmpxchg"}
    prefix = "f" if kind == "f" else "u" if kind == "u" and name in ("min", "max") else ""
    return address.update(named.get(name, prefix + name), *values)


def _load(how: How, address: Lanes) -> list[Lanes]:
    count, size = int(how.one_of("v2 v4 v8")[1:] or 1), int(how.result[1:]) // 8
    return [(address + place * size).load(how.result) for place in range(count)]


def _store(how: How, address: Lanes, *values: Lanes) -> None:
    for place, value in enumerate(values):
        (address + place * value.bits // 8).store(value)


def _plain(function: Callable[..., Lanes]) -> Callable[..., Lanes]:
    return lambda how, *operands: function(*operands)


def _intrinsic(name: str) -> Callable[..., Lanes]:
    return lambda how, a, *others: a.call(name, *others)


_DIRECTED = "rz rm rp sat lo hi"
_ATOMICS = "add and or xor min max inc dec exch cas"
_NOTHING = Operation("", "", lambda how: None, "warp")
# fmt: off
OPERATIONS = {name: Operation(*row) for names, row in {
    "mov cvta": ("T", "T", lambda how, a: a),
    "pack": ("T", "*", _pack),
    "unpack": ("*", "T", lambda how, a: [
        (a >> start).to(how.result) for start in range(0, a.bits, int(how.result[1:]))]),
    "add": ("T", "TT", _add, _DIRECTED),
    "sub": ("T", "TT", _subtract, _DIRECTED),
    "mul": ("T", "TT", _multiply, _DIRECTED),
    "mad fma": ("T", "TTT", _multiply_add, _DIRECTED),
    "mul.wide": ("W", "TT", lambda how, a, b: _wide(a) * _wide(b)),
    "mad.wide": ("W", "TTW", lambda how, a, b, c: _wide(a) * _wide(b) + c),
    "mul24": ("T", "TT", _product24, "lo hi"),
    "mad24": ("T", "TTT", lambda how, a, b, c: _product24(how, a, b) + c, "lo hi"),
    "add.cc sub.cc addc subc": ("TC", "TTC", _with_carry, "cc"),
    "mad.cc madc": ("TC", "TTTC", lambda how, a, b, c, carry: _with_carry(
        how, _product(how, a, b), c, carry), "lo hi cc"),
    "div": ("T", "TT", _divide, _DIRECTED),
    "rem": ("T", "TT", lambda how, a, b: a - _divide(how, a, b) * b),
    "sad": ("T", "TTT", lambda how, a, b, c: a.max(b) - a.min(b) + c),
    "rcp": ("T", "T", lambda how, a: _divide(how, a.like(1), a), _DIRECTED),
    "sqrt": ("T", "T", _root, _DIRECTED),
    "rsqrt": ("T", "T", lambda how, a: a.like(1) / a.call("sqrt")),
    "sin": ("T", "T", _intrinsic("sin")),
    "cos": ("T", "T", _intrinsic("cos")),
    "tanh": ("T", "T", _intrinsic("tanh")),
    "ex2": ("T", "T", _intrinsic("exp2")),
    "lg2": ("T", "T", _intrinsic("log2")),
    "abs": ("T", "T", _plain(abs)),
    "neg": ("T", "T", _plain(operator.neg)),
    "min": ("T", "TT", _plain(Lanes.min)),
    "max": ("T", "TT", _plain(Lanes.max)),
    "min.relu": ("T", "TT", lambda how, a, b: a.min(b).max(0)),
    "max.relu": ("T", "TT", lambda how, a, b: a.max(b).max(0)),
    "min.NaN": ("T", "TT", _intrinsic("minimum")),
    "max.NaN": ("T", "TT", _intrinsic("maximum")),
    "copysign": ("T", "TT", lambda how, a, b: b.call("copysign", a)),
    "and": ("T", "TT", _plain(operator.and_)),
    "or": ("T", "TT", _plain(operator.or_)),
    "xor": ("T", "TT", _plain(operator.xor)),
    "not": ("T", "T", _plain(operator.invert)),
    "cnot": ("T", "T", lambda how, a: a.test("eq", 0).to(a.kind)),
    "lop3": ("T", "TTTT", _look_up),
    "shl shr": ("T", "TU", _shift),
    "shf": ("T", "TTU", _funnel, "l r wrap clamp"),
    "popc": ("U", "T", lambda how, a: a.call("ctpop").to("u32")),
    "clz": ("U", "T", lambda how, a: a.call("ctlz", flag=True).to("u32")),
    "bfind": ("U", "T", _highest_bit, "shiftamt"),
    "brev": ("T", "T", _intrinsic("bitreverse")),
    "bfe": ("T", "TUU", _extract),
    "bfi": ("T", "TTUU", _insert),
    "prmt": ("T", "TTT", _permute),
    "setp": ("PP", "TTP", _compare, f"{_COMPARISONS} and or xor"),
    "set": ("D", "TTP", lambda how, *operands: how.writer.all(
        how.result, 1 if how.result[0] == "f" else -1).where(_compare(how, *operands)[0], 0),
        f"{_COMPARISONS} and or xor"),
    "selp": ("T", "TTP", lambda how, a, b, choice: a.where(choice, b)),
    "slct": ("D", "DDT", lambda how, a, b, c: a.where(c.test("ge", 0), b)),
    "cvt": ("D", "T", _convert, f"{_DIRECTED} rni rzi rmi rpi"),
    "shfl": ("TP", "TUUU", _shuffle, "up down bfly idx"),
    "vote": ("T", "PU", _vote, "any all ballot"),
    "redux": ("T", "TU", _reduce, "add min max and or xor"),
    "activemask": ("T", "", lambda how: how.writer.active.ballot().to(how.result)),
    "ld ldu": ("T*", "A", _load),
    "st": ("", "AT*", _store),
    "atom": ("T", "ATT", _atomic, _ATOMICS),
    "red": ("", "AT", _atomic, _ATOMICS),
    "membar fence prefetch prefetchu nanosleep bar.warp": _NOTHING,
}.items() for name in names.split()}
# fmt: on


def find(opcode: Sequence[str]) -> Operation:
    """Raises `NotSimulatedError` for an instruction, or a modifier, that is not known."""
    name, *words = opcode
    key = next((key for word in words if (key := f"{name}.{word}") in OPERATIONS), name)
    if operation := OPERATIONS.get(key):
        known = {*_HARMLESS.split(), *operation.modifiers.split(), *key.split(".")}
        if all(word.partition("::")[0] in known or bits_of(word) for word in words):
            return operation
    raise NotSimulatedError(f"the simulator does not know the instruction {'.'.join(opcode)}")
