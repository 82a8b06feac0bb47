"""Other people's kernels: `pytest benchmarks/simulation --cl-target=nvidia --cl-explain`.

OpenCV needs `OPENCV_OPENCL_DEVICE=:CPU:` to use a CPU device.
"""

import cv2
import numpy as np
import pyclblast
import pyopencl.array as cla
import pytest
from pyvkfft.opencl import VkFFTApp

pytestmark = pytest.mark.filterwarnings("ignore::pyopencl.CompilerWarning")


def check(timing):
    assert timing.kernels
    assert all(each.simulated for each in timing.kernels.values()), timing.absent


def test_dot(cl_timer):
    queue, n = cl_timer.queue, 1 << 20
    x, total = cla.zeros(queue, n, "f"), cla.zeros(queue, (1, 1), "f")
    check(cl_timer(pyclblast.dot, queue, n, x, x, total))


def test_gemm(cl_timer):
    queue, n = cl_timer.queue, 256
    a, c = (cla.zeros(queue, (n, n), "f") for _ in "ac")
    check(cl_timer(pyclblast.gemm, queue, n, n, n, a, a, c, a_ld=n, b_ld=n, c_ld=n))


def test_fft(cl_timer):
    x = cla.zeros(cl_timer.queue, (256, 256), np.complex64)
    check(cl_timer(VkFFTApp(x.shape, x.dtype, cl_timer.queue).fft, x))


def test_edges(cl_timer):
    image = cv2.UMat(np.random.default_rng(0).integers(0, 255, (512, 512, 3), np.uint8))

    def edges():
        gray = cv2.GaussianBlur(cv2.cvtColor(image, cv2.COLOR_BGR2GRAY), (5, 5), 0)
        return cv2.threshold(cv2.Sobel(cv2.resize(gray, (300, 300)), cv2.CV_32F, 1, 0), 9, 1, 0)

    check(cl_timer(edges))
