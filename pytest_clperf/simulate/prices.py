# ruff: noqa: E501 - one price a line
"""What each step of a kernel costs a warp, for each element of a vector.

A pattern is matched against text such as `udiv i32 constant >add` (see `describe` in src/code.h),
and the first match counts. The numbers are issue slots; how many of those go to the integer, the
double and the special units; and the cycles until the result is ready.
"""

from __future__ import annotations

Price = tuple[str, float, float, float, float, float]

_TRIGONOMETRY = "(sin|cos|sincos|sinpi|cospi)"
_RELAXED: tuple[Price, ...] = (
    ("(fdiv|sqrt|rsqrt|exp|exp2|exp10|log|log2|log10|sin|cos) f32", 2, 0, 0, 1, 30),
    ("(pow|powr|tan|sincos) f32", 4, 0, 0, 2, 60),
)
_USUAL: tuple[Price, ...] = (
    ("(phi|cast|move|alloca|trunc|printf|llvm.(lifetime|assume|experimental))", 0, 0, 0, 0, 0),
    ("(get_(global_size|local_size|num_groups|global_offset|work_dim|image)|fabs|llvm.fabs|as_)", 0, 0, 0, 0, 0),
    ("fneg|shl i64 power >ashr|ashr i64 power|(and|[sz]ext) i64 .*>gep|gep .* (constant|power)|fmul .*>f(add|sub)|(mul|shl) i32 .*>(add|gep)", 0, 0, 0, 0, 0),
    ("get_global_id", 3, 0, 0, 0, 30),
    ("get_", 1, 0, 0, 0, 25),
    ("(barrier|work_group_barrier|wait_group_events)", 2, 0, 0, 0, 8),
    ("(load|store|vload|vstore|atom|llvm.mem|async)", 0, 0, 0, 0, 28),
    ("(read|write)_image", 3, 0, 0, 0, 100),
    ("br i0", 0, 0, 0, 0, 0),
    ("(br|ret)", 1, 0, 0, 0, 12),
    ("switch", 4, 2, 0, 0, 40),
    ("[us]itofp f32", 1, 1, 0, 0, 6),
    ("(fpext|fptrunc|[us]itofp|fpto[us]i|convert_|floor|ceil|rint|trunc)[^ ]* f64", 1, 0, 1, 1, 18),
    ("(fpto[us]i|convert_|floor|ceil|rint|trunc)[^ ]* f32|(popcount|clz)", 1, 0, 0, 1, 18),
    ("(native|half)_", 2, 0, 0, 1, 30),
    ("(fdiv|rsqrt|exp2) f32", 4, 1, 0, 1, 40),
    ("(sqrt|exp|exp10|round|fract) f32", 8, 2, 0, 1, 50),
    ("(length|distance|normalize|fast_)[^ ]* f32", 3, 0, 0, 0.3, 60),
    ("(log|log2|log10|atan|tanh|hypot|cbrt|erf|expm1|log1p|a?sinh|a?cosh|asin|acos) f32", 22, 6, 0, 1, 90),
    (f"({_TRIGONOMETRY}|tan) f32", 26, 8, 0, 1, 110),
    ("(pow[nr]?|rootn|fmod|frem|remainder|atan2|erfc|[lt]gamma) f32", 55, 15, 0, 2, 220),
    ("(fdiv|sqrt|rsqrt|length|distance|normalize) f64", 16, 3, 8, 1, 110),
    (f"(exp[^ ]*|{_TRIGONOMETRY}|hypot) f64", 36, 8, 17, 1, 200),
    ("(log[^ ]*|a?tanh?|cbrt|erfc?|a?sinh|a?cosh|asin|acos|fmod|frem|atan2) f64", 60, 15, 30, 2, 300),
    ("(pow[nr]?|rootn|[lt]gamma) f64", 160, 40, 85, 3, 700),
    ("[^ ]* f64", 1, 0, 1, 0, 8),
    ("(fcmp|select|f?min|f?max) f", 1, 1, 0, 0, 5),
    ("(clamp|mix|step|sign|cross|smoothstep)", 2, 1, 0, 0, 9),
    ("[^ ]* f(16|32)", 1, 0, 0, 0, 4),
    ("u(div|rem) .* power", 1, 1, 0, 0, 5),
    ("s(div|rem) .* power", 3, 3, 0, 0, 14),
    ("[us](div|rem) i64 constant", 14, 6, 0, 0, 50),
    ("[us](div|rem) i64", 75, 40, 0, 3, 300),
    ("[us](div|rem) .* constant", 4, 2, 0, 0, 20),
    ("[us](div|rem)", 9, 5, 0, 0, 45),
    ("(mul|mad)[^ ]* i64", 3, 1, 0, 0, 12),
    ("(gep|mul|mad|zext)", 1, 0, 0, 0, 5),
    ("(add .*>add|(and|or|xor) .*>(and|or|xor)$)", 0.5, 0.5, 0, 0, 2),
    ("[^ ]* i64", 2, 1.5, 0, 0, 9),
    ("(add|sub|shl)", 1, 0.5, 0, 0, 5),
    ("", 1, 1, 0, 0, 5),
)  # fmt: skip


def prices(options: str) -> list[Price]:
    is_relaxed = "-cl-fast-relaxed-math" in options or "-cl-unsafe-math-optimizations" in options
    return [(f"^({row[0]})", *row[1:]) for row in (*(_RELAXED if is_relaxed else ()), *_USUAL)]
