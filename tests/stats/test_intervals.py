import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from pytest_clperf.stats import intervals
from pytest_clperf.stats.estimators import t_critical

values = st.lists(st.floats(-3, 3), min_size=3, max_size=20)


@given(values, st.floats(0, 10), st.floats(0, 0.1))
def test_a_larger_value_never_lowers_the_bound(found, rise, scatter):
    before = intervals.lower_bound(found, 0.01, scatter)
    assert intervals.lower_bound([found[0] + rise, *found[1:]], 0.01, scatter) > before - 1e-4


@given(values)
def test_the_bounds_hold_the_values_centre_between_them(found):
    assert intervals.lower_bound(found, 0.05, 0.1) < intervals.upper_bound(found, 0.05, 0.1)


def test_without_outliers_it_is_students_bound():
    error = 0.5 / math.sqrt(4)
    assert intervals.lower_bound([1, 2, 2, 2], 0.2, 0) == pytest.approx(1.75 - 0.9785 * error, 1e-4)


def test_a_sixth_at_each_end_is_winsorized():
    error = math.sqrt(6 * 0.5**2 * 5) / 3 / math.sqrt(6)
    found = intervals.upper_bound([-90, 1, 1, 2, 2, 90], 0.2, 0)
    assert found == pytest.approx(1.5 + t_critical(0.2, 3) * error, 1e-4)


def test_the_bound_is_the_best_that_any_cap_gives():
    found = np.array([1, 1.2, 1.3, 1.5, 9])
    capped = np.minimum(found, np.linspace(1, 2, 10_001)[:, None])
    best = max(capped.mean(1) - t_critical(0.05, 4) * capped.std(1, ddof=1) / math.sqrt(5))
    assert intervals.lower_bound(list(found), 0.05, 0) == pytest.approx(best, 1e-4)


def test_eight_batches_are_each_taken_at_their_median():
    series = [value for batch in range(8) for value in (batch, batch, 100)]
    reach = t_critical(0.01, 7) * np.std(range(8), ddof=1) / math.sqrt(8)
    assert intervals.batch_medians(series, 0.01) == pytest.approx((5.5, 3.5 - reach, 3.5 + reach))


def test_two_values_have_no_bounds():
    assert intervals.batch_medians([1, 3], 0.01) == (2, -math.inf, math.inf)
    assert intervals.batch_medians([2, 2, 2], 0.01) == (2, 2, 2)
