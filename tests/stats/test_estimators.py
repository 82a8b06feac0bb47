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
