"""Steps and creep in seeded series."""

import random

import pytest
from made_up import noisy

from pytest_clperf.history.changepoints import Trend, find_trend

STEP = [1.0] * 35 + [1.08] * 25
SEEDS = range(20)


def test_a_step_on_a_quiet_device_is_placed_exactly():
    for seed in SEEDS:
        trend = find_trend(noisy(STEP, 0.003, seed))
        (step,) = trend.steps
        assert (step.earliest, step.index, step.latest, trend.creep) == (35, 35, 35, None)
        assert step.change == pytest.approx(0.08, abs=0.005)


def test_a_step_on_a_busy_machine_is_placed_within_its_range():
    steps = [step for seed in SEEDS for step in find_trend(noisy(STEP, 0.02, seed, 0.05)).steps]
    assert len(steps) == len(SEEDS)
    assert sum(step.index == 35 for step in steps) >= 15
    assert all(30 <= step.earliest <= 35 <= step.latest <= 40 for step in steps)


@pytest.mark.parametrize(("noise", "busy"), [(0, 0), (0.003, 0), (0.03, 0.05)])
def test_noise_alone_is_no_change(noise, busy):
    for seed in SEEDS:
        trend = find_trend(noisy([1e-4] * 60, noise, seed, busy))
        assert (trend.steps, trend.creep) == ((), None)


@pytest.mark.parametrize(("runs", "noise"), [(1, 0), (1, 0.003), (6, 0), (6, 0.003), (6, 0.02)])
def test_ten_steps_of_two_percent_are_creep(runs, noise):
    stairs = [1.02**step for step in range(11) for _ in range(runs)]
    assert find_trend(noisy(stairs, noise, 0)).creep == pytest.approx(0.22, abs=0.04)


def test_a_steady_slope_blames_no_commit():
    trend = find_trend(noisy([1.004**run for run in range(60)], 0.003, 0))
    assert trend.steps == ()
    assert trend.creep == pytest.approx(1.004**59 - 1, abs=0.01)


def test_a_speed_up_does_not_hide_later_creep():
    trend = find_trend([2.0] * 10 + [1.03**step for step in range(5) for _ in range(10)])
    assert trend.steps[0].change == pytest.approx(-0.5)
    assert trend.creep == pytest.approx(1.03**4 - 1)


def test_a_new_level_is_a_stray_until_it_has_lasted_three_runs():
    early, lasting = (find_trend([1.0] * 20 + [1.5] * runs) for runs in (2, 3))
    assert (early.steps, early.stray.index, early.stray.change) == ((), 20, pytest.approx(0.5))
    assert ([step.index for step in lasting.steps], lasting.stray) == ([20], None)


@pytest.mark.parametrize("count", [0, 1, 5])
def test_too_few_runs_have_no_trend(count):
    assert find_trend([1.0] * count) == Trend()


def test_runs_that_flip_between_a_value_and_its_double_have_no_step_and_are_not_steady():
    for seed in SEEDS:
        chance = random.Random(seed)
        trend = find_trend(noisy([chance.choice((1, 2)) for _ in range(60)], 0.02, seed))
        assert (trend.steps, trend.creep, trend.is_noisy) == ((), None, True)


def test_a_last_run_inside_the_scatter_is_no_stray_even_beside_a_low_one():
    earlier = [904, 669, 698, 785, 836, 813, 704, 681, 665, 711, 428]
    assert [find_trend([*earlier, last]).stray for last in (746, 680, 830)] == [None] * 3
    assert find_trend([*earlier, 1800]).stray
