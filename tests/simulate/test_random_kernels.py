"""Seeded random kernels give PoCL's results, to the bit."""

import random

import numpy as np
import pytest
from kernel_runs import on_pocl, on_simulator

VARIABLES = {
    "a": "uint",
    "b": "uint",
    "c": "ulong",
    "d": "uchar",
    "e": "ushort",
    "v.x": "uint",
    "v.w": "uint",
}
# Every form is defined for all values, and exact.
EXPRESSIONS = [
    *(f"((uint)@ {operator} @)" for operator in ("+", "-", "*", "&", "|", "^", "<", "==", "&&")),
    *(
        "((ulong)@ * @ >> 17)",
        "((uint)@ << (@ & 31))",
        "(ulong)((long)@ >> (@ & 63))",
        "(uint)(char)@",
    ),
    *("((uint)@ / (@ | 1u))", "(uint)((int)@ % (int)((@ & 0xfff) + 1))", "((ulong)@ % 1000003)"),
    *(
        "(@ & 1 ? @ : @)",
        "(uint)min((short)@, (short)@)",
        "rotate((uint)@, (uint)@)",
        "popcount(@)",
    ),
    *("own[@ % 7]", "in[@ % 256]", "TABLE[@ % 5]", "helper(@, &b2)", "pair(@, @).high"),
    *("(uint)fma((float)(ushort)@, 0.75f, (float)(uchar)@)", "(ulong)((double)(uint)@ / 3)"),
]
HEAD = """
constant uint TABLE[] = {3, 1, 4, 1, 5};
typedef struct { uchar low; ulong high; } Pair;
__attribute__((noinline)) Pair pair(uint x, ulong y) { Pair p = {x, y}; p.high += p.low; return p; }
uint helper(uint x, const uint *limit) { while (x > *limit) x /= 3; return x; }
kernel void k(global const uint *in, global ulong *out) {
    local uint shared[48];
    uint i = get_global_id(0), l = get_local_id(0), a = in[i], b = in[255 - i], b2 = l + 9,
        own[7] = {a, b};
    ulong c = upsample(a, b); uchar d = a; ushort e = b; uint4 v = vload4(l, in);
"""


def expression(rng, depth):
    if depth == 0 or rng.random() < 0.15:
        return rng.choice([*VARIABLES, "i", "l", f"{rng.getrandbits(rng.choice([3, 32]))}u"])
    first, *rest = rng.choice(EXPRESSIONS).split("@")
    return first + "".join(expression(rng, depth - 1) + part for part in rest)


def block(rng, depth, is_in_loop=False):
    return " ".join(statement(rng, depth, is_in_loop) for _ in range(rng.randint(1, 3)))


def statement(rng, depth, is_in_loop):
    value, kind = expression(rng, 2), rng.randrange(8 if depth else 4)
    if kind == 0:
        return f"own[{expression(rng, 1)} % 7] += {value};"
    if kind == 1 and is_in_loop:
        return f"if ({value} % 3 == 0) {rng.choice(['break', 'continue'])};"
    if kind == 2:
        return f"v = v.yzwx * 3 + (uint){value};"
    if kind < 4:
        return f"{rng.choice([*VARIABLES])} += {value};"
    first, second = (block(rng, depth - 1, is_in_loop or kind > 5) for _ in range(2))
    if kind == 4:
        return f"if ({value} & 2) {{ {first} }} else {{ {second} }}"
    if kind == 5:
        return f"switch ({value} % 4) {{ case 0: {first} case 2: {second} break; case 3: a++; }}"
    return f"for (int n{depth} = {value} % 5; n{depth} > 0; n{depth}--) {{ {first} {second} }}"


def kernel(seed):
    rng, parts = random.Random(seed), []
    for _ in range(3):
        parts += [statement(rng, 3, is_in_loop=False) for _ in range(3)]
        parts += [f"shared[l] = {expression(rng, 1)}; barrier(CLK_LOCAL_MEM_FENCE);"]
        parts += [f"a ^= shared[{expression(rng, 1)} % 48]; barrier(CLK_LOCAL_MEM_FENCE);"]
    parts += ["if (a % 9 == 0) return;", "for (int n = 0; n < 7; n++) c = c * 31 + own[n];"]
    return (
        HEAD
        + "\n".join(parts)
        + "out[i] = c + a + b * 3 + d * 5 + e * 7 + v.x + v.y + v.z + v.w; }"
    )


@pytest.mark.parametrize("seed", range(6))
def test_results_equal_pocls(seed):
    data = np.random.default_rng(seed).integers(0, 2**32, 256, "u4")
    launch = kernel(seed), [data, np.zeros(144, "u8")], (144,), (48,)
    ours = on_simulator(*launch, target="mi250x" if seed % 3 == 2 else "h100")[1]
    assert len(set(ours)) > 50
    np.testing.assert_array_equal(ours, on_pocl(*launch)[1])
