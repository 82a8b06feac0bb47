"""CLBlast's GEMM and AXPY under other tuning parameters, through its C interface."""

import ctypes
import functools
import os
import random
import re
import tempfile
from ctypes import byref, c_char_p, c_float, c_size_t, c_void_p
from dataclasses import replace
from pathlib import Path

import numpy as np
import pyopencl as cl
from cases import N

from pytest_clperf.model.launches import Memory, Source, Value

CHOICES = {
    "MWG": (16, 32, 64, 128),
    "NWG": (16, 32, 64, 128),
    "MDIMC": (8, 16, 32),
    "NDIMC": (8, 16),
    "VWM": (1, 2, 4),
    "VWN": (1, 2, 4),
    "SA": (0, 1),
    "STRM": (0, 1),
}


def draw(seed, gemms, axpys):
    """Parameter sets by name. Each is a kernel's name and its parameters."""
    rng, sets = random.Random(seed), {}
    while len(sets) < gemms:
        p = {name: rng.choice(values) for name, values in CHOICES.items()}
        p |= {"GEMMK": 0, "KREG": 1, "KWG": 32, "KWI": 2, "STRN": 0}
        p |= {"MDIMA": p["MDIMC"], "NDIMB": p["NDIMC"], "SB": p["SA"]}
        if p["MWG"] % (p["MDIMC"] * p["VWM"]) == p["NWG"] % (p["NDIMC"] * p["VWN"]) == 0:
            sets[f"gemm {seed}.{len(sets)}"] = ("Xgemm", p)
    for number in range(axpys):
        p = {"VW": (1, 2, 4, 8), "WGS": (16, 32, 64, 128, 256), "WPT": (1, 2, 4, 8)}
        sets[f"axpy {seed}.{number}"] = ("Xaxpy", {k: rng.choice(v) for k, v in p.items()})
    return sets


def routine(queue, kernel, parameters):
    """A function that enqueues the routine once, and returns its event."""
    library = ctypes.CDLL(os.environ.get("CLBLAST", "libclblast.so.1"))
    for name, p in (("GemmRoutine", {"XGEMM_MIN_INDIRECT_SIZE": 1}), (kernel, parameters)):
        keys, values = (c_char_p * len(p))(*map(str.encode, p)), (c_size_t * len(p))(*p.values())
        device, count = c_void_p(queue.device.int_ptr), c_size_t(len(p))
        assert not library.CLBlastOverrideParameters(device, name.encode(), 32, count, keys, values)
    zeros = np.zeros(N, "f")
    buffers = [cl.Buffer(queue.context, cl.mem_flags.COPY_HOST_PTR, hostbuf=zeros) for _ in "abc"]

    def run():
        side, depth, event = c_size_t(4096), c_size_t(128), c_void_p()
        step = side if kernel == "Xgemm" else c_size_t(1)
        a, b, c = ((c_void_p(each.int_ptr), c_size_t(0), step) for each in buffers)
        last = byref(c_void_p(queue.int_ptr)), byref(event)
        if kernel == "Xgemm":  # column-major, with B transposed: one kernel does it all
            shape = 102, 111, 112, side, side, depth
            assert not library.CLBlastSgemm(*shape, c_float(1), *a, *b, c_float(0), *c, *last)
        else:
            assert not library.CLBlastSaxpy(c_size_t(N), c_float(2), *a, *b, *last)
        return cl.Event.from_int_ptr(event.value, retain=False)

    return run


@functools.cache
def _recorded(kernel):
    """What CLBlast launches on an H100."""
    from pytest_clperf.capture import native
    from pytest_clperf.simulate.targets import find_target

    device = cl.get_platforms()[0].get_devices()[0]
    native.stand_in(find_target("h100"), [device])
    queue = cl.CommandQueue(cl.Context([device]))
    run = routine(queue, *next(row for row in draw(0, 1, 1).values() if row[0] == kernel))
    with tempfile.TemporaryDirectory() as scratch, (recorder := native.NativeRecorder(queue)):
        recorder.keep_launches(Path(scratch))
        recorder.begin()
        run()
        recorder.wait()
        (recorded,) = recorder.launches()
    return recorded


def launch(kernel, p, depth=128):
    """One recorded launch gets these parameters, and zeros for its data."""
    recorded = _recorded(kernel)
    text, arguments = recorded.source.files[0][1], list(recorded.arguments)
    for name, value in p.items():
        text = re.sub(rf"(?m)^#define {name} \d+$", f"#define {name} {value}", text, count=1)
    if kernel == "Xgemm":
        local, arguments[2] = (p["MDIMC"], p["NDIMC"]), Value(np.int32(depth).tobytes())
        size = 4096 * local[0] // p["MWG"], 4096 * local[1] // p["NWG"]
    else:
        size, local = (N // p["WPT"] // p["VW"],), (p["WGS"],)
    return replace(
        recorded,
        source=Source(text=text, options=" ".join(recorded.source.options), folder=Path.cwd()),
        global_size=size,
        local_size=local,
        arguments=tuple(arguments),
        memories=tuple(Memory(size=memory.size) for memory in recorded.memories),
    )
