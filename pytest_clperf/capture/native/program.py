"""Run a program whose loader takes the recorder for its only driver, and read what it did."""

from __future__ import annotations

import os
import subprocess
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import BinaryIO, NamedTuple

import pyopencl as cl

from pytest_clperf.capture.native import (
    child_work,
    files,
    hooks,
    launches,
    library,
    running,
    target,
)
from pytest_clperf.model.calls import Activity, KernelFacts
from pytest_clperf.model.errors import MeasurementError
from pytest_clperf.model.launches import Launch, LostLaunch
from pytest_clperf.opencl import devices, kernels
from pytest_clperf.opencl.children import scratch_folder
from pytest_clperf.opencl.view import real_device

SAMPLE_FROM = {kernels.NVIDIA: 10_000}
"""By platform, the launches of a process after which only a sample of those that repeat is timed.
There an event costs twice what a launch does, and a marker's times can be trusted."""
_CHOOSE_A_DEVICE = ("PYOPENCL_CTX", "PYOPENCL_TEST")
_need_a_stand_in: set[tuple[tuple[str, ...], cl.Device | None]] = set()
"""The commands that do nothing unless the device also answers for another type of device."""


class ProgramRun(NamedTuple):
    begin: int
    done: int
    cpu: int
    """Of the program and of the children that it waited for."""
    result: subprocess.CompletedProcess[str]
    timed_out: bool
    activity: Activity
    kernels: Mapping[str, KernelFacts]
    """The registers, and on PoCL the code's digest, are there only after an inspected run."""
    devices: list[tuple[str, str]]
    """The platform's and the device's name, for each device that got commands."""
    incomplete: str | None
    """Why commands are missing from the activity, if any are."""
    binaries: Sequence[str] = ()
    """The real paths of the executable and the libraries of each process that enqueued commands."""
    warnings: Sequence[str] = ()
    launches: Sequence[Launch | LostLaunch] = ()
    """Only after a run that kept them."""


def record_program(
    command: Sequence[str],
    *,
    device: cl.Device | None,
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
    stands_in = (key := (tuple(command), device)) in _need_a_stand_in
    kept = keep_launches and launches.new_folder(keep_launches)
    with prepared(), scratch_folder() as folder, _opened(input, folder) as stdin:
        variables = _variables(os.environ if env is None else env, folder, device)
        sample = (
            device
            and not kept
            and not target.is_standing_in()
            and SAMPLE_FROM.get(device.platform.name)
        )
        wanted = {"INSPECT": inspect, "STAND_IN": stands_in, "KEEP": kept, "SAMPLE": sample}
        variables |= {f"CLPERF_RECORD_{name}": str(on) for name, on in wanted.items() if on}
        cpu, simulating = _children_cpu(), target.stopwatch()
        try:
            ended = running.run(
                command,
                timeout,
                lambda: files.recorders_time(folder) + simulating(),
                lambda: files.writers(folder),
                mark=f"CLPERF_RECORD_FOLDER={folder}",
                is_patient=inspect,
                stderr=subprocess.STDOUT if has_one_stream else subprocess.PIPE,
                cwd=cwd,
                env=variables,
                stdin=stdin,
            )
        except OSError as error:
            raise MeasurementError(
                f"cannot start {command[0]}: {error}. Check that it is built (on the other side, "
                "by --cl-against-setup) and executable, and "
                f"that its path is right from {Path(cwd or '.').resolve()}."
            ) from None
        cpu = _children_cpu() - cpu
        writers = files.writers(folder)
        seen = files.ProgramRecord(folder)
    failed = ended.result.returncode != 0 or not seen.devices
    if failed and seen.was_refused_a_device and not (stands_in or ended.timed_out):
        _need_a_stand_in.add(key)
        return record_program(
            command,
            device=device,
            cwd=cwd,
            env=env,
            input=input,
            has_one_stream=has_one_stream,
            timeout=timeout,
            inspect=inspect,
            keep_launches=keep_launches,
            prepared=prepared,
        )
    activity, (unfinished, warnings) = seen.activity(), _left_behind(ended, writers)
    known = hooks.all_devices() if device is None else [device]
    return ProgramRun(
        *(ended.begin, ended.done, cpu, ended.result, ended.timed_out, activity),
        kernels=seen.kernels(known if inspect else ()),
        devices=[*seen.devices],
        incomplete=unfinished or seen.incomplete(),
        binaries=[*seen.binaries],
        warnings=warnings,
        launches=launches.read(kept, activity) if kept else (),
    )


def _left_behind(ended: running.Ended, writers: Mapping[int, int]) -> tuple[str | None, list[str]]:
    """Why the record is not whole, or else a warning of what might have been part of it."""
    if ended.has_escaped:
        return child_work.ESCAPED, []
    names = ", ".join(dict.fromkeys(ended.left_behind.values()))
    if any(pid in ended.left_behind or began > ended.done for pid, began in writers.items()):
        return (
            f"ended while a process that it had started ({names or 'unknown'}) was using OpenCL, "
            "so that work is not recorded. Make the program wait for it"
        ), []
    warning = f"the program ended before {names}, which it had started. Later work is not recorded"
    return None, [warning] if names else []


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


def _children_cpu() -> int:
    import resource  # not on Windows

    usage = resource.getrusage(resource.RUSAGE_CHILDREN)  # type: ignore[attr-defined, unused-ignore]
    return round(float(usage.ru_utime + usage.ru_stime) * 1e9)


@real_device()
def _variables(given: Mapping[str, str], folder: Path, device: cl.Device | None) -> dict[str, str]:
    """The program's environment, with what its loader and src/icd.c need."""
    (folder / "clperf.icd").write_bytes(os.fsencode(library.PATH) + b"\n")
    variables = {name: value for name, value in given.items() if name != "OCL_ICD_FILENAMES"}
    variables |= {"OCL_ICD_VENDORS": f"{folder}/", "CLPERF_RECORD_FOLDER": str(folder)}
    variables |= launches.variables() | target.variables()
    if device is None:
        located = (hooks.locate(each.int_ptr) for each in hooks.platforms())
        drivers = [path for path, index in located if index >= 0]
    else:
        path, index = hooks.locate(device.platform.int_ptr)
        if index < 0:
            raise MeasurementError(
                f"a program cannot be timed on {device.name.strip()}: its driver is not an "
                "installable client driver (ICD). Choose another device with --cl-device."
            )
        wholes = [devices.is_part_of(device, each) for each in device.platform.get_devices()]
        drivers, variables["CLPERF_RECORD_DEVICE"] = [path], f"{index} {wholes.index(True)}"
        variables |= {name: "0:0" for name in _CHOOSE_A_DEVICE if name in variables}  # the only one
    return variables | {"CLPERF_RECORD_DRIVERS": "\n".join(dict.fromkeys(drivers))}
