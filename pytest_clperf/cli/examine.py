"""The process in which `clperf doctor` examines a device. It prints each fact as it learns it."""

from __future__ import annotations

import json
import sys

import msgspec

from pytest_clperf.capture import native
from pytest_clperf.measure.calibration import Calibration
from pytest_clperf.measure.stopping import Plan
from pytest_clperf.model.records import ProcessResult
from pytest_clperf.opencl import devices
from pytest_clperf.opencl.lock import device_lock
from pytest_clperf.opencl.watchdog import Watchdog
from pytest_clperf.stats import estimators


def _tell(**facts: object) -> None:
    print("\nclperf", json.dumps(facts), flush=True)


def examine(calibration: Calibration) -> None:
    device, floor = calibration.queue.device, calibration.floor()
    _tell(build=floor if isinstance(floor, str) else None, has_compiler=device.compiler_available)
    times, processes = {}, {}
    if not isinstance(floor, str):
        shown = ("host_time",) if calibration.clock_fault else ("device_time", "host_time")
        times = {name: estimators.median(floor.series.column(name)) for name in shown}
    calibration.wake()
    for name, values in calibration.time_references(Plan()).items():
        levels = {"time": (estimators.quiet_level(values), estimators.median(values))}
        processes[name] = msgspec.to_builtins(ProcessResult(levels, len(values)))
    is_native = calibration.recorder() == "native"
    way_in = native.way_in(calibration.queue) if is_native else None
    _tell(way_in=way_in, why_not_native=calibration.why_not_native)
    claimed = device.profiling_timer_resolution / 1e9
    _tell(clock=calibration.clock_fault, tick=calibration.tick, claimed_tick=claimed)
    _tell(floor=times, processes=processes)


def main(what: str) -> None:
    found = devices.discover()
    _tell(devices=[(msgspec.to_builtins(listed.info), listed.places) for listed in found.values()])
    for device, listed in found.items():
        if listed.info.slug == what:
            with device_lock(devices.hardware_id(device, listed.info), print):
                context = devices.make_context(device)  # on Intel, a queue does not keep it alive
                queue = devices.make_queue(context, device)
                examine(Calibration(queue, listed.info, Watchdog(60, sys.stderr.fileno())))


if __name__ == "__main__":
    main(sys.argv[1])
