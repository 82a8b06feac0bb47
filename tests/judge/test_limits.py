import made_up
import pytest
from made_up import call, kernel

from pytest_clperf.config.settings import Limit
from pytest_clperf.judge import limits
from pytest_clperf.model.records import Check, Rate

RECORD = call(
    {"a": kernel(40e-6, registers=72, private_memory=0), "b": kernel(60e-6, registers=14)},
    counts={"bytes_to_device": 5000},
    count_ranges={"launches": (1, 3)},
    counters={"ticks": made_up.summary(1000)},
    rates={"bytes": Rate(1e6)},
)


def check(record, keyword, bound, metric=None, stat="median"):
    return limits.check(Limit(keyword, metric or keyword[4:], bound, stat), record)


@pytest.mark.parametrize(
    ("limit", "state", "miss", "message"),
    [
        (
            ("max_device_time", 1e-4),
            "held",
            None,
            "(median) is 100 µs, within max_device_time = 100",
        ),
        (
            ("max_device_time", 5e-5),
            "broken",
            2,
            "100 µs, over the limit max_device_time = 50.0 µs",
        ),
        (("max_device_time", 1e-4, None, "max"), "broken", 1.1, "device_time (max) is 110 µs"),
        (("max_device_time", 0), "broken", 1e-4, "over the limit"),
        (("min_bandwidth", 1e10), "held", None, "bandwidth (at the median time) is 10.0 GB/s"),
        (("min_bandwidth", 4e10), "broken", 4, "under the limit min_bandwidth = 40.0 GB/s"),
        (("max_counters", 500, "ticks"), "broken", 2, "counter ticks (median) is 1000, over"),
        (("max_launches", 2), "held", None, "launches per call: 2, within"),
        (("max_launches", 2, None, "max"), "broken", None, "launches per call varies from 1 to 3"),
        (("max_launches", 2, None, "p95"), "broken", None, "varies from 1 to 3"),
        (("max_counts", 2, "launches"), "broken", None, "varies from 1 to 3"),
        (("max_counts", 0, "builds"), "held", None, "per call: 0, within max_counts['builds'] = 0"),
        (("max_counts", 4000, "bytes_to_device"), "broken", None, "per call: 5.00 kB, over"),
        (("max_registers", 64), "broken", None, "registers of kernel a: 72, over"),
    ],
)
def test_limits(limit, state, miss, message):
    found = check(RECORD, *limit)
    assert (found.state, found.miss) == (state, miss and pytest.approx(miss))
    assert found.keyword.startswith(limit[0])
    assert message in found.message


@pytest.mark.parametrize(
    ("record", "limit", "why"),
    [
        (made_up.host_only(), ("max_device_time", 1), "no device_time: the queue has no profiling"),
        (RECORD, ("min_flop_rate", 1), "the work is not declared. Pass flops= to measure()"),
        (made_up.host_only().replace(rates=RECORD.rates), ("min_bandwidth", 1), "no device_time"),
        (RECORD, ("max_counters", 1, "other"), "no counters= reads that counter"),
        (made_up.record(absent={"waits": "unseen"}), ("max_counts", 1, "waits"), "unseen"),
        (made_up.record(), ("max_counts", 1, "waits"), "it was not counted"),
        (
            RECORD,
            ("max_private_memory", 1),
            "this driver does not tell the private memory of kernel b",
        ),
        (made_up.record(kernels={}), ("max_registers", 1), "the call launches no kernel"),
        (made_up.record(kernels={}, absent={"launches": "unseen"}), ("max_registers", 1), "unseen"),
    ],
)
def test_a_limit_that_cannot_be_checked_fails_with_the_reason(record, limit, why):
    found = check(record, *limit)
    assert (found.state, found.keyword.startswith(limit[0])) == ("unmeasured", True)
    assert f" cannot be checked: {why}" in found.message


@pytest.mark.parametrize(
    ("limit", "state"),
    [
        (("max_device_time", 50e-6), "inconclusive"),
        (("max_device_time", 49e-6), "broken"),
        (("max_counters", 900, "ticks"), "broken"),
    ],
)
def test_throttling_excuses_a_time_only_so_far(limit, state):
    processes, clocks = (made_up.draw(1e-4, throttled=True),), {"sm_mhz": 1000, "max_sm_mhz": 2000}
    found = check(RECORD.replace(processes=processes, clocks=clocks), *limit)
    assert (found.state, found.message.endswith("was throttled")) == (state, state != "broken")


@pytest.mark.parametrize(
    ("device", "limit", "state"),
    [
        (made_up.CPU, ("max_device_time", 99e-6), "inconclusive"),
        (made_up.CPU, ("max_host_time", 119e-6), "inconclusive"),
        (made_up.CPU, ("min_bandwidth", 1.01e10), "inconclusive"),
        (made_up.CPU, ("max_device_time", 97e-6), "broken"),
        (made_up.CPU, ("max_device_time", 99e-6, None, "mean"), "broken"),
        (made_up.CPU, ("max_launch_overhead", 19.9e-6), "broken"),
        (made_up.GPU, ("max_device_time", 99e-6), "broken"),
    ],
)
def test_on_a_cpu_a_limit_that_the_quickest_call_holds_is_not_broken(device, limit, state):
    found = check(RECORD.replace(device=device), *limit)
    assert (found.state, "over the" in found.message or "under the" in found.message) == (
        state,
        True,
    )
    assert found.message.endswith("cores are shared") == (state == "inconclusive")


def test_a_broken_limit_says_that_a_bracket_includes_gaps():
    tight = [("max_device_time", 1e-9), ("min_bandwidth", 1e15), ("max_host_time", 1e-9)]
    found = [check(RECORD.replace(capture="bracket"), *limit).message for limit in tight]
    assert [each.endswith("host's gaps)") for each in found] == [True, True, False]
    assert "bracket" not in check(RECORD, *tight[0]).message


def broken(miss):
    return Check("max_device_time", "broken", "too slow", miss)


def test_only_a_noisy_number_is_confirmed_and_a_near_miss_for_longer():
    checks = [*map(broken, (None, 0.0, 1.0, 2.4, 2.5)), Check("", "held", "", 2)]
    assert [limits.needs_confirming(each) for each in checks] == [0, 1, 1, 1, 1, 0]
    assert [limits.is_near_miss(each, made_up.record(device=made_up.CPU)) for each in checks] == [
        0,
        0,
        1,
        1,
        0,
        0,
    ]


def test_a_limit_stays_broken_only_if_every_process_agrees():
    assert limits.confirm(broken(3), []) == broken(3)
    found = limits.confirm(broken(3), [broken(2), broken(4)])
    assert (found.message, found.miss) == ("too slow (confirmed in 2 fresh processes)", 2)
    for state in ("held", "inconclusive"):
        found = limits.confirm(broken(3), [broken(2), Check("", state, "it held")])
        message = "too slow; but in a fresh process it held"
        assert found == Check("max_device_time", "inconclusive", message)
