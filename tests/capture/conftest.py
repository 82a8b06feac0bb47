import os
from unittest import mock

import numpy as np
import pyopencl as cl
import pytest

from pytest_clperf.capture import native

from harness import SPIN
from natively import Bench, every_device


@every_device
def context(request):
    native.prepare()
    return cl.Context([request.param])


@pytest.fixture
def bench(context):
    made = Bench(context)
    if not native.library.PATH.exists():
        pytest.skip("run scripts/check-c")
    assert native.obstacle(made.queue) is None
    return made


@pytest.fixture
def sources(tmp_path, monkeypatch):
    """Call it to keep the kernels' sources until the test ends."""
    monkeypatch.setattr(cl, "_PYOPENCL_NO_CACHE", cl._PYOPENCL_NO_CACHE)
    with mock.patch.dict(os.environ), mock.patch.dict(native.launches._variables):
        yield lambda: native.keep_sources(tmp_path / "sources")
    native.library.load().clperf_keep_sources(None)


@pytest.fixture
def spin(cl_timer):
    """`spin(n)` launches n units of work, each some tens of microseconds."""
    kernel = cl_timer.build(SPIN).spin
    kernel.set_scalar_arg_dtypes([None, np.int32])
    out = cl.Buffer(cl_timer.context, cl.mem_flags.READ_WRITE, 4)

    def launch(n=1, queue=cl_timer.queue):
        return kernel(queue, (1,), (1,), out, 20_000 * n)

    launch.kernel, launch.out = kernel, out
    return launch
