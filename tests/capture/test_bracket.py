"""Work that is enqueued from C, here through ctypes, where the pyopencl recorder cannot see it."""

import ctypes
import time

import pyopencl as cl
import pytest

from pytest_clperf.capture import intercept
from pytest_clperf.opencl import devices

from harness import SPIN

LONG = 400


@pytest.fixture(autouse=True)
def _pyopencl_recorder(cl_timer, monkeypatch):
    monkeypatch.setattr(cl_timer._calibration, "wanted_recorder", "pyopencl")
    monkeypatch.setattr(intercept, "exposed_queues", set())


@pytest.fixture
def native(cl_timer, spin):
    """`native(handle)` launches `LONG` units of work on the queue with that raw handle."""
    kernel = cl_timer.build(SPIN).spin
    kernel.set_args(spin.out, ctypes.c_int(20_000 * LONG))
    enqueue, one = ctypes.CDLL(cl._cl.__file__).clEnqueueNDRangeKernel, (ctypes.c_size_t * 1)(1)

    def launch(handle):
        handles = ctypes.c_void_p(handle), ctypes.c_void_p(kernel.int_ptr)
        assert enqueue(*handles, 1, None, one, one, 0, None, None) == 0

    return launch


@pytest.mark.parametrize("cached", [False, True], ids=["handle-read", "handle-cached"])
@pytest.mark.parametrize("order", ["n", "ns", "sn", "nsw"])
def test_unseen_work_is_noticed_and_bracketed(cl_timer, spin, native, order, cached):
    queue, handle = cl_timer.queue, cl_timer.queue.int_ptr
    steps = {"n": lambda: native(handle if cached else queue.int_ptr), "s": spin, "w": queue.finish}
    timing = cl_timer.measure(lambda: [steps[step]() for step in order], warmup=2, rounds=5)
    assert (timing.capture, timing.launches, timing.launch_overhead) == ("bracket", None, None)
    assert timing.device_time.min > 10 * cl_timer(spin).device_time.min
    assert "upper bounds" in timing.warnings[0]


def test_a_librarys_own_queue_is_bracketed(cl_timer, spin, native):
    own = devices.make_queue(cl_timer.context, cl_timer.device)
    timing = cl_timer.measure(lambda: native(own.int_ptr), warmup=0, rounds=3)
    assert len(timing.device_time.samples) == 3
    assert timing.device_time.min > 10 * cl_timer(spin).device_time.min


def test_a_pause_on_the_host_is_not_unseen_work(cl_timer, spin):
    timing = cl_timer(lambda: (spin(), time.sleep(0.02), spin()))
    assert timing.capture == "events"


def test_a_limit_on_counts_asks_for_the_commands_one_by_one(cl_timer, spin):
    assert cl_timer.queue.int_ptr
    assert cl_timer.measure(spin, rounds=3).capture == "bracket"
    assert cl_timer.measure(spin, rounds=3, max_launches=1).capture == "events"


def test_events_on_request_warn_of_what_they_miss(cl_timer, spin, native):
    timing = cl_timer.measure(
        lambda: (native(cl_timer.queue.int_ptr), spin()), capture="events", rounds=3
    )
    assert "did not see" in timing.warnings[0]
