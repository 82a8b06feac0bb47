"""Built-in functions of work-items, memory, images and printing."""

import itertools

import numpy as np
import pytest
from kernel_runs import Picture, on_pocl, on_simulator, simulate
from pyopencl import addressing_mode, channel_order, channel_type, filter_mode, mem_object_type

from pytest_clperf.model.launches import Image, Sampler
from pytest_clperf.simulate import backend, tools
from pytest_clperf.simulate.errors import CompileError, NotSimulatedError


def assert_same(*launch, **settings):
    for ours, theirs in zip(
        on_simulator(*launch, **settings), on_pocl(*launch, **settings), strict=True
    ):
        np.testing.assert_array_equal(ours, theirs)


def test_work_item_functions():
    text = """kernel void k(global ulong8 *out) {
        for (int d = 0; d < 3; d++) out[get_global_linear_id() * 3 + d] = (ulong8)(
            get_global_id(d), get_global_size(d), get_global_offset(d), get_local_id(d),
            get_local_size(d), get_group_id(d), get_num_groups(d),
                get_work_dim() + 4 * get_local_linear_id());
    }"""
    out = np.zeros((6 * 10 * 4 * 3, 8), "u8")
    assert_same(text, [out], (6, 10, 4), (3, 5, 2), "-cl-std=CL3.0", offset=(7, 0, 2))


def test_loads_and_stores_of_vectors_and_halves():
    lines = []
    for row, (n, how) in enumerate(
        itertools.product(["", 2, 3, 4, 8, 16], ["", "_rtz", "_rtp", "_rtn"])
    ):
        x, halves = f"vload{n}(i, in + 1)" if n else "in[i]", f"halves + {row * 2048}"
        lines += [
            f"vstore_half{n}{how}({x}, i, {halves} + 1);",
            f"vstorea_half{n}{how}(convert_double{n}({x}) * 1.0001, i, {halves} + 1024);" * bool(n),
        ]
        loaded = (
            f"vload_half{n}(i, {halves} + 1)" + f" - vloada_half{n}(i, {halves} + 1024)" * bool(n)
        )
        out = f"out + {row * 1024}"
        lines += [f"vstore{n}({loaded}, i, {out});" if n else f"({out})[i] = {loaded};"]
    text = f"""kernel void k(constant float *in, global half *halves, global float *out) {{
        int i = get_global_id(0); {" ".join(lines)} }}"""
    random = np.random.default_rng(0)
    data = np.ldexp(random.uniform(-1, 1, 1024), random.integers(-26, 18, 1024)).astype("f4")
    assert_same(text, [data, np.zeros(24 * 2048, "u2"), np.zeros(24 * 1024, "f4")], (32,), (32,))


def test_copies_by_a_work_group():
    text = """kernel void k(global const short4 *in, global short4 *out) {
        local short4 tile[100];
        prefetch(in, 100);
        event_t done = async_work_group_copy(tile, in + get_group_id(0), 70, 0);
        done = async_work_group_strided_copy(tile + 70, in, 30, 3, done);
        wait_group_events(1, &done);
        done = async_work_group_strided_copy(out + get_group_id(0), tile, 100, 2, 0);
        wait_group_events(1, &done);
    }"""
    assert_same(text, [np.arange(400, dtype="i2"), np.zeros(800, "i2")], (16, 5), (8, 5))


def test_atomics():
    """Only their sums are compared, since their order is not defined."""
    lines, cell = [], itertools.count()
    for prefix, name in [
        ("atomic", "int"),
        ("atomic", "uint"),
        ("atom", "long"),
        ("atom", "ulong"),
    ]:
        for space, cells in {"global": "out", "local": "own"}.items():
            calls = [f"{f}(@, ({name})x)" for f in ("add", "sub", "min", "max", "and", "or", "xor")]
            calls += [
                "inc(@)",
                "dec(@)",
                f"xchg(@, ({name})9)",
                f"cmpxchg(@, ({name})-2, ({name})5)",
            ]
            lines += [
                f"{prefix}_{call};".replace("@", f"({space} {name} *)({cells} + {next(cell)})")
                for call in calls
            ]
    text = f"""kernel void k(global long *out) {{
        local long own[96];
        int i = get_global_id(0); long x = (i * 0x9e3779b97f4a7c15ul | 0x1010) & ~0x202;
        own[i] = -2; barrier(CLK_LOCAL_MEM_FENCE);
        {" ".join(lines)}
        atomic_xchg((global float *)(out + 95), 1.5f); mem_fence(CLK_GLOBAL_MEM_FENCE);
        barrier(CLK_LOCAL_MEM_FENCE); out[96 + i] = own[i];
    }}"""
    assert_same(text, [np.full(192, -2, "i8")], (96,), (96,))


def test_ordered_atomics_and_generic_pointers():
    text = """
    int space(int *p) { return !!to_global(p) + 2 * !!to_local(p) + 4 * !!to_private(p); }
    void add(atomic_float *sum, float x) {
        float old = atomic_load_explicit(sum, memory_order_relaxed);
        while (!atomic_compare_exchange_weak(sum, &old, old + x));
    }
    kernel void k(global int *out) {
        local int shared; int own, i = get_global_id(0), *choices[] = {out, &shared, &own};
        global atomic_int *cells = (global atomic_int *)out;
        atomic_fetch_add(cells, i);
        atomic_fetch_max_explicit(cells + 1, i, memory_order_acq_rel, memory_scope_device);
        add((global atomic_float *)(out + 2), 0.5f);
        if (!atomic_flag_test_and_set((global atomic_flag *)(out + 3)))
            atomic_fetch_sub(cells + 4, 1);
        if (i < 3) atomic_store(cells + 5 + i, space(choices[i]));
        atomic_fetch_or(cells + 8, 1 << i % 3), atomic_fetch_xor(cells + 9, i % 127);
        atomic_fetch_min(cells + 10, -i);
        work_group_barrier(CLK_GLOBAL_MEM_FENCE, memory_scope_device);
        if (i == 0) out[11] = atomic_exchange(cells + 12, 5) + get_fence(choices[out[12] - 4]);
    }"""
    (out,) = on_simulator(text, [np.zeros(13, "i4")], (128,), (64,), "-cl-std=CL2.0", "rx6900xt")
    assert out.tolist() == [
        127 * 64,
        127,
        np.float32(64).view("i4"),
        1,
        -1,
        1,
        2,
        4,
        7,
        127,
        -127,
        1,
        5,
    ]


CHANNELS = {"R": 1, "A": 1, "RGBA": 4, "BGRA": 4}
FORMATS = {
    "f": [
        *((order, "UNORM_INT8", "u1") for order in CHANNELS),
        *(
            ("RGBA", "SNORM_INT8", "i1"),
            ("RGBA", "UNORM_INT16", "u2"),
            ("RGBA", "SNORM_INT16", "i2"),
        ),
        *(("RGBA", "HALF_FLOAT", "f2"), ("RGBA", "FLOAT", "f4"), ("R", "FLOAT", "f4")),
    ],
    "i": [("RGBA", f"SIGNED_INT{8 * size}", f"i{size}") for size in (1, 2, 4)],
    "ui": [("RGBA", f"UNSIGNED_INT{8 * size}", f"u{size}") for size in (1, 2, 4)],
}
COLOURS = {"f": "float4", "i": "int4", "ui": "uint4"}


def picture(order, name, kind, type="IMAGE2D", **sizes):
    sizes = {"width": 8} | (sizes or {"height": 4})
    pixels = np.random.default_rng(0).uniform(
        -100, 100, (*[*sizes.values()][::-1], CHANNELS.get(order, 1))
    )
    image = Image(
        memory=0,
        type=getattr(mem_object_type, type),
        channel_order=getattr(channel_order, order),
        channel_type=getattr(channel_type, name),
        **sizes,
    )
    return Picture(
        pixels.astype(kind) if kind[0] == "f" else (pixels * 999).astype("i8").astype(kind), image
    )


@pytest.mark.parametrize("ending", FORMATS)
def test_the_formats_of_images(ending):
    text = f"""kernel void k(image2d_t in, write_only image2d_t out,
                             global {COLOURS[ending]} *colours) {{
        int2 at = (int2)(get_global_id(0), get_global_id(1));
        write_image{ending}(out, at, (colours[at.y * 8 + at.x] = read_image{ending}(in,
            at)) * 3 - 1);
    }}"""
    for form in FORMATS[ending]:
        arguments = [picture(*form), picture(*form), np.zeros((32, 4), f"{ending[0]}4")]
        ours, theirs = (run(text, arguments, (8, 4), (8, 4)) for run in (on_simulator, on_pocl))
        np.testing.assert_array_equal(ours[1], theirs[1], str(form))
        np.testing.assert_allclose(ours[2], theirs[2], 2e-7, err_msg=str(form))


def test_packed_and_grey_images():
    """PoCL has no such formats."""
    text = """kernel void k(image2d_t in, write_only image2d_t out, global float4 *colour) {
        write_imagef(out, (int2)0, *colour = read_imagef(in, (int2)(1, 0)));
    }"""
    for form, bits, wanted in [
        (("RGB", "UNORM_SHORT_565", "u2"), 31 << 11 | 21 << 5, [1, 1 / 3, 0, 1]),
        (("RGB", "UNORM_INT_101010", "u4"), 341 << 20 | 1023, [1 / 3, 0, 1, 1]),
        (("LUMINANCE", "UNORM_INT8", "u1"), 51, [0.2, 0.2, 0.2, 1]),
        (("INTENSITY", "UNORM_INT8", "u1"), 51, [0.2] * 4),
    ]:
        (given := picture(*form)).pixels[0, 1] = bits
        _, out, colour = on_simulator(text, [given, given, np.zeros(4, "f4")], (1,), (1,))
        assert (out[0, 0, 0], colour.tolist()) == (bits, pytest.approx(wanted))


def test_samplers_on_each_type_of_image():
    shapes = {
        "IMAGE1D": {"width": 8},
        "IMAGE1D_ARRAY": {"array_size": 3},
        "IMAGE2D": {"height": 4},
        "IMAGE2D_ARRAY": {"height": 4, "array_size": 3},
        "IMAGE3D": {"height": 4, "depth": 3},
    }
    text = """constant sampler_t edge = CLK_ADDRESS_CLAMP_TO_EDGE | CLK_FILTER_NEAREST;
    kernel void k(image1d_t a, image1d_array_t b, image2d_t c, image2d_array_t d, image3d_t e,
                  global const float4 *places, global float4 *out, sampler_t s) {
        float4 at = places[get_global_id(0)];
        out += get_global_id(0) * 8;
        out[0] = read_imagef(a, s, at.x), out[1] = read_imagef(b, s, at.xw);
        out[2] = read_imagef(c, s, at.xy), out[3] = read_imagef(d, s, at.xyww),
            out[4] = read_imagef(e, s, at);
        out[5] = read_imagef(e, edge, convert_int4(at));
        out[6] = convert_float4(get_image_dim(e) + get_image_dim(c).xyxy);
        out[7] = (float4)(get_image_width(a), get_image_array_size(d), get_image_channel_order(b),
            get_image_channel_data_type(c) + get_image_height(d) + get_image_depth(e));
    }"""
    images = [picture("RGBA", "FLOAT", "f4", name, **sizes) for name, sizes in shapes.items()]
    places = np.random.default_rng(0).uniform(-1.5, 2.5, (64, 4)).astype("f4")
    modes = [(mode, True) for mode in ("CLAMP", "CLAMP_TO_EDGE", "REPEAT", "MIRRORED_REPEAT")]
    modes += [("CLAMP", False), ("CLAMP_TO_EDGE", False)]
    for (mode, normalized), how in itertools.product(
        modes, [filter_mode.NEAREST, filter_mode.LINEAR]
    ):
        sampler = Sampler(
            normalized=normalized, addressing=getattr(addressing_mode, mode), filter=how
        )
        # PoCL scales a layer too, against the specification, so only the first and last are read.
        at = np.c_[places[:, :3], places[:, 3].round() * 9] if normalized else places * 4
        arguments = [*images, at, np.zeros((64, 8, 4), "f4"), sampler]
        ours, theirs = (run(text, arguments, (64,), (64,))[6] for run in (on_simulator, on_pocl))
        np.testing.assert_allclose(ours, theirs, atol=1e-3, err_msg=str(sampler))


def test_printf():
    calls = {
        '"a poison é 100%%"': "a poison é 100%",
        '"%d %5u|%-4x|%#o %c", -i, 7u, 255, 8, (char)65': "-1     7|ff  |010 A",
        '"%hhd %hu %ld %lu", 255, (ushort)9, -1l << 40, ~0ul': f"-1 9 {-(2**40)} {2**64 - 1}",
        '"%.2f %e %g", 0.5f * i, 12.5, 1e-5f': "0.50 1.250000e+01 1e-05",
        '"%s|%4.2s|%d", "one", i ? "two" : "", i': "one|  tw|1",
        '"%a %f", 1.5f, INFINITY': "0x1.8p+0 inf",
        '"%d %v3hld %#v2hhx", i, (int3)(1, -2, 3), (uchar2)(250, 1)': "1 1,-2,3 0xfa,0x1",
        '"%.1v4hlf %v2lg", (float4)i, (double2)2': "1.0,1.0,1.0,1.0 2,2",
    }
    body = "".join(f'printf({call}); printf("\\n");' for call in calls)
    text = f"kernel void k() {{ int i = get_global_id(0); if (i == 1) {{ {body} }} }}"
    assert simulate(text, [], (4,), (4,))[1].splitlines() == [*calls.values()]


def test_a_program_may_use_the_librarys_own_names_and_those_that_the_target_lacks():
    text = """
    #undef M_PI
    constant int M_PI = 3, BUILTIN = 4, X = 5;
    typedef struct { int a; } half2;
    int amd_pack(int x) { return x + M_PI; }
    int sub_group_reduce_add(int x) { return x * BUILTIN; }
    int __attribute__((overloadable)) min(half2 x) { return x.a; }
    kernel void k(global int *out) { int step = X;
    *out = min(amd_pack(sub_group_reduce_add(step)), 99) + min((half2){1}); }"""
    assert on_simulator(text, [np.zeros(1, "i4")], (1,), (1,))[0] == 24
    with pytest.raises(CompileError, match="amd_bfe"):
        on_simulator("kernel void k(global uint *x) { *x = amd_bfe(*x, 1u, 2u); }", [], (1,), (1,))


def test_clang_alone_serves_for_all_but_the_maths_library(monkeypatch):
    for tool in ("nvvm", "libdevice", "ptxas"):
        monkeypatch.setattr(tools, tool, lambda: None)
    text = """kernel void other(global int *x) { *x = 1; }
        kernel void k(global float *x) { *x = %s(*x); printf("%%g", *x); }"""
    assert simulate(text % "sqrt", [np.full(1, 9, "f4")], (1,), (1,))[1] == "3"
    with pytest.raises(NotSimulatedError, match=r"sinf needs NVIDIA's maths .* pip install"):
        simulate(text % "sin", [np.zeros(1, "f4")], (1,), (1,))


def test_a_loop_in_an_inlined_function_has_no_place_that_nvvm_would_object_to():
    code = '!1 = distinct !{!1, !2, !3}\n!2 = !DILocation(line: 4)\n!3 = !{!"unroll"}'
    assert backend._for_llvm_7(code).startswith("!1 = distinct !{!1, !3}\n")
