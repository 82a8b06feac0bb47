from datetime import timedelta

import pytest
from hypothesis import given
from hypothesis import strategies as st

from pytest_clperf.config import quantities as q
from pytest_clperf.model.errors import SettingError
from pytest_clperf.model.units import format_duration


@pytest.mark.parametrize(
    "typed",
    [
        *("50us", "50 µs", "50 μs", "50 US", "0.05ms", "0,05 ms", "5e-5s", "50 usec", " 50us "),
        *("50\u00a0µs", "50000ns", "0,050ms", ".05 msec", "50 microseconds", '"50us"'),
        timedelta(microseconds=50),
    ],
)
def test_a_time_reads_as_people_type_it(typed):
    assert q.parse_duration(typed) == pytest.approx(50e-6)


@pytest.mark.parametrize(
    ("parse", "typed", "value"),
    [
        (q.parse_duration, "2 sec", 2),
        (q.parse_duration, "0,500us", 0.5e-6),
        (q.parse_duration, "1,5ms", 1.5e-3),
        (q.parse_percent, "2.5 %", 0.025),
        (q.parse_percent, "0%", 0),
        (q.parse_bandwidth, "500GB/s", 5e11),
        (q.parse_bandwidth, "2 GiB/s", 2**31),
        (q.parse_flop_rate, "2TFLOP/s", 2e12),
        (q.parse_flop_rate, "300 gflops", 3e11),
    ],
)
def test_other_quantities(parse, typed, value):
    assert parse(typed) == pytest.approx(value)


@pytest.mark.parametrize(
    ("parse", "typed", "remedy"),
    [
        (q.parse_duration, "50", '"50us"'),
        (q.parse_duration, 50, '"50us"'),
        (q.parse_duration, "1,500us", '"1500us" or "1.500us"'),
        (q.parse_duration, "1.500,5us", "without thousands separators"),
        (q.parse_duration, "1 500 us", "without thousands separators"),
        (q.parse_duration, "5 parsecs", "unknown unit"),
        (q.parse_duration, "-5us", "above zero"),
        (q.parse_duration, "1e999s", "finite"),
        (q.parse_duration, True, "is not a time"),
        (q.parse_percent, 0.1, "no unit"),
        (q.parse_percent, "10ms", '"10%"'),
        (q.parse_bandwidth, "10Gb/s", "bits"),
    ],
)
def test_what_is_ambiguous_is_refused_with_what_to_write(parse, typed, remedy):
    with pytest.raises(SettingError) as refusal:
        parse(typed)
    assert remedy in str(refusal.value)


@given(st.floats(1e-9, 1e4))
def test_a_printed_time_reads_back(seconds):
    assert q.parse_duration(format_duration(seconds)) == pytest.approx(seconds, rel=0.006)


@given(st.text("0123456789.,eE+- usmµ%_", max_size=10))
def test_any_text_is_a_positive_time_or_a_clear_refusal(text):
    try:
        seconds = q.parse_duration(text)
    except SettingError:
        return
    assert seconds > 0
