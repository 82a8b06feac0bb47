"""What no runtime here does on demand: a lost device, throttling, little memory."""

import sys
from types import SimpleNamespace
from unittest import mock

import pytest

from pytest_clperf.opencl import errors, nvml
from pytest_clperf.opencl.probes import Probes


def test_a_lost_device_is_named():
    assert "lost" in errors.explain(RuntimeError("clFinish failed: DEVICE_NOT_AVAILABLE"))


@pytest.mark.parametrize(
    ("reasons", "clock", "throttled"), [(0x40, 1200, True), (0x01, 345, False), (0x04, 1980, False)]
)
def test_throttling_takes_a_reason_and_a_lower_clock(reasons, clock, throttled):
    assert nvml.is_throttled({"reasons": reasons, "sm_mhz": clock, "max_sm_mhz": 1980}) is throttled


def test_without_the_extra_one_line_says_what_to_install(monkeypatch):
    monkeypatch.setitem(sys.modules, "pynvml", None)
    clocks = nvml.Clocks(SimpleNamespace(platform=SimpleNamespace(name="NVIDIA CUDA")))
    assert clocks.read() == {}
    assert "pytest-clperf[nvidia]" in clocks.why_absent


@pytest.mark.parametrize("absent_from", ["driver", "binding"])
@pytest.mark.parametrize(("has", "lacks"), [("Event", "Throttle"), ("Throttle", "Event")])
def test_either_name_of_nvmls_call_for_reasons_will_do(monkeypatch, has, lacks, absent_from):
    fake = mock.Mock(NVMLError=LookupError)
    fake.nvmlDeviceGetMaxClockInfo.return_value = 1980
    fake.nvmlDeviceGetClockInfo.return_value = 1200
    getattr(fake, f"nvmlDeviceGetCurrentClocks{has}Reasons").return_value = 0x40
    getattr(fake, absent := f"nvmlDeviceGetCurrentClocks{lacks}Reasons").side_effect = LookupError
    if absent_from == "binding":
        delattr(fake, absent)
    monkeypatch.setitem(sys.modules, "pynvml", fake)
    monkeypatch.setattr(nvml, "pci_address", lambda device: "0000:01:00.0")
    clocks = nvml.Clocks(SimpleNamespace(platform=SimpleNamespace(name="NVIDIA CUDA")))
    assert nvml.is_throttled(clocks.read())


@pytest.mark.parametrize(("memory", "megabytes", "warns"), [(2**36, 256, False), (2**25, 4, True)])
def test_eviction_distrusts_the_cache_size_and_spares_memory(monkeypatch, memory, megabytes, warns):
    device = SimpleNamespace(
        global_mem_size=memory, max_mem_alloc_size=memory // 4, global_mem_cache_size=4_300_000
    )
    monkeypatch.setattr(Probes, "_buffer", lambda self, size: size)
    monkeypatch.setattr(Probes, "_launch", lambda self, name, items, size: size)
    size, warning = Probes(SimpleNamespace(device=device), "gpu").evictor()
    assert (size // 2**20, warning is not None) == (megabytes, warns)
