"""What each of PTX's instructions computes.

A row is the types of the results and of the operands, and a function of the operands. `T` is the
instruction's last type, `D` its first, `W` twice as wide as `T`, `U` 32 bits, `P` a predicate, `A`
an address and `C` the carry flag, which no operand names. A `*` repeats a type for a vector.
"""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from pytest_clperf.simulate.errors import NotSimulatedError
from pytest_clperf.simulate.ptx import arithmetic, bitwise, layout
from pytest_clperf.simulate.ptx.arithmetic import CLASSES, COMPARISONS, How, widened
from pytest_clperf.simulate.ptx.bitwise import PERMUTATIONS
from pytest_clperf.simulate.ptx.lanes import Lanes
from pytest_clperf.simulate.ptx.parser import bits_of

_HARMLESS = (
    "rn ftz approx full sync aligned uni to global shared local const param entry func nc volatile "
    "weak relaxed acquire release acq_rel sc cta gl gpu sys ca cg cs lu cv wb wt v2 v4 v8 noftz "
    "L1 L2"
)
"""Modifiers that change a price, or nothing, but no result. A flushed denormal is kept."""


class Operation(NamedTuple):
    results: str
    operands: str
    compute: Callable[..., Lanes | Sequence[Lanes] | None]
    modifiers: str = ""
    """Those that `compute` looks at."""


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


def _match(how: How, a: Lanes, members: Lanes) -> Lanes:
    same = (a.test("eq", a.pick([lane] * a.count)).to("u32") << lane for lane in range(32))
    return functools.reduce(operator.or_, same) & members & how.writer.active.ballot().to("u32")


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


def _is_in_space(how: How, address: Lanes) -> Lanes:
    region = address >> layout.OFFSET_BITS
    is_local, is_private = region.test("eq", layout.LOCAL), region.test("eq", layout.PRIVATE)
    spaces = {"shared": is_local, "local": is_private, "const": region.test("eq", layout.CONSTANTS)}
    return spaces.get(how.words[1], ~(is_local | is_private))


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
_ROWS: dict[str, tuple[Any, ...]] = {
    "mov cvta": ("T", "T", lambda how, a: a),
    "pack": ("T", "*", bitwise.pack),
    "unpack": ("*", "T", lambda how, a: [
        (a >> start).to(how.result) for start in range(0, a.bits, int(how.result[1:]))]),
    "add": ("T", "TT", arithmetic.add, _DIRECTED),
    "sub": ("T", "TT", arithmetic.subtract, _DIRECTED),
    "mul": ("T", "TT", arithmetic.multiply, _DIRECTED),
    "mad fma": ("T", "TTT", arithmetic.multiply_add, _DIRECTED),
    "mul.wide": ("W", "TT", lambda how, a, b: widened(a) * widened(b)),
    "mad.wide": ("W", "TTW", lambda how, a, b, c: widened(a) * widened(b) + c),
    "mul24": ("T", "TT", arithmetic.product_of_24, "lo hi"),
    "mad24": ("T", "TTT", lambda how, a, b, c: arithmetic.product_of_24(how, a, b) + c, "lo hi"),
    "add.cc sub.cc addc subc": ("TC", "TTC", arithmetic.with_carry, "cc"),
    "mad.cc madc": ("TC", "TTTC", lambda how, a, b, c, carry: arithmetic.with_carry(
        how, arithmetic.product_of(how, a, b), c, carry), "lo hi cc"),
    "div": ("T", "TT", arithmetic.divide, _DIRECTED),
    "dp2a dp4a": ("T", "DTT", arithmetic.dot, "lo hi"),
    "rem": ("T", "TT", lambda how, a, b: (
        a - arithmetic.divide(how, a, b) * b).where(b.test("ne", 0), -1)),
    "sad": ("T", "TTT", lambda how, a, b, c: a.max(b) - a.min(b) + c),
    "rcp": ("T", "T", lambda how, a: arithmetic.divide(how, a.like(1), a), _DIRECTED),
    "sqrt": ("T", "T", arithmetic.root, _DIRECTED),
    "rsqrt": ("T", "T", lambda how, a: a.like(1) / a.call("sqrt")),
    "sin": ("T", "T", _intrinsic("sin")),
    "cos": ("T", "T", _intrinsic("cos")),
    "tanh": ("T", "T", _intrinsic("tanh")),
    "ex2": ("T", "T", _intrinsic("exp2")),
    "lg2": ("T", "T", _intrinsic("log2")),
    "abs": ("T", "T", _plain(abs)),
    "neg": ("T", "T", _plain(operator.neg)),
    "min": ("T", "TT", lambda how, a, b: a.call("minimumnum", b) if a.is_float else a.min(b)),
    "max": ("T", "TT", lambda how, a, b: a.call("maximumnum", b) if a.is_float else a.max(b)),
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
    "lop3": ("T", "TTTT", bitwise.look_up),
    "shl shr": ("T", "TU", bitwise.shift),
    "shf": ("T", "TTU", bitwise.funnel, "l r wrap clamp"),
    "popc": ("U", "T", lambda how, a: a.call("ctpop").to("u32")),
    "clz": ("U", "T", lambda how, a: a.call("ctlz", flag=True).to("u32")),
    "bfind": ("U", "T", bitwise.highest_bit, "shiftamt"),
    "brev": ("T", "T", _intrinsic("bitreverse")),
    "bfe": ("T", "TUU", bitwise.extract),
    "bfi": ("T", "TTUU", bitwise.insert),
    "bmsk": ("T", "TT", bitwise.mask, "wrap clamp"),
    "prmt": ("T", "TTT", bitwise.permute),
    " ".join(f"prmt.{mode}" for mode in PERMUTATIONS): ("T", "TTT", bitwise.permute_by_mode),
    "testp": ("P", "T", arithmetic.is_of_class, CLASSES),
    "setp": ("PP", "TTP", arithmetic.compare, f"{COMPARISONS} and or xor"),
    "set": ("D", "TTP", lambda how, *operands: how.writer.all(
        how.result, 1 if how.result[0] == "f" else -1).where(
        arithmetic.compare(how, *operands)[0], 0),
        f"{COMPARISONS} and or xor"),
    "selp": ("T", "TTP", lambda how, a, b, choice: a.where(choice, b)),
    "slct": ("D", "DDT", lambda how, a, b, c: a.where(c.test("ge", 0), b)),
    "cvt": ("D", "T", arithmetic.convert, f"{_DIRECTED} rni rzi rmi rpi"),
    "shfl": ("TP", "TUUU", _shuffle, "up down bfly idx"),
    "vote": ("T", "PU", _vote, "any all ballot"),
    "match.any": ("U", "TU", _match),
    "redux": ("T", "TU", _reduce, "add min max and or xor"),
    "activemask": ("T", "", lambda how: how.writer.active.ballot().to(how.result)),
    "isspacep": ("P", "W", _is_in_space),
    "ld ldu": ("T*", "A", _load),
    "st": ("", "AT*", _store),
    "atom": ("T", "ATT", _atomic, _ATOMICS),
    "red": ("", "AT", _atomic, _ATOMICS),
    "membar fence prefetch prefetchu nanosleep bar.warp": _NOTHING,
}
# fmt: on
OPERATIONS = {name: Operation(*row) for names, row in _ROWS.items() for name in names.split()}


def find(opcode: Sequence[str]) -> Operation:
    """Raises `NotSimulatedError` for an instruction, or a modifier, that is not known."""
    name, *words = opcode
    key = next((key for word in words if (key := f"{name}.{word}") in OPERATIONS), name)
    if operation := OPERATIONS.get(key):
        known = {*_HARMLESS.split(), *operation.modifiers.split(), *key.split(".")}
        if all(word.partition("::")[0] in known or bits_of(word) for word in words):
            return operation
    raise NotSimulatedError(f"the simulator does not know the instruction {'.'.join(opcode)}")
