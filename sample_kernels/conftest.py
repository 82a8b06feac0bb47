"""Problem sizes that suit the device: milliseconds on a CPU, and work enough to fill a GPU."""

import warnings

import numpy as np
import pyopencl as cl
import pyopencl.array as cla
import pytest


@pytest.fixture(autouse=True)
def _allow_compiler_logs():
    """pyopencl's arrays build kernels too, and some drivers write a log for a clean build."""
    warnings.simplefilter("ignore", cl.CompilerWarning)


@pytest.fixture
def sized(cl_device):
    """`sized(cpu=..., gpu=..., simulator=...)` picks the one for this device."""

    def pick(*, cpu, gpu, simulator):
        is_cpu = cl_device.type & cl.device_type.CPU
        if is_cpu and cl_device.type & cl.device_type.GPU:  # Oclgrind claims to be everything
            return simulator
        is_small = cl_device.global_mem_size < 2**31 or "llvmpipe" in cl_device.name
        return cpu if is_cpu or is_small else gpu

    return pick


@pytest.fixture
def random_array(cl_queue):
    """`random_array(*shape)` gives the same floats on the host and on the device."""
    generator = np.random.default_rng(0)

    def make(*shape):
        host = generator.random(shape, dtype=np.float32)
        return host, cla.to_device(cl_queue, host)

    return make
