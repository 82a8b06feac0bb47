import pytest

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
    costs = price_commands(counts, {command: 1}, TIMES)
    assert costs.transfers == pytest.approx(SIZE / rate, rel=0.05)


def test_each_launch_and_wait_adds_overhead_and_an_unknown_count_gives_no_price():
    def overhead(**counts):
        return price_commands(dict.fromkeys(COUNTS, 0) | counts, {}, TIMES).overhead

    assert overhead(launches=1) < overhead(launches=9) < overhead(launches=9, waits=9)
    assert price_commands({"launches": 1}, {}, TIMES) is None
