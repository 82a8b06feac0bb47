"""A project's settings for programs: the flags, then clperf.toml, then pytest's ini file."""

from __future__ import annotations

import argparse
import configparser
import shlex
import sys
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from pytest_clperf.config import parsers, settings
from pytest_clperf.config.flags import FLAGS, LIMITS, Flag
from pytest_clperf.measure.program import Invocation, ProgramRuns
from pytest_clperf.model import text
from pytest_clperf.model.errors import SettingError
from pytest_clperf.programs.suite import ProgramTest
from pytest_clperf.session.options import Given

if sys.version_info >= (3, 11):
    import tomllib
else:
    import tomli as tomllib

FILE = "clperf.toml"
OUTPUT_FLAGS = {
    "benchmark_autosave": Flag(None, "Save the run under the next number."),
    "benchmark_save": Flag("NAME", "The same, with a name."),
    "benchmark_json": Flag("PATH", "Save the run in this file."),
    "benchmark_storage": Flag("FOLDER", "Where runs are (default: .benchmarks)."),
    "benchmark_save_data": Flag(None, "Save every sample."),
    "benchmark_disable": Flag(None, "Run each program once, untimed."),
    "junitxml": Flag("PATH", "Write JUnit XML."),
    "verbose": Flag(None, "Show every program's kernels."),
    "quiet": Flag(None, "Show no progress."),
}
_KEYED_FLAGS = {name: flag for name, flag in FLAGS.items() if name != "auto"} | OUTPUT_FLAGS
_KEYED_FLAGS["benchmark_compare"] = Flag("RUN", "")
_SAMPLING = ("rounds", "warmup", "kernels")
_INI_SECTIONS = {
    "pytest.toml": ("pytest",),
    "pytest.ini": ("pytest",),
    "pyproject.toml": ("tool.pytest.ini_options", "tool.pytest"),
    "tox.ini": ("pytest",),
    "setup.cfg": ("tool:pytest",),
}


def flags_of(args: argparse.Namespace) -> dict[str, Any]:
    return {name: getattr(args, f"cl_{name}", None) for name in FLAGS}


class Project:
    def __init__(self, args: argparse.Namespace) -> None:
        """Gives `args` the file's values of the output flags that it lacks."""
        self.root, keys, ini = find_settings()
        flags = flags_of(args)
        told = {k: v for k in _SAMPLING if (v := getattr(args, k)) is not None}
        settings.parse_layer(told, settings.MEASURE_KEYWORDS, "a flag")
        shared = {name: keys[name] for name in _SAMPLING if name in keys}
        self.keywords: dict[str, Any] = shared | told
        self.programs: dict[str, ProgramTest] = {}
        for table in keys.get("program", ()):
            own = {k: v for k, v in table.items() if not (k in LIMITS and flags[k])}
            command, own["cwd"] = own.pop("command"), str(self.root / own.get("cwd", "."))
            if (name := own.pop("name", str(Invocation(command)))) in self.programs:
                raise SettingError(f"{FILE}: two programs are called {name!r}: rename one")
            self.programs[name] = ProgramTest(name, command, shared | own | told)
        self.build_dir: Path | None = keys.get("build_dir") and self.root / keys["build_dir"]
        self.ctest_args: list[str] = keys.get("ctest_args", [])
        if flags["against"] or flags["baseline"]:
            keys |= {"against": None, "baseline": None}
        is_against = flags["against"] or keys.get("against")
        for name in keys.keys() & _KEYED_FLAGS.keys():
            value = self._anchored(name, keys[name])
            if name in LIMITS:  # a limit in a file asks for no comparison
                ini[name] = value
            elif name not in FLAGS:
                setattr(args, name, getattr(args, name) or value)
            elif flags[name] is None and (is_against or not name.startswith(("against_", "keep"))):
                flags[name] = value
        if keys and not args.benchmark_storage:
            args.benchmark_storage = str(self.root / ".benchmarks")
        self.given = Given(flags, ini)

    def _anchored(self, name: str, value: Any) -> Any:
        """The file's paths start in its own folder."""
        if isinstance(value, list):
            return [self._anchored(name, item) for item in value]
        is_path = _KEYED_FLAGS[name].metavar in ("PATH", "FOLDER")
        if name in ("against", "against_python", "baseline"):  # each may be a name instead
            is_path = bool(value) and "/" in value and (self.root / value).exists()
        if not is_path:
            return value
        return str(self.root / Path(value.removeprefix("file://")).expanduser())


def find_settings() -> tuple[Path, dict[str, Any], dict[str, str]]:
    """The repository's nearest folder with settings, and its keys of both kinds."""
    here = Path.cwd()
    for folder in (here, *here.parents):
        sections = (_section(folder / name, places) for name, places in _INI_SECTIONS.items())
        found = next((section for section in sections if section is not None), None)
        keys = _section(folder / FILE, ("",))
        if found is not None or keys is not None:
            given = {name: (found or {}).get(f"cl_{name}") for name in FLAGS if FLAGS[name].in_ini}
            ini = {name: str(value) for name, value in given.items() if value is not None}
            return folder, _checked(keys or {}, _KEYS, str(folder / FILE)), ini
        if (folder / ".git").exists():
            break
    return here, {}, {}


def _section(path: Path, names: tuple[str, ...]) -> dict[str, Any] | None:
    if not path.is_file():
        return None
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
        for key in filter(None, name.split(".")):
            table = table.get(key) if isinstance(table, dict) else None
        if isinstance(table, dict):
            return table
    return None


Parser = Callable[[Any], Any]


def _checked(table: Mapping[str, Any], known: Mapping[str, Parser], where: str) -> dict[str, Any]:
    """A key may be written with dashes or with underscores."""
    found = {}
    for key, value in table.items():
        if (name := key.replace("-", "_")) not in known:
            meant = parsers.nearest(name.lower().removeprefix("cl_"), known).replace("_", "-")
            remedy = f"Did you mean {meant!r}?"
            if name in _KEYS:
                remedy = "Move it above the first [[program]]."
            elif name in _PROGRAM_KEYS:
                remedy = "It belongs in a [[program]] table."
            raise SettingError(f"{where}: unknown key {key!r}. {remedy}")
        if name in found:
            raise SettingError(f"{where}: {key} is given twice, in two spellings: keep one")
        try:
            found[name] = known[name](value)
        except SettingError as error:
            raise SettingError(f"{where}: {key}: {error}") from None
    return found


def _as_typed(name: str) -> Parser:
    """Gives what the flag would have been given."""
    flag = _KEYED_FLAGS[name]

    def word(value: object) -> str:
        if isinstance(value, bool) and flag.metavar == "on|off":
            return "on" if value else "off"
        return str(value) if type(value) in (int, float) else parsers.text(value)

    def parse(value: Any) -> Any:
        if flag.metavar is None:
            return parsers.switch(value)
        if isinstance(value, dict) and name in ("against_env", "max_regression"):
            value = [f"{key}={item}" for key, item in value.items()]
            value = value if flag.repeats else ";".join(value)
        if flag.repeats:
            return [*map(word, value if isinstance(value, list) else [value])]
        if name in LIMITS and word(value).lower() != "none":
            settings.parse_limit(name, word(value))
        return word(value)

    return parse


def _option(name: str) -> Parser:
    def check(value: object) -> object:
        settings.MEASURE_KEYWORDS[name](value)
        return value

    return check


def _words(value: object) -> list[str]:
    try:
        words = shlex.split(value) if isinstance(value, str) else value
    except ValueError as error:
        raise SettingError(f"{value!r} cannot be split into words: {error}") from None
    if not (isinstance(words, list) and all(type(word) in (str, int) for word in words)):
        raise SettingError(f'{value!r} is not a list of words, such as ["a", "--b"]')
    return [*map(str, words)]


def _programs(value: object) -> list[dict[str, Any]]:
    if not (isinstance(value, list) and all(isinstance(table, dict) for table in value)):
        raise SettingError("start each program with [[program]], in two pairs of brackets")
    tables = [_checked(table, _PROGRAM_KEYS, f"number {n}") for n, table in enumerate(value, 1)]
    for number, table in enumerate(tables, 1):
        if not table.get("command"):
            raise SettingError(f'number {number} has no command: add command = ["build/solver"]')
    return tables


_NOT_IN_A_FILE = (*ProgramRuns.refused_options, "counters")
_PROGRAM_KEYS: dict[str, Parser] = {
    **{name: _option(name) for name in settings.MEASURE_KEYWORDS if name not in _NOT_IN_A_FILE},
    **dict.fromkeys(("cwd", "input", "setup"), parsers.text),
    "command": _words,
    "env": parsers.by_name(str, '{ SIZE = "1024" }'),
}
_KEYS: dict[str, Parser] = {
    **{name: _as_typed(name) for name in _KEYED_FLAGS},
    **{name: _option(name) for name in _SAMPLING},
    "build_dir": parsers.text,
    "ctest_args": _words,
    "program": _programs,
}
