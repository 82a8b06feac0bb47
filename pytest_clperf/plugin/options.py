"""What the flags and the ini file ask of this run."""

from __future__ import annotations

import inspect
import itertools
import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import pytest
from _pytest.config.findpaths import determine_setup

from pytest_clperf.config import parsers, settings
from pytest_clperf.config.quantities import parse_duration
from pytest_clperf.config.settings import Layer
from pytest_clperf.judge.accepting import Acceptance
from pytest_clperf.model.errors import SettingError
from pytest_clperf.plugin.flags import LIMITS, flag_of

if TYPE_CHECKING:
    from pytest_clperf.plugin.benchmark_adapter import Benchmark

T = TypeVar("T")
_MOST_PROCESSES, _MOST_DAYS = 100, 7


@dataclass(frozen=True, kw_only=True)
class Options:
    selectors: tuple[str, ...]
    selector_source: str
    flags: Layer
    ini: Layer
    timeout: float
    recorder: str
    auto: bool
    proof: bool
    baseline: str | None = None
    against: str | None = None
    against_setup: str | None = None
    against_budget: float = 20.0
    processes: int | None = None
    acceptances: tuple[Acceptance, ...] = ()
    strict: bool = False
    reports: tuple[Path, ...] = ()
    trace: Path | None = None

    @property
    def compares(self) -> bool:
        return self.baseline is not None or self.against is not None

    @property
    def accept(self) -> bool:
        """Everything is accepted."""
        return any(not each.pattern for each in self.acceptances)


def for_measuring(config: pytest.Config) -> Options:
    """All that a fresh process needs. Its parent does the rest."""
    flags = _limits({name: config.getoption(f"cl_{name}") for name in LIMITS}, flag_of)
    ini = _limits({k: _ini(config, f"cl_{k}") or None for k in LIMITS}, "ini key cl_{}".format)
    selectors, source = _selectors(config, config.option.cl_device)
    recorders = parsers.choice("auto", "native", "pyopencl")
    by_ini = _parsed("ini key cl_recorder", _ini(config, "cl_recorder") or "auto", recorders)
    return Options(
        selectors=selectors,
        selector_source=source,
        flags=replace(flags, origin="flags"),
        ini=replace(ini, origin="ini"),
        timeout=_flag(config, "timeout", _duration) or 60.0,
        recorder=_flag(config, "recorder", recorders) or by_ini,
        auto=bool(config.option.cl_auto),
        proof=_flag(config, "proof", parsers.choice("on", "off")) != "off",
    )


def for_the_run(config: pytest.Config, benchmark: Callable[[], Benchmark]) -> Options:
    options, given, folder = for_measuring(config), config.option, config.invocation_params.dir
    baseline, against = _flag(config, "baseline", _filled), _flag(config, "against", _filled)
    if baseline is not None and against is not None:
        raise SettingError(
            "--cl-baseline and --cl-against are two kinds of comparison: choose one."
        )
    for name in ("against_setup", "against_budget"):
        if config.getoption(f"cl_{name}") is not None and against is None:
            raise SettingError(f"{flag_of(name)} does nothing without --cl-against=REV_OR_DIR.")
    if baseline is None and against is None and options.flags.values.get("max_regression"):
        baseline = benchmark().compared_run or "last"
    patterns = [_parsed("--cl-accept-only", each, _filled) for each in given.cl_accept_only or ()]
    acceptances = [Acceptance(each.strip(), "--cl-accept-only") for each in patterns]
    trace = _flag(config, "trace", _filled)
    return replace(
        options,
        baseline=baseline,
        against=against,
        against_setup=given.cl_against_setup,
        against_budget=_flag(config, "against_budget", _duration) or options.against_budget,
        processes=_flag(config, "processes", _processes),
        acceptances=(*acceptances, *([Acceptance("", "--cl-accept")] if given.cl_accept else [])),
        strict=bool(given.cl_strict),
        reports=tuple(folder / Path(path).expanduser() for path in given.cl_report or ()),
        trace=folder / Path(trace).expanduser() if trace else None,
    )


def check_ini_file(config: pytest.Config, arguments: Sequence[str]) -> None:
    """pytest looks for its ini file before it knows our flags, and takes values for test paths."""
    folder = config.invocation_params.dir
    for flag, value in itertools.pairwise(arguments):
        is_spaced = flag.startswith("--cl-") and "=" not in flag
        if not is_spaced or not os.path.exists(folder / value):  # noqa: PTH110 - any text
            continue
        asked: dict[str, Any] = dict.fromkeys(inspect.signature(determine_setup).parameters)
        asked |= {"inifile": config.option.inifilename, "rootdir_cmd_arg": config.option.rootdir}
        asked |= {"args": config.option.file_or_dir, "invocation_dir": folder}
        if (meant := determine_setup(**asked)[1]) != config.inipath:
            raise SettingError(
                f"pytest took {value} for a test path, so its ini file is {config.inipath} in "
                f"place of {meant}. Write {flag}={value}, with the equals sign."
            )


def _parsed(where: str, text: str, parse: Callable[[str], T]) -> T:
    try:
        return parse(text)
    except SettingError as error:
        raise SettingError(f"{where}: {error}") from None


def _flag(config: pytest.Config, name: str, parse: Callable[[str], T]) -> T | None:
    text = config.getoption(f"cl_{name}")
    return None if text is None else _parsed(flag_of(name), text, parse)


def _limits(texts: Mapping[str, str | None], where: Callable[[str], str]) -> Layer:
    values: dict[str, Any] = {}
    for keyword, text in texts.items():
        if text is not None:
            try:
                parse = settings.MEASURE_KEYWORDS[keyword]
                values[keyword] = None if text.strip().lower() == "none" else parse(text)
                settings.check_spelling(values.get("max_regression") or ())
            except SettingError as error:
                raise SettingError(f"{where(keyword)}: {error}") from None
    return Layer(values)


def _ini(config: pytest.Config, key: str) -> str:
    try:
        return str(config.getini(key))
    except TypeError as error:  # TOML has numbers, and a number has no unit
        raise SettingError(f'{error}. Write a string, with its unit, such as "50us".') from None


def _selectors(config: pytest.Config, flag: list[str] | None) -> tuple[tuple[str, ...], str]:
    if flag:
        return tuple(flag), "--cl-device"
    for variable in ("PYOPENCL_TEST", "PYOPENCL_CTX"):
        if value := os.environ.get(variable, "").strip():
            return (value,), variable
    return tuple(
        filter(None, map(str.strip, _ini(config, "cl_device").splitlines()))
    ), "ini key cl_device"


def _filled(text: str) -> str:
    if not text.strip():
        raise SettingError("the value is empty. If it comes from a variable, check that it is set.")
    return text


def _processes(text: str) -> int:
    if not text.strip().isdecimal() or not 1 <= float(text) <= _MOST_PROCESSES:
        raise SettingError(f"{text!r} is not a whole number from 1 to {_MOST_PROCESSES}")
    return int(text)


def _duration(text: str) -> float:
    if (seconds := parse_duration(text)) > _MOST_DAYS * 86400:
        raise SettingError(f"{text!r} is past the limit of {_MOST_DAYS} days: give a shorter time")
    return seconds
