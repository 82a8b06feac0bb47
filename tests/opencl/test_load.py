"""How much a busy thread is held up, on clocks that are made up."""

import itertools

import pytest

from pytest_clperf.opencl import clock


def load_with(monkeypatch, wall_of):
    """Each look at the CPU clock spends 10 µs."""
    ticks, spent = itertools.count(1), [0.0]
    monkeypatch.setattr(clock, "now", lambda: wall_of(spent[-1]))
    monkeypatch.setattr(clock, "thread_cpu", lambda: spent.append(next(ticks) / 1e5) or spent[-1])
    return clock.load_factor()


def test_a_thread_that_has_a_third_of_a_core_has_a_load_of_3(monkeypatch):
    assert load_with(monkeypatch, lambda cpu: 3 * cpu) == pytest.approx(3, rel=0.01)


def test_one_pause_at_the_start_is_spread_over_the_whole_probe(monkeypatch):
    pause = clock._LOAD_PROBE
    assert load_with(monkeypatch, lambda cpu: cpu + pause * (cpu > 0)) == pytest.approx(2, rel=0.01)


def test_without_a_cpu_clock_no_load_is_allowed_for(monkeypatch):
    monkeypatch.setattr(clock, "thread_cpu", float)
    assert clock.load_factor() == 1
