"""Everyday kernels, each in several variants. No constant is fitted to them: they show the error."""

# ruff: noqa: E501 - lines of kernels
from __future__ import annotations

from typing import Any

from pytest_clperf.simulate.calibration.cases import SYNC, Case, N, Size, case

CASES: dict[str, Case] = {}


def family(name: str, body: str, size: Size, local: Size, *variants: Any) -> None:
    """A variant is the text for each `@` in turn, then perhaps a size and a local size."""
    for number, variant in enumerate(variants):
        text, rest = body, list(variant) if isinstance(variant, tuple) else [variant]
        while "@" in text:
            text = text.replace("@", rest.pop(0), 1)
        CASES[f"{name} {number}"] = case(text, *(rest or (size, local)))


family(
    "stencil",
    """
    int x = i + 1, y = get_global_id(1) + 1; float sum = 0;
    for (int v = -1; v <= 1; v++) for (int u = -1; u <= 1; u++) sum += in[@];
    out[y * 4096 + x] = sum @;""",
    (2048, 2048),
    (32, 8),
    ("(y + v) * 4096 + x + u", "* 0.111f"),
    ("(y + v) * 4096 + x + u", "/ 9"),
    ("(y + v) * 4096 + x + u", "/ 9.1"),
    ("(x + u) * 4096 + y + v", "* 0.111f"),
    ("clamp(y + v, 0, n) * 4096 + clamp(x + u, 0, n)", "* 0.111f"),
    ("(y + v) % (n >> 12) * 4096 + (x + u) % (n >> 12)", "* 0.111f"),
    *(
        ("(y + v) * 4096 + x + u", "* 0.111f", (2048, 2048), local)
        for local in ((16, 16), (4, 64), (1, 256), (8, 8), (256, 1))
    ),
)

family(
    "bodies",
    """
    global const float4 *p = (global const float4 *)in; float4 me = p[i]; float3 pull = 0;
    for (int j = 0; j < n >> 15; j++) {
        float3 d = p[j].xyz - me.xyz; float r = dot(d, d) + 0.01f;
        pull += d * (@);
    }
    out[i] = pull.x + pull.y + pull.z;""",
    1 << 17,
    256,
    "rsqrt(r * r * r)",
    "native_rsqrt(r * r * r)",
    "1 / sqrt(r * r * r)",
    "pow(r, -1.5f)",
    "(float)(1.0 / sqrt((double)r * r * r))",
    ("rsqrt(r * r * r)", 1 << 17, 64),
    ("rsqrt(r * r * r)", 1 << 17, 8),
)

family(
    "escape",
    """
    int at = @; float cx = (at & 1023) / 400.0f - 2, cy = (at >> 10) / 400.0f - 1.28f, x = 0, y = 0; int j = 0;
    for (; j < @ && x * x + y * y < 4; j++) { float t = x * x - y * y + cx; y = 2 * x * y + cy; x = t; }
    out[i] = j;""",
    1 << 20,
    256,
    ("i", "256"),
    ("i", "320"),
    ("i * 40503u & 0xfffff", "256"),
    ("i", "256", 1 << 20, 128),
    ("i", "256", 1 << 20, 64),
)

family(
    "sparse",
    """
    float sum = 0;
    for (int j = 0; j < n >> 20; j++) { int at = @; sum += in[at] * in[@]; }
    out[i] = sum;""",
    1 << 19,
    256,
    ("j * items + i", "i + (int)(in[at] * 16)"),
    ("i * 16 + j", "i + (int)(in[at] * 16)"),
    ("j * items + i", "(int)(in[at] * items)"),
    ("j * items + i", "(int)(in[at] * 1024)"),
    ("j * items + i", "(int)(in[at] * n)"),
)

family(
    "total",
    f"""
    local float part[1024]; float sum = 0;
    for (int j = i; j < n; j += items) sum += in[j];
    part[l] = sum; {SYNC}
    for (int s = get_local_size(0) / 2; s; s /= 2) {{ if (l < s) part[l] += part[l + s]; {SYNC} }}
    if (!l) out[get_group_id(0)] = part[0];""",
    0,
    0,
    *(
        (size, local)
        for size, local in (
            (1 << 18, 256),
            (1 << 18, 1024),
            (1 << 18, 64),
            (1 << 16, 256),
            (1 << 14, 256),
            (1 << 20, 256),
            (1 << 22, 256),
            (1 << 24, 256),
        )
    ),
)

family(
    "scan",
    f"""
    local float t[@]; int me = @; t[me] = in[i]; {SYNC}
    for (int s = 1; s < 256; s *= 2) {{
        float add = l >= s ? t[me - s * @] : 0; {SYNC}
        t[me] += add; {SYNC}
    }}
    out[i] = t[me];""",
    1 << 22,
    256,
    ("256", "l", "1"),
    ("512", "2 * l", "2"),
    ("768", "3 * l", "3"),
    ("2048", "8 * l", "8"),
    ("12000", "l", "1"),
)

family(
    "filter",
    """
    local float t[320]; float sum = 0;
    @
    for (int j = 0; j < @; j++) sum += @ * in[n - 64 + j];
    out[i] = sum;""",
    1 << 22,
    256,
    ("", "32", "in[i + j]"),
    ("", "n >> 19", "in[i + j]"),
    ("", "40", "in[i + j]"),
    ("", "32", "in[i + 2 * j]"),
    ("", "32", "in[2 * i + j]"),
    (f"t[l] = in[i]; if (l < 64) t[l + 256] = in[i + 256]; {SYNC}", "32", "t[l + j]"),
)

family(
    "hash",
    """
    @ x = i + n;
    for (int j = 0; j < 64; j++) { x ^= x << 13; x ^= x >> 7; x = @; }
    out[i] = x;""",
    1 << 21,
    256,
    ("uint", "x * 5 + j"),
    ("ulong", "x * 5 + j"),
    ("uint", "rotate(x, 5u) + j"),
    ("uint", "x % 1000003 + j"),
    ("uint", "x % (n + 3) + j"),
    ("uint", "x & 1 ? x * 3 : x / 2"),
)

family(
    "median",
    """
    float v[9];
    for (int j = 0; j < 9; j++) v[j] = in[i + j];
    @
    out[i] = v[4];""",
    1 << 22,
    256,
    "for (int a = 0; a < 5; a++) for (int b = a + 1; b < 9; b++) { float t = fmin(v[a], v[b]); v[b] = fmax(v[a], v[b]); v[a] = t; }",
    "for (int a = 1; a < 9; a++) { float t = v[a]; int b = a; for (; b && v[b - 1] > t; b--) v[b] = v[b - 1]; v[b] = t; }",
)

family(
    "select",
    """
    local int count; if (!l) count = 0; barrier(CLK_LOCAL_MEM_FENCE);
    if (in[i] < 0.5f) @;
    barrier(CLK_LOCAL_MEM_FENCE); if (!l) atomic_add((global int *)out + @, count);""",
    1 << 22,
    256,
    ("atomic_inc(&count)", "0"),
    ("atomic_inc(&count)", "get_group_id(0)"),
    ("atomic_inc((global int *)out + 64)", "0"),
    ("atomic_inc((global int *)out + 64 + l)", "0"),
)

family(
    "triad",
    "@",
    0,
    0,
    ("out[i] = in[i] * 2 + in[i + n / 2];", N // 2, 256),
    ("out[i] = in[i] * 2 + in[i + n / 2];", N // 2, 64),
    ("out[i] = in[i] * 2 + in[i + n / 2];", N // 2, 1024),
    ("out[i + 1] = in[i + 1] * 2 + in[i + n / 2 - 1];", N // 2, 256),
    ("vstore4(vload4(i, in) * 2 + vload4(i, in + n / 2), i, out);", N // 8, 256),
    ("out[i] += in[i] * 2 + in[i + n / 2];", N // 2, 256),
    ("out[2 * i] = in[i] * 2 + in[i + n / 2];", N // 2, 256),
    ("out[i] = in[i] * 2; out[i] += in[i + n / 2];", N // 2, 256),
    ("out[i] = exp(in[i]) * 2 + in[i + n / 2];", N // 2, 256),
)
