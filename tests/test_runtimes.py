"""The sample kernels on every runtime that runs without a GPU."""

import json
import os
import shutil
from pathlib import Path

import pytest

SAMPLES = Path(__file__).parents[1] / "sample_kernels"
OCLGRIND = Path("/usr/lib/oclgrind/liboclgrind-rt-icd.so")
RUNTIMES = {
    "pocl-cpu": {"POCL_DEVICES": "pthread"},
    "pocl-basic": {"POCL_DEVICES": "basic"},
    "rusticl": {"RUSTICL_ENABLE": "llvmpipe"},
    "clover": {"LP_CL": "1"},
    "oclgrind": {},
}


@pytest.mark.parametrize("runtime", RUNTIMES)
def test_the_samples_give_true_numbers_or_a_reason(project, monkeypatch, tmp_path, runtime):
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
    shutil.copytree(SAMPLES, project.path / "samples")
    flags = f"--cl-device={found[0]['slug']}", "--benchmark-json=run.json", "--cl-processes=1"
    outcome = project.run("samples", *flags, "-W", "error").expect(0)
    assert outcome.counts["passed"] >= 7
    for saved in project.saved(project.path / "run.json").values():
        metrics = saved["metrics"]
        if runtime == "rusticl" and found[0]["driver"].startswith("22."):
            assert "timestamps do not advance" in saved["absent"]["device_time"]
            assert "device_time" not in metrics
        elif runtime != "rusticl":
            assert 0 < metrics["device_time"]["median"] < metrics["host_time"]["median"]
    if runtime == "oclgrind":
        assert [device["kind"] for device in found] == ["simulator"]
        outcome.expect(0, "the device is a simulator")
