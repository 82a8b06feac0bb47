"""`clperf run`: time a program's OpenCL work, as a pytest run with that one test."""

from __future__ import annotations

import argparse
import json
import os
import shlex
import sys
from typing import NoReturn

from pytest_clperf.config import settings
from pytest_clperf.model.errors import SettingError

_PYTEST = (
    *("-qq", "-rN", "--no-header", "--noconftest", "-oaddopts=", "-pno:cacheprovider"),
    *("-k", "", "-m", ""),  # PYTEST_ADDOPTS may hold flags of ours, but must not deselect it
)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.usage = "clperf run [FLAG]... -- COMMAND..."
    parser.epilog = "Every --cl- and --benchmark- flag works too: `pytest --help` lists them."
    parser.allow_abbrev = False
    parser.add_argument("--name", help="the measurement's name (default: the command line)")
    parser.add_argument("--rounds", type=int, metavar="N", help="time exactly N runs")
    parser.add_argument("--warmup", type=int, metavar="N", help="untimed runs before those")
    parser.add_argument(
        "--kernels", action="append", metavar="PATTERN", help="time only these; may be repeated"
    )


def run(args: argparse.Namespace) -> NoReturn:
    """pytest takes this process over, so that signals and the exit code are its own."""
    command, flags = args.after_dashes, args.pytest_flags
    if not command:
        raise SettingError("give the program after --, as in: clperf run -- ./solver --size 1024")
    options = {name: getattr(args, name) for name in ("rounds", "warmup", "kernels")}
    settings.parse_layer(options, settings.MEASURE_KEYWORDS, "run")
    given = {
        "name": args.name or shlex.join(command),
        "command": command,
        "options": {name: value for name, value in options.items() if value is not None},
    }
    words = [sys.executable, "-m", "pytest", *_PYTEST, "-ppytest_clperf.plugin.command", *flags]
    os.execve(
        sys.executable, words, {**os.environ, "CLPERF_RUN": json.dumps(given, ensure_ascii=False)}
    )
