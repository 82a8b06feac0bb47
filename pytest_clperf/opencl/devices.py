"""List the machine's devices, and open contexts and queues on them."""

from __future__ import annotations

import contextlib
import os
from collections import Counter
from dataclasses import replace
from typing import Any

import pyopencl as cl

from pytest_clperf.config import naming
from pytest_clperf.config.selection import Listed
from pytest_clperf.model.records import DeviceInfo
from pytest_clperf.opencl.view import real_device

PYOPENCL_VERSION = cl.VERSION_TEXT

_KINDS = {
    cl.device_type.GPU: "gpu",
    cl.device_type.CPU: "cpu",
    cl.device_type.ACCELERATOR: "accelerator",
}
_SIMULATORS = ("oclgrind", "simulator", "emulation")


@real_device()
def discover() -> dict[cl.Device, Listed]:
    """Every device once, in the runtimes' order."""
    found: dict[cl.Device, Listed] = {}
    slugs: Counter[str] = Counter()
    try:
        platforms = cl.get_platforms()
    except cl.Error:
        return found
    choices = _pyopencl_choices()
    for p, platform in enumerate(platforms):
        devices: Any = ()
        with contextlib.suppress(cl.Error):
            devices = platform.get_devices()
        for d, device in enumerate(devices):
            if known := found.get(device):
                found[device] = replace(known, places=(*known.places, (p, d)))
                continue
            info = describe(device)
            slugs[info.slug] += 1
            if slugs[info.slug] > 1:
                info = replace(info, slug=f"{info.slug}-{slugs[info.slug]}")
            chosen_by = tuple(variable for variable in choices if device in choices[variable])
            found[device] = Listed(info, ((p, d),), chosen_by)
    return found


def _pyopencl_choices() -> dict[str, list[cl.Device]]:
    """The devices that pyopencl picks for each of its variables. A value it refuses picks none."""
    from pyopencl.tools import get_test_platforms_and_devices

    choices = {}
    refusals = RuntimeError, IndexError, cl.Error
    if value := os.environ.get("PYOPENCL_TEST"):
        with contextlib.suppress(*refusals):
            chosen = get_test_platforms_and_devices(value)
            choices["PYOPENCL_TEST"] = [device for _, devices in chosen for device in devices]
    if value := os.environ.get("PYOPENCL_CTX"):
        with contextlib.suppress(*refusals):
            choices["PYOPENCL_CTX"] = cl.choose_devices(False, value.split(":"))
    return choices


@real_device()
def describe(device: cl.Device) -> DeviceInfo:
    name, platform = device.name.strip(), device.platform.name.strip()
    kinds = [kind for bit, kind in _KINDS.items() if device.type & bit] or ["custom"]
    simulated = len(kinds) > 1 or any(word in f"{platform} {name}".lower() for word in _SIMULATORS)
    kind = "simulator" if simulated else "cpu" if "llvmpipe" in name else kinds[0]
    key, slug = naming.device_key(platform, name), naming.device_slug(platform, name)
    return DeviceInfo(name, platform, device.driver_version.strip(), kind, key, slug)


@real_device()
def pci_address(device: Any) -> str | None:
    """`domain:bus:slot.0` in hexadecimal, where the driver tells."""
    domain = 0
    with contextlib.suppress(cl.Error, AttributeError):
        if "cl_nv_device_attribute_query" in device.extensions:
            with contextlib.suppress(cl.Error, AttributeError):
                domain = device.pci_domain_id_nv
            return f"{domain:08x}:{device.pci_bus_id_nv:02x}:{device.pci_slot_id_nv:02x}.0"
        if "cl_amd_device_attribute_query" in device.extensions:
            place = device.topology_amd
            return f"{domain:08x}:{place.bus & 0xFF:02x}:{place.device & 0xFF:02x}.0"
    return None


def hardware_id(device: cl.Device, info: DeviceInfo) -> str:
    """The same for all devices that share hardware, in every process of this host."""
    if info.kind in ("cpu", "simulator"):
        return "cpu"
    address = pci_address(device)
    return f"pci-{address.replace(':', '-')}" if address else info.slug


def make_context(device: cl.Device) -> cl.Context:
    return cl.Context([device])


def make_queue(context: cl.Context, device: cl.Device) -> cl.CommandQueue:
    """A profiling queue, or a plain one where the driver refuses that."""
    try:
        return cl.CommandQueue(context, device, cl.command_queue_properties.PROFILING_ENABLE)
    except cl.Error:
        return cl.CommandQueue(context, device)


def has_profiling(queue: cl.CommandQueue) -> bool:
    return bool(queue.properties & cl.command_queue_properties.PROFILING_ENABLE)


def is_part_of(device: cl.Device, whole: cl.Device) -> bool:
    """Whether `device` is `whole` or one of its sub-devices."""
    with contextlib.suppress(cl.Error):
        parent: Any = device
        while parent is not None and parent != whole:
            parent = parent.parent_device
        return parent is not None
    return False
