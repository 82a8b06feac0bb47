from pathlib import Path

import numpy as np
import pyopencl.array as cla


def test_transpose(cl_timer, sized, random_array):
    n = sized(cpu=496, gpu=4096, simulator=16)
    transpose = cl_timer.build(Path(__file__).with_name("transpose.cl")).transpose
    transpose.set_scalar_arg_dtypes([None, None, np.int32])
    matrix, matrix_dev = random_array(n, n)
    out = cla.empty_like(matrix_dev)

    cl_timer(transpose, cl_timer.queue, (n, n), (16, 16), matrix_dev.data, out.data, n)

    np.testing.assert_array_equal(out.get(), matrix.T)
