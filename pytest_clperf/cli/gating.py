"""What the commands that gate programs share: their flags, their settings file and their output."""

from __future__ import annotations

import argparse
import configparser
import os
import shlex
import shutil
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pytest_clperf.config.flags import FLAGS, flag_of
from pytest_clperf.model import text
from pytest_clperf.model.errors import SettingError
from pytest_clperf.report import terminal
from pytest_clperf.report.junit import junit_xml
from pytest_clperf.session.archive import Archive
from pytest_clperf.session.options import Given, Options
from pytest_clperf.store.files import check_writable, write_whole

if sys.version_info >= (3, 11):
    import tomllib
else:
    import tomli as tomllib

if TYPE_CHECKING:
    from pytest_clperf.session.programs import Programs

_INTERRUPTED = 2
_INI_SECTIONS = {
    "pytest.toml": ("pytest",),
    "pytest.ini": ("pytest",),
    "pyproject.toml": ("tool.pytest.ini_options", "tool.pytest"),
    "tox.ini": ("pytest",),
    "setup.cfg": ("tool:pytest",),
}


def add_flags(parser: argparse.ArgumentParser) -> None:
    parser.allow_abbrev = False
    for name, flag in FLAGS.items():
        if name != "auto":
            parser.add_argument(flag_of(name), **flag.arguments)
    add = parser.add_argument
    add("--benchmark-autosave", action="store_true", help="Save the run under the next number.")
    add("--benchmark-save", metavar="NAME", help="The same, with a name.")
    add("--benchmark-json", metavar="PATH", type=Path, help="Save the run in this file.")
    add("--benchmark-storage", metavar="FOLDER", help="Where runs are (default: .benchmarks).")
    add("--benchmark-save-data", action="store_true", help="Save every sample.")
    add("--benchmark-compare", nargs="?", metavar="RUN", help="For --cl-max-regression alone.")
    add("--benchmark-disable", action="store_true", help="Run each program once, untimed.")
    add("--junitxml", "--junit-xml", metavar="PATH", type=Path, help="Write JUnit XML.")
    add("-v", "--verbose", action="count", help="Show every program's kernels.")
    add("-q", "--quiet", action="store_true", help="Show no progress.")


def inherited_flags() -> list[str]:
    """Those of ours in `PYTEST_ADDOPTS`, which a CI job may set for pytest and `clperf` alike."""
    add_flags(parser := argparse.ArgumentParser(add_help=False))
    words = shlex.split(os.environ.get("PYTEST_ADDOPTS", ""))
    others = parser.parse_known_args(words)[1]
    return [word for word in words if word not in others]


def find_settings() -> tuple[Path, dict[str, str]]:
    """The project's root, and the `cl_` keys of its ini file. The search ends at the repository."""
    here = Path.cwd()
    for folder in (here, *here.parents):
        for name, sections in _INI_SECTIONS.items():
            if (folder / name).is_file() and (
                found := _section(folder / name, sections)
            ) is not None:
                keys = (key for key in FLAGS if FLAGS[key].in_ini and f"cl_{key}" in found)
                return folder, {key: str(found[f"cl_{key}"]) for key in keys}
        if (folder / ".git").exists():
            break
    return here, {}


def _section(path: Path, names: tuple[str, ...]) -> dict[str, Any] | None:
    try:
        source = text.decode(path.read_bytes())
        if path.suffix != ".toml":
            (parser := configparser.ConfigParser(interpolation=None)).read_string(source)
            return dict(parser[names[0]]) if names[0] in parser else None
        document = tomllib.loads(source)
    except (OSError, configparser.Error, tomllib.TOMLDecodeError) as error:
        raise SettingError(f"cannot read {path}: {error}") from None
    for name in names:
        table: Any = document
        for key in name.split("."):
            table = table.get(key) if isinstance(table, dict) else None
        if isinstance(table, dict):
            return table
    return None


def given_of(args: argparse.Namespace, ini: dict[str, str]) -> Given:
    return Given({name: getattr(args, f"cl_{name}", None) for name in FLAGS}, ini)


def gate(args: argparse.Namespace, suite: Programs, is_whole: bool) -> int:
    """Returns the exit status."""
    from pytest_clperf.session.program_gate import gate_programs

    name = args.benchmark_save or (Archive.automatic_name() if args.benchmark_autosave else None)
    if name and set(name) & set(r'\/:*?<>|"'):
        raise SettingError(f"--benchmark-save: {name!r} cannot be part of a file's name.")
    archive = Archive(
        storage=Path((args.benchmark_storage or ".benchmarks").removeprefix("file://")).absolute(),
        json_path=args.benchmark_json and args.benchmark_json.absolute(),
        run_name=name,
        saves_data=args.benchmark_save_data,
        is_saving=bool(name or args.benchmark_json) and not args.benchmark_disable,
        disabled=args.benchmark_disable,
    )
    options = Options(suite.given, Path.cwd(), lambda: args.benchmark_compare or "last")
    if args.junitxml:
        check_writable(args.junitxml)

    def say(line: str) -> None:
        if not args.quiet:
            print(f"clperf: {text.printable(line)}", file=sys.stderr, flush=True)

    gated = gate_programs(suite, options, archive, is_whole, say)
    for problem in gated.failures.values():
        print(*map(text.printable, problem.splitlines()), "", sep="\n")
    terminal.show(gated.outcome, shutil.get_terminal_size().columns, bool(args.verbose))
    print(*(f"{text.printable(line)}\n" for line in gated.written), sep="", end="")
    if args.junitxml:
        tests = {a.filing.nodeid: [m.record for m in a.measurements] for a in gated.accounts}
        write_whole(args.junitxml, junit_xml(tests, gated.failures, options.strict))
    if gated.outcome.run.ending == "interrupted":
        return _INTERRUPTED
    return int(not gated.outcome.passed)
