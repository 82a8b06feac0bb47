"""The optimiser rewrites these, and the simulator must still compute what the source says."""

import numpy as np
import pytest

MOST = 2**32 - 1
EDGES = [0, 1, 2, 6, 127, 128, 2**16, 2**31 - 1, 2**31, MOST]
X = [*EDGES, *map(int, np.random.default_rng(0).integers(MOST, size=64 - len(EDGES)))]


def signed(x, bits=32):
    return (x + 2 ** (bits - 1)) % 2**bits - 2 ** (bits - 1)


def reversal(bits):
    loop = f"for (int b = 0; b < {bits}; b++) t |= (x >> b & 1) << ({bits} - 1 - b);"
    return loop, lambda x, y: int(f"{x % 2**bits:0{bits}b}"[::-1], 2)


IDIOMS = {
    **{f"{bits} bits reversed": reversal(bits) for bits in (8, 22, 32)},
    "power of two": ("t = !(x & (x - 1));", lambda x, y: x.bit_count() < 2),
    "bits to shift out": (
        "for (; x; x <<= 1) t++;",
        lambda x, y: len(f"{x:032b}".rstrip("0")),
    ),
    "rotation": ("t = x << 5 | x >> 27;", lambda x, y: x << 5 | x >> 27),
    "size": ("t = (int)x < 0 ? -x : x;", lambda x, y: abs(signed(x))),
    "sum that saturates": ("t = x + y < x ? ~0u : x + y;", lambda x, y: min(x + y, MOST)),
    "difference down to 0": ("t = x > y ? x - y : 0;", lambda x, y: max(x - y, 0)),
    "bytes that saturate": (
        "int s = (char)x - (char)y; s = s > 127 ? 127 : s; t = s < -128 ? -128 : s;",
        lambda x, y: max(min(signed(x, 8) - signed(y, 8), 127), -128),
    ),
    "product that overflows": (
        "x = x >> 15 | 1, y >>= 15; t = x * y / x != y;",
        lambda x, y: (x >> 15 | 1) * (y >> 15) > MOST,
    ),
    "sum that overflows": (
        "t = (ulong)((long)(int)x + (int)y + 0x80000000l) > 0xffffffffl;",
        lambda x, y: signed(x) + signed(y) != signed(x + y),
    ),
    "sign": (
        "float f = as_float(x); t = as_uint(as_int(f * 2) < 0 ? -4.f : 4.f) >> 31;",
        lambda x, y: x >> 31,
    ),
}


@pytest.mark.parametrize("name", IDIOMS)
def test_each_lane_takes_the_branch_that_the_true_value_leads_to(run, name):
    code, true = IDIOMS[name]
    values = [true(x, y) & MOST for x, y in zip(X, X[::-1], strict=True)]
    values[0] ^= 1  # so one lane of the 64 differs
    body = f"uint x = in[i], y = in[63 - i], t = 0; {code} if (t == in[64 + i]) atomic_inc(out);"
    assert run(body, 64, data=[*map(signed, X + values)]).atomics == 63


@pytest.mark.parametrize(
    "test",
    [
        "isnan(as_float(in[0] + 0x7f800000) * 0)",
        "(as_float(in[0] + 0x3f800000) + 1e9f) - 1e9f == 0",
    ],
)
def test_floats_are_not_taken_for_real_numbers(run, test):
    assert run(f"if ({test}) out[i] = 1;").memory_bytes == 8 * 32 + 256 * 4
