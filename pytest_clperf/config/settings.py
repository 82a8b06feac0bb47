"""Options and limits as users write them, checked and merged: the nearest layer wins."""

from __future__ import annotations

import difflib
import math
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from numbers import Integral, Real
from typing import Any

from pytest_clperf.config import quantities
from pytest_clperf.model.errors import SettingError
from pytest_clperf.model.records import TIME_METRICS

DEFAULT_MAX_REGRESSION = {"headline": 0.10}
STATS = ("min", "median", "mean", "max", "p95")


@dataclass(frozen=True)
class Limit:
    """An absolute limit."""

    keyword: str
    bound: float
    stat: str = "median"
    counter: str | None = None

    @property
    def name(self) -> str:
        return f"{self.keyword}[{self.counter!r}]" if self.counter is not None else self.keyword


@dataclass(frozen=True)
class Layer:
    """Parsed keywords from one place: `measure`, one marker, the flags or the ini file."""

    values: Mapping[str, Any]
    is_flags: bool = False
    rank: object = None
    """Markers of one rank are equally near: they add up, unless they limit the very same thing."""


@dataclass(frozen=True, kw_only=True)
class Settings:
    """Everything that applies to one measurement."""

    name: str | None = None
    setup: Callable[[], object] | None = None
    warmup: int | None = None
    rounds: int | None = None
    cache: str = "warm"
    capture: str = "auto"
    counters: Mapping[str, Callable[[], Any]] = field(default_factory=dict)
    work: Mapping[str, float] = field(default_factory=dict)
    budgets: tuple[Limit, ...] = ()
    max_regression: Mapping[str, float] = field(default_factory=DEFAULT_MAX_REGRESSION.copy)
    """Empty where `None` unset it."""
    regression_asked: bool = False
    overridden_flags: tuple[str, ...] = ()
    idle_stat: str | None = None
    """A `stat=` that has no absolute limit beside it, and so picks nothing."""


def nearest(word: str, known: Iterable[str]) -> str:
    return difflib.get_close_matches(word, list(known), n=1, cutoff=0)[0]


def misspelt(word: str, known: Collection[str]) -> str | None:
    """The known word that `word` is all but certainly a slip for."""
    close = difflib.get_close_matches(word, list(known), n=1, cutoff=0.88)
    return close[0] if close and word not in known else None


def _whole(least: int) -> Callable[[object], int]:
    def parse(value: object) -> int:
        if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < least:
            raise SettingError(f"{value!r} is not a whole number of {least} or more")
        return int(value)

    return parse


def _number(value: Any) -> float:
    if isinstance(value, bool) or not isinstance(value, Real) or not math.isfinite(value):
        raise SettingError(f"{value!r} is not a finite number: give a plain number, with no unit")
    return float(value)


def parse_amount(value: object) -> float:
    """A plain number above zero."""
    if _number(value) <= 0:
        raise SettingError(f"{value!r} is not above zero")
    return _number(value)


def _choice(*choices: str) -> Callable[[object], str]:
    def parse(value: object) -> str:
        if not isinstance(value, str) or value.lower() not in choices:
            raise SettingError(f"{value!r} is not one of {', '.join(map(repr, choices))}")
        return value.lower()

    return parse


def _text(value: object) -> str:
    if not isinstance(value, str) or not value.strip():
        raise SettingError(f"{value!r} is not a non-empty string")
    return str(value)


def _callable(value: object) -> object:
    if not callable(value):
        raise SettingError(f"{value!r} is not callable: pass the function, do not call it")
    return value


def _by_name(parse: Callable[[Any], Any], example: str) -> Callable[[object], dict[str, Any]]:
    def parse_all(value: object) -> dict[str, Any]:
        if not isinstance(value, Mapping):
            raise SettingError(f"{value!r} is not a dict such as {example}")
        return {_text(name): parse(item) for name, item in value.items() if item is not None}

    return parse_all


def _counters(value: object) -> dict[str, Any]:
    counters = _by_name(_callable, '{"cycles": read_cycles}')(value)
    for name in counters:
        if name in (*TIME_METRICS, "headline"):
            raise SettingError(f"{name!r} names a time metric: give the counter another name")
    return counters


def _regression(value: object) -> dict[str, float]:
    if not isinstance(value, Mapping):
        return {"headline": quantities.parse_percent(value)}
    return _by_name(quantities.parse_percent, "")(value)


BUDGETS: dict[str, Callable[[Any], Any]] = {
    "max_launch_overhead": quantities.parse_duration,
    "max_device_time": quantities.parse_duration,
    "max_host_time": quantities.parse_duration,
    "max_queue_delay": quantities.parse_duration,
    "max_launches": _whole(0),
    "min_bandwidth": quantities.parse_bandwidth,
    "min_flop_rate": quantities.parse_flop_rate,
    "max_counters": _by_name(_number, '{"cycles": 9000}'),
}
_WORK = ("bytes", "flops", "items")
_PLAIN: dict[str, Callable[[Any], Any]] = {
    **BUDGETS,
    **dict.fromkeys(_WORK, parse_amount),
    "max_regression": _regression,
    "stat": _choice(*STATS),
    "name": _text,
    "warmup": _whole(0),
    "rounds": _whole(1),
    "cache": _choice("warm", "cold"),
    "capture": _choice("auto", "events", "bracket", "host"),
}
MEASURE_KEYWORDS = _PLAIN | {"setup": _callable, "counters": _counters}
MARKER_KEYWORDS = _PLAIN | {"device": _text}


def parse_layer(
    keywords: Mapping[str, object], known: Mapping[str, Callable[[Any], Any]], where: str
) -> Layer:
    values = {}
    for keyword, value in keywords.items():
        if keyword not in known:
            if keyword in MEASURE_KEYWORDS:
                remedy = "Pass it to cl_timer.measure()."
            elif keyword in MARKER_KEYWORDS:
                remedy = "Put it in @pytest.mark.clperf."
            elif keyword == "max_ratio":
                remedy = "Pass it to cl_timer.compare()."
            else:
                remedy = f"Did you mean {nearest(keyword, known)!r}?"
            raise SettingError(f"{where}: unknown keyword {keyword!r}. {remedy}")
        try:
            values[keyword] = None if value is None else known[keyword](value)
        except SettingError as error:
            raise SettingError(f"{where}: {keyword}: {error}") from None
    return Layer(values)


def merge(layers: Sequence[Layer]) -> Settings:
    """The settings that `layers`, nearest first, add up to."""
    owner = {keyword: layer for layer in reversed(layers) for keyword in layer.values}
    given = {k: layer.values[k] for k, layer in owner.items() if layer.values[k] is not None}
    budgets: dict[object, Limit] = {}
    for keyword in filter(given.__contains__, BUDGETS):
        for layer in _equals(owner[keyword], layers, keyword):
            stat, value = layer.values.get("stat") or "median", layer.values[keyword]
            for counter, bound in (value if keyword == "max_counters" else {None: value}).items():
                budgets.setdefault((keyword, stat, counter), Limit(keyword, bound, stat, counter))
    if "max_regression" in given:
        equals = reversed(_equals(owner["max_regression"], layers, "max_regression"))
        limits = (limit for each in equals for limit in each.values["max_regression"].items())
        given["max_regression"] = dict(limits)
    options = ("name", "setup", "warmup", "rounds", "cache", "capture", "counters")
    unset = {} if "max_regression" in owner else DEFAULT_MAX_REGRESSION
    idle = [each.values.get("stat") for each in layers if not BUDGETS.keys() & each.values.keys()]
    return Settings(
        **{keyword: given[keyword] for keyword in options if keyword in given},
        work={keyword: given[keyword] for keyword in _WORK if keyword in given},
        budgets=tuple(budgets.values()),
        max_regression=given.get("max_regression", unset),
        regression_asked="max_regression" in given,
        overridden_flags=tuple(
            keyword
            for layer in layers
            if layer.is_flags
            for keyword in layer.values
            if owner[keyword] is not layer
        ),
        idle_stat=next(filter(None, idle), None),
    )


def _equals(nearest: Layer, layers: Sequence[Layer], keyword: str) -> list[Layer]:
    """`nearest`, then the others of its rank that set `keyword`."""
    if nearest.rank is None:
        return [nearest]
    ranked = (each for each in layers if each.rank == nearest.rank)
    return [each for each in ranked if each.values.get(keyword) is not None]


def check_names(settings: Settings) -> None:
    """Refuse limits on counters and metrics that this measurement does not have."""
    for budget in settings.budgets:
        if budget.counter is not None and settings.counters:
            _known("max_counters", budget.counter, list(settings.counters))
    for metric in settings.max_regression:
        _known("max_regression", metric, [*TIME_METRICS, *settings.counters, "headline"])


def _known(keyword: str, name: str, known: list[str]) -> None:
    if name not in known:
        raise SettingError(
            f"{keyword}: this measurement has nothing called {name!r}. "
            f"Did you mean {nearest(name, known)!r}?"
        )
