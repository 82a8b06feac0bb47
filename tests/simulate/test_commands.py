import numpy as np
import pyopencl as cl
import pytest

from pytest_clperf.capture.native import NativeRecorder
from pytest_clperf.model.calls import Activity
from pytest_clperf.model.metrics import COUNTS
from pytest_clperf.simulate.commands import price_commands
from pytest_clperf.simulate.targets import find_target

TIMES, SIZE = find_target("h100").times, 1 << 30


@pytest.mark.parametrize(
    ("command", "count", "rate"),
    [
        ("write_buffer", "bytes_to_device", TIMES.upload_rate),
        ("read_buffer", "bytes_from_device", TIMES.download_rate),
        ("fill_buffer", "bytes_on_device", TIMES.fill_rate),
        ("copy_buffer", "bytes_on_device", TIMES.copy_rate),
    ],
)
def test_a_large_transfer_runs_at_the_targets_rate(command, count, rate):
    counts = dict.fromkeys(COUNTS, 0) | {"transfers": 1, count: SIZE}
    costs = price_commands(
        counts, {command: 1}, Activity([], filled_bytes=SIZE * ("fill" in command)), TIMES
    )
    assert costs.transfers == pytest.approx(SIZE / rate, rel=0.05)


def test_each_launch_and_wait_adds_overhead_and_an_unknown_count_gives_no_price():
    def overhead(**counts):
        return price_commands(dict.fromkeys(COUNTS, 0) | counts, {}, Activity([]), TIMES).overhead

    assert overhead(launches=1) < overhead(launches=9) < overhead(launches=9, waits=9)
    assert price_commands({"launches": 1}, {}, Activity([]), TIMES) is None


def test_the_recorder_tells_fills_and_new_buffers_from_copies_and_writes(cl_timer):
    def call():
        data = np.zeros(1000, np.uint8)
        a, b = (cl.Buffer(queue.context, cl.mem_flags.COPY_HOST_PTR, hostbuf=data) for _ in "ab")
        cl.enqueue_fill_buffer(queue, a, np.uint8(1), 0, 300)
        cl.enqueue_copy(queue, b, a)
        cl.enqueue_copy(queue, a, data)

    queue = cl_timer.queue
    with (recorder := NativeRecorder(queue)):
        recorder.begin()
        call()
        recorder.wait()
        (activity,) = recorder.read()
    assert (activity.created_bytes, activity.filled_bytes) == (2000, 300)
    costs = price_commands(activity.counts, {}, activity, TIMES)
    assert costs.transfers < 1001 * (1 / TIMES.upload_rate + 2 / TIMES.copy_rate)
