"""Run a program whose loader takes the recorder for its only driver, and read what it did."""

from __future__ import annotations

import ctypes
import os
import subprocess
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import pyopencl as cl

from pytest_clperf.capture.native import hooks, library
from pytest_clperf.capture.native.files import ProgramRecord
from pytest_clperf.model.calls import Activity, KernelFacts
from pytest_clperf.model.errors import MeasurementError
from pytest_clperf.opencl import devices
from pytest_clperf.opencl.children import child, scratch_folder
from pytest_clperf.opencl.clock import now_ns


class ProgramRun(NamedTuple):
    begin: int
    done: int
    cpu: int
    """Of the program and of the children that it waited for."""
    result: subprocess.CompletedProcess[str]
    timed_out: bool
    activity: Activity
    kernels: Mapping[str, KernelFacts]
    """The code's digest and the registers are there only after an inspected run."""
    devices: list[tuple[str, str]]
    """The platform's and the device's name, for each device that got commands."""
    incomplete: str | None
    """Why commands are missing from the activity, if any are."""
    unseen: Mapping[str, str] = {}
    """For each count that was left out, why."""


def record_program(
    command: Sequence[str],
    *,
    device: cl.Device | None,
    cwd: str | os.PathLike[str] | None = None,
    env: Mapping[str, str] | None = None,
    input: str | bytes | None = None,
    timeout: float | None = None,
    inspect: bool = False,
) -> ProgramRun:
    """`cwd`, `env` and `input` are as for `subprocess.run`. An inspected run is no sample."""
    try:
        hooks.hook()
    except MeasurementError as error:
        raise MeasurementError(f"a program cannot be timed: {error}.") from None
    with scratch_folder() as folder:
        variables = {**(os.environ if env is None else env), **_variables(folder, device, inspect)}
        variables.pop("OCL_ICD_FILENAMES", None)
        cpu, begin = _children_cpu(), now_ns()
        try:
            result, timed_out, done = _run(command, cwd, variables, input, timeout)
        except OSError as error:
            raise MeasurementError(
                f"cannot start {command[0]}: {error}. Check that it is built (on the other side, "
                "by --cl-against-setup) and executable, and "
                f"that its path is right from {Path(cwd or '.').resolve()}."
            ) from None
        cpu = _children_cpu() - cpu
        seen = ProgramRecord(folder, hooks.all_devices() if device is None else [device])
    return ProgramRun(
        *(begin, done, cpu, result, timed_out),
        *(seen.activity(), seen.kernels(), [*seen.devices], seen.incomplete(), seen.unseen()),
    )


def _run(
    command: Sequence[str],
    cwd: str | os.PathLike[str] | None,
    env: Mapping[str, str],
    input: str | bytes | None,
    timeout: float | None,
) -> tuple[subprocess.CompletedProcess[str], bool, int]:
    pipe, timed_out = subprocess.PIPE, False
    stdin = subprocess.DEVNULL if input is None else pipe
    outputs: tuple[bytes | None, bytes | None]
    with child(command, cwd=cwd, env=env, stdin=stdin, stdout=pipe, stderr=pipe) as process:
        try:
            outputs = process.communicate(
                input.encode() if isinstance(input, str) else input, timeout
            )
        except subprocess.TimeoutExpired as expired:
            outputs, timed_out = (expired.stdout, expired.stderr), True
        done = now_ns()
    stdout, stderr = ((each or b"").decode(errors="replace") for each in outputs)
    return subprocess.CompletedProcess(command, process.returncode, stdout, stderr), timed_out, done


def _children_cpu() -> int:
    import resource  # not on Windows

    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return round((usage.ru_utime + usage.ru_stime) * 1e9)


def _variables(folder: Path, device: cl.Device | None, inspect: bool) -> dict[str, str]:
    """For the loader, and for src/icd.c."""
    (folder / "clperf.icd").write_bytes(os.fsencode(library.PATH) + b"\n")
    variables = {"OCL_ICD_VENDORS": f"{folder}/", "CLPERF_RECORD_FOLDER": str(folder)}
    if device is None:
        drivers = [path for path, index in map(_locate, hooks.platforms()) if index >= 0]
    else:
        path, index = _locate(device.platform)
        if index < 0:
            raise MeasurementError(
                f"a program cannot be timed on {device.name.strip()}: its driver is not an "
                "installable client driver (ICD). Choose another device with --cl-device."
            )
        wholes = [devices.is_part_of(device, each) for each in device.platform.get_devices()]
        drivers, variables["CLPERF_RECORD_DEVICE"] = [path], f"{index} {wholes.index(True)}"
    variables["CLPERF_RECORD_DRIVERS"] = "\n".join(dict.fromkeys(drivers))
    return variables | ({"CLPERF_RECORD_INSPECT": "1"} if inspect else {})


def _locate(platform: cl.Platform) -> tuple[str, int]:
    path = ctypes.c_char_p()
    index = library.load().clperf_locate(platform.int_ptr, ctypes.byref(path))
    return os.path.abspath(os.fsdecode(path.value or b"")), index  # noqa: PTH100 - keeps links
