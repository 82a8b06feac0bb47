"""`clperf calibrate`."""

from __future__ import annotations

import argparse
import json
import os
import re
from functools import partial
from pathlib import Path

import msgspec

from pytest_clperf.config import selection
from pytest_clperf.model.errors import MeasurementError, SettingError, StoreError
from pytest_clperf.model.text import say


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("-o", "--output", type=Path, required=True, metavar="FILE", help="to write")
    parser.add_argument("--cl-device", default="gpu", metavar="SELECTOR", help="default: gpu")
    parser.add_argument("--times", type=Path, metavar="FILE", help="also save each kernel's time")


def run(args: argparse.Namespace) -> int:
    from pytest_clperf.measure.gpu_times import GpuTimer, hardware_of
    from pytest_clperf.opencl import devices
    from pytest_clperf.opencl.answers import answer
    from pytest_clperf.opencl.lock import device_lock
    from pytest_clperf.simulate.calibration import describing, everyday, micro
    from pytest_clperf.simulate.targets.writing import target_file

    for path in filter(None, (args.output, args.times)):
        if path.is_dir() or not os.access(path if path.exists() else path.parent, os.W_OK):
            raise StoreError(f"{path} cannot be written. Name a file in a folder that exists.")
    listed = devices.discover()
    if not listed:
        raise SettingError(selection.NO_RUNTIME)
    chosen = selection.select([args.cl_device], [*listed.values()], "--cl-device")[0]
    device, info = next(device for device in listed if listed[device] == chosen), chosen.info
    if not (told := hardware_of(device) if info.kind == "gpu" else None):
        raise MeasurementError(
            f"the model describes NVIDIA's and AMD's GPUs, and {info.name} is neither. Choose "
            "another device with --cl-device, or use a bundled target (clperf targets)."
        )
    like = describing.nearest(info.name, str(told["architecture"]))
    cases = micro.CASES | everyday.CASES
    say(f"Timing {len(cases)} kernels on {info.name}")
    with device_lock(devices.hardware_id(device, info), say):
        timer = GpuTimer(device)
        seconds, times = timer.kernels(cases), timer.commands()
    if args.times:
        microseconds = {name: round(time * 1e6, 2) for name, time in seconds.items()}
        args.times.write_text(json.dumps(microseconds, indent=0))
    say("Fitting the model")
    is_known = bool(like.matches and re.search(like.matches, info.name))
    found = describing.describe(
        msgspec.structs.replace(like.hardware, **told), is_known, times, seconds
    )
    checked = (
        f"Calibrated on the card. On {found.checked} kernels that were not fitted, the model is "
        f"off by {found.errors[0]:.0%} at the median, and {found.errors[1]:.0%} for 9 in 10."
    )
    given = {"name": args.output.stem, "checked": checked, "times": times, "model": found.model}
    notes = {
        "hardware": f"The device's answers, and the rest as for {like.name}."
        + ("" if is_known else " The last two are found from the times."),
        "times": f"Measured by `clperf calibrate`, with driver {info.driver}.",
        "model": "Fitted by `clperf calibrate`.",
    }
    asks = partial(answer, device.platform), partial(answer, device)
    text = target_file(like, *asks, given | {"error_factor": 1, "hardware": found.hardware}, notes)
    args.output.write_text(text, "utf-8")
    print(f"{checked}\nUse it with --cl-target={args.output}")
    return 0
