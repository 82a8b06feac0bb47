"""A call of two launches: both are captured, though only one event is returned."""

from pathlib import Path

import numpy as np
import pyopencl.array as cla


def test_reduction(cl_timer, sized, random_array):
    n, groups = sized(cpu=(2**21, 512), gpu=(2**26, 8192), simulator=(2**9, 4))
    program, queue = cl_timer.build(Path(__file__).with_name("reduction.cl")), cl_timer.queue
    first, second = program.first_pass, program.second_pass
    for kernel in (first, second):
        kernel.set_scalar_arg_dtypes([None, None, np.int32])
    values, values_dev = random_array(n)
    sums, total = cla.empty(queue, groups, np.float32), cla.empty(queue, 1, np.float32)

    def reduce():
        first(queue, (groups * 64,), (64,), values_dev.data, sums.data, n)
        return second(queue, (64,), (64,), sums.data, total.data, groups)

    timing = cl_timer(reduce)

    assert list(timing.kernels) == ["first_pass", "second_pass"]
    np.testing.assert_allclose(total.get()[0], values.sum(dtype=np.float64), rtol=1e-4)
