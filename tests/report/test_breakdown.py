"""The parts of the bar that splits host time."""

import made_up
import pytest

from pytest_clperf.report.breakdown import host_phases


def phases(**microseconds):
    return {name: made_up.summary(time * 1e-6) for name, time in microseconds.items()}


def shares(record):
    return {part.kind: part.share for part in host_phases(record)}


def test_host_time_splits_into_launch_and_device():
    metrics = phases(
        host_time=100, queue_delay=10, span=70, device_time=65, kernel_time=40, transfer_time=25
    )
    assert shares(made_up.record(metrics=metrics)) == pytest.approx(
        {"launch": 0.1, "kernel": 0.4, "transfer": 0.25, "gap": 0.05, "rest": 0.2}
    )


def test_overlapping_commands_are_not_counted_twice():
    metrics = phases(host_time=100, span=80, device_time=80, kernel_time=70, transfer_time=60)
    record = made_up.record(metrics=metrics, overlap=0.6)
    assert shares(record) == pytest.approx({"kernel": 0.8, "rest": 0.2})


def test_medians_that_exceed_the_whole_leave_no_negative_part():
    metrics = phases(host_time=100, queue_delay=30, span=90, device_time=90, kernel_time=90)
    assert shares(made_up.record(metrics=metrics)) == pytest.approx(
        {"launch": 0.25, "kernel": 0.75}
    )


def test_without_device_times_no_device_part_is_made_up():
    assert shares(made_up.host_only()) == pytest.approx({"launch": 0.1, "rest": 0.9})
