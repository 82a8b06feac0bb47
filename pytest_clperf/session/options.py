"""What the flags and the ini file ask of a run."""

from __future__ import annotations

import math
import os
import shutil
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal, TypeVar

from pytest_clperf.config import parsers, settings
from pytest_clperf.config.flags import FLAGS, LIMITS, flag_of
from pytest_clperf.config.quantities import parse_duration
from pytest_clperf.config.settings import Layer
from pytest_clperf.judge.accepting import Acceptance
from pytest_clperf.model import secrets
from pytest_clperf.model.errors import SettingError

T = TypeVar("T")
_MOST_PROCESSES, _MOST_DAYS = 100, 7
_FOR_MEASURING = ("auto", "explain", "timeout")


@dataclass(frozen=True)
class Given:
    """The texts that the user wrote, by their names in `FLAGS`."""

    flags: Mapping[str, Any] = field(default_factory=dict)
    ini: Mapping[str, str] = field(default_factory=dict)

    def value(self, name: str, parse: Callable[[str], T]) -> T | None:
        """The flag's, or else the ini key's."""
        if (text := self.flags.get(name)) is not None:
            return _parsed(flag_of(name), text, parse)
        text = self.ini.get(name)
        return _parsed(f"ini key cl_{name}", text, parse) if text else None

    def values(self, name: str, parse: Callable[[str], T]) -> tuple[T, ...]:
        return tuple(_parsed(flag_of(name), text, parse) for text in self.flags.get(name) or ())

    def for_measuring(self) -> Given:
        """All that a fresh process needs. Its parent does the rest."""
        names = (name for name, flag in FLAGS.items() if flag.in_ini or name in _FOR_MEASURING)
        return Given({name: self.flags.get(name) for name in names}, self.ini)


class Options:
    def __init__(self, given: Given, folder: Path, default_baseline: Callable[[], str] | None):
        """`folder` is where relative paths start. A limit alone compares with the default."""
        self.given, flags = given, given.flags
        self.selectors, self.selector_source = _selectors(given)
        self.flags = _limits(Given(flags=flags), "flags")
        self.ini = _limits(Given(ini=given.ini), "ini")
        self.timeout = given.value("timeout", _duration) or 60.0
        recorders = parsers.choice("auto", "native", "pyopencl")
        self.recorder = given.value("recorder", recorders) or "auto"
        self.target, self.explain = (
            given.value("target", lambda text: _target(folder, text)),
            bool(flags.get("explain")),
        )
        self.auto, self.strict = bool(flags.get("auto")), bool(flags.get("strict"))
        self.fill = bool(flags.get("fill") or Given(ini=given.ini).value("fill", _switch))
        if flags.get("fill") and self.target is None:
            raise SettingError("--cl-fill does nothing without --cl-target=GPU.")
        self.proof = given.value("proof", parsers.choice("on", "off")) != "off"
        self.baseline = given.value("baseline", _filled)
        self.against = given.value("against", _filled)
        self.against_setup = given.value("against_setup", _filled)
        self.against_env = dict(given.values("against_env", _assignment))
        secrets.remember([self.against_setup or ""], self.against_env)
        self.against_python = given.value("against_python", lambda text: _python(folder, text))
        self.against_budget = given.value("against_budget", _duration) or 20.0
        self.budget = given.value("budget", _duration) or math.inf
        self.processes = given.value("processes", _processes)
        patterns = given.values("accept_only", _filled)
        self.acceptances = [Acceptance(pattern.strip(), "--cl-accept-only") for pattern in patterns]
        self.acceptances += [Acceptance("", "--cl-accept")] if flags.get("accept") else []
        self.reports = [folder / Path(p).expanduser() for p in given.values("report", _filled)]
        trace = given.value("trace", _filled)
        self.trace = folder / Path(trace).expanduser() if trace else None
        self.keep = given.value(
            "keep", lambda text: (folder / Path(_filled(text)).expanduser()).resolve()
        )
        if self.baseline is not None and self.against is not None:
            raise SettingError(
                "--cl-baseline and --cl-against are two kinds of comparison: choose one."
            )
        for name in (name for name in FLAGS if name.startswith("against_") or name == "keep"):
            if flags.get(name) is not None and self.against is None:
                raise SettingError(f"{flag_of(name)} does nothing without --cl-against=REV_OR_DIR.")
        if default_baseline and not self.compares and self.flags.values.get("max_regression"):
            self.baseline = default_baseline()

    @property
    def simulates(self) -> bool:
        return self.target is not None or self.explain

    @property
    def compares(self) -> bool:
        return self.baseline is not None or self.against is not None


def _parsed(where: str, text: str, parse: Callable[[str], T]) -> T:
    try:
        return parse(text)
    except SettingError as error:
        raise SettingError(f"{where}: {error}") from None


def _limits(given: Given, origin: Literal["flags", "ini"]) -> Layer:
    def parser(keyword: str) -> Callable[[str], tuple[Any]]:
        def parse(text: str) -> tuple[Any]:
            is_unset = text.strip().lower() == "none"
            return (None if is_unset else settings.parse_limit(keyword, text),)

        return parse

    found = {keyword: given.value(keyword, parser(keyword)) for keyword in LIMITS}
    return Layer({keyword: parsed[0] for keyword, parsed in found.items() if parsed}, origin)


def _selectors(given: Given) -> tuple[tuple[str, ...], str]:
    if flag := given.flags.get("device"):
        return tuple(flag), "--cl-device"
    for variable in ("PYOPENCL_TEST", "PYOPENCL_CTX"):
        if value := os.environ.get(variable, "").strip():
            return (value,), variable
    lines = map(str.strip, given.ini.get("device", "").splitlines())
    return tuple(filter(None, lines)), "ini key cl_device"


def _filled(text: str) -> str:
    if not text.strip():
        raise SettingError("the value is empty. If it comes from a variable, check that it is set.")
    return text


def _target(folder: Path, text: str) -> str | None:
    """A bundled target's name, or a file's whole path."""
    from pytest_clperf.simulate import targets

    if text.strip().lower() == "none":
        return None
    targets.find_target(path := targets.locate(_filled(text), folder))
    return path.stem if path in targets.bundled().values() else str(path)


def _switch(text: str) -> bool:
    words = parsers.choice("true", "false", "yes", "no", "on", "off", "1", "0")
    return words(text.strip()) in ("true", "yes", "on", "1")


def _assignment(text: str) -> tuple[str, str]:
    name, equals, value = text.partition("=")
    if not (equals and name.strip()):
        raise SettingError(f"{text!r} sets nothing: write NAME=VALUE")
    return name.strip(), value


def _python(folder: Path, text: str) -> str:
    path = Path(_filled(text)).expanduser()
    if not (found := shutil.which(str(folder / path)) or shutil.which(str(path))):
        raise SettingError(f"{text!r} is no program. Name a Python, such as old-venv/bin/python")
    return os.path.abspath(found)  # noqa: PTH100 - an environment's Python is a link


def _processes(text: str) -> int:
    if not text.strip().isdecimal() or not 1 <= float(text) <= _MOST_PROCESSES:
        raise SettingError(f"{text!r} is not a whole number from 1 to {_MOST_PROCESSES}")
    return int(text)


def _duration(text: str) -> float:
    if (seconds := parse_duration(text)) > _MOST_DAYS * 86400:
        raise SettingError(f"{text!r} is past the limit of {_MOST_DAYS} days: give a shorter time")
    return seconds
