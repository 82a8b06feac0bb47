"""What the flags and the ini file ask of this run."""

from __future__ import annotations

import json
import os
from collections.abc import Callable, Mapping, MutableMapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import pytest

from pytest_clperf.config import settings
from pytest_clperf.config.quantities import parse_duration
from pytest_clperf.config.settings import Layer
from pytest_clperf.judge.regression import Baseline, Entry
from pytest_clperf.model.errors import SettingError
from pytest_clperf.model.records import Record
from pytest_clperf.plugin.benchmark_adapter import Benchmark
from pytest_clperf.plugin.flags import LIMITS, flag_of
from pytest_clperf.store import codec
from pytest_clperf.store.find import find_baseline

if TYPE_CHECKING:
    from pytest_clperf.plugin.worker import WorkerPlugin

T = TypeVar("T")
_SHARED = "clperf_baseline"


@dataclass(frozen=True, kw_only=True)
class Options:
    selectors: tuple[str, ...]
    selector_source: str
    flags: Layer
    ini: Layer
    timeout: float
    baseline: str | None = None
    against: str | None = None
    against_setup: str | None = None
    against_budget: float = 20.0
    processes: int | None = None
    accept: bool = False
    strict: bool = False
    reports: tuple[Path, ...] = ()
    trace: Path | None = None

    @property
    def compares(self) -> bool:
        return self.baseline is not None or self.against is not None


def read_options(config: pytest.Config, worker: WorkerPlugin | None) -> Options:
    given = {name[3:]: v for name, v in vars(config.option).items() if name.startswith("cl_")}

    def parsed(name: str, parse: Callable[[Any], T], default: T) -> T:
        try:
            return default if given[name] is None else parse(given[name])
        except SettingError as error:
            raise SettingError(f"{flag_of(name)}: {error}") from None

    flags = _limits({keyword: given[keyword] for keyword in LIMITS}, flag_of)
    ini = _limits({k: _ini(config, f"cl_{k}") or None for k in LIMITS}, "ini key cl_{}".format)
    selectors, source = _selectors(config, given["device"])
    options = Options(
        selectors=selectors,
        selector_source=source,
        flags=replace(flags, is_flags=True),
        ini=ini,
        timeout=parsed("timeout", parse_duration, 60.0),
    )
    if worker is not None:  # it measures, and its parent does the rest
        return options

    baseline, against = parsed("baseline", _filled, None), parsed("against", _filled, None)
    if baseline is not None and against is not None:
        raise SettingError(
            "--cl-baseline and --cl-against are two kinds of comparison: choose one."
        )
    for name in ("against_setup", "against_budget"):
        if given[name] is not None and against is None:
            raise SettingError(f"{flag_of(name)} does nothing without --cl-against=REV_OR_DIR.")
    if baseline is None and against is None and flags.values.get("max_regression"):
        baseline = Benchmark(config).compared_run or "last"
    folder = config.invocation_params.dir
    return replace(
        options,
        baseline=baseline,
        against=against,
        against_setup=given["against_setup"],
        against_budget=parsed("against_budget", parse_duration, options.against_budget),
        processes=parsed("processes", _count, None),
        accept=bool(given["accept"]),
        strict=bool(given["strict"]),
        reports=tuple(folder / Path(path).expanduser() for path in given["report"] or ()),
        trace=parsed("trace", lambda path: folder / Path(_filled(path)).expanduser(), None),
    )


def load_baseline(config: pytest.Config, options: Options) -> Baseline | None:
    """An xdist worker may be on another host, so it is sent the baseline."""
    if options.baseline is None:
        return None
    if hasattr(config, "workerinput"):
        name, entries = json.loads(config.workerinput[_SHARED])
        return Baseline(name, (Entry(codec.decode(Record, r), origin) for r, origin in entries))
    storage = Benchmark(config).storage_folder
    return find_baseline(options.baseline, storage, config.invocation_params.dir)


def share_baseline(baseline: Baseline | None, workerinput: MutableMapping[str, Any]) -> None:
    if baseline is not None:
        entries = [(codec.encode(entry.record), entry.origin) for entry in baseline.entries()]
        workerinput[_SHARED] = json.dumps([baseline.name, entries])


def _limits(texts: Mapping[str, str | None], where: Callable[[str], str]) -> Layer:
    values = {}
    for keyword, text in texts.items():
        if text is not None:
            try:
                parse = settings.MEASURE_KEYWORDS[keyword]
                values[keyword] = None if text.strip().lower() == "none" else parse(text)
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


def _count(text: str) -> int:
    if not text.strip().isdecimal() or int(text) < 1:
        raise SettingError(f"{text!r} is not a whole number of 1 or more")
    return int(text)
