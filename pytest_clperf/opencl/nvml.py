"""Read an NVIDIA GPU's clocks, where the `nvidia` extra is installed. Nothing is ever set."""

from __future__ import annotations

from typing import Any

from pytest_clperf.opencl.devices import pci_address
from pytest_clperf.opencl.view import real_device

INSTALL = 'clocks and throttling were not read: install the extra "pytest-clperf[nvidia]"'

# NVML's bits for the power cap, and for slowdown by hardware, heat and the power brake.
_THROTTLE_REASONS = 0x04 | 0x08 | 0x20 | 0x40 | 0x80
_NOTICEABLE = 0.98


class Clocks:
    @real_device()
    def __init__(self, device: Any) -> None:
        self.why_absent: str | None = None
        self._handle: Any = None
        if "NVIDIA" not in device.platform.name:
            return
        try:
            import pynvml
        except ImportError:
            self.why_absent = INSTALL
            return
        self._nvml = pynvml
        try:
            pynvml.nvmlInit()
            handle = pynvml.nvmlDeviceGetHandleByPciBusId(pci_address(device) or "")
            self._top = int(pynvml.nvmlDeviceGetMaxClockInfo(handle, pynvml.NVML_CLOCK_SM))
            self._handle = handle
        except pynvml.NVMLError as error:
            self.why_absent = f"clocks and throttling were not read: NVML says {error}"

    def read(self) -> dict[str, int]:
        """Empty where the clocks cannot be read."""
        if self._handle is None:
            return {}
        nvml, handle = self._nvml, self._handle
        try:
            reasons = self._reasons()
            core = int(nvml.nvmlDeviceGetClockInfo(handle, nvml.NVML_CLOCK_SM))
            memory = int(nvml.nvmlDeviceGetClockInfo(handle, nvml.NVML_CLOCK_MEM))
        except nvml.NVMLError as error:
            self.why_absent = f"clocks and throttling were not read: NVML says {error}"
            return {}
        return {"sm_mhz": core, "max_sm_mhz": self._top, "memory_mhz": memory, "reasons": reasons}

    def _reasons(self) -> int:
        """The call was renamed in driver 535. A driver or a binding may have either name alone."""
        try:
            return int(self._nvml.nvmlDeviceGetCurrentClocksEventReasons(self._handle))
        except (AttributeError, self._nvml.NVMLError):
            if not hasattr(self._nvml, "nvmlDeviceGetCurrentClocksThrottleReasons"):
                raise
            return int(self._nvml.nvmlDeviceGetCurrentClocksThrottleReasons(self._handle))


def is_throttled(clocks: dict[str, int]) -> bool:
    if not clocks.get("reasons", 0) & _THROTTLE_REASONS:
        return False
    return clocks["sm_mhz"] < _NOTICEABLE * clocks["max_sm_mhz"]
