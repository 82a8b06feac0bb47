"""record.py GPU SET...: time sets of kernels on this machine's GPU, and add them to GPU_times.json.

A set is a module of changes, or a file of pairs.
"""

import json
import sys

import cases
import pyopencl as cl
import sets

from pytest_clperf.measure.gpu_times import GpuTimer

if __name__ == "__main__":
    gpu, *names = sys.argv[1:]
    devices = (device for platform in cl.get_platforms() for device in platform.get_devices())
    timer = GpuTimer(next(device for device in devices if device.type & cl.device_type.GPU))
    path = sets.HERE / f"{gpu}_times.json"
    times = json.loads(path.read_text()) if path.exists() else {}
    for name in names:
        seconds = timer.kernels(cases.sides(sets.read_changes(name)))
        times |= {key: round(1e6 * value, 2) for key, value in seconds.items()}
    path.write_text(json.dumps(times, indent=0) + "\n")
