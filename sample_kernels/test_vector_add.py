from pathlib import Path

import numpy as np
import pyopencl.array as cla


def test_vector_add(cl_timer, sized, random_array):
    n = sized(cpu=2**20, gpu=2**25, simulator=2**8)
    add = cl_timer.build(Path(__file__).with_name("vector_add.cl")).vector_add
    (a, a_dev), (b, b_dev) = random_array(n), random_array(n)
    total = cla.empty_like(a_dev)

    cl_timer.measure(
        lambda: add(cl_timer.queue, (n,), None, a_dev.data, b_dev.data, total.data),
        bytes=3 * a.nbytes,
        cache="cold",
    )

    np.testing.assert_array_equal(total.get(), a + b)
