from pathlib import Path

import numpy as np
import pyopencl as cl
import pyopencl.array as cla
import pytest


@pytest.mark.parametrize("variant", ["naive", "tiled"])
@pytest.mark.clperf(max_launches=1)
def test_matmul(cl_timer, sized, random_array, variant):
    n = sized(cpu=128, gpu=1024, simulator=16)
    matmul = cl.Kernel(cl_timer.build(Path(__file__).with_name("matmul.cl")), variant)
    matmul.set_scalar_arg_dtypes([None, None, None, np.int32])
    (a, a_dev), (b, b_dev) = random_array(n, n), random_array(n, n)
    c = cla.empty_like(a_dev)

    cl_timer(matmul, cl_timer.queue, (n, n), (16, 16), a_dev.data, b_dev.data, c.data, n)

    np.testing.assert_allclose(c.get(), np.einsum("ik,kj->ij", a, b), rtol=1e-4)
