"""Microbenchmarks, each of which loads one part of a GPU. The model's constants come from them."""

# ruff: noqa: C408, E501
from __future__ import annotations

import itertools

from pytest_clperf.simulate.calibration.cases import IMAGE_SIDE, SYNC, Case, N, case

FULL = 132 * 2048  # work-items that fill an H100
CASES: dict[str, Case] = {}


def chain(name: str, kind: str, step: str, options: str = "") -> None:
    body = f"""
    {kind} x = in[i] * 999 + 1, y = in[i + 1] * 99 + 2, m = n + 7;
    for (int j = 0; j < n >> 17; j++) {{ x = {step}; y = {step.replace("x,", "y,").replace("(x", "(y")}; }}
    out[i] = x + y;"""
    CASES[f"price {name}"] = case(body, 2 * FULL, options=options)
    CASES[f"latency {name}"] = case(body, 132 * 32, 32, options)


for kind in ("float", "double"):
    chain(f"{kind} fma", kind, f"(x) * ({kind})0.99f + 1")
    chain(f"{kind} divide", kind, "m / (x) + 1")
    for call in ("sqrt", "rsqrt", "sin", "tan", "log", "atan", "tanh", "erf", "cbrt", "floor"):
        chain(f"{kind} {call}", kind, f"{call}(x) + 2")
    chain(f"{kind} exp", kind, "exp(-(x)) + 1")
    for call in ("pow", "fmod", "atan2", "hypot", "fmin"):
        chain(f"{kind} {call}", kind, f"{call}(x, 1 / m + ({kind})0.4f) + 1")
for call in ("native_sin", "native_exp", "native_sqrt", "half_log", "exp2", "log2", "round"):
    chain(call, "float", f"{call}(x) * 0.1f + 1")
for name, step in dict(divide="m / (x)", sqrt="sqrt(x)", sin="sin(x)", exp="exp(-(x))").items():
    chain(f"relaxed {name}", "float", f"{step} + 2", "-cl-fast-relaxed-math")
chain("relaxed pow", "float", "pow(x, 1 / m + 0.4f) + 1", "-cl-fast-relaxed-math")
chain("pown", "float", "pown(x, n >> 23) * 0.001f + 1")
chain("pow of 2", "float", "pow(x, 2.0f) * 0.001f + 1")
chain("divide by constant", "float", "(x) / 3.3f + 1")
chain("to int", "float", "(int)(x) * 0.9f + 3")
chain("to double", "float", "(x) * 0.99 + 0.1")
for kind in ("uint", "int", "ulong"):
    chain(f"{kind} multiply", kind, "(x) * (x) + m")
    chain(f"{kind} shift", kind, "((x) ^ (x) >> 3) + m")
    chain(f"{kind} remainder", kind, "((x) * 40503 + j) % m")
    chain(f"{kind} divide", kind, "((x) * 40503 + j) / ((x) | 1) + (x)")
    chain(f"{kind} constant remainder", kind, "((x) * 40503 + j) % 1000003")

for local in (32, 256, 1024):
    for groups in (1, 1 << 15):
        CASES[f"start {groups} of {local}"] = case("if (!n) out[i] = 0;", groups * local, local)

VECTORS = (
    "global const float4 *a = (global const float4 *)in; global float4 *b = (global float4 *)out;"
)
for mb in (4, 8, 12, 16, 24, 32, 48, 64):
    size = mb << 16
    CASES[f"copy {mb} MB"] = case(f"{VECTORS} b[i] = a[i];", size)
    CASES[f"fill {mb} MB"] = case(f"{VECTORS} b[i] = n;", size)
    CASES[f"read {mb} MB"] = case(f"{VECTORS} if (dot(a[i], a[i]) == 5) out[i] = 0;", size)
CASES["copy by vload4"] = case("vstore4(vload4(i, in), i, out);", N // 4)


def loop(
    name: str,
    step: str,
    rounds: int = 64,
    size: int = FULL,
    local: int = 256,
    head: str = "",
    top: str = "",
) -> None:
    body = f"""{VECTORS} float sum = 0; {head}
    for (int j = 0; j < n / {N // rounds}; j++) {{ {step}; }}
    if (sum < 0) out[i] = sum;"""
    CASES[name] = case(body, size, local, top=top)


for stride in (0, 1, 2, 4, 8, 9, 16, 32, 33):
    loop(f"L1 stride {stride}", f"sum += in[(l & 31) * {stride} + j * 32]", 256)
for stride in (1, 2, 8, 16, 32, 64, 1024):
    for name, span in (("L2", N // 8), ("DRAM", N)):
        at = f"((uint)(i + j * items) * {stride} % {span - 32 * (stride > 1)})"
        loop(f"{name} load stride {stride}", f"sum += in[{at}]", 16)
        loop(f"{name} store stride {stride}", f"out[{at}] = j", 16)
for name, span in (("L1", 4096), ("L2", N // 8), ("DRAM", N)):
    at = f"((uint)(i + j * items) * (i | 1) * 2654435761u >> 8) % {span}"
    loop(f"{name} gather", f"sum += in[{at}]", 16)
    loop(f"{name} scatter", f"out[{at}] = j", 16)
    step = f"sum = in[((int)(sum * 1e-9f) + i + j * items) % {span}]"
    loop(f"{name} latency", step, 2048, 132 * 32, 32)
for run in (2, 4, 8, 16, 32, 128):
    loop(f"load runs of {run}", f"sum += in[i * {run} + j]", run, N // run)
    loop(f"store runs of {run}", f"out[i * {run} + j] = j", run, N // run)
    loop(f"copy runs of {run}", f"out[i * {run} + j] = in[i * {run} + j]", run, N // run)
for name, span in (("L2", N // 8), ("DRAM", N)):
    for local in (32, 256):
        step = f"sum = in[((int)(sum * 1e-9f) + i + j * items) % {span}]"
        loop(f"{name} chain in {local}", step, N // (132 * local), 132 * local, local)
for size in (132 * 32, 132 * 128, 132 * 512):
    loop(f"{size} items read all", "sum += in[j * items + i]", N // size, size, 32)
for kb in (8, 16, 32, 46):
    for local in (64, 256):
        head = f"local float t[{kb * 256}]; t[l] = in[i]; {SYNC}"
        CASES[f"{kb} kB for {local}"] = case(f"{head} out[i] = t[(l + n + 1) & 63];", N // 2, local)
loop("store again", "out[i] = sum += in[j]", 256)
for size in (132 * 32, 132 * 128, 132 * 512):
    loop(f"{size} items read", "sum += in[j * items + i]", 128, size, 32)
    loop(f"{size} items copy", "out[j * items + i] = in[j * items + i]", 128, size, 32)

TILE = "local {0} t[1024]; for (int j = l; j < 1024; j += 256) t[j] = in[j]; barrier(CLK_LOCAL_MEM_FENCE);"
for width in ("", "2", "4"):
    kind = f"float{width}"
    for name, at in dict(
        own="l & 31",
        same="n & 1",
        pairs="l >> 1 & 15",
        eights="l & 7",
        rows="l >> 3 & 3",
        apart="(l & 31) * 8",
    ).items():
        step = f"{kind} v = @[({at}) + j * 2]; sum += dot(v, v)"
        loop(f"local {kind} {name}", step.replace("@", "t"), 256, head=TILE.format(kind))
        loop(f"L1 {kind} {name}", step.replace("@", f"((global const {kind} *)in)"), 256)
loop("L1 vload4", "float4 v = vload4((l & 31) + j * 2, in); sum += dot(v, v)", 256)
loop("local latency", "sum = t[(int)sum + j]", 512, 132 * 256, head=TILE.format("float"))
for local in (64, 256, 1024):
    for size in (132 * local, FULL):
        loop(
            f"barriers {size} in {local}",
            "barrier(CLK_LOCAL_MEM_FENCE); sum += j",
            512,
            size,
            local,
        )

for count, apart in ((1, 1), (8, 1), (32, 1), (256, 1), (256, 32), (4096, 1), (N // 16, 1)):
    at = f"(global int *)out + (int)(in[i + j * items] * {count}) * {apart}"
    loop(f"atomics on {count}, {apart} apart", f"atomic_add({at}, l)", 4)
loop("atomics on one", "atomic_add((global int *)out, l)", 4)
loop("atomic tickets", "sum += atomic_inc((global int *)out) & 1", 4)
loop("atomic maximum", "atomic_max((global int *)out, i)", 4)
loop("atomics in a row", "atomic_add((global int *)out + i, l)", 16)
loop("atomics on one row", "atomic_add((global int *)out + l, l)", 16)
BINS = "local int t[256]; t[l] = 0; barrier(CLK_LOCAL_MEM_FENCE); uint x = in[i] * 1e9f;"
for count in (1, 2, 16, 256):
    for call in ("inc(@)", "add(@, l)"):
        step = "x = x * 69069 + 1; atomic_" + call.replace("@", f"t + (x >> 20) % {count}")
        loop(f"local atomic {call[:3]} on {count}", f"{step}; sum = j > n ? t[l] : 0", head=BINS)

TABLE = f"constant float table[256] = {{{', '.join(map(str, range(256)))}}};"
for count in (1, 4, 32):
    loop(f"constant {count}", f"sum += table[l % {count} + j]", 128, top=TABLE)
for words in (8, 32, 128):
    head = f"float p[{words}]; for (int j = 0; j < {words}; j++) p[j] = j + i;"
    for name, at in dict(alike="j + n", apart="j + l").items():
        step = f"sum += p[({at}) % {words}u]; p[({at} + 3) % {words}u] = sum"
        loop(f"private {words} {name}", step, head=head)

for stride in (1, 8):
    loop(
        f"volatile stride {stride}",
        f"sum += ((volatile global float *)in)[i % 65536 * {stride} + j]",
        32,
    )
for kind in ("uchar", "ushort"):
    for size in (N // 8, N):
        CASES[f"copy {size} of {kind}"] = case(
            f"((global {kind} *)out)[i] = ((global {kind} *)in)[i];", size
        )
for local in (64, 128, 1024):
    CASES[f"copy in {local}"] = case("out[i] = in[i] + in[i + 1];", N // 8, local)
for shape in ((32, 8), (16, 16), (8, 8), (2, 64)):
    body = "int at = get_global_id(1) * 2048 + i; out[at] = in[at] + in[at + 2048] + in[at + 4097];"
    CASES[f"rows in {shape}"] = case(body, (2048, 1024), shape)
for sharers in (2, 16, 1024):
    loop(
        f"tiles shared by {sharers}",
        f"sum += in[get_group_id(0) / {sharers} * 8192 + j * 256 + l]",
        32,
    )

UNROLLED = "\n#pragma unroll\nfor (int r = 0; r < {}; r++) {{ {}; }}"
for steps in (16, 64, 128, 512):
    work = UNROLLED.format(steps, "x = x * 0.9f + y; y = y * 0.8f + 0.2f")
    for size in (132 * 128, N // 16, N // 2):
        CASES[f"{steps} steps for {size}"] = case(
            f"float x = in[i], y = 1; {work} out[i] = x;", size
        )
for reuse in (1, 2, 4, 8):
    work = UNROLLED.format(reuse, "s[r] += v * s[(r + 1) % 8] + r")
    body = UNROLLED.format(16, f"float v = t[l + 8 * r + j % 64]; {work}")
    for size in (132 * 256, FULL):
        head = TILE.format("float") + " float s[8] = {in[i], 1, 2, 3, 4, 5, 6, 7};"
        loop(f"{reuse} uses of local by {size}", f"{body} sum = s[0]", 32, size, head=head)
for values in (24, 48, 96):
    head = f"float p[{values}]; {UNROLLED.format(values, 'p[r] = in[i + r]')}"
    work = UNROLLED.format(values, f"p[r] = p[r] * p[(r + 7) % {values}] + 0.1f")
    loop(f"{values} live values", f"{work} sum = p[0]", 16, head=head)
    CASES[f"{values} spilled values"] = CASES[f"{values} live values"]._replace(
        options="-cl-nv-maxrregcount=32"
    )

SHUFFLE = 'float o; asm volatile("shfl.sync.bfly.b32 %0, %1, 1, 31, -1;" : "=f"(o) : "f"(sum + l)); sum = o'
loop("shuffles", SHUFFLE, 256)
CASES["printf"] = case('printf("%s", ""); out[i] = 1;', FULL // 16)
for name, taps in itertools.product(("NEAREST", "LINEAR"), (1, 16)):
    top = f"constant sampler_t s = CLK_ADDRESS_CLAMP_TO_EDGE | CLK_FILTER_{name};"
    body = f"""int y = get_global_id(1); float sum = 0;
    for (int j = 0; j < n / {N // taps}; j++) sum += read_imagef(image, s, (float2)(i + 0.7f * j, y + 0.3f)).x;
    out[y * {IMAGE_SIDE} + i] = sum;"""
    CASES[f"{taps} {name.lower()} pixels"] = case(
        body, (IMAGE_SIDE, IMAGE_SIDE // 2), (16, 16), top=top
    )
