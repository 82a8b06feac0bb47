"""The process in which `clperf doctor` examines a device. It prints each fact as it learns it."""

from __future__ import annotations

import json
import sys
from contextlib import suppress

from pytest_clperf.core import codec, stats
from pytest_clperf.core.errors import MeasurementError
from pytest_clperf.core.records import Draw
from pytest_clperf.core.settings import Settings
from pytest_clperf.measure.stopping import Plan
from pytest_clperf.opencl import devices
from pytest_clperf.opencl.lock import device_lock
from pytest_clperf.opencl.watchdog import Watchdog
from pytest_clperf.session.station import Station
from pytest_clperf.session.take import Order, Take


def _tell(**facts: object) -> None:
    print("\nclperf", json.dumps(facts), flush=True)


def examine(station: Station) -> None:
    device, floor = station.queue.device, station.floor()
    _tell(build=floor if isinstance(floor, str) else None, has_compiler=device.compiler_available)
    times, draws = {}, {}
    if not isinstance(floor, str):
        metrics = floor.series.finish(station.clock_fault).metrics
        shown = ("device_time", "host_time")
        times = {name: stats.median(metrics[name]) for name in shown if name in metrics}
    station.wake()
    probes = station.probes
    for name, make in (("compute", probes.compute_reference), ("memory", probes.memory_reference)):
        with suppress(MeasurementError):
            take = Take(station, Order(make(), Settings(), Plan()))
            take.warm_up()
            take.sample(with_references=False)
            values = take.samples().headline
            levels = {"time": (stats.quiet_level(values), stats.median(values))}
            draws[name] = codec.encode(Draw(levels, len(values)))
    claimed = device.profiling_timer_resolution / 1e9
    _tell(clock=station.clock_fault, tick=station.tick, claimed_tick=claimed)
    _tell(floor=times, draws=draws)


def main(what: str) -> None:
    found = devices.discover()
    _tell(devices=[(codec.encode(listed.info), listed.places) for listed in found.values()])
    for device, listed in found.items():
        if listed.info.slug == what:
            with device_lock(devices.hardware_id(device, listed.info), print):
                context = devices.make_context(device)  # on Intel, a queue does not keep it alive
                queue = devices.make_queue(context, device)
                examine(Station(queue, listed.info, Watchdog(60, sys.stderr.fileno())))


if __name__ == "__main__":
    main(sys.argv[1])
