"""Run a program whose loader takes the recorder for its only driver, and read what it did."""

from __future__ import annotations

import os
import subprocess
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import BinaryIO

import pyopencl as cl

from pytest_clperf.capture.native import files, hooks, launches, library, running, target
from pytest_clperf.capture.native.running import ProgramRun
from pytest_clperf.model.errors import MeasurementError
from pytest_clperf.opencl import devices, kernels
from pytest_clperf.opencl.children import scratch_folder
from pytest_clperf.opencl.view import real_device

SAMPLE_FROM = {kernels.NVIDIA: 10_000}
"""By platform, the launches of a process after which only a sample of those that repeat is timed.
There an event costs twice what a launch does, and a marker's times can be trusted."""
_CHOOSE_A_DEVICE = ("PYOPENCL_CTX", "PYOPENCL_TEST")
_need_a_stand_in: set[tuple[tuple[str, ...], cl.Device]] = set()
"""The commands that do nothing unless the device also answers for another type of device."""


def record_program(
    command: Sequence[str],
    *,
    device: cl.Device,
    cwd: str | os.PathLike[str] | None = None,
    env: Mapping[str, str] | None = None,
    input: str | bytes | os.PathLike[str] | None = None,
    has_one_stream: bool = False,
    timeout: float | None = None,
    inspect: bool = False,
    keep_launches: Path | None = None,
    prepared: Callable[[], AbstractContextManager[object]] = nullcontext,
) -> ProgramRun:
    """`cwd`, `env` and `input` are as for `subprocess.run`, and `input` may also be a file's path.
    A run is no sample if it is inspected, or keeps its launches' data in a folder.

    A program that finds no device of the type that it wants, and so fails or does nothing, is run
    again with `device` standing in for that type. Each run is made inside `prepared()`.
    """
    try:
        hooks.hook()
    except MeasurementError as error:
        raise MeasurementError(f"a program cannot be timed: {error}.") from None
    while True:
        stands_in = (tuple(command), device) in _need_a_stand_in
        kept = keep_launches and launches.new_folder(keep_launches)
        with prepared(), scratch_folder() as folder, _opened(input, folder) as stdin:
            settings: dict[str, object] = {"INSPECT": inspect, "STAND_IN": stands_in, "KEEP": kept}
            if not (kept or target.is_standing_in()):
                settings["SAMPLE"] = SAMPLE_FROM.get(device.platform.name)
            variables = _variables(os.environ if env is None else env, folder, device, settings)
            stderr = subprocess.STDOUT if has_one_stream else subprocess.PIPE
            options = {"cwd": cwd, "env": variables, "stdin": stdin, "stderr": stderr}
            try:
                ended = running.run(command, folder, timeout, inspect, options)
            except OSError as error:
                raise MeasurementError(
                    f"cannot start {command[0]}: {error}. Check that it is built (on the other "
                    "side, by --cl-against-setup) and executable, and "
                    f"that its path is right from {Path(cwd or '.').resolve()}."
                ) from None
            seen = files.ProgramRecord(folder)
        failed = ended.result.returncode != 0 or not seen.devices
        if stands_in or ended.timed_out or not (failed and seen.was_refused_a_device):
            break
        _need_a_stand_in.add((tuple(command), device))
    activity = seen.activity()
    return ended._replace(
        activity=activity,
        kernels=seen.kernels(device if inspect else None),
        devices=[*seen.devices],
        incomplete=ended.incomplete or seen.incomplete(),
        binaries=[*seen.binaries],
        launches=launches.read(kept, activity) if kept else (),
    )


def _opened(input: str | bytes | os.PathLike[str] | None, folder: Path) -> BinaryIO:
    if isinstance(input, (str, bytes)):
        (folder / "input").write_bytes(input.encode() if isinstance(input, str) else input)
        input = folder / "input"
    try:
        return Path(input or os.devnull).open("rb")
    except OSError as error:
        raise MeasurementError(
            f"cannot read the program's input from {input}: {error.strerror}. Check the path."
        ) from None


@real_device()
def _variables(
    given: Mapping[str, str], folder: Path, device: cl.Device, settings: dict[str, object]
) -> dict[str, str]:
    """The program's environment, with what its loader and src/icd.c need."""
    driver, platform = hooks.locate(device.platform.int_ptr)
    if platform < 0:
        raise MeasurementError(
            f"a program cannot be timed on {device.name.strip()}: its driver is not an "
            "installable client driver (ICD). Choose another device with --cl-device."
        )
    listed = enumerate(device.platform.get_devices())
    place = next(index for index, whole in listed if devices.is_part_of(device, whole))
    settings = settings | {"FOLDER": folder, "DRIVER": driver, "DEVICE": f"{platform} {place}"}
    (folder / "clperf.icd").write_bytes(os.fsencode(library.PATH) + b"\n")
    variables = {name: value for name, value in given.items() if name != "OCL_ICD_FILENAMES"}
    variables |= {name: "0:0" for name in _CHOOSE_A_DEVICE if name in variables}  # the only one
    variables |= {f"CLPERF_RECORD_{name}": str(value) for name, value in settings.items() if value}
    return variables | {"OCL_ICD_VENDORS": f"{folder}/"} | launches.variables() | target.variables()
