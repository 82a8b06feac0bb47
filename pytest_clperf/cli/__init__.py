"""The `clperf` command."""

from __future__ import annotations

import argparse
import io
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import NoReturn

from pytest_clperf.cli import bisect, devices, diff, doctor, history
from pytest_clperf.model.errors import ClperfError

_USAGE_ERROR = 4
_COMMANDS = {
    "devices": (devices, "list the OpenCL devices, with the selectors that name them"),
    "doctor": (doctor, "check that each device can be timed, and how finely"),
    "diff": (diff, "judge one saved run against another; exits 1 if it is slower"),
    "bisect": (bisect, "find the first commit that is slower than a good one"),
    "history": (history, "show each measurement across the saved runs, with its change points"),
}


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        """Exit codes are pytest's."""
        self.print_usage(sys.stderr)
        self.exit(_USAGE_ERROR, f"{self.prog}: error: {message}\n")


def main(arguments: Sequence[str] | None = None) -> int:
    parser = _Parser(prog="clperf", description="Companion of the pytest-clperf plugin.")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    for name, (module, summary) in _COMMANDS.items():
        command = commands.add_parser(name, help=summary, description=summary)
        module.add_arguments(command)
        command.set_defaults(run=module.run)
        if module in (diff, history):
            command.add_argument(
                "--storage",
                "--benchmark-storage",
                type=lambda text: Path(text.removeprefix("file://")),
                default=Path(".benchmarks"),
                metavar="FOLDER",
                help="where pytest-benchmark saved the runs (default: .benchmarks)",
            )
    words = list(sys.argv[1:] if arguments is None else arguments)
    # argparse would take what follows the dashes for BAD.
    end = words.index("--") if words[:1] == ["bisect"] and "--" in words else len(words)
    args = parser.parse_args(words[:end], argparse.Namespace(after_dashes=words[end + 1 :]))
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        return int(args.run(args))
    except ClperfError as error:
        print(f"clperf: {error}", file=sys.stderr)
        return _USAGE_ERROR
