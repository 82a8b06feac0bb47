"""The model against the times that real GPUs took. A worse model fails here."""

import importlib
import json
import math
import random
from pathlib import Path

import numpy as np
import pytest

from pytest_clperf.cli import main
from pytest_clperf.judge.simulated import compare
from pytest_clperf.model.errors import MeasurementError
from pytest_clperf.simulate.calibration import counts, describing, everyday, fit, micro
from pytest_clperf.simulate.estimate import estimate
from pytest_clperf.simulate.targets import find_target

BENCHMARKS = Path(__file__).parents[2] / "benchmarks/simulation"
H100 = find_target("h100")


def seconds(gpu):
    recorded = json.loads((BENCHMARKS / f"{gpu}_times.json").read_text())
    return {name: time / 1e6 for name, time in recorded.items()}


@pytest.fixture
def benchmark_module(monkeypatch):
    monkeypatch.syspath_prepend(BENCHMARKS)
    return importlib.import_module


@pytest.mark.parametrize("gpu", ["h100", "h200"])
def test_kernels_that_were_not_fitted_cost_what_they_took(gpu):
    target, profiles, times = find_target(gpu), counts.read(), seconds(gpu)
    known = ([table[name] for name in everyday.CASES] for table in (profiles, times))
    errors = fit.errors(*known, target.hardware, target.model, target.times.launch)
    median, most, worst = np.expm1(np.percentile(np.abs(errors), (50, 90, 100)))
    assert (median < 0.09, most < 0.33, worst < 1) == (True, True, True)


@pytest.mark.parametrize("name", ["stencil 3", "price float sin", "local atomic add on 16"])
def test_the_shipped_counts_are_what_the_simulator_counts(run, benchmark_module, name):
    fresh = benchmark_module("count").profile((micro.CASES | everyday.CASES)[name])
    ours, shipped = (estimate(p, H100.hardware, H100.model) for p in (fresh, counts.read()[name]))
    assert ours.busy == pytest.approx(shipped.busy, rel=0.01), "run benchmarks/simulation/count.py"


@pytest.mark.parametrize("place", range(0, 96, 8))
def test_a_change_gets_no_wrong_verdict(run, benchmark_module, place):
    cases, score, times = benchmark_module("cases"), benchmark_module("score"), seconds("h100")
    name, change = [*benchmark_module("changes").CHANGES.items()][place]
    old, new = (run.all([cases.launch(side)], budget=cases.BUDGET // 4) for side in change[:2])
    ratio, verdict = (
        times[f"{name}, after"] / times[f"{name}, before"],
        compare(old, new, 0.1).verdict,
    )
    assert verdict == "slower" or ratio < 2, name
    assert verdict in ("slower", "inconclusive") or ratio < score.SLOWER, name
    assert verdict != "slower" or ratio > score.HARMLESS, name


def test_calibrating_finds_the_memory_of_a_gpu_that_is_not_bundled(monkeypatch):
    monkeypatch.setattr(fit, "_ROUNDS", 1)
    like = describing.nearest("Some later card", "sm_91")
    found = describing.describe(like.hardware, False, H100.times, seconds("h100"))
    assert found.hardware.bandwidth == pytest.approx(H100.hardware.bandwidth, rel=0.15)
    assert abs(math.log2(found.hardware.last_cache / H100.hardware.last_cache)) < 0.5
    assert found.errors[0] < 0.12


def test_times_that_the_model_cannot_describe_are_refused(monkeypatch):
    monkeypatch.setattr(fit, "_ROUNDS", 0)
    chance = random.Random(0)
    disturbed = {name: time * chance.uniform(1, 5) for name, time in seconds("h100").items()}
    with pytest.raises(MeasurementError, match="cannot describe this GPU"):
        describing.describe(H100.hardware, True, H100.times, disturbed)


def test_a_gpu_with_wider_warps_is_refused():
    with pytest.raises(MeasurementError, match="64 work-items together"):
        describing.nearest("gfx90a:xnack-", "gfx90a")


def test_a_cpu_is_not_calibrated_and_no_file_is_written(tmp_path, capsys):
    assert main(["calibrate", "-o", str(tmp_path / "ours.toml"), "--cl-device=cpu"]) == 4
    assert "is neither" in capsys.readouterr().err
    assert not [*tmp_path.iterdir()]
