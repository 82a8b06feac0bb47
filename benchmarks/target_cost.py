"""What a gate with --cl-target costs, over a plain run, when nothing has been simulated yet.

The driver's cache of builds is warm. The library calls need the libraries of libraries/calls.py,
and the program needs a C compiler and OpenCL's headers.
"""

from __future__ import annotations

import os
import shutil
import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import common

GATE = "--cl-target=h100", "--cl-against=HEAD"
BUILD = "cc -O2 heat.c -o heat -lOpenCL"


class Suite(NamedTuple):
    files: list[Path]
    change: tuple[str, str]
    """To the first file. It slows one measurement."""
    command: list[str]
    gate: tuple[str, ...] = GATE
    program: tuple[str, ...] = ()


SUITES = {
    "libraries": Suite(
        [common.SUITES.with_name("libraries") / name for name in ("calls.py", "test_calls.py")],
        ("lambda: 2 * x + x", "lambda: 2 * x + x + x + x"),
        ["pytest", *common.QUIET],
    ),
    "program": Suite(
        [common.SUITES / "heat.c"],
        (
            "x = get_global_id(0), y = get_global_id(1)",
            "x = get_global_id(1), y = get_global_id(0)",
        ),
        ["pytest_clperf", "run"],
        (*GATE, f"--cl-against-setup={BUILD}"),
        ("--", "./heat"),
    ),
}


def turn(suite: Suite, results: Path) -> dict[str, Any]:
    def run(*flags: str) -> dict[str, Any]:
        words = *suite.command, "--cl-device=cpu", "--junitxml=junit.xml", *flags, *suite.program
        with tempfile.TemporaryDirectory() as empty:
            # Without a target, OpenCV looks for a GPU.
            variables = {"OPENCV_OPENCL_DEVICE": "" if flags else ":CPU:", "XDG_CACHE_HOME": empty}
            variables = {**os.environ, **variables, "POCL_CACHE_DIR": str(results / "pocl")}
            began = time.monotonic()
            done = subprocess.run(
                [sys.executable, "-m", *words], cwd=folder, env=variables, capture_output=True
            )
            seconds = time.monotonic() - began
        if done.returncode > bool(flags):
            sys.exit((done.stdout + done.stderr).decode())
        verdicts = [
            test.get("verdict", "measured") for test in common.verdicts(folder / "junit.xml")
        ]
        return {"seconds": seconds, "verdicts": verdicts}

    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        first, *_ = [Path(shutil.copy(file, folder)) for file in suite.files]
        (folder / ".gitignore").write_text("/heat\n")
        common.commit(folder)
        if suite.program:
            subprocess.run(BUILD, shell=True, cwd=folder, check=True)
        found = {"plain": run(), "unchanged": run(*suite.gate)}
        first.write_text(first.read_text().replace(*suite.change))
        return found | {"one changed": run(*suite.gate)}


def main() -> None:
    parser = common.arguments(__doc__)
    parser.add_argument("suite", choices=SUITES)
    parser.add_argument("--turns", type=int, default=2)
    args = parser.parse_args()
    log = common.Log(args.results / "target-cost.jsonl")
    work = partial(turn, SUITES[args.suite], args.results.resolve())
    _filling_the_drivers_cache, *turns = (
        log.once(f"{args.suite} {number}", work) for number in range(args.turns + 1)
    )
    rows = [
        [
            way,
            ", ".join(f"{found[way]['seconds']:.1f}" for found in turns),
            ", ".join(
                f"{found[way]['seconds'] / found['plain']['seconds']:.2f}" for found in turns
            ),
            common.tally([verdict for found in turns for verdict in found[way]["verdicts"]]),
        ]
        for way in turns[0]
    ]
    common.print_table(["", "seconds", "over a plain run", "verdicts"], rows)


if __name__ == "__main__":
    main()
