"""The process in which `clperf doctor` examines a device. It prints each fact as it learns it."""

from __future__ import annotations

import json
import sys

import msgspec

from pytest_clperf.measure.calibration import Calibration
from pytest_clperf.measure.stopping import Plan
from pytest_clperf.model.records import ProcessResult
from pytest_clperf.model.units import format_duration
from pytest_clperf.opencl import devices
from pytest_clperf.opencl.watchdog import Watchdog
from pytest_clperf.stats import estimators


def _tell(**facts: object) -> None:
    print("\nclperf", json.dumps(msgspec.to_builtins(facts)), flush=True)


def examine(calibration: Calibration) -> None:
    findings: list[tuple[str, str, str]] = []

    def report(topic: str, text: str, level: str = "ok") -> None:
        findings.append((level, topic, text))
        _tell(findings=findings)

    device, floor = calibration.queue.device, calibration.floor()
    if isinstance(floor, str):
        remedy = "Update the driver, or pass cl_timer.build() a device binary"
        report("build", f"{floor}. {remedy}", "problem" if device.compiler_available else "warning")
    else:
        report("build", "a kernel builds, links and runs")
    calibration.wake()
    processes = {}
    for name, values in calibration.time_references(Plan()).items():
        levels = {"time": (estimators.quiet_level(values), estimators.median(values))}
        processes[name] = ProcessResult(levels, len(values))
    if calibration.recorder() == "native":
        report("recorder", "native")
    else:
        lost = "Only commands from pyopencl are seen; programs and --cl-auto cannot be timed"
        report("recorder", f"pyopencl, because {calibration.why_not_native}. {lost}", "warning")
    if fault := calibration.clock_fault:
        remedy = "Use max_host_time, or update the driver"
        report("clock", f"{fault}, so only host times are measured. {remedy}", "warning")
    else:
        report("clock", "timestamps advance, and agree with the wall clock")
    if tick := calibration.tick:
        claimed = format_duration(device.profiling_timer_resolution / 1e9)
        report("tick", f"{format_duration(tick)} (the driver claims {claimed})")
    if not isinstance(floor, str):
        shown = ("host_time",) if fault else ("device_time", "host_time")
        times = (f"{n} {format_duration(estimators.median(floor.series.column(n)))}" for n in shown)
        report("launch floor", f"an empty kernel has {', '.join(times)}")
    _tell(processes=processes)


def main(what: str) -> None:
    found = devices.discover()
    _tell(devices=[*found.values()])
    _tell(hardware={at.info.slug: devices.hardware_id(d, at.info) for d, at in found.items()})
    for device, listed in found.items():
        if listed.info.slug == what:
            context = devices.make_context(device)  # on Intel, a queue does not keep it alive
            queue = devices.make_queue(context, device)
            examine(Calibration(queue, listed.info, Watchdog(60, sys.stderr.fileno())))
