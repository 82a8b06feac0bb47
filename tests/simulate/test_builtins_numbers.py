"""Each built-in function of numbers gives PoCL's result, within OpenCL's stated accuracy."""

import itertools

import numpy as np
import pytest
from kernel_runs import on_pocl, on_simulator

ITEMS = 256
INTEGERS = ["char", "uchar", "short", "ushort", "int", "uint", "long", "ulong"]
REALS = {"float": "f4", "double": "f8"}
ROUNDINGS = ["", "_rte", "_rtz", "_rtp", "_rtn"]


def calls(names, arguments="x"):
    return [f"{name}({arguments})" for name in names.split()]


ULPS = {
    0: [
        *calls("fabs ceil floor trunc rint round logb sign"),
        *calls("copysign fdim fmod remainder nextafter step", "x, y"),
        *(f"0 + {call}" for call in calls("fmin fmax maxmag minmag", "x, y")),  # either zero
        *calls("isnan isinf isfinite isnormal"),
        *calls("isequal isnotequal isgreater isgreaterequal isless islessequal", "x, y"),
        *calls("islessgreater isordered isunordered", "x, y"),
        *("fma(x, y, z)", "ldexp(x, n)", "ilogb(x)", "isnan(x) || signbit(x)", "nan((U)n)"),
        *("select(x, y, (U)n)", "bitselect(fmin(x, 9), fmin(y, 9), (T)-1.5)"),
        *("frexp(x, &e)", "(frexp(x, &e), isfinite(x) ? e : 0)"),
        *("modf(x, &w)", "(modf(x, &w), w)", "0 + fract(x, &w)", "(fract(x, &w), w)"),
        *("remquo(x, y, &e)", "isnan(remquo(x, y, &e)) ? 0 : e % 8"),
        "(lgamma_r(x, &e), x != floor(x) && !isnan(x) ? e : 0)",
    ],
    2: calls("cbrt log1p rsqrt degrees radians"),
    3: calls("exp exp2 exp10 expm1 log log2 log10 sqrt"),
    4: [
        *calls("acos acosh asin asinh cos cosh sin sinh"),
        *("0 + sinpi(x)", "0 + cospi(x)", "hypot(x, y)", "sincos(x, &w)", "(sincos(x, &w), w)"),
    ],
    5: [*calls("acospi asinpi atan atanh tan tanh"), "0 + atanpi(x)"],
    6: ["atan2(x, y)", "atan2pi(x, y)", "0 + tanpi(x)"],
    16: [*calls("erf erfc tgamma"), *calls("pow powr", "x, y"), *calls("pown rootn", "x, n")],
}
# These have no stated accuracy, or one that holds only for moderate numbers.
LOOSE = [
    *calls("min max", "x, y"),
    *("mad(x, y, z)", "mix(x, y, z)", "clamp(x, y, y + z)", "smoothstep(y, y + z, x)", "lgamma(x)"),
    *(
        "dot(u, v)",
        "dot(u.xyz, v.xyz)",
        "dot(u.xy, v.xy)",
        "cross(u, v).z",
        "cross(u.xyz, v.xyz).x",
    ),
    *("length(u)", "length(u.xy * (T)1e30f) / (T)1e30f", "length(-x)", "distance(u.xyz, v.xyz)"),
    *("normalize(u).y", "normalize(u.xyz * (T)1e-30f).z", "normalize(u.xy * 0).x"),
]
SINGLE = [
    *(f"{kind}_{call}" for kind in ("native", "half") for call in [
        *calls("sin cos exp exp2 exp10 log log2 log10 recip sqrt rsqrt"),
        *calls("divide powr", "x, y"),
        "tan(x / 4)",
    ]),
    *("fast_length(u)", "fast_distance(u.xy, v.xy)", "fast_normalize(u.xyz).y"),
]  # fmt: skip


def kernel(head, cases, given, result):
    stores = "".join(f"out[{row * ITEMS} + i] = {case};\n" for row, case in enumerate(cases))
    return f"""kernel void k(global const {given} *in, global {result} *out) {{
        int i = get_global_id(0);\n{head}\n{stores}}}"""


def real_kernel(name, cases, stored=None):
    head = f"""typedef {name} T; typedef {"ulong" if name == "double" else "uint"} U;
        T x = in[i], y = in[i + {ITEMS}], z = in[i + {2 * ITEMS}], w; int n = i * 5 % 47 - 23, e;
        {name}4 u = ({name}4)(x, y, z, 2), v = u.wzxy;"""
    return kernel(head, cases, stored or name, stored or name)


def rows_with_edges(rows, edges):
    count = len(edges)
    rows[0, : count**2], rows[1, : count**2] = np.repeat(edges, count), np.tile(edges, count)
    return rows


def reals(kind):
    random = np.random.default_rng(1)
    rows = np.ldexp(random.uniform(-1, 1, (3, ITEMS)), random.integers(-3, 6, (3, ITEMS)))
    edges = [0.0, -0.0, 1, -1, 2.5, -3, 1e-20, 3e18, np.inf, -np.inf, np.nan]
    return rows_with_edges(rows, edges).astype(kind)


def moderate(kind):
    return np.random.default_rng(2).uniform(0.1, 3, (3, ITEMS)).astype(kind)


def integers():
    rows = np.random.default_rng(3).integers(0, 2**64, (3, ITEMS), "u8")
    rows[:, -64:] >>= np.arange(64, dtype="u8")
    edges = [0, 1, 2**64 - 1, *(2**bits - less for bits in (7, 15, 31, 63) for less in (0, 1))]
    return rows_with_edges(rows, np.array(edges, "u8"))


def both(text, data, count, kind, options=""):
    launch = text, [data, np.zeros((count, ITEMS), kind)], (ITEMS,), (64,), options
    return on_simulator(*launch)[1], on_pocl(*launch)[1]


def assert_agree(cases, data, ours, theirs, agree):
    wrong = {
        case: (data[:, item].tolist(), ours[row, item].item(), theirs[row, item].item())
        for row, case in enumerate(cases)
        for item in np.flatnonzero(~agree[row])[:1]
    }
    assert not wrong, "\n".join(f"{case}: {values}" for case, values in wrong.items())


def ulps_between(ours, theirs):
    """Zeros of different signs are far apart, and all NaNs are equal."""
    a, b = (values.view(f"i{values.itemsize}").astype(object) for values in (ours, theirs))
    return np.where(np.isnan(ours) & np.isnan(theirs), 0, abs(a - b))


@pytest.mark.parametrize(("name", "kind"), REALS.items())
def test_maths(name, kind):
    allowed = {case: ulps for ulps, cases in ULPS.items() for case in cases}
    ours, theirs = both(real_kernel(name, allowed), data := reals(kind), len(allowed), kind)
    agree = ulps_between(ours, theirs) <= np.array([*allowed.values()])[:, None]
    assert_agree(allowed, data, ours, theirs, agree)


@pytest.mark.parametrize(
    ("name", "cases", "options", "error"),
    [
        ("float", LOOSE + SINGLE, "", 1e-3),
        ("double", LOOSE, "", 1e-12),
        (
            "float",
            [*ULPS[3], *ULPS[4], "powr(x, y)", "length(u)", "normalize(u).y"],
            "-cl-fast-relaxed-math",
            1e-3,
        ),
    ],
    ids=["float", "double", "relaxed"],
)
def test_approximate_maths(name, cases, options, error):
    data = moderate(REALS[name])
    ours, theirs = both(real_kernel(name, cases), data, len(cases), data.dtype, options)
    assert_agree(cases, data, ours, theirs, np.isclose(ours, theirs, error, error, equal_nan=True))


def test_halves_give_a_floats_result_rounded():
    """PoCL has no arithmetic of halves."""
    cases = [case for cases in ULPS.values() for case in cases if "(U)" not in case]
    cases = [case for case in cases if not case.startswith(("nextafter", "bitselect"))]
    cases += [
        "x * y + z",
        "x / y",
        "dot(u, v)",
        "length(u)",
        "convert_half_rtp(n)",
        "convert_int_rte(x)",
    ]
    data, out = moderate("f2").astype("f4"), np.zeros((len(cases), ITEMS), "f4")
    text = "#pragma OPENCL EXTENSION cl_khr_fp16 : enable\n" + real_kernel("half", cases, "float")
    ours = on_simulator(text, [data, out], (ITEMS,), (64,))[1]
    text = real_kernel("float", cases).replace("convert_half", "convert_float")
    with np.errstate(over="ignore"):
        theirs = on_pocl(text, [data, out], (ITEMS,), (64,))[1].astype("f2")
    assert_agree(cases, data, ours, theirs, np.isclose(ours, theirs, 2e-3, 1e-7, equal_nan=True))


def test_integer_functions():
    cases = []
    for name in INTEGERS:
        x, y, z = (f"({name}){letter}" for letter in "xyz")
        cases += calls("abs clz ctz popcount", x)
        cases += calls("abs_diff add_sat sub_sat hadd rhadd min max mul_hi rotate", f"{x}, {y}")
        cases += calls("mad_hi mad_sat bitselect select", f"{x}, {y}, {z}")
        cases += [f"clamp({x}, min({y}, {z}), max({y}, {z}))"]
        cases += [f"upsample({x}, (u{name.lstrip('u')})y)"] * ("long" not in name)
        cases += calls("any all", f"({name}3)({x}, {y}, {z})") * ("u" not in name)
    for name in ("int", "uint"):
        small = f"({name})x >> 8, ({name})y >> 8"
        cases += [f"mul24({small})", f"mad24({small}, ({name})z)"]
    head = f"ulong x = in[i], y = in[i + {ITEMS}], z = in[i + {2 * ITEMS}];"
    text = kernel(head, cases, "ulong", "ulong")
    ours, theirs = both(text, data := integers(), len(cases), "u8", "-cl-std=CL3.0")
    assert_agree(cases, data, ours, theirs, ours == theirs)


def test_conversions():
    """Without saturation, a real number that is out of range has no defined result."""
    head = (
        f"""ulong x = in[i]; double real = as_double(in[i + {ITEMS}]), small = (x % 500) / 4.0;"""
    )
    values = [f"({name})x" for name in INTEGERS]
    real_values = [f"({name})real" for name in REALS]
    cases = [f"convert_{to}{how}({x})" for to in INTEGERS for how in ("", "_sat") for x in values]
    cases += ["convert_short_sat_rtp((int)x)", "convert_uint_rtn((long)x)"]
    for to, how in itertools.product(INTEGERS, ROUNDINGS):
        cases += [f"convert_{to}_sat{how}({x})" for x in real_values]
        cases += [f"convert_{to}{how}(({name})small)" for name in REALS]
    for (to, bits), how in itertools.product(
        {"float": "uint", "double": "ulong"}.items(), ROUNDINGS
    ):
        cases += [
            f"as_{bits}(convert_{to}{how}({x}))" for x in [*values[3:], "(isnan(real) ? 0 : real)"]
        ]
    data = integers()
    real = reals("f8")[0]
    data[1] = np.where(np.arange(ITEMS) % 2, real, real * 2.0 ** (np.arange(ITEMS) % 64)).view("u8")
    ours, theirs = both(kernel(head, cases, "ulong", "ulong"), data, len(cases), "u8")
    assert_agree(cases, data, ours, theirs, ours == theirs)


def test_each_component_of_a_vector_gets_its_own_result():
    cases = []
    for n in (2, 3, 4, 8, 16):
        x, y, k = (
            f"vload{n}(0, {rows} + i % 200)" for rows in ("in", "in + 256", "(global int *)in")
        )
        last = f"s{n - 1:x}"
        vectors = [
            *(f"floor({x})", f"fdim({x}, {y})", f"fma({x}, {y}, {x})", f"fmin({x}, 1.5f)"),
            *(f"clamp({x}, 1.0f, 2.0f)", f"step(1.5f, {x})", f"ldexp({x}, 3)", f"isless({x}, {y})"),
            *(
                f"signbit({x} - 1)",
                f"select({x}, {y}, {k} << 9)",
                f"convert_uchar{n}_sat_rte({x} * 99)",
            ),
            *(
                f"max({k} % 99, 40)",
                f"rotate({k}, {k}) % 999",
                f"as_short{n}(convert_ushort{n}({k}))",
            ),
            f"({{ float{n} whole; modf({x}, &whole) - whole; }})",
            f"({{ int{n} power; frexp({x}, &power); power; }})",
        ]
        if n != 3:
            vectors += [
                f"shuffle({x}, as_uint{n}({k}))",
                f"shuffle2({x}.s01, {y}.s01, as_uint{n}({k}))",
            ]
        cases += [f"({vector}).{part}" for vector in vectors for part in ("s0", last)]
    ours, theirs = both(
        kernel("", cases, "float", "float"), data := moderate("f4"), len(cases), "f4"
    )
    assert_agree(cases, data, ours, theirs, ours == theirs)
