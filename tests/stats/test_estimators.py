from dataclasses import astuple

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from pytest_clperf.stats import estimators

times = st.lists(st.floats(1e-9, 1e3), min_size=2, max_size=50)


@given(times)
def test_a_summary_agrees_with_numpy(values):
    summary = estimators.summarize(values)
    assert summary.min <= summary.median <= summary.p95 * (1 + 1e-12) <= summary.max * (1 + 1e-11)
    assert summary.median == pytest.approx(np.median(values))
    assert summary.p95 == pytest.approx(np.percentile(values, 95))
    assert summary.stddev == pytest.approx(np.std(values, ddof=1), abs=1e-9)


@given(times, st.integers(2, 20))
def test_thinning_keeps_the_ends(values, most):
    kept = estimators.thin(values, most)
    assert (len(kept), kept[0], kept[-1]) == (min(most, len(values)), values[0], values[-1])


def test_the_medians_interval_covers_the_truth_as_often_as_it_says():
    samples = np.random.default_rng(1).lognormal(size=(2000, 60))
    intervals = (estimators.median_interval(list(row)) for row in samples)
    assert 0.92 < np.mean([low <= 1 <= high for low, high in intervals]) < 0.98


def test_the_medians_interval_narrows_with_the_root_of_the_count():
    assert estimators.median_interval(range(100)) == pytest.approx((39.798, 59.202))
    assert estimators.median_interval([3, 1, 2]) == (1, 3)


def test_a_summary_of_few_values():
    assert astuple(estimators.summarize([3])) == (3, 3, 3, 3, 3, 0, 1)
    assert astuple(estimators.summarize([1, 2, 6])) == pytest.approx((1, 2, 3, 6, 5.6, 7**0.5, 3))
    assert estimators.summarize([0.1] * 3).mean == 0.1


@given(times)
def test_quantiles_agree_with_numpy(values):
    low, middle, high = np.percentile(values, [25, 50, 75])
    assert estimators.median(values) == pytest.approx(middle)
    assert estimators.quiet_level(values) == pytest.approx(np.percentile(values, 10))
    assert estimators.relative_spread(values) == pytest.approx((high - low) / 2 / middle)


@pytest.mark.parametrize(("count", "found"), [(1, (0, 0)), (4, (0, 1)), (5, (1, 2)), (9, (2, 3))])
def test_the_lower_quartile_and_the_value_after_it(count, found):
    assert estimators.lower_quartile(range(count)[::-1]) == found


@pytest.mark.parametrize(
    ("tail", "freedom", "table"),
    [(0.25, 1, 1), (0.05, 2, 2.919986), (0.0005, 2, 31.59905), (0.01, 30, 2.457262)],
)
def test_students_t_agrees_with_the_tables(tail, freedom, table):
    assert estimators.t_critical(tail, freedom) == pytest.approx(table, rel=1e-6)


def test_thinning_is_even_and_rounding_keeps_six_digits():
    assert estimators.thin(range(9), 3) == [0, 4, 8]
    assert estimators.rounded(1.23456789e-5) == 1.23457e-5
