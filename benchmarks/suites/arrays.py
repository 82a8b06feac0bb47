"""Calls of pyopencl's own arrays: what a driver or a release may change."""

import numpy as np
import pyopencl.array as cla
import pytest
from pyopencl import clmath

CALLS = {
    "add-small": (2**8, lambda x: x + x),
    "add-large": (2**22, lambda x: x + x),
    "sin": (2**20, clmath.sin),
    "sum": (2**22, cla.sum),
    "cumsum": (2**20, cla.cumsum),
}


@pytest.mark.filterwarnings("ignore::pyopencl.CompilerWarning")
@pytest.mark.parametrize("name", CALLS)
def test_array(cl_timer, name):
    size, call = CALLS[name]
    x = cla.to_device(cl_timer.queue, np.linspace(0, 1, size, dtype=np.float32))
    cl_timer(call, x)
