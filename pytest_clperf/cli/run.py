"""`clperf run`: gate a program's OpenCL work."""

from __future__ import annotations

import argparse
import contextlib
import os
import shutil
import stat
from collections.abc import Iterator
from pathlib import Path

from pytest_clperf.cli import gating
from pytest_clperf.config import settings
from pytest_clperf.measure.program import Program
from pytest_clperf.model.errors import SettingError
from pytest_clperf.opencl.children import scratch_folder
from pytest_clperf.session.programs import Programs, ProgramTest

_PATIENCE = 2.0


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.usage = "clperf run [FLAG]... -- COMMAND..."
    parser.add_argument("misplaced", nargs="*", help=argparse.SUPPRESS)
    add_program_flags(parser)
    gating.add_flags(parser)


def add_program_flags(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--name", help="The measurement's name (default: the command line).")
    parser.add_argument("--rounds", type=int, metavar="N", help="Time exactly N runs.")
    parser.add_argument("--warmup", type=int, metavar="N", help="Untimed runs before those.")
    parser.add_argument("--kernels", action="append", metavar="PATTERN", help="Time only these.")


def run(args: argparse.Namespace) -> int:
    with programs_of(args) as suite:
        return gating.gate(args, suite, is_whole=False)


@contextlib.contextmanager
def programs_of(args: argparse.Namespace) -> Iterator[Programs]:
    if vars(args).get("misplaced") or not (command := args.after_dashes):
        raise SettingError("give the program after --, as in: clperf run -- ./solver --size 1024")
    given = {name: getattr(args, name) for name in ("rounds", "warmup", "kernels")}
    keywords = {name: value for name, value in given.items() if value is not None}
    settings.parse_layer(keywords, settings.MEASURE_KEYWORDS, "run")
    root, ini = gating.find_settings()
    with _redirected_input() as source:
        program = ProgramTest(args.name or str(Program(command)), command, keywords | source)
        yield Programs(gating.given_of(args, ini), str(root), [program])


@contextlib.contextmanager
def _redirected_input() -> Iterator[dict[str, Path]]:
    """A copy of a file or a pipe on standard input, for every run to read."""
    mode = 0
    with contextlib.suppress(OSError):
        mode = os.fstat(0).st_mode
    if not (stat.S_ISREG(mode) or (stat.S_ISFIFO(mode) and _has_input())):
        yield {}
        return
    with scratch_folder() as folder:
        with open(0, "rb", closefd=False) as source, (folder / "input").open("wb") as copy:
            shutil.copyfileobj(source, copy)
        yield {"input": folder / "input"}


def _has_input() -> bool:
    """Some CI runners leave a pipe open that nothing ever writes to."""
    import select

    if select.select([0], [], [], _PATIENCE)[0]:
        return True
    print(f"clperf: nothing came on standard input in {_PATIENCE:g} s, so the program gets none")
    return False
