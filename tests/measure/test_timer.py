"""The timer on this machine's own devices."""

import time

import numpy as np
import pyopencl as cl
import pyopencl.array as cla
import pytest
from pyopencl import enqueue_nd_range_kernel as bound_earlier
from pyopencl.algorithm import RadixSort
from pyopencl.scan import GenericScanKernel

from pytest_clperf import MeasurementError, SettingError

pytestmark = pytest.mark.filterwarnings("ignore::pyopencl.CompilerWarning")
FEW = {"warmup": 2, "rounds": 5}


def test_metrics_are_consistent_sample_by_sample(cl_timer, spin):
    calls = []
    timing = cl_timer.measure(lambda: (calls.append(spin()), spin(), "done")[2], **FEW)
    assert (len(calls), timing.result, timing.launches, timing.capture) == (7, "done", 2, "events")
    device, host = np.array(timing.device_time.samples), np.array(timing.host_time.samples)
    assert len(device) == 5
    assert (device <= timing.span.samples).all()
    assert (device < host).all()
    np.testing.assert_allclose(timing.launch_overhead.samples, host - device)
    np.testing.assert_allclose(timing.kernels["spin"].time.samples, timing.kernel_time.samples)
    assert (timing.kernels["spin"].launches, timing.overlap, timing.transfer_time) == (2, 0, None)
    floor = cl_timer.floor.device_time.median
    assert timing.net_device_time == pytest.approx(timing.device_time.median - 2 * floor)


def test_arguments_reach_the_callable_untouched(cl_timer, spin):
    timing = cl_timer(lambda *a, **k: (spin(), a, k)[1:], 1, name="mine", fn=2)
    assert timing.result == ((1,), {"name": "mine", "fn": 2})


def test_pyopencls_algorithms_report_every_launch(cl_timer):
    queue, context = cl_timer.queue, cl_timer.context
    x = cla.arange(queue, 2**20, dtype=np.int32)
    scan = GenericScanKernel(
        context,
        np.int32,
        arguments="int *x",
        input_expr="x[i] & 1",
        scan_expr="a + b",
        neutral="0",
        output_statement="x[i] = item;",
    )
    sort, keys = RadixSort(context, "int *x", "x[i]", ["x"]), x[:5000].copy()
    calls = (
        lambda: cla.sum(x),
        lambda: scan(x),
        lambda: sort(keys, key_bits=32),
        lambda: x * x + x,
    )
    assert [cl_timer.measure(call, warmup=2).launches for call in calls] == [2, 3, 48, 2]


def test_transfers_are_captured_even_when_they_block(cl_timer):
    x = cla.zeros(cl_timer.queue, 2**18, np.float32)
    timing = cl_timer.measure(lambda: x.set(x.get()), **FEW)
    assert (timing.launches, timing.kernel_time) == (0, None)
    assert timing.transfer_time.samples == pytest.approx(timing.device_time.samples)


def test_enqueue_functions_bound_earlier_are_seen(cl_timer, spin):
    spin()
    launch = cl_timer.queue, spin.kernel, (1,), (1,)
    assert cl_timer(lambda: (bound_earlier(*launch), None)[1]).launches == 1
    assert cl_timer(bound_earlier, *launch).launches == 1


def test_pyopencl_is_left_as_it_was_found(cl_timer, spin):
    def state():
        owners = (cl, cl._cl, cl.CommandQueue, cl.Kernel, cl.MemoryMap)
        return [dict(vars(owner)) for owner in owners], bound_earlier

    spin()
    before = state()
    cl_timer.measure(spin, **FEW)
    with pytest.raises(ZeroDivisionError):
        cl_timer(lambda: (spin(), 1 / 0))
    assert state() == before


def test_earlier_work_and_setup_are_in_no_sample(cl_timer, spin):
    other = cl.CommandQueue(cl_timer.context)
    long = spin(8000)
    timing = cl_timer.measure(spin, setup=lambda: (spin(1, other), spin(8000)), warmup=0, rounds=3)
    assert timing.launches == 1
    assert timing.host_time.min < (long.profile.end - long.profile.start) / 1e9 / 10


@pytest.mark.parametrize("pause", [0, 0.002])
def test_a_callable_that_enqueues_nothing_is_an_error(cl_timer, spin, pause):
    stale = spin()
    with pytest.raises(MeasurementError, match="enqueued nothing"):
        cl_timer(lambda: time.sleep(pause) or stale)


def test_a_cached_result_is_not_a_time(cl_timer, spin):
    cache = []
    with pytest.raises(MeasurementError, match="caches its result"):
        cl_timer(lambda: cache or cache.append(spin()))


def test_misuse_is_explained(cl_timer, spin):
    with pytest.raises(SettingError, match="not the result of a call"):
        cl_timer(spin())
    with pytest.raises(MeasurementError, match="inside a call that it is timing"):
        cl_timer(cl_timer, spin)
    cl_timer.measure(spin, name="a", **FEW)
    with pytest.raises(SettingError, match="already has a measurement named 'a'"):
        cl_timer.measure(spin, name="a")


def test_a_librarys_own_context_is_followed(cl_timer):
    profiling = cl.command_queue_properties.PROFILING_ENABLE
    context = cl.Context([cl_timer.device])
    x = cla.zeros(cl.CommandQueue(context, properties=profiling), 2**16, np.float32)
    timing = cl_timer.measure(lambda: x + x, **FEW)
    assert (timing.launches, timing.capture) == (1, "events")


def test_a_queue_that_asks_for_no_profiling_is_timed_all_the_same(cl_timer, spin):
    plain = cl.CommandQueue(cl_timer.context)
    timing = cl_timer.measure(lambda: spin(1, plain), **FEW)
    assert (timing.recorder, timing.capture, timing.launches) == ("native", "events", 1)
    assert plain.properties == 0


def test_host_capture_waits_for_the_work(cl_timer, spin):
    timing = cl_timer.measure(lambda: spin(400), capture="host", **FEW)
    assert (timing.device_time, timing.launch_overhead, timing.net_device_time) == (None,) * 3
    assert timing.host_time.min > 10 * cl_timer.measure(spin, **FEW).device_time.min


def test_counters_and_rates(cl_timer, spin):
    readings = iter(range(100))
    timing = cl_timer.measure(
        spin, counters={"n": lambda: np.array([next(readings)])}, items=10, flops=40_000, **FEW
    )
    assert timing.counters["n"].samples == [0, 1, 2, 3, 4]
    assert timing.item_rate == pytest.approx(10 / timing.device_time.median)
    assert 0 < timing.flop_share < 1
    with pytest.raises(MeasurementError, match="one finite number"):
        cl_timer.measure(spin, counters={"n": lambda: [1, 2]})


def test_a_rate_far_above_the_peak_is_flagged(cl_timer, spin):
    assert "far above the device's measured peak" in cl_timer.measure(spin, bytes=1e15).warnings[0]


def test_eviction_is_not_part_of_the_call(cl_timer, spin):
    assert list(cl_timer.measure(spin, cache="cold", **FEW).kernels) == ["spin"]


def test_compare_finds_the_ratio(cl_timer, spin):
    found = cl_timer.compare(lambda: spin(2), lambda: spin(60), max_ratio=0.8)
    assert found.verdict == "ok"
    assert found.low <= found.ratio <= found.high <= 0.8 and found.ratio < 0.5
    assert cl_timer.compare(lambda: spin(60), lambda: spin(2), rounds=24).verdict == "slower"


@pytest.mark.parametrize(
    ("sizes", "message"),
    [(((0,), None), "empty launch"), (((6,), (4,)), "local size must divide")],
)
def test_a_bad_launch_has_no_time(cl_timer, spin, sizes, message):
    with pytest.raises(MeasurementError, match=message):
        cl_timer(spin.kernel, cl_timer.queue, *sizes, spin.out, 1)


def test_running_out_of_memory_is_explained(cl_timer):
    with pytest.raises(MeasurementError, match="memory"):
        cl_timer(lambda: cla.zeros(cl_timer.queue, 2**42, np.uint8))


def test_two_kernels_overlap_on_two_queues_of_a_gpu(cl_timer, spin):
    if "NVIDIA" not in cl_timer.device.platform.name:
        pytest.skip("needs an NVIDIA GPU")
    other = cl.CommandQueue(cl_timer.context, properties=cl_timer.queue.properties)
    timing = cl_timer(lambda: (spin(200), spin(200, other)))
    assert timing.overlap > 0.5
    assert timing.kernel_time.median > 1.5 * timing.device_time.median
