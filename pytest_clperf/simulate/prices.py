"""What each of PTX's instructions costs a warp, once the assembler has made machine code of it.

The first pattern that matches the whole instruction counts. The numbers are issue slots; how many
of those go to the integer, the double and the special units; and the cycles until the result is
ready. They follow NVIDIA's tables of throughput, and microbenchmarks on an H100.
"""

from __future__ import annotations

import functools
import re
from typing import NamedTuple

from pytest_clperf.simulate.errors import NotSimulatedError


class Price(NamedTuple):
    slots: float
    integers: float
    doubles: float
    specials: float
    latency: float


FREE = Price(0, 0, 0, 0, 0)
# fmt: off
_PRICES = (
    ("mov special",                               1,   0,   0,   0,   25),
    ("mov constant",                              1.5, 0,   0,   0,   0),
    ("(mov|cvta|pack|unpack|prefetchu?|ld.param|st.param).*", 0, 0, 0, 0, 0),
    ("ld.const fixed",                            0.3, 0,   0,   0,   0),
    ("(ld|ldu).(.*shared|const).*",               1,   0,   0,   0,   24),
    ("(ld|ldu|st|red).*",                         1,   0,   0,   0,   32),
    ("atom.*",                                    1,   0,   0,   0,   60),
    ("(shfl|redux|match).*",                      1,   0,   0,   0,   24),
    ("(vote|activemask).*",                       1,   1,   0,   0,   13),
    ("(membar|fence|nanosleep).*",                2,   0,   0,   0,   20),
    ("(bar|barrier).*",                           1,   0,   0,   0,   20),
    ("(bra|ret|exit|call|printf).*",              1,   0,   0,   0,   16),
    ("(neg|abs).*f(16|32|64).*",                  0,   0,   0,   0,   0),
    ("(rcp|rsqrt).approx.ftz.f64",                1,   0,   0,   1,   18),
    ("(div|rcp|sqrt|rsqrt).*f64",                 18,  3,   8,   1,   120),
    ("cvt.*f64.*",                                1,   0,   0,   1,   18),
    ("(min|max).*f64",                            6,   3,   1,   0,   25),
    ("(selp|copysign).f64",                       2,   2,   0,   0,   5),
    (".*f64",                                     1,   0,   1,   0,   8),
    ("div.full.*f32 constant",                    1,   0,   0,   0,   4),
    ("div.(full|approx).*f32",                    2,   0,   0,   0,   8),
    ("div.*f32",                                  10,  1,   0,   1,   60),
    ("(rcp|sqrt).r[nzmp].*f32",                   10,  2,   0,   1,   60),
    ("(rcp|sqrt|rsqrt|ex2|lg2|tanh).*ftz.*",      1,   0,   0,   1,   18),
    ("rcp.*",                                     6,   3,   0,   1,   40),
    ("(sqrt|rsqrt|ex2|lg2|tanh).*",               4,   1,   0,   1,   36),
    ("(sin|cos).*",                               2,   0,   0,   1,   24),
    ("cvt(.ftz)?(.sat)?.f32.f32",                 1,   0,   0,   0,   4),
    ("cvt.(r[nz].)?(f32.[us]32|f16.f32|f32.f16)", 1,   1,   0,   0,   6),
    ("cvt.*f(16|32).*",                           1,   0,   0,   1,   18),
    ("(setp?|testp|selp|slct|min|max|copysign).*f(16|32).*", 1, 1, 0,  0,   5),
    (".*f(16|32).*",                              1,   0,   0,   0,   4),
    ("(div|rem).[us]64",                          85,  40,  0,   3,   600),
    ("(div|rem).u.*",                             7,   4,   0,   0,   40),
    ("(div|rem).s.*",                             11,  7,   0,   0,   60),
    ("(popc|clz|bfind|brev).*64",                 3,   1,   0,   2,   24),
    ("(popc|clz|bfind|brev).*",                   1,   0,   0,   1,   18),
    ("(mul|mad)c?.hi.*64",                        8,   3,   0,   0,   30),
    ("(mul|mad)c?.*64",                           4,   1,   0,   0,   14),
    ("(mul|mad)24.*",                             3,   2,   0,   0,   10),
    ("(mul|mad|dp[24]a).*",                       1,   0,   0,   0,   5),
    ("cvt.[us](32|16|8).[us]64|cvt.[us]16.[us]32|cvt.u64.u32", 0, 0, 0, 0, 0),
    ("(cvt|isspacep).*",                          1,   1,   0,   0,   5),
    ("(min|max|abs).*64",                         4,   4,   0,   0,   12),
    ("(add|sub|neg).*64",                         2,   1.3, 0,   0,   9),
    (".*64",                                      2,   2,   0,   0,   9),
    ("(bfe|bfi|bmsk).*",                          2,   2,   0,   0,   9),
    ("(add|sub|neg|shl).*",                       1,   0.5, 0,   0,   5),
    ("(and|or|xor|c?not|lop3|sh[rf]|prmt|setp?|selp|slct|min|max|abs|sad).*", 1, 1, 0, 0, 5),
)
_PREPARATIONS = (
    ("div.(full|approx).*ftz.f32",                1,   0,   0,   1,   18),
    ("div.(full|approx).*f32",                    5,   2,   0,   1,   32),
    ("(div|rem).[us](16|32)",                     9,   2,   0,   3,   80),
)
# fmt: on
_FUSIONS = (
    ("shl.b32|add.[us]32", "add.[us]32"),
    ("mul.wide.*|shl.b64|cvt.s64.s32", "add.[us]64"),
    ("mul.lo.[us]32", "add.[us]32"),
    ("cvt.s64.s32", "shl.b64"),
    ("shl.b64", "shr.s64"),
    ("(and|or|xor|not).b.*", "(and|or|xor).b.*"),
    ("setp.*", "(and|or).pred"),
    ("and.b32", "setp.(eq|ne).*"),
    ("not.pred", ".*"),
    ("neg.s.*", "add.s.*"),
    ("mul(.ftz)?.f(32|64)|div.full.* constant", "(add|sub)(.ftz)?.f(32|64)"),
)


def _first(
    table: tuple[tuple[str, float, float, float, float, float], ...], text: str
) -> Price | None:
    return next((Price(*row[1:]) for row in table if re.fullmatch(row[0], text)), None)


@functools.cache
def price(instruction: str) -> Price:
    if (found := _first(_PRICES, instruction)) is None:
        raise NotSimulatedError(f"the simulator has no price for the instruction {instruction}")
    return found


@functools.cache
def preparation(instruction: str) -> Price | None:
    """The part of a division that depends on the divisor alone, and is done once for it."""
    return _first(_PREPARATIONS, instruction)


@functools.cache
def fuses(first: str, second: str) -> bool:
    """Whether one machine instruction does both, if nothing else uses the first one's result."""
    return any(re.fullmatch(a, first) and re.fullmatch(b, second) for a, b in _FUSIONS)
