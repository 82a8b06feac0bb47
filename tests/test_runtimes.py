"""The sample kernels and the recorders' tests, on every runtime that runs without a GPU."""

import json
import os
import shutil
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
OCLGRIND = Path("/usr/lib/oclgrind/liboclgrind-rt-icd.so")
RUNTIMES = {
    "pocl-cpu": {"POCL_DEVICES": "pthread"},
    "pocl-basic": {"POCL_DEVICES": "basic"},
    "rusticl": {"RUSTICL_ENABLE": "llvmpipe"},
    "clover": {"LP_CL": "1"},
    "oclgrind": {},
}


@pytest.fixture(params=RUNTIMES)
def device(request, project, monkeypatch, tmp_path):
    runtime = request.param
    for name, value in RUNTIMES[runtime].items():
        monkeypatch.setenv(name, value)
    if runtime == "oclgrind" and OCLGRIND.exists():
        for twice in "ab":
            (tmp_path / f"{twice}.icd").write_text(str(OCLGRIND))
        monkeypatch.setenv("OCL_ICD_VENDORS", str(tmp_path))
    listed = json.loads(project.clperf("devices", "--json").expect(0).raw)
    found = [device for device in listed if device["slug"].startswith(runtime)]
    if not found:
        assert not os.environ.get("REQUIRE_ALL_RUNTIMES"), f"{runtime} lists no device"
        pytest.skip(f"{runtime} is not installed")
    if runtime == "oclgrind":
        assert [device["kind"] for device in found] == ["simulator"]
    return found[0]


def test_the_samples_give_true_numbers_or_a_reason(project, device):
    shutil.copytree(ROOT / "sample_kernels", project.path / "samples")
    flags = f"--cl-device={device['slug']}", "--benchmark-json=run.json", "--cl-processes=1"
    outcome = project.run("samples", *flags, "--cl-recorder=native", "-W", "error").expect(0)
    assert outcome.counts["passed"] >= 9
    for saved in project.saved(project.path / "run.json").values():
        metrics = saved["metrics"]
        assert saved["counts"]["launches"] > 0
        if not device["slug"].startswith("rusticl"):
            assert 0 < metrics["device_time"]["median"] < metrics["host_time"]["median"]
        elif device["driver"].startswith("22."):
            assert "timestamps do not advance" in saved["absent"]["device_time"]
            assert "device_time" not in metrics
    if device["kind"] == "simulator":
        outcome.expect(0, "the device is a simulator")


def test_both_recorders_count_known_calls(project, device):
    tests = "tests/capture/test_counts.py", "tests/capture/test_native.py"
    command = sys.executable, "-m", "pytest", "-pno:cacheprovider", "-pno:clperf", *tests
    outcome = project.command(*command, f"-k{device['name'].split()[0][:5]}", cwd=ROOT).expect(0)
    assert outcome.counts["passed"] > 40
