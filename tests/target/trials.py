"""Prints what the first GPU makes of builds, launches and allocations at and past its limits.

tests/data/h100_trials.json is its output on an H100. With a target, it must print the same.
"""

import json
import sys
import warnings

import numpy as np
import pyopencl as cl
from pyopencl import _cl

warnings.simplefilter("ignore")
platform = next(p for p in cl.get_platforms() if any(d.type & 4 for d in p.get_devices()))
device = platform.get_devices(cl.device_type.GPU)[0]
context = cl.Context([device])
queue = cl.CommandQueue(context)
out = cl.Buffer(context, cl.mem_flags.READ_WRITE, 1 << 21)
cl.enqueue_fill_buffer(queue, out, np.int32(0), 0, out.size)
KB, GB = 1 << 10, 1 << 30
MACROS = """__OPENCL_VERSION__ __OPENCL_C_VERSION__ __NV_CL_C_VERSION __NVPTX__ __PTX__
    __CUDA_ARCH__ __ENDIAN_LITTLE__ __IMAGE_SUPPORT__ __FAST_RELAXED_MATH__
    __EMBEDDED_PROFILE__ FP_FAST_FMA FP_FAST_FMAF CL_VERSION_1_2 CL_VERSION_2_0
    CL_VERSION_3_0 __opencl_c_fp64 __opencl_c_images __opencl_c_int64
    __opencl_c_3d_image_writes __opencl_c_generic_address_space
    __opencl_c_program_scope_global_variables __opencl_c_subgroups
    __opencl_c_read_write_images cl_khr_fp16 cl_khr_subgroups cles_khr_int64
    cl_amd_printf __x86_64__ __SSE2__ __linux__ __SPIR__ POCL_DEVICE_ADDRESS_BITS
    __AMDGCN__ __clang__ __clang_major__ __GNUC__"""
SIZES = """if (!(get_global_id(0) | get_global_id(1) | get_global_id(2)))
    for (int d = 0; d < 3; d++) out[d] = get_local_size(d);"""


def build(source, options=""):
    program = _cl._Program(context, source)
    program._build(options=options.encode(), devices=[device])
    return program


def kernel(body=SIZES, more="", head="", options=""):
    source = f"{head} kernel void k(global int *out{more}) {{\n{body}\n}}"
    return cl.Kernel(build(source, options), "k")


def outcome(action, *arguments, **options):
    """The error's code, or else what it gave if that is plain data, or else 0."""
    try:
        given = action(*arguments, **options)
        queue.finish()
    except cl.Error as error:
        return error.code
    return given if isinstance(given, (list, str, int)) else 0


def launch(k, global_size, local_size, *more, offset=None):
    for index, argument in enumerate((out, *more)):
        k.set_arg(index, argument)
    cl.enqueue_nd_range_kernel(queue, k, global_size, local_size, offset, allow_empty_ndrange=False)


def chosen(k, global_size):
    launch(k, global_size, None)
    cl.enqueue_copy(queue, sizes := np.zeros(3, np.int32), out)
    return sizes.tolist()


def answers(k):
    return [outcome(k.get_work_group_info, name, device) for name in range(0x11B0, 0x11B6)]


def sizes():
    k = kernel()
    pairs = [
        ((1024,), (1024,)), ((1025,), (1025,)), ((4096,), (4096,)), ((32, 33), (32, 33)),
        ((1, 1024), (1, 1024)), ((1, 2048), (1, 2048)), ((1, 1, 64), (1, 1, 64)),
        ((1, 1, 65), (1, 1, 65)), ((32, 1, 65), (32, 1, 65)), ((100,), (32,)), ((16,), (32,)),
        ((0,), (32,)), ((0,), None), ((1, 70000), (1, 1)),
        ((1, 1, 70000), (1, 1, 1)), ((100,), (2048,)), ((100, 1, 65), (3, 1, 65)),
    ]  # fmt: skip
    yield from ((f"{whole} in {group}", outcome(launch, k, whole, group)) for whole, group in pairs)
    wholes = [
        (1,), (64,), (256,), (257,), (1000,), (1024,), (4096,), (4099,), (6000,), (65536,),
        (1 << 20,), (1000000,), (1, 1024), (8, 8), (16, 16), (64, 64), (100, 100), (512, 512),
        (1920, 1080), (3, 1000), (4, 4, 4), (32, 32, 32), (1, 1, 128), (257, 64), (514,), (526,),
        (1021,), (1031,), (257 * 257,), (2 * 1031,), (512, 8, 2),
    ]  # fmt: skip
    yield from ((f"chosen for {whole}", outcome(chosen, k, whole)) for whole in wholes)
    for size in (64, 512, 2048):
        head = f"__attribute__((reqd_work_group_size({size}, 1, 1)))"
        yield f"{size} required: build", (status := outcome(kernel, head=head))
        if not status:
            yield f"{size} required: answers", answers(k := kernel(head=head))
            yield f"{size} required: none given", outcome(chosen, k, (4096,))
            yield f"{size} required: 32 given", outcome(launch, k, (4096,), (32,))
            yield f"{size} required: given", outcome(launch, k, (4096,), (size,))
    yield "a partial group in 3.0", outcome(launch, kernel(options="-cl-std=CL3.0"), (100,), (32,))
    yield "a partial group in 2.0", outcome(launch, kernel(options="-cl-std=CL2.0"), (100,), (32,))


def registers():
    for count in (4, 44, 72, 100, 140, 200):
        body = f"""float a[{count}]; global float *x = (global float *)out + 8 + get_global_id(0);
            #define ALL _Pragma("unroll") for (int i = 0; i < {count}; i++)
            ALL a[i] = x[1024 * i];
            for (int j = 0; j < out[4]; j++) ALL a[i] = a[i] * a[(i + 1) % {count}] + 1;
            ALL x[1024 * i] = a[i];
            {SIZES}"""
        k = kernel(body)
        yield f"{count} values: answers", answers(k)
        yield f"{count} values: chosen", outcome(chosen, k, (1024,))
        for size in (256, 288, 384, 416, 512, 544, 640, 768, 1024):
            yield f"{count} values in groups of {size}", outcome(launch, k, (size,), (size,))
    k = kernel(body, options="-cl-nv-maxrregcount=64")
    yield "held to 64 registers", outcome(launch, k, (1024,), (1024,))
    k = kernel(body, head="__attribute__((reqd_work_group_size(1024, 1, 1)))")
    yield "held by a required size", outcome(launch, k, (1024,), (1024,))
    body = "int a[64]; for (int i = 0; i < 64; i++) a[i] = out[i]; out[0] = a[out[4] & 63];"
    yield "a private array", answers(kernel(body))


def memory():
    use = "a[get_local_id(0)] = 1; barrier(CLK_LOCAL_MEM_FENCE); out[0] = a[out[4] & 1];"
    for size in (KB, 48 * KB - 4, 48 * KB, 48 * KB + 4, 64 * KB, 256 * KB):
        body = f"local int a[{size // 4}]; {use}"
        yield f"{size} local bytes: build", (status := outcome(kernel, body))
        if not status:
            yield f"{size} local bytes: answers", answers(k := kernel(body))
            yield f"{size} local bytes: launch", outcome(launch, k, (32,), (32,))
    for size in (KB, 48 * KB - 4, 48 * KB, 48 * KB + 4, 64 * KB, 200 * KB, 227 * KB - 4, 228 * KB):
        k = kernel(use, ", local int *a")
        yield f"a local argument of {size}", outcome(launch, k, (32,), (32,), cl.LocalMemory(size))
        yield f"a local argument of {size}: answers", answers(k)
    k = kernel(
        f"local int b[8192]; b[get_local_id(0)] = 2; {use} out[1] = b[out[4]];", ", local int *a"
    )
    for size in (8 * KB, 32 * KB):
        yield (
            f"32768 local bytes and {size}",
            outcome(launch, k, (32,), (32,), cl.LocalMemory(size)),
        )
    k = kernel("out[0] = c[0];", ", constant int *c")
    for size in (64 * KB, 64 * KB + 4, 1024 * KB):
        table = cl.Buffer(context, cl.mem_flags.READ_ONLY, size)
        yield f"a constant argument of {size}", outcome(launch, k, (1,), (1,), table)
    table = cl.Buffer(context, cl.mem_flags.READ_ONLY, 64)
    for count in (9, 10, 20):
        more = "".join(f", constant int *c{i}" for i in range(count))
        body = "".join(f"out[0] += *c{i};" for i in range(count))
        yield f"{count} constant arguments: build", (status := outcome(kernel, body, more))
        if not status:
            k = kernel(body, more)
            yield f"{count} constant arguments", outcome(launch, k, (1,), (1,), *[table] * count)
    for size in (60 * KB, 68 * KB):
        head = f"constant int table[{size // 4}] = {{1, 2}};"
        yield f"a table of {size}", outcome(kernel, "out[0] = table[out[4]];", head=head)
    for size in (2048, 8192, 32752, 32768):
        parts = "out[0] = s.a[1];", ", S s", f"typedef struct {{ int a[{size // 4}]; }} S;"
        yield f"a structure of {size}: build", (status := outcome(kernel, *parts))
        if not status:
            yield f"a structure of {size}", outcome(launch, kernel(*parts), (1,), (1,), bytes(size))


def arguments():
    k = kernel("", ", int n, local float *a, constant float4 *restrict c, const long wide")
    yield "unset", outcome(launch, k, (1,), (1,))
    wrong = {
        "past the last": (5, np.int32(0)), "too wide": (1, np.int64(0)), "no value": (1, None),
        "too narrow": (4, np.int32(0)), "a number for a buffer": (0, np.int32(1)),
        "a null buffer": (0, None), "a value for local memory": (2, np.int32(1)),
        "a buffer for local memory": (2, out),
        "local memory for a number": (1, cl.LocalMemory(4)),
    }  # fmt: skip
    yield from ((name, outcome(k.set_arg, *given)) for name, given in wrong.items())


def parameters():
    for options in ("", "-cl-kernel-arg-info"):
        more = ", uint n, local float *a, constant float4 *restrict c"
        more += ", write_only image2d_t i, sampler_t s"
        k = kernel("", more, "__attribute__((reqd_work_group_size(8, 4, 1)))", options)
        told = [[outcome(k.get_arg_info, i, n) for n in range(0x1196, 0x119B)] for i in range(7)]
        yield f"parameters with {options!r}", told
    yield "attributes", [outcome(k.get_info, name) for name in (0x1190, 0x1191, 0x1195)]


def builds():
    options = """-O3; -O0; -g; -w; -Werror; -Wall; -nonsense; -cl-nonsense; stray; -cl-std=CL1.1;
        -cl-std=CL1.2; -cl-std=CL2.0; -cl-std=CL3.0; -cl-std=CL9.9; -cl-std=CLC++; -cl-opt-disable;
        -cl-mad-enable; -cl-no-signed-zeros; -cl-unsafe-math-optimizations; -cl-finite-math-only;
        -cl-fast-relaxed-math; -cl-single-precision-constant; -cl-denorms-are-zero;
        -cl-fp32-correctly-rounded-divide-sqrt; -cl-strict-aliasing; -cl-uniform-work-group-size;
        -cl-no-subgroup-ifp; -cl-nv-maxrregcount=32; -cl-nv-maxrregcount 32; -cl-nv-opt-level=2;
        -cl-nv-opt-level 2; -cl-nv-arch sm_90; -cl-nv-arch=sm_90; -cl-nv-cstd=CL1.2; -nv-line-info;
        -cl-nv-nonsense; -D A=1; -DA; -UA; -U A; -I .; -I/nowhere; -D A="1 + 2"; -x clc++;
        -cl-intel-greater-than-4GB-buffer-required; -fno-bin-llvmir; -ffast-math; -save-temps;
        -include /dev/null; -D A=1 + 2; -DA -DA=2; -D A(x)=x; -D A='a b';
        -DA="a -b"; -I"/a b"; -D A = 1"""
    for option in map(str.strip, options.split(";")):
        yield option, outcome(kernel, "", options=option)
    yield "a syntax error", outcome(kernel, "oops")
    yield "a missing function", outcome(kernel, "out[0] = f();", head="int f(void);")
    program = _cl._Program(context, "kernel void b() {} kernel void a() {}")

    def state():
        told = [outcome(program.get_build_info, device, name) for name in (0x1181, 0x1182, 0x1184)]
        return told + [outcome(program.get_info, name) for name in (0x1167, 0x1168)]

    yield "before its build", [*state(), outcome(cl.Kernel, program, "a")]
    program._build(options=b"-DA", devices=[device])
    yield "after its build", [*state(), outcome(cl.Kernel, program, "c")]
    held = cl.Kernel(program, "a")
    yield "built again with a kernel", outcome(program._build, options=b"", devices=[device])
    del held


def macros():
    names = [*MACROS.split(), *device.extensions.split()]
    for options in ("", "-cl-std=CL1.2", "-cl-std=CL2.0", "-cl-std=CL3.0"):
        lines = (
            f"#ifdef {n}\nout[{i}] = {n} + 0;\n#else\nout[{i}] = -1;\n#endif\n"
            for i, n in enumerate(names)
        )
        launch(kernel("".join(lines), options=options), (1,), (1,))
        cl.enqueue_copy(queue, values := np.zeros(len(names), np.int32), out)
        yield options, {n: v for n, v in zip(names, values.tolist(), strict=True) if v >= 0}


def allocations():
    for size in (0, GB + 4096, 100 * GB, 1000 * GB):
        yield f"a buffer of {size}", outcome(cl.Buffer, context, cl.mem_flags.READ_WRITE, size)
    for origin in (4, 128, 256, 512):
        yield f"a sub-buffer at {origin}", outcome(out.get_sub_region, origin, 64)
    form, flags = (
        cl.ImageFormat(cl.channel_order.RGBA, cl.channel_type.FLOAT),
        cl.mem_flags.READ_ONLY,
    )
    for shape in ((4096, 2), (32769, 2), (2, 32769), (2, 2, 2048), (2, 2, 16385), (16385, 2, 2)):
        yield f"an image of {shape}", outcome(cl.create_image, context, flags, form, shape)
    form = cl.ImageFormat(cl.channel_order.RGB, cl.channel_type.UNORM_SHORT_565)
    yield "a rare format", outcome(cl.create_image, context, flags, form, (4, 4))
    forms = cl.get_supported_image_formats(context, flags, cl.mem_object_type.IMAGE2D)
    yield "formats READ_ONLY IMAGE2D", sorted([f.channel_order, f.channel_data_type] for f in forms)
    for kind in ("CPU", "GPU", "ACCELERATOR", "DEFAULT", "ALL"):
        wanted = getattr(cl.device_type, kind)
        yield f"devices of type {kind}", outcome(lambda t=wanted: len(platform.get_devices(t)))
        where = [(cl.context_properties.PLATFORM, platform)]
        yield f"a context of type {kind}", outcome(cl.Context, dev_type=wanted, properties=where)


KINDS = sizes, registers, memory, arguments, parameters, builds, macros, allocations

if __name__ == "__main__":
    wanted = [kind for kind in KINDS if kind.__name__ in sys.argv[1:] or not sys.argv[1:]]
    print(json.dumps({kind.__name__: dict(kind()) for kind in wanted}))
