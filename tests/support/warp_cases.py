"""Inline PTX and lockstep code, whose results were recorded on an H100.

To record them again, on a machine with that GPU: python warp_cases.py tests/data/h100-warps.npz
"""

import sys

import numpy as np

ITEMS, GROUP = 128, 64
HEAD = """kernel void k(global const ulong *in, global ulong *out, volatile global ulong *cells) {
    local ulong storage[128];
    volatile local uint *shared = (volatile local uint *)storage;
    int i = get_global_id(0), t = get_local_id(0), lane = t % 32;
    ulong l0 = in[i], l1 = in[i + 128], l2 = in[i + 256];
    uint r0 = l0 >> 32, r1 = l1 >> 32, r2 = l2 >> 32, s0 = (uint)l1 % 70, s1 = (uint)l2 % 40;
    ushort h0 = l0 >> 48, h1 = l1 >> 48, h2 = l2 >> 48;
    float f0 = as_float((uint)in[i + 384]), f1 = as_float((uint)in[i + 512]),
        f2 = as_float((uint)in[i + 640]);
    double d0 = as_double(in[i + 768]), d1 = as_double(in[i + 896]), d2 = as_double(in[i + 1024]);
"""
_TYPES = {"h": "ushort", "r": "uint", "l": "ulong", "f": "float", "d": "double"}


def inputs():
    """Three rows of integers, of floats and of doubles. Each begins with pairs of edge values."""
    mixed = np.arange(1, 3 * ITEMS + 1, dtype="u8") * np.uint64(0x9E3779B97F4A7C15)
    mixed = (mixed ^ mixed >> np.uint64(29)) * np.uint64(0xBF58476D1CE4E5B9)
    whole = (mixed ^ mixed >> np.uint64(32)).reshape(3, ITEMS)
    real = np.ldexp(whole.view("i8") / 2**63, (whole % 48).astype(int) - 10)
    for rows, edges in [
        (whole, np.array([0, 2**64 - 1, 2**63, 2**63 - 1, 2**32 + 1, 255 << 32], "u8")),
        (real, np.array([0.0, -0.0, 2.5, -3.5, np.inf, np.nan, 1e30])),
    ]:
        count = len(edges)
        rows[0, : count**2], rows[1, : count**2] = np.repeat(edges, count), np.tile(edges, count)
    return np.concatenate([whole, real.astype("f4").view("u4"), real.view("u8")])


def assembly(text, result, operands):
    """Letters are the constraints. `s` is a small number in a register."""
    given = ", ".join(
        f'"{letter.replace("s", "r")}"({letter}{operands[:place].count(letter)})'
        for place, letter in enumerate(operands)
    )
    bits = {"f": "as_uint(v)", "d": "as_ulong(v)"}.get(result)
    value = f"v != v ? 1 : {bits}" if bits else "v"
    return f'{_TYPES[result]} v; asm volatile("{text}" : "={result}"(v) : {given}); r = {value};'


def instructions(**groups):
    """Each keyword is the letters of the result and the operands."""
    return {
        name: assembly(
            f"{name} {', '.join(f'%{n}' for n in range(len(letters)))};", letters[0], letters[1:]
        )
        for letters, names in groups.items()
        for name in names.split()
    }


def shuffle(mode, lane, limits):
    text = (
        f"{{ .reg .pred p; shfl.sync.{mode}.b32 %0|p, %1, {lane}, {limits}, -1;"
        f" @!p not.b32 %0, %0; }}"
    )
    return assembly(text, "r", "rs")


def vote(mode):
    text = (
        f"{{ .reg .pred p; setp.lt.u32 p, %1, %2; vote.sync.{mode}.pred p, p, -1;"
        f" selp.u32 %0, 1, 0, p; }}"
    )
    return f'uint v; asm volatile("{text}" : "=r"(v) : "r"(i), "r"(80)); r = v;'


def atomic(name, letter):
    """Each work-item has a cell of its own, since the order of atomics is not defined."""
    text = f"{name} %0, [%1], %2{', %3' * ('cas' in name)};"
    first, second = (f"{letter}0", f"{letter}1") if letter in "rl" else ("s0", "1")
    kind = _TYPES[letter]
    return (
        f"{kind} v, a = {first}, b = t % 3 ? {second} : a;"
        f" *(volatile global {kind} *)(cells + i) = a;"
        f' asm volatile("{text}" : "={letter}"(v) : "l"(cells + i),'
        f' "{letter}"(b), "{letter}"(({kind})77) : "memory");'
        f" r = (ulong)v * 31 + (ulong)*(volatile global {kind} *)(cells + i);"
    )


FAMILIES = {
    "integers": instructions(
        rrr="add.sat.s32 sub.sat.s32 mul.hi.s32 mul.hi.u32 mul24.lo.s32 mul24.hi.s32 mul24.hi.u32"
        " min.s32 max.u32 min.relu.s32 div.s32 div.u32 rem.s32 rem.u32",
        rrrr="mad.hi.u32 mad.hi.sat.s32 mad24.lo.u32 mad24.hi.s32 sad.s32 sad.u32 dp4a.s32.s32"
        " dp4a.u32.u32 dp4a.u32.s32 dp2a.lo.s32.s32 dp2a.hi.u32.u32",
        lll="mul.hi.s64 mul.hi.u64 div.s64 div.u64 rem.u64",
        lrr="mul.wide.s32 mul.wide.u32",
        lrrl="mad.wide.s32 mad.wide.u32",
        hhh="mul.hi.s16 min.s16",
        rr="abs.s32 neg.s32 cnot.b32 cvt.sat.s8.s32 cvt.sat.u16.s32 cvt.sat.s32.u32 cvt.s32.s8",
        rl="cvt.sat.u32.s64 cvt.sat.s32.s64",
    ),
    "bits": instructions(
        rr="popc.b32 clz.b32 brev.b32 bfind.u32 bfind.s32 bfind.shiftamt.u32",
        rl="popc.b64 clz.b64 bfind.s64",
        ll="brev.b64",
        rrs="shl.b32 shr.u32 shr.s32",
        lls="shl.b64 shr.u64 shr.s64",
        rrss="bfe.u32 bfe.s32",
        llss="bfe.u64 bfe.s64",
        rrrss="bfi.b32",
        lllss="bfi.b64",
        rss="bmsk.clamp.b32 bmsk.wrap.b32",
        rrrs="shf.l.wrap.b32 shf.r.wrap.b32 shf.l.clamp.b32 shf.r.clamp.b32 prmt.b32.f4e"
        " prmt.b32.b4e prmt.b32.rc8 prmt.b32.ecl prmt.b32.ecr prmt.b32.rc16",
        rrrr="prmt.b32 slct.b32.s32",
        rrr="set.lt.u32.s32",
    )
    | {
        f"lop3 {n}": assembly(f"lop3.b32 %0, %1, %2, %3, {n};", "r", "rrr")
        for n in (0x96, 0xE8, 0xCA, 0x1B)
    }
    | {"swap": assembly("{ .reg .b32 a, b; mov.b64 {a, b}, %1; mov.b64 %0, {b, a}; }", "l", "l")},
    "carries": {
        name: assembly(
            f"{{ .reg .u32 a; {name}.cc.u32 a, %1, %2; {name}c.cc.u32 a, a, %3;"
            f" {name}c.u32 %0, a, 0; }}",
            "r",
            "rrr",
        )
        for name in ("add", "sub")
    }
    | {
        "add 64": assembly(
            "{ .reg .u64 a; add.cc.u64 a, %1, %2; addc.u64 %0, a, %3; }", "l", "lll"
        ),
        "mad": assembly(
            "{ .reg .u32 a; mad.lo.cc.u32 a, %1, %2, %3;"
            " madc.hi.cc.u32 a, %1, %2, a; madc.lo.u32 %0, a, 3, 0; }",
            "r",
            "rrr",
        ),
        "apart": "uint a, b;"
        ' asm volatile("add.cc.u32 %0, %1, %2;" : "=r"(a) : "r"(r0), "r"(r1));'
        ' asm volatile("addc.u32 %0, %1, 0;" : "=r"(b) : "r"(r2)); r = upsample(b, a);',
    },
    "floats": instructions(
        fff="add.rz.f32 add.rm.f32 sub.rp.f32 mul.rz.f32 mul.rp.f32 add.sat.f32 div.rn.f32"
        " div.rz.f32 div.rp.f32 min.f32 max.f32 min.NaN.f32 copysign.f32",
        ffff="fma.rn.f32 fma.rz.f32 fma.rm.f32 fma.rp.f32",
        ff="sqrt.rn.f32 sqrt.rp.f32 rcp.rn.f32 rcp.rm.f32 cvt.rni.f32.f32 cvt.sat.f32.f32",
        ddd="add.rz.f64 mul.rm.f64 div.rp.f64 min.f64",
        dddd="fma.rz.f64",
        rf="cvt.rni.s32.f32 cvt.rzi.u32.f32 cvt.rmi.s32.f32 cvt.rpi.sat.u8.f32",
        lf="cvt.rzi.s64.f32 cvt.rni.u64.f32",
        ld="cvt.rzi.s64.f64",
        rd="cvt.rzi.s32.f64",
        fr="cvt.rz.f32.s32 cvt.rp.f32.u32",
        fl="cvt.rm.f32.s64 cvt.rn.f32.u64",
        fd="cvt.rz.f32.f64 cvt.rp.f32.f64",
        fh="cvt.f32.f16",
        hf="cvt.rn.f16.f32 cvt.rz.f16.f32 cvt.rp.f16.f32",
        hhh="add.f16 mul.f16",
        rrrr="fma.rn.f16x2",
    )
    | {
        "testp": assembly(
            "{ .reg .pred p; testp.finite.f32 p, %1; selp.u32 %0, 1, 0, p; }", "r", "f"
        )
    },
    "shuffles": {
        f"{mode} {lane} {limits:x}": shuffle(mode, lane, limits)
        for mode, whole in {"up": 0, "down": 31, "bfly": 31, "idx": 31}.items()
        for lane, limits in [("%2", whole), (3, whole), (5, 0x1800 | whole)]
    },
    "votes": {mode: vote(mode) for mode in ("all", "any", "uni")}
    | {
        "ballot": assembly(
            "{ .reg .pred p; setp.lt.u32 p, %1, %2; vote.sync.ballot.b32 %0, !p, -1; }", "r", "rr"
        ),
        "in a branch": (
            "uint v = 0;"
            ' if (lane % 3) { asm volatile("activemask.b32 %0;" : "=r"(v)); cells[i] = 1; } r = v;'
        ),
        "match": assembly("match.any.sync.b32 %0, %1, -1;", "r", "s"),
    }
    | {
        name: assembly(f"redux.sync.{name} %0, %1, -1;", "r", "r")
        for name in ("add.s32", "min.s32", "max.u32", "xor.b32")
    }
    | {
        name: assembly(f"mov.u32 %0, %%{name};", "r", "r")
        for name in (
            "laneid",
            "lanemask_lt",
            "lanemask_le",
            "lanemask_eq",
            "lanemask_gt",
            "lanemask_ge",
        )
    },
    "atomics": {
        name: atomic(f"atom.global.{name}", letter)
        for letter, names in {
            "r": "add.u32 inc.u32 dec.u32 min.s32 max.u32 and.b32 or.b32 xor.b32 exch.b32 cas.b32",
            "l": "add.u64 min.s64 max.u64 cas.b64",
            "f": "add.f32",
            "d": "add.f64",
        }.items()
        for name in names.split()
    },
    "lockstep": {
        "reduction": """shared[t] = r0; shared[t + 64] = 0; barrier(CLK_LOCAL_MEM_FENCE);
            if (t < 32) for (int d = 32; d; d /= 2) shared[t] += shared[t + d];
            barrier(CLK_LOCAL_MEM_FENCE); r = shared[0];""",
        "scan": """int at = t * 2 - lane; shared[at] = 0; shared[at += 32] = s0;
            for (int d = 1; d < 32; d *= 2) shared[at] += shared[at - d];
            r = shared[at];""",
        "guarded scan": """shared[t] = s0;
            for (int d = 1; d < 32; d *= 2) if (lane >= d) shared[t] += shared[t - d];
            r = shared[t];""",
        "broadcast": "if (lane == 7) shared[t / 32] = r0; r = shared[t / 32];",
        "exchange": "shared[t] = r0; shared[t] = shared[t ^ 5] + 1; r = shared[t ^ 16];",
        "histogram": """shared[t] = 0; barrier(CLK_LOCAL_MEM_FENCE); uint tag = lane << 27, count;
            int bin = t / 32 * 32 + s0 % 5;
            do shared[bin] = count = tag | ((shared[bin] & 0x7ffffff) + 1);
            while (shared[bin] != count);
            barrier(CLK_LOCAL_MEM_FENCE); r = shared[t] & 0x7ffffff;""",
    },
}


def source(bodies):
    """One kernel, with a row of `out` for each body."""
    blocks = (
        f"{{ ulong r; {body} out[{row * ITEMS} + i] = r; barrier(CLK_LOCAL_MEM_FENCE); }}\n"
        for row, body in enumerate(bodies)
    )
    return f"{HEAD}{''.join(blocks)}}}"


def record(file):
    import pyopencl as cl

    devices = (device for platform in cl.get_platforms() for device in platform.get_devices())
    context = cl.Context([next(device for device in devices if "H100" in device.name)])
    queue, results = cl.CommandQueue(context), {}
    for family, cases in FAMILIES.items():
        arrays = inputs(), np.zeros((len(cases), ITEMS), "u8"), np.zeros(ITEMS, "u8")
        buffers = [cl.Buffer(context, cl.mem_flags.COPY_HOST_PTR, hostbuf=a) for a in arrays]
        cl.Program(context, source(cases.values())).build().k(queue, (ITEMS,), (GROUP,), *buffers)
        cl.enqueue_copy(queue, arrays[1], buffers[1])
        results |= {f"{family}: {name}": row for name, row in zip(cases, arrays[1], strict=True)}
    np.savez_compressed(file, **results)


if __name__ == "__main__":
    record(sys.argv[1])
