"""This run's devices, and the context, queue and calibration of each."""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING

import pytest

from pytest_clperf.config import selection
from pytest_clperf.config.selection import Listed
from pytest_clperf.measure.calibration import Calibration
from pytest_clperf.model.errors import SettingError
from pytest_clperf.opencl import devices
from pytest_clperf.opencl.watchdog import Watchdog
from pytest_clperf.plugin.options import Options

if TYPE_CHECKING:
    import pyopencl as cl

NO_DEVICE = "no-device"


class DeviceSet:
    def __init__(self, config: pytest.Config, options: Options, watchdog: Watchdog) -> None:
        self._config, self._watchdog = config, watchdog
        self.listed = devices.discover()
        chosen = list(self.listed.values())
        if options.selectors:
            chosen = selection.select(options.selectors, chosen, options.selector_source)
        selected = [device for device, listed in self.listed.items() if listed in chosen]
        config.hook.pytest_clperf_modify_devices(config=config, devices=selected)
        self.devices = {self._listing(device).info.slug: device for device in selected}
        self.why_none = selection.NO_RUNTIME
        if self.listed:
            self.why_none = "no OpenCL device is left after pytest_clperf_modify_devices"
        self._contexts: dict[cl.Device, cl.Context] = {}
        self._queues: dict[cl.Device, cl.CommandQueue] = {}
        self._stations: dict[cl.Device, Calibration] = {}

    @property
    def slugs(self) -> list[str]:
        return list(self.devices) or [NO_DEVICE]

    def matches(self, selector: str, slug: str) -> bool:
        found = selection.matching(selector, list(self.listed.values()))
        return any(listed.info.slug == slug for listed in found)

    def hardware(self, slug: str) -> str:
        return devices.hardware_id(self.devices[slug], self.listed[self.devices[slug]].info)

    def context(self, device: cl.Device) -> cl.Context:
        if device not in self._contexts:
            hook = self._config.hook.pytest_clperf_make_context
            context = hook(config=self._config, device=device) or devices.make_context(device)
            if device not in getattr(context, "devices", ()):
                raise SettingError(
                    f"pytest_clperf_make_context must return a context that holds {device.name}, "
                    f"or None. It returned {context!r}."
                )
            self._contexts[device] = context
        return self._contexts[device]

    def queue(self, context: cl.Context, device: cl.Device) -> cl.CommandQueue:
        if device not in self._queues or self._queues[device].context != context:
            self._queues[device] = devices.make_queue(context, device)
        return self._queues[device]

    def calibration(self, device: cl.Device, queue: cl.CommandQueue) -> Calibration:
        """A project may replace the `cl_queue` fixture, and then gets a calibration for its queue."""
        if device not in self._stations or self._stations[device].queue is not queue:
            self._stations[device] = Calibration(queue, self._listing(device).info, self._watchdog)
        return self._stations[device]

    def _listing(self, device: cl.Device) -> Listed:
        """A hook may bring a device that no platform lists, such as a sub-device."""
        if device not in self.listed:
            info = devices.describe(device)
            twins = sum(listed.info.key == info.key for listed in self.listed.values())
            slug = f"{info.slug}-{twins + 1}" if twins else info.slug
            self.listed[device] = Listed(replace(info, slug=slug), ())
        return self.listed[device]
