# ruff: noqa: E501 - one price a line
"""What each step of a kernel costs a warp, for each element of a vector.

A pattern is matched against text such as `udiv i32 constant >add` (see `describe` in src/code.h),
and the first match counts. The numbers are issue slots; how many of those go to the integer, the
double and the special units; and the cycles until the result is ready.
"""

from __future__ import annotations

Price = tuple[str, float, float, float, float, float]

_RELAXED: tuple[Price, ...] = (
    ("(fdiv|exp|exp10|log|log2|log10|sin|cos|tan) f32 ", 2, 0, 0, 1, 25),
)
_USUAL: tuple[Price, ...] = (
    # Steps that a GPU's compiler drops, or folds into another instruction.
    ("phi|cast|move|alloca|trunc i|printf|llvm.(lifetime|assume|experimental)|br i0", 0, 0, 0, 0, 0),
    ("get_(global_size|local_size|num_groups|global_offset|work_dim|image)", 0, 0, 0, 0, 0),
    ("fneg|(llvm.)?fabs|fmul .*>f(add|sub)|sqrt f32 .*>fdiv|(mul|shl) i32 .*>add", 0, 0, 0, 0, 0),
    ("(add|or|shl|gep) .* (constant|power) >(ashr|[sz]ext|gep)|gep .* (constant|power)", 0, 0, 0, 0, 0),
    ("ashr i64 power|(and|[sz]ext) i64 .*>gep|[sz]ext .*>select", 0, 0, 0, 0, 0),
    # Each request to memory adds a slot of its own.
    ("load|store|vload|vstore|atom|llvm.mem|async", 0, 0, 0, 0, 28),
    ("(read|write)_image", 3, 0, 0, 0, 100),
    ("barrier|work_group_barrier|wait_group_events", 2, 0, 0, 0, 8),
    ("get_global_id", 3, 0, 0, 0, 30),
    ("get_", 1, 0, 0, 0, 25),
    ("br|ret", 2, 0, 0, 0, 12),
    ("switch", 4, 2, 0, 0, 40),
    ("([us]itofp|convert_float[^ ]*) f32", 1, 1, 0, 0, 6),
    ("(fpext|fptrunc|[us]itofp|fpto[us]i|convert_[^ ]*|floor|ceil|rint|round|trunc) f64", 1, 0, 1, 1, 20),
    ("(fpto[us]i|convert_[^ ]*|floor|ceil|rint|trunc) f32|popcount|clz", 1, 0, 0, 1, 20),
    ("fdiv f32 (constant|power)", 1, 0, 0, 0, 4),
    ("fdiv f32 repeated", 2.5, 0, 0, 0, 10),
    ("native_", 2, 0, 0, 1, 35),
    ("(half_)?(r?sqrt|exp2|round|fract|recip) f32", 4, 1, 0, 1, 40),
    ("(half_)?(fdiv|divide|exp|exp10) f32", 8, 2, 0, 1, 42),
    ("fast_(length|distance|normalize) f32", 2, 0, 0, 0.3, 50),
    ("(length|distance|normalize) f32", 17, 5, 0, 0.7, 200),
    ("(pown|tanh|hypot|cbrt) f32", 20, 6, 0, 1, 120),
    ("(half_)?(a?(sin|cos|tan)(h|pi)?|sincos|log[^ ]*|erf|expm1|fmod|frem|remainder) f32", 28, 8, 0, 1, 130),
    ("(atan2|erfc) f32", 44, 12, 0, 2, 300),
    ("(half_)?(powr?|rootn|[lt]gamma) f32", 90, 25, 0, 2, 650),
    ("(fdiv|r?sqrt|length|distance|normalize) f64", 24, 4, 9, 1, 150),
    ("exp[^ ]* f64", 40, 8, 17, 0, 150),
    ("(a?(sin|cos)(h|pi)?|sincos|atanh?|tanh|cbrt|pown) f64", 70, 15, 28, 1, 550),
    ("(log[^ ]*|tan|erfc?|fmod|frem|atan2|hypot) f64", 110, 25, 40, 2, 700),
    ("(powr?|rootn|[lt]gamma) f64", 290, 60, 100, 3, 2000),
    ("(f?min|f?max|clamp) f64", 7, 3, 1, 0, 35),
    ("[^ ]* f64", 1, 0, 1, 0, 8),
    ("(fcmp|select|f?min|f?max) f", 1, 1, 0, 0, 5),
    ("clamp|mix|step|sign|cross|smoothstep", 2, 1, 0, 0, 9),
    ("[^ ]* f(16|32)", 1, 0, 0, 0, 4),
    ("u(div|rem) .* power", 1, 1, 0, 0, 5),
    ("s(div|rem) .* power", 3, 3, 0, 0, 14),
    ("[us](div|rem) i64 constant", 30, 14, 0, 0, 100),
    ("[us](div|rem) i64", 105, 50, 0, 3, 700),
    ("[us](div|rem) .* constant", 7, 3, 0, 0, 30),
    ("u(div|rem) .* repeated", 10, 4.5, 0, 0, 60),
    ("s(div|rem) .* repeated", 14, 6.5, 0, 0, 85),
    ("u(div|rem)", 21, 8, 0, 3, 110),
    ("s(div|rem)", 27, 11, 0, 3, 130),
    ("m(ul|ad)24", 3, 2, 0, 0, 10),
    ("(mul|shl) i64 (constant|power) >add", 0, 0, 0, 0, 0),
    ("(mul|mad)[^ ]* i64", 5, 1, 0, 0, 15),
    ("gep|mul|mad|[sz]ext", 1, 0, 0, 0, 5),
    ("add .*>add|(and|or|xor) .*>(and|or|xor)$", 0.5, 0.5, 0, 0, 2),
    ("[^ ]* i64", 2, 1.5, 0, 0, 9),
    ("add|sub|shl", 1, 0.3, 0, 0, 5),
    ("", 1, 1, 0, 0, 5),
)  # fmt: skip


def prices(options: str) -> list[Price]:
    is_relaxed = "-cl-fast-relaxed-math" in options or "-cl-unsafe-math-optimizations" in options
    return [(f"^({row[0]})", *row[1:]) for row in (*(_RELAXED if is_relaxed else ()), *_USUAL)]
