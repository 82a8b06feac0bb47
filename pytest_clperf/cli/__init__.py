"""The `clperf` command."""

from __future__ import annotations

import argparse
import importlib
import io
import os
import sys
from collections.abc import Sequence
from importlib import metadata
from pathlib import Path
from typing import NoReturn

from pytest_clperf.model.errors import ClperfError
from pytest_clperf.model.text import write_utf8

_INTERRUPTED, _USAGE_ERROR, _PIPE_CLOSED = 2, 4, 141
_COMMANDS = {
    "devices": "list the OpenCL devices, with the selectors that name them",
    "targets": "list the GPUs that --cl-target knows, and how well each has been checked",
    "calibrate": "measure a GPU, and write a target file for it",
    "doctor": "check that each device can be timed, and how finely",
    "run": "time and gate the OpenCL work of a program, or of those in clperf.toml",
    "ctest": "time and gate the OpenCL work of each test that CTest has",
    "replay": "time on a GPU the launches that --cl-keep wrote, and judge them",
    "diff": "judge one saved run against another; exits 1 if it is slower",
    "bisect": "find the first commit that is slower than a good one",
    "history": "show each measurement across the saved runs, with its change points",
    "prune": "thin out old saved runs, or clear the kept checkouts",
}
"""Each has a module of its name, with `add_arguments` and `run`. Only the one in use is loaded."""
_GATING = (["bisect"], ["ctest"], ["run"])


class _CommandParser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        """Exit codes are pytest's."""
        self.print_usage(sys.stderr)
        self.exit(_USAGE_ERROR, f"{self.prog}: error: {message}\n")


def _version() -> str:
    try:
        return metadata.version("pytest-clperf")
    except metadata.PackageNotFoundError:
        return "(not installed)"


def main(arguments: Sequence[str] | None = None) -> int:
    parser = _CommandParser(prog="clperf", description="A performance gate for OpenCL code.")
    parser.add_argument("--version", action="version", version=f"clperf {_version()}")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    words = sys.argv[1:] if arguments is None else list(arguments)
    for name, summary in _COMMANDS.items():
        command = commands.add_parser(name, help=summary, description=summary)
        if words[:1] == [name]:
            module = importlib.import_module(f"{__name__}.{name}")
            module.add_arguments(command)
            command.set_defaults(run=module.run)
        if name in ("diff", "history", "prune"):
            command.add_argument(
                "--storage",
                "--benchmark-storage",
                type=lambda text: Path(text.removeprefix("file://")),
                default=Path(".benchmarks"),
                metavar="FOLDER",
                help="where the runs were saved (default: .benchmarks)",
            )
    # argparse would take what follows the dashes for arguments of ours.
    end = words.index("--") if words[:1] in _GATING and "--" in words else len(words)
    args = argparse.Namespace(after_dashes=words[end + 1 :])
    inherited = module.gating.inherited_flags() if words[:1] in _GATING else []
    parser.parse_args([*words[:1], *inherited, *words[1:end]], args)
    write_utf8()
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    status = _PIPE_CLOSED
    try:
        status = int(args.run(args))
        sys.stdout.flush()
    except BrokenPipeError:  # `| head`. Python flushes once more at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except KeyboardInterrupt:
        print("clperf: interrupted", file=sys.stderr)
        return _INTERRUPTED
    except ClperfError as error:
        print(f"clperf: {error}", file=sys.stderr)
        return _USAGE_ERROR
    return status
