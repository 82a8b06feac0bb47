"""time_on_gpu.py OUT.json SET...: microseconds on the first GPU, for a module of
cases or a seed of CLBlast's parameters."""

import importlib
import json
import multiprocessing
import statistics
import sys
from pathlib import Path

import blas
import cases
import numpy as np
import pyopencl as cl

BUSY = """kernel void busy(global float *out, int n) {
    float x = *out;
    while (n--) x = x * x;
    *out = x;
}"""


def open_queue():
    devices = [device for platform in cl.get_platforms() for device in platform.get_devices()]
    device = max(devices, key=lambda each: bool(each.type & cl.device_type.GPU))
    return cl.CommandQueue(
        cl.Context([device]), properties=cl.command_queue_properties.PROFILING_ENABLE
    )


def prepare(work):
    """Each process builds a share. They then take turns, so that one has the GPU to itself."""
    queue, runs = open_queue(), {}
    flags = cl.mem_flags.COPY_HOST_PTR
    data = cl.Buffer(queue.context, flags, hostbuf=cases.data())
    out = cl.Buffer(queue.context, flags, hostbuf=np.zeros(cases.N, "f"))
    for name, each in work:
        if isinstance(each, cases.Case):
            kernel = cl.Program(queue.context, each.source).build(each.options).k
            kernel.set_args(data, out, np.int32(cases.N))
            runs[name] = lambda k=kernel, e=each: cl.enqueue_nd_range_kernel(
                queue, k, e.size, e.local
            )
        else:
            runs[name] = lambda each=each: blas.routine(queue, *each)
            runs[name]()().wait()
    return queue, data, out, runs


def time_share(work, everyone, turn, results):
    try:
        queue, _data, out, runs = prepare(work)
    finally:
        everyone.wait()
    busy = cl.Program(queue.context, BUSY).build().busy
    with turn:
        for name, each in work:
            run = runs[name] if isinstance(each, cases.Case) else runs[name]()
            cl.enqueue_fill_buffer(queue, out, np.float32(0), 0, out.size)
            events = []
            for _ in range(15):  # each waits behind a busy kernel, as the plugin's launches do
                busy(queue, (1,), None, out, np.int32(100_000))
                events.append(run())
                queue.finish()
            times = [event.profile.end - event.profile.start for event in events[4:]]
            results[name] = round(statistics.median(times) / 1000, 2)


if __name__ == "__main__":
    work = {}
    for name in sys.argv[2:]:
        work |= (
            blas.draw(int(name), 32, 8) if name.isdigit() else importlib.import_module(name).CASES
        )
    count = min(16, multiprocessing.cpu_count())
    with multiprocessing.Manager() as manager:
        shared = manager.Barrier(count), manager.Lock(), (results := manager.dict())
        shares = [(list(work.items())[k::count], *shared) for k in range(count)]
        processes = [multiprocessing.Process(target=time_share, args=share) for share in shares]
        for process in processes:
            process.start()
        for process in processes:
            process.join()
        times = {name: results[name] for name in work if name in results}
    Path(sys.argv[1]).write_text(json.dumps(times, indent=0) + "\n")
    print(f"{len(times)} of {len(work)} timed on {open_queue().device.name}")
