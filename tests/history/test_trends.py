"""Trends in series whose answers can be worked out by hand."""

import math

import numpy as np
import pytest

from pytest_clperf.history import changepoints
from pytest_clperf.history.changepoints import LevelStep, Trend, exact_trend, find_trend, rate_trend
from pytest_clperf.stats.estimators import t_critical


def numbers(step):
    return step and pytest.approx((step.index, step.before, step.after, step.earliest, step.latest))


def test_every_change_of_an_exact_number_is_a_step():
    found = exact_trend([0, 2, 2, 1])
    assert found == Trend((0, 2, 2, 1), (LevelStep(1, 0, 2, 1, 1), LevelStep(3, 2, 1, 3, 3)))
    assert [step.change for step in found.steps] == [math.inf, -0.5]
    assert (exact_trend([1]), exact_trend([1, 1])) == (Trend(), Trend((1, 1)))


def test_a_rate_is_judged_as_its_inverse():
    found = rate_trend([8.0] * 10 + [4.0] * 10 + [2.0])
    assert found.fitted == pytest.approx([8] * 10 + [4] * 11)
    assert [numbers(step) for step in found.steps] == [(10, 8, 4, 10, 10)]
    assert (numbers(found.stray), found.is_noisy) == ((20, 4, 2, 20, 20), True)
    assert rate_trend([0.99**run for run in range(30)]).creep == pytest.approx(0.99**29 - 1)


@pytest.mark.parametrize(
    ("values", "stray"),
    [
        ([2, 2.1], None),
        ([2, 4, 2], None),
        ([2, 2.3], (1, 2, 2.3, 1, 1)),
        ([2, 2.7, 3, 4], (2, 2, 4, 2, 2)),
        ([2, 2, 2, 2, 1], (4, 2, 1, 4, 4)),
    ],
)
def test_among_few_runs_only_a_change_past_the_limit_shows(values, stray):
    assert numbers(find_trend(values).stray) == stray


@pytest.mark.parametrize(
    ("values", "steps", "stray", "is_noisy"),
    [
        ([2] * 6, [], None, False),
        ([2] * 3 + [4] * 3, [(3, 2, 4, 3, 3)], None, False),
        ([2] * 12 + [2.03] * 12, [(12, 2, 2.03, 12, 12)], None, False),
        ([2] * 12 + [2.016] * 12, [], None, False),
        ([2] * 12 + [2.1], [], (12, 2, 2.1, 12, 12), False),
        ([2] * 12 + [2.016], [], None, False),
        ([2] * 12 + [1], [], (12, 2, 1, 12, 12), True),
        ([2] * 12 + [2.6, 4], [], (13, 2, 4, 13, 13), True),
        ([2] * 12 + [3, 4], [], (12, 2, 4, 12, 12), True),
        ([2] * 12 + [4] + [2] * 12, [], None, False),
        ([2] * 12 + [1] + [2] * 12, [], None, False),
        ([2] * 12 + [1, 1] + [2] * 12, [], None, True),
        ([2] * 12 + [1.9, 1.9] + [2] * 12, [], None, False),
        ([2] * 12 + [9] + [4] * 12, [(13, 2, 4, 12, 13)], None, False),
        ([2] * 9 + [4] * 3 + [2] * 9, [(9, 2, 4, 9, 9), (12, 4, 2, 12, 12)], None, False),
        ([2, 2, 4] * 8 + [2] * 3, [], None, True),
        ([3] * 2 + [6] * 12, [(2, 3, 6, 2, 2)], None, False),
        ([3] + [6] * 9 + [2] * 9, [(1, 3, 6, 1, 1), (10, 6, 2, 10, 10)], None, False),
        ([5.7] + [6] * 12, [], None, False),
        ([3] + [6] * 9 + [3] + [6] * 9, [], None, False),
        ([12] + [6] * 12, [], None, False),
    ],
)
def test_series_without_noise(values, steps, stray, is_noisy):
    found = find_trend(values)
    assert [numbers(step) for step in found.steps] == steps
    assert (numbers(found.stray), found.is_noisy, found.creep) == (stray, is_noisy, None)
    assert len(found.fitted) == len(values)


def test_the_fit_follows_the_levels_and_leaves_out_an_outlier():
    found = find_trend([3] + [6] * 6 + [20] + [6] * 6 + [9] * 6)
    assert found.fitted == pytest.approx([3] + [6] * 13 + [9] * 6)


@pytest.mark.parametrize(("rise", "creep"), [(0.3, 0.3), (0.06, 0.06), (0.04, None), (-0.3, None)])
def test_a_slope_is_creep_only_if_it_rises_by_five_percent(rise, creep):
    values = [2 * (1 + rise) ** (run / 29) for run in range(30)]
    found = find_trend(values)
    assert (found.steps, found.creep) == ((), creep and pytest.approx(creep))
    assert found.fitted == pytest.approx(values)


def zigzag(levels, noise):
    return [level * math.exp(noise * (-1) ** run) for run, level in enumerate(levels)]


@pytest.mark.parametrize(("rise", "found"), [(0.15, True), (0.07, False)])
def test_a_slope_must_stand_out_from_the_noise(rise, found):
    trend = find_trend(zigzag([(1 + rise) ** (run / 20) for run in range(21)], 0.04))
    assert (trend.steps, trend.creep) == ((), pytest.approx(rise) if found else None)


@pytest.mark.parametrize(("noise", "is_noisy"), [(0.02, False), (0.07, True)])
def test_a_level_is_noisy_if_it_could_hide_a_change_past_the_limit(noise, is_noisy):
    assert find_trend(zigzag([2] * 20, noise)).is_noisy is is_noisy
    assert find_trend(zigzag([0.1] * 20 + [2] * 20, noise)).is_noisy is is_noisy


def test_a_run_between_two_levels_could_belong_to_either():
    (step,) = find_trend([*zigzag([1] * 20, 0.01), 1.05, *zigzag([1.1025] * 20, 0.01)]).steps
    assert (step.earliest, step.latest) == (20, 21)


@pytest.mark.parametrize(
    ("changes", "creep"),
    [((1.03, 1.03), 0.0609), ((1.02, 1.02), None), ((1.08, 1.02), None), ((1.04, 2, 1.04), 0.0816)],
)
def test_creep_is_made_of_several_small_steps(changes, creep):
    values = np.repeat(np.cumprod([2, *changes]), 10).tolist()
    assert find_trend(values).creep == (creep and pytest.approx(creep))


@pytest.mark.parametrize(
    ("jumps", "noise"),
    [
        ([0.02] * 9, 0.02),
        ([0.02] * 8 + [1], 0.02),
        ([0.02] * 4 + [1] * 5, 0.02),
        ([0.01] * 4 + [0.03] * 5, math.sqrt(5e-4)),
        ([0] * 9, 0.001 * math.sqrt(2)),
    ],
)
def test_the_noise_leaves_out_the_jumps_that_stand_out(jumps, noise):
    assert changepoints._noise(np.cumsum([0, *jumps])) == pytest.approx(noise / math.sqrt(2))


def test_the_largest_step_that_a_level_could_hide():
    logs = np.array([1, 1, 1, 1.2, 1.2, 1.2, 1.2, 1.2, 1.2])
    bound = 0.2 + t_critical(0.05, 6) * 0.1 * math.sqrt(1 / 3 + 1 / 6)
    for series in (logs, logs[::-1]):
        assert changepoints._largest_step(series, 0.1) == pytest.approx(math.expm1(bound))
    assert changepoints._largest_step(logs[:5], 0.1) == math.inf
