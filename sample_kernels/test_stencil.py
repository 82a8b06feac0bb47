from pathlib import Path

import numpy as np
import pyopencl.array as cla


def test_stencil(cl_timer, sized, random_array):
    n = sized(cpu=1024, gpu=4096, simulator=16)
    stencil = cl_timer.build(Path(__file__).with_name("stencil.cl")).stencil
    grid, grid_dev = random_array(n + 2, n + 2)
    out = cla.empty(cl_timer.queue, (n, n), np.float32)

    cl_timer(stencil, cl_timer.queue, (n, n), None, grid_dev.data, out.data)

    neighbours = grid[1:-1, :-2] + grid[1:-1, 2:] + grid[:-2, 1:-1] + grid[2:, 1:-1]
    np.testing.assert_allclose(out.get(), neighbours / 4, rtol=1e-5)
