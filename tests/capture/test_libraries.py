"""Other people's native libraries, where they are installed, with a plain `cl_timer(fn)`."""

import numpy as np
import pyopencl.array as cla
import pytest

from pytest_clperf.capture.native import NativeRecorder

from natively import needs_library

pytestmark = [needs_library, pytest.mark.filterwarnings("ignore::pyopencl.CompilerWarning")]


def launches(timing):
    assert (timing.recorder, timing.capture) == ("native", "events")
    return {name: kernel.launches for name, kernel in timing.kernels.items()}


@pytest.fixture
def kept(cl_timer, tmp_path):
    """The kernels of a call whose launches are kept with their sources."""

    def keep(call):
        recorder = NativeRecorder(cl_timer.queue)
        with recorder:
            recorder.keep_launches(tmp_path)
            recorder.begin()
            call()
            recorder.wait()
            found = recorder.launches()
        assert all(each.kernel in each.source.text for each in found), found
        return {each.kernel for each in found}

    return keep


def ones(queue, *shape):
    return cla.to_device(queue, np.ones(shape, np.float32))


def test_clblasts_dot(cl_timer, kept, sources):
    pyclblast, queue = pytest.importorskip("pyclblast"), cl_timer.queue
    sources()
    x, total = ones(queue, 4096), ones(queue, 1, 1)
    timing = cl_timer(pyclblast.dot, queue, 4096, x, x, total)
    assert launches(timing) == {"Xdot": 1, "XdotEpilogue": 1}
    assert total.get() == 4096
    assert kept(lambda: pyclblast.dot(queue, 4096, x, x, total)) == {*timing.kernels}


def test_clblasts_gemm_has_its_own_events_time(cl_timer):
    pyclblast, queue, events = pytest.importorskip("pyclblast"), cl_timer.queue, []
    a, c = ones(queue, 32, 32), ones(queue, 32, 32)

    def call():
        events.append(pyclblast.gemm(queue, 32, 32, 32, a, a, c, a_ld=32, b_ld=32, c_ld=32))

    timing = cl_timer.measure(call, rounds=5, primed=False)
    ((name, count),) = launches(timing).items()
    assert (name[:11], count) == ("XgemmDirect", 1)
    own = [(event.profile.end - event.profile.start) / 1e9 for event in events[-5:]]
    assert list(timing.device_time.samples) == pytest.approx(own)


def test_vkfft(cl_timer, kept):
    vkfft, queue = pytest.importorskip("pyvkfft.opencl"), cl_timer.queue
    x = cla.zeros(queue, (64, 64), np.complex64)
    plan = vkfft.VkFFTApp(x.shape, x.dtype, queue)
    assert launches(cl_timer(plan.fft, x)) == {"VkFFT_main": 2}  # one for each axis
    assert kept(lambda: plan.fft(x)) == {"VkFFT_main"}


def test_opencvs_umat(cl_timer, kept, sources, monkeypatch):
    sources()
    monkeypatch.setenv("OPENCV_OPENCL_DEVICE", f"{cl_timer.device.platform.name}:ALL:0")
    cv2 = pytest.importorskip("cv2")
    if not cv2.ocl.useOpenCL() or cv2.ocl.Device_getDefault().name() != cl_timer.device.name:
        pytest.skip("OpenCV has chosen another device")
    image = cv2.UMat(np.ones((64, 64, 3), np.uint8))
    timing = cl_timer(lambda: cv2.threshold(cv2.cvtColor(image, cv2.COLOR_BGR2GRAY), 0, 9, 0))
    assert launches(timing) == {"RGB2Gray": 1, "threshold": 1}
    assert (timing.result[1].get() == 9).all()
    assert kept(lambda: cv2.cvtColor(image, cv2.COLOR_BGR2GRAY)) == {"RGB2Gray"}
