"""This run's devices, and the context, queue and calibration of each."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from typing import TYPE_CHECKING

from pytest_clperf.capture import intercept, native
from pytest_clperf.config import selection
from pytest_clperf.config.selection import Listed
from pytest_clperf.measure.calibration import Calibration
from pytest_clperf.model.errors import SettingError
from pytest_clperf.model.records import DeviceInfo
from pytest_clperf.opencl import devices
from pytest_clperf.opencl.lock import device_lock
from pytest_clperf.opencl.view import real_device
from pytest_clperf.opencl.watchdog import Watchdog
from pytest_clperf.session import simulator
from pytest_clperf.session.options import Options

if TYPE_CHECKING:
    import pyopencl as cl


class DeviceSet:
    def __init__(
        self,
        options: Options,
        watchdog: Watchdog,
        modify: Callable[[list[cl.Device]], object] = len,
        make_context: Callable[[cl.Device], cl.Context | None] = devices.make_context,
    ) -> None:
        self._options, self._watchdog, self._make_context = options, watchdog, make_context
        self.listed = devices.discover()
        chosen = list(self.listed.values())
        if options.selectors:
            chosen = selection.select(options.selectors, chosen, options.selector_source)
        selected = [device for device, listed in self.listed.items() if listed in chosen]
        with real_device():
            modify(selected)
        self.devices = {self._listing(device).info.slug: device for device in selected}
        self.why_none = selection.NO_RUNTIME
        if self.listed:
            self.why_none = "no OpenCL device is left after pytest_clperf_modify_devices"
        self._contexts: dict[cl.Device, cl.Context] = {}
        self._queues: dict[cl.Device, cl.CommandQueue] = {}
        self._calibrations: dict[cl.Device, Calibration] = {}
        self._undo, self._is_recording = contextlib.ExitStack(), False
        if options.target:  # also a test that measures nothing may start a library
            self.start_recorders()

    def close(self) -> None:
        self._undo.close()

    def start_recorders(self) -> None:
        """Before a queue is made, or handed to a library."""
        if not self._is_recording:
            self._is_recording = True
            intercept.watch_handles(self._undo)
            if self._options.recorder != "pyopencl" and self.devices:
                native.prepare()
            if self._options.simulates:
                simulator.prepare(self._options, [*self.devices.values()])
            if self._options.target:
                self._undo.callback(native.step_down)

    def check_recorder(self) -> None:
        for device in self.devices.values() if self._options.recorder == "native" else ():
            self.calibration(device, self.queue(self.context(device), device)).recorder()

    @property
    def slugs(self) -> list[str]:
        return list(self.devices) or ["no-device"]

    def matches(self, selector: str, slug: str | None) -> bool:
        found = selection.matching(selector, list(self.listed.values()))
        return any(listed.info.slug == slug for listed in found)

    def is_selected(self, device: cl.Device) -> bool:
        """A driver that is installed twice lists each device twice, and a test may use either."""
        return self.info(device).key in {self.info(chosen).key for chosen in self.devices.values()}

    def info(self, device: cl.Device) -> DeviceInfo:
        return self._listing(device).info

    @contextlib.contextmanager
    def locked(self, chosen: Iterable[cl.Device], say: Callable[[str], None]) -> Iterator[None]:
        """The locks are sorted, so that two processes take them in one order."""
        with contextlib.ExitStack() as stack:
            for hardware in sorted({devices.hardware_id(d, self.info(d)) for d in chosen}):
                stack.enter_context(device_lock(hardware, say))
            yield

    def context(self, device: cl.Device) -> cl.Context:
        if device not in self._contexts:
            context = self._make_context(device) or devices.make_context(device)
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
        """A project that replaces the `cl_queue` fixture gets one for its own queue."""
        if device not in self._calibrations or self._calibrations[device].queue is not queue:
            self._calibrations[device] = Calibration(
                queue, self.info(device), self._watchdog, self._options.recorder
            )
        return self._calibrations[device]

    def _listing(self, device: cl.Device) -> Listed:
        """A hook may bring a device that no platform lists, such as a sub-device."""
        if device not in self.listed:
            info = devices.describe(device)
            twins = sum(listed.info.key == info.key for listed in self.listed.values())
            slug = f"{info.slug}-{twins + 1}" if twins else info.slug
            self.listed[device] = Listed(replace(info, slug=slug), ())
        return self.listed[device]
