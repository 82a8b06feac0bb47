import importlib
import sys
from types import SimpleNamespace

import numpy as np
import pyopencl as cl
import pytest

from pytest_clperf.capture import native
from pytest_clperf.opencl import devices
from pytest_clperf.simulate import tools
from pytest_clperf.simulate.targets import find_target


@pytest.fixture
def cpu():
    found = [device for device, at in devices.discover().items() if at.info.kind == "cpu"]
    if sys.platform != "linux" or not found or tools.missing(find_target("h100")):
        pytest.skip("needs Linux, a CPU device and the simulator")
    return found[0]


@pytest.fixture
def meet(cpu, machine_devices, monkeypatch):
    """Makes this process meet a target until the test ends, and gives a queue with some helpers."""
    importlib.import_module("pyopencl.invoker")  # or it has no cache when the switch is undone
    monkeypatch.setattr(cl, "_PYOPENCL_NO_CACHE", True)

    def meet(name):
        native.stand_in(find_target(name), [cpu])
        queue = cl.CommandQueue(context := cl.Context([cpu]))

        def buffer(values):
            flags = cl.mem_flags.READ_WRITE | cl.mem_flags.COPY_HOST_PTR
            return cl.Buffer(context, flags, hostbuf=np.asarray(values, np.int32))

        def read(buffer, **options):
            cl.enqueue_copy(
                queue, values := np.empty(buffer.size // 4, np.int32), buffer, **options
            )
            return values.tolist()

        def kernel(source, options=""):
            return cl.Program(context, source).build(options).all_kernels()[0]

        return SimpleNamespace(
            device=cpu, context=context, queue=queue, buffer=buffer, read=read, kernel=kernel
        )

    yield meet
    native.step_down()


@pytest.fixture
def gpu(meet):
    return meet("h100")
