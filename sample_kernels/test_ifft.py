"""The passes overwrite their input, so `setup` puts it back before every call."""

from pathlib import Path

import numpy as np
import pyopencl as cl
import pyopencl.array as cla


def test_inverse_fft(cl_timer, sized, random_array):
    passes = sized(cpu=13, gpu=22, simulator=5)
    n, queue = 2**passes, cl_timer.queue
    ifft_pass = cl_timer.build(Path(__file__).with_name("ifft.cl")).ifft_pass
    ifft_pass.set_scalar_arg_dtypes([None, None, np.int32])
    spectrum, spectrum_dev = random_array(2 * n)
    buffers = [cla.empty_like(spectrum_dev), cla.empty_like(spectrum_dev)]

    def inverse_fft():
        for p in range(passes):
            ifft_pass(queue, (n // 2,), None, buffers[p % 2].data, buffers[1 - p % 2].data, 2**p)

    timing = cl_timer.measure(
        inverse_fft, setup=lambda: cl.enqueue_copy(queue, buffers[0].data, spectrum_dev.data)
    )

    assert timing.launches == passes
    expected = np.fft.ifft(spectrum.view(np.complex64).astype(np.complex128))
    tolerance = 1e-3 / np.sqrt(n)
    signal = buffers[passes % 2].get().view(np.complex64)
    np.testing.assert_allclose(signal, expected, rtol=1e-3, atol=tolerance)
