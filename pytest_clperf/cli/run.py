"""`clperf run`: gate a program's OpenCL work."""

from __future__ import annotations

import argparse
import contextlib
import os
import select
import shutil
import stat
from collections.abc import Iterator
from pathlib import Path

from pytest_clperf.cli import gating
from pytest_clperf.cli.project import FILE, Project
from pytest_clperf.config.parsers import nearest
from pytest_clperf.measure.program import Invocation
from pytest_clperf.model.errors import SettingError
from pytest_clperf.opencl.children import scratch_folder
from pytest_clperf.programs.suite import Programs, ProgramTest

_PATIENCE = 2.0


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.usage = "clperf run [FLAG]... [-- COMMAND...]"
    parser.add_argument("misplaced", nargs="*", help=argparse.SUPPRESS)
    add_name_flag(parser)
    gating.add_program_flags(parser)
    gating.add_flags(parser)


def add_name_flag(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--name",
        help="The measurement's name (default: the command line). Without a command, the one "
        f"program of {FILE} to run.",
    )


def run(args: argparse.Namespace) -> int:
    if [Path(word).stem for word in args.after_dashes[:1]] == ["ctest"]:
        print("clperf: this times the suite as one program. `clperf ctest` judges each test.")
    with programs_of(args) as suite:
        return gating.gate(args, suite, is_whole=not (args.after_dashes or args.name))


@contextlib.contextmanager
def programs_of(args: argparse.Namespace) -> Iterator[Programs]:
    project, command = Project(args), args.after_dashes
    if vars(args).get("misplaced") or not (command or project.programs):
        raise SettingError(
            "give the program after --, as in: clperf run -- ./solver --size 1024. "
            f"Or list programs in {FILE}"
        )
    if not command:
        if args.name and args.name not in project.programs:
            meant = nearest(args.name, project.programs)
            raise SettingError(f"{FILE} has no program {args.name!r}. Did you mean {meant!r}?")
        chosen = [project.programs[args.name]] if args.name else [*project.programs.values()]
        yield Programs(project.given, str(project.root), chosen)
        return
    with _redirected_input() as source:
        name = args.name or str(Invocation(command))
        program = ProgramTest(name, command, project.keywords | source)
        yield Programs(project.given, str(project.root), [program])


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
    if select.select([0], [], [], _PATIENCE)[0]:
        return True
    print(f"clperf: nothing came on standard input in {_PATIENCE:g} s, so the program gets none")
    return False
