"""The process in which `clperf doctor` examines a device. It prints each fact as it learns it."""

from __future__ import annotations

import json
import sys
from contextlib import suppress

import msgspec

from pytest_clperf.config.settings import Settings
from pytest_clperf.measure.attempt import Attempt, Order
from pytest_clperf.measure.calibration import Calibration
from pytest_clperf.measure.stopping import Plan
from pytest_clperf.model.errors import MeasurementError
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
    times, draws = {}, {}
    if not isinstance(floor, str):
        metrics = floor.series.finish(calibration.clock_fault).metrics
        shown = ("device_time", "host_time")
        times = {name: estimators.median(metrics[name]) for name in shown if name in metrics}
    calibration.wake()
    probes = calibration.probes
    for name, make in (("compute", probes.compute_reference), ("memory", probes.memory_reference)):
        with suppress(MeasurementError):
            take = Attempt(calibration, Order(make(), Settings(), Plan()))
            take.warm_up()
            take.sample(with_references=False)
            values = take.samples().headline
            levels = {"time": (estimators.quiet_level(values), estimators.median(values))}
            draws[name] = msgspec.to_builtins(ProcessResult(levels, len(values)))
    claimed = device.profiling_timer_resolution / 1e9
    _tell(clock=calibration.clock_fault, tick=calibration.tick, claimed_tick=claimed)
    _tell(floor=times, processes=draws)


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
