"""What the recorders' tests share."""

import shutil
import subprocess
from pathlib import Path

import numpy as np
import pyopencl as cl
import pytest

from pytest_clperf.capture.native import NativeRecorder, library
from pytest_clperf.capture.pyopencl import PyopenclRecorder
from pytest_clperf.opencl.devices import discover

ROOT = Path(__file__).parents[2]
DEVICES = [*discover()]
SOURCE = "kernel void add(global int *x, int n) { x[get_global_id(0)] += n; }"
PROFILING = cl.command_queue_properties.PROFILING_ENABLE
COMPLETE = cl.command_execution_status.COMPLETE
RW, COPY = cl.mem_flags.READ_WRITE, cl.mem_flags.COPY_HOST_PTR

needs_library = pytest.mark.skipif(not library.PATH.exists(), reason="run scripts/check-c")
both_recorders = pytest.mark.parametrize(
    "kind", [NativeRecorder, PyopenclRecorder], ids=["native", "pyopencl"]
)
every_device = pytest.fixture(
    scope="module", params=DEVICES, ids=[each.name.split()[0][:16] for each in DEVICES]
)


def compile_c(source, target, *flags):
    if not shutil.which("cc"):
        pytest.skip("needs a C compiler")
    subprocess.run(["cc", "-xc", "-", *flags, "-o", target], input=source, text=True, check=True)
    return str(target)


def compile_worker(target, *flags):
    source = (ROOT / "tests/capture/worker.c").read_text()
    return compile_c(source, target, "-O1", "-pthread", *flags, "-ldl")


class Bench:
    """A queue, a kernel and two buffers of 256 bytes."""

    def __init__(self, context):
        self.context, self.device = context, context.devices[0]
        self.queue = cl.CommandQueue(context, properties=PROFILING)
        self.kernel = self.built(SOURCE)
        self.host = np.zeros(64, np.int32)
        self.x, self.y = self.buffer(), self.buffer()

    def built(self, source, options=""):
        self.program = cl._cl._Program(self.context, source)  # past pyopencl's cache
        self.program._build(options=options.encode(), devices=[self.device])
        return cl.Kernel(self.program, "add")

    def buffer(self, value=0):
        return cl.Buffer(self.context, RW | COPY, hostbuf=np.full(64, value, np.int32))

    def add(self, queue=None, x=None, n=1, size=64, local=8, kernel=None, **options):
        arguments = (size,), local and (local,), x or self.x, np.int32(n)
        return (kernel or self.kernel)(queue or self.queue, *arguments, **options)

    def record(self, call, kind=NativeRecorder, inspect=False, **options):
        self.recorder = recorder = kind(self.queue, **options)
        with recorder:
            recorder.begin(inspect)
            call()
            recorder.wait()
            (activity,) = recorder.read()
        return activity

    def needs_user_events(self):
        self.needs("1.1", "Oclgrind", "rusticl")
        if self.device.name.startswith(("basic", "cpu-minimal")):
            pytest.skip("the device runs a command inside its enqueue")

    def needs(self, version, *platforms_without):
        old = self.device.version.split()[1] < version
        if old or self.device.platform.name in platforms_without:
            pytest.skip("the device lacks it")


def counted(activity):
    return {name: count for name, count in activity.counts.items() if count}


def named(activity):
    return [(command.name, command.queue) for command in activity.commands]
