"""What the commands that gate programs share: their flags, their settings file and their output."""

from __future__ import annotations

import argparse
import os
import shlex
import sys
from collections.abc import Collection
from pathlib import Path

from pytest_clperf.cli.project import OUTPUT_FLAGS
from pytest_clperf.config.flags import FLAGS, flag_of
from pytest_clperf.gate.archive import Archive
from pytest_clperf.model.errors import SettingError
from pytest_clperf.model.text import say
from pytest_clperf.programs.running import gate_programs
from pytest_clperf.programs.suite import Programs
from pytest_clperf.report import terminal
from pytest_clperf.report.junit import junit_xml
from pytest_clperf.session.options import Options
from pytest_clperf.store.files import check_writable, write_whole

_INTERRUPTED = 2
_ALIASES = {"junitxml": ["--junit-xml"], "verbose": ["-v"], "quiet": ["-q"]}


def add_flags(parser: argparse.ArgumentParser, names: Collection[str] = FLAGS) -> None:
    parser.allow_abbrev = False
    for name, flag in FLAGS.items():
        if name != "auto" and name in names:
            parser.add_argument(flag_of(name), **flag.arguments)
    for name, flag in OUTPUT_FLAGS.items():
        spellings = "--" + name.replace("_", "-"), *_ALIASES.get(name, ())
        parser.add_argument(*spellings, **flag.arguments)
    parser.add_argument(
        "--benchmark-compare", nargs="?", metavar="RUN", help="For --cl-max-regression alone."
    )


def add_program_flags(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--rounds", type=int, metavar="N", help="Time exactly N runs.")
    add("--warmup", type=int, metavar="N", help="Untimed runs before those.")
    add("--kernels", action="append", metavar="PATTERN", help="Time only these.")


def inherited_flags() -> list[str]:
    """Those of ours in `PYTEST_ADDOPTS`, which a CI job may set for pytest and `clperf` alike."""
    add_flags(parser := argparse.ArgumentParser(add_help=False))
    try:
        words = shlex.split(os.environ.get("PYTEST_ADDOPTS", ""))
    except ValueError:  # pytest's own trouble, unless it holds something of ours
        words = os.environ["PYTEST_ADDOPTS"].split()
    known, ours = parser._option_string_actions, []
    for word, following in zip(words, [*words[1:], "-"], strict=False):
        flag, equals, _ = word.partition("=")
        if flag in known:
            has_value = known[flag].nargs != 0 and not equals and not following.startswith("-")
            ours += [word, following] if has_value else [word]
    return ours


def gate(args: argparse.Namespace, suite: Programs, is_whole: bool) -> int:
    """Returns the exit status."""
    name = args.benchmark_save or (Archive.automatic_name() if args.benchmark_autosave else None)
    if name and set(name) & set(r'\/:*?<>|"'):
        raise SettingError(f"--benchmark-save: {name!r} cannot be part of a file's name.")
    archive = Archive(
        storage=Path((args.benchmark_storage or ".benchmarks").removeprefix("file://")).absolute(),
        json_path=Path(args.benchmark_json).absolute() if args.benchmark_json else None,
        run_name=name,
        saves_data=bool(args.benchmark_save_data),
        is_saving=bool(name or args.benchmark_json) and not args.benchmark_disable,
        disabled=bool(args.benchmark_disable),
    )
    options = Options(suite.given, Path.cwd(), lambda: args.benchmark_compare or "last")
    if args.junitxml:
        check_writable(Path(args.junitxml))

    def show_progress(line: str) -> None:
        if not args.quiet:
            say(f"clperf: {line}", file=sys.stderr)

    gated = gate_programs(suite, options, archive, is_whole, show_progress)
    for name, problem in gated.failures.items():
        say(f"{name} failed:", *problem.splitlines(), "")
    terminal.show(gated.outcome, bool(args.verbose))
    say(*gated.written)
    if args.junitxml:
        tests = {a.filing.nodeid: [m.record for m in a.measurements] for a in gated.test_results}
        skipped = [a.filing.nodeid for a in gated.test_results if a.outcome == "skipped"]
        write_whole(Path(args.junitxml), junit_xml(tests, gated.failures, skipped, options.strict))
    if gated.outcome.run.ending == "interrupted":
        return _INTERRUPTED
    return int(not gated.outcome.passed)
