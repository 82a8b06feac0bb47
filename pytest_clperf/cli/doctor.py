"""`clperf doctor`: examine each device in a process of its own, since a runtime may abort."""

from __future__ import annotations

import argparse
import json
import math
import os
import shutil
import subprocess
import sys
import tempfile
import textwrap
from collections.abc import Iterable, Iterator
from typing import Any

import msgspec

from pytest_clperf.config import selection
from pytest_clperf.judge.saved import resolvable
from pytest_clperf.model.records import DeviceInfo, ProcessResult
from pytest_clperf.model.text import printable, say
from pytest_clperf.model.units import format_percent
from pytest_clperf.opencl.lock import device_lock

_PROCESSES = 5
_PATIENCE = 120
_NOISY = 0.03
_LINKER = (
    "PoCL links every kernel with the system's `ld`: install a linker and libc's development "
    "files (apt install binutils libc6-dev gcc)"
)
# Before Python 3.11, PYTHONSAFEPATH does not keep the current folder off the path.
_START = (
    "import sys; sys.path[:] = filter(None, sys.path); "
    "from pytest_clperf.cli.examine import main; main(sys.argv[1])"
)
Diagnosis = tuple[str, str, str]
"""`ok`, `warning` or `problem`; the topic; and the text, with a remedy unless all is well."""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--device",
        "--cl-device",
        action="append",
        metavar="SEL",
        help="the devices to examine, as `clperf devices` names them (default: all)",
    )


def run(args: argparse.Namespace) -> int:
    facts, death = _examine("list")
    if not facts.get("devices"):
        cause = f"the runtime {death}: reinstall its driver" if death else selection.NO_RUNTIME
        return _show([("problem", "runtime", cause)])
    listed = msgspec.convert(facts["devices"], list[selection.Listed])
    status = 0
    for device in selection.select(args.device or ["all"], listed, "--device"):
        say(f"{device.index}  {device.info.slug}  ({device.info.name})")
        with device_lock(facts["hardware"][device.info.slug], _say_of_lock):  # no time limit
            status |= _show(_findings(device.info))
    say("simulation, for --cl-target")
    return status | _show(_simulation())


def _say_of_lock(line: str) -> None:
    _show([("warning", "lock", line)])


def _simulation() -> Iterator[Diagnosis]:
    """Timing needs none of this, so what is missing is no problem."""
    from pytest_clperf.simulate import tools

    for find, loss in (
        (tools.clang, "nothing can be simulated"),
        (tools.nvvm, "loops are unrolled otherwise than by NVIDIA's driver"),
        (tools.libdevice, "kernels that call the maths library cannot be simulated"),
        (tools.ptxas, "registers and spills are not known"),
    ):
        if tool := find():
            yield "ok", find.__name__, tool.version
        else:
            yield "warning", find.__name__, f"it is missing, so {loss}. Run {tools.INSTALL}"


def _show(findings: Iterable[Diagnosis]) -> int:
    width, status = shutil.get_terminal_size().columns, 0
    for level, topic, text in findings:
        head = f"  {level:8}{topic:13}"
        lines = textwrap.wrap(printable(text), max(width - len(head), 30), break_on_hyphens=False)
        print(head + ("\n" + " " * len(head)).join(lines), flush=True)
        status |= level == "problem"
    return status


def _findings(info: DeviceInfo) -> Iterator[Diagnosis]:
    yield "ok", "runtime", f"{info.platform}, driver {info.driver}"
    # A warm kernel cache would hide a missing linker.
    with tempfile.TemporaryDirectory(prefix="clperf-") as cache:
        facts, death = _examine(info.slug, POCL_CACHE_DIR=cache, PYOPENCL_NO_CACHE="1")
    yield from facts.get("findings", ())
    remedy = "Update or reinstall the driver"
    if death and "findings" in facts:
        yield "problem", "timing", f"timing a kernel {death}. {remedy}"
    elif "findings" not in facts:
        remedy = _LINKER if info.slug.startswith("pocl") else remedy
        yield "problem", "build", f"building and running a kernel {death}. {remedy}"
    elif info.kind == "simulator":
        yield "warning", "simulator", "its times say nothing about hardware. Gate on a real device"
    elif facts["processes"]:
        yield from _noise(info, facts)


def _noise(info: DeviceInfo, first: dict[str, Any]) -> Iterator[Diagnosis]:
    processes = [first, *(_examine(info.slug)[0] for _ in range(_PROCESSES - 1))]
    changes, noise = [], 0.0
    for workload in first["processes"]:
        found = (facts["processes"][workload] for facts in processes if "processes" in facts)
        results = msgspec.convert([*found], list[ProcessResult])
        medians = [result.levels["time"][1] for result in results]
        noise = max(noise, math.log(max(medians) / min(medians)) / 2)
        changes.append(f"{format_percent(resolvable(results, 'time'))} if {workload}-bound")
    remedy = ". Stop other work on the machine, or compare with --cl-against"
    level, remedy = ("warning", remedy) if noise > _NOISY else ("ok", "")
    yield level, "noise", f"medians differ by ±{format_percent(noise)} between processes{remedy}"
    advice = "Set max_regression above that; --cl-against resolves smaller changes"
    yield "ok", "resolves", f"against a saved run, about {', '.join(changes)}. {advice}"


def _examine(what: str, **environment: str) -> tuple[dict[str, Any], str | None]:
    """What a fresh process found out, and how it died, if it did."""
    command, variables = [sys.executable, "-c", _START, what], os.environ | environment
    variables["PYTHONSAFEPATH"] = "1"
    try:
        done = subprocess.run(command, env=variables, capture_output=True, timeout=_PATIENCE)
        output, status = done.stdout, done.returncode
        said = " ".join(done.stderr.decode(errors="replace").strip().splitlines()[-1:])
        how = f"killed the process with signal {-status}" if status < 0 else "failed"
        death = f"{how} ({said or 'no message'})" if status else None
    except subprocess.TimeoutExpired as timeout:
        output, death = timeout.stdout or b"", f"hung for {_PATIENCE} s"
    facts: dict[str, Any] = {}
    for line in output.decode(errors="replace").splitlines():
        if line.startswith("clperf "):
            facts |= json.loads(line.removeprefix("clperf "))
    return facts, death
