"""Options and limits as users write them, checked and merged: the nearest layer wins."""

from __future__ import annotations

import re
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

from pytest_clperf.config import parsers, quantities
from pytest_clperf.model.errors import SettingError
from pytest_clperf.model.metrics import (
    ALL_COUNTS,
    COUNTS,
    HEADLINE,
    KERNEL_PREFIX,
    METRICS,
    RATES,
    SIMULATED_PREFIX,
    SIMULATED_UNITS,
    TIME_METRICS,
)
from pytest_clperf.model.simulated import NUMBERS

DEFAULT_MAX_REGRESSION = {HEADLINE: 0.10}
STATS = ("min", "median", "mean", "max", "p95")
_SIMULATED = (*(name for name in NUMBERS if name != "bound"), "total")
WATCHABLE = (*TIME_METRICS, *COUNTS, ALL_COUNTS, HEADLINE)
WATCHABLE += tuple(SIMULATED_PREFIX + name for name in _SIMULATED)
MOST_CALLS = 10_000_000


@dataclass(frozen=True)
class Limit:
    """An absolute limit on a metric, a count or a user's counter."""

    keyword: str
    metric: str
    bound: float
    stat: str = "median"

    @property
    def name(self) -> str:
        return f"{self.keyword}[{self.metric!r}]" if self.keyword in _BY_NAME else self.keyword


@dataclass(frozen=True)
class Layer:
    """Parsed keywords from one place: `measure`, one marker, the flags or the ini file."""

    values: Mapping[str, Any]
    origin: Literal["test", "flags", "ini"] = "test"
    rank: object = None
    """Markers of one rank all apply. Where two limit the same statistic, the first wins."""


@dataclass(frozen=True, kw_only=True)
class Settings:
    """Everything that applies to one measurement."""

    name: str | None = None
    setup: Callable[[], object] | None = None
    warmup: int | None = None
    rounds: int | None = None
    cache: str = "warm"
    capture: str = "auto"
    primed: bool | None = None
    kernels: tuple[str, ...] = ()
    auto: bool | None = None
    counters: Mapping[str, Callable[[], Any]] = field(default_factory=dict)
    work: Mapping[str, float] = field(default_factory=dict)
    limits: tuple[Limit, ...] = ()
    max_regression: Mapping[str, float] = field(default_factory=DEFAULT_MAX_REGRESSION.copy)
    """Empty where `None` unset it."""
    regression_origin: str | None = None
    """The origin of the layer that set `max_regression`, if one did."""
    overridden_flags: tuple[str, ...] = ()
    idle_stat: str | None = None
    """A `stat=` that has no absolute limit beside it, and so picks nothing."""


def _counters(value: object) -> dict[str, Any]:
    counters = parsers.by_name(parsers.function, '{"cycles": read_cycles}')(value)
    for name in counters:
        if name in (*TIME_METRICS, HEADLINE):
            raise SettingError(f"{name!r} names a time metric: give the counter another name")
    return counters


def _counts(value: object) -> dict[str, float]:
    given = parsers.by_name(lambda bound: bound, '{"builds": 0, "bytes_to_device": "4MB"}')(value)
    for name in given:
        _require_known(name, COUNTS, "no count is called")
    return {name: _BY_UNIT[METRICS[name].unit](bound) for name, bound in given.items()}


def _simulated(value: object) -> dict[str, float]:
    given = parsers.by_name(lambda bound: bound, '{"bank_conflicts": 0, "cost": "2ms"}')(value)
    for name in given:
        _require_known(name, _SIMULATED, "no simulated number is called")
    parse: dict[str, Callable[[Any], Any]] = dict.fromkeys(given, parsers.number)
    parse |= {name: _BY_UNIT[unit] for name, unit in SIMULATED_UNITS.items()}
    return {name: parse[name](bound) for name, bound in given.items()}


def _regression(value: object) -> dict[str, float]:
    """One limit, a mapping, or a mapping as text: `device_time=5%,counts=0%`."""
    if isinstance(value, str) and "=" in value:
        # A comma between digits is a decimal comma.
        items = re.split(r"(?:[;\n]|(?<!\d),|,(?!\d))", value.strip().strip("'\""))
        pairs = [item.rpartition("=") for item in items if item.strip()]
        names = [name.strip() for name, _, _ in pairs]
        if "" in names or len(set(names)) < len(names):
            raise SettingError(
                f'{value!r} must name each metric once, as in "device_time=5%,counts=0%"'
            )
        value = {name: limit for name, (_, _, limit) in zip(names, pairs, strict=True)}
    if not isinstance(value, Mapping):
        return {HEADLINE: quantities.parse_percent(value)}
    return parsers.by_name(quantities.parse_percent, "")(value)


_BY_UNIT: dict[str, Callable[[Any], Any]] = {
    "s": quantities.parse_duration,
    "": parsers.whole(0),
    "B": quantities.parse_bytes,
    "B/s": quantities.parse_bandwidth,
    "FLOP/s": quantities.parse_flop_rate,
}
_LIMITED = {row.limit: row for row in METRICS.values() if row.limit}
_BY_NAME = {
    "max_counts": _counts,
    "max_counters": parsers.by_name(parsers.number, '{"cycles": 9000}'),
    "max_simulated": _simulated,
    "min_simulated": _simulated,
}
LIMITS = {keyword: _BY_UNIT[row.unit] for keyword, row in _LIMITED.items()} | _BY_NAME
_OPTIONS: dict[str, Callable[[Any], Any]] = {
    "name": parsers.text,
    "warmup": parsers.whole(0, MOST_CALLS),
    "rounds": parsers.whole(1, MOST_CALLS),
    "cache": parsers.choice("warm", "cold"),
    "capture": parsers.choice("auto", "events", "bracket", "host"),
    "primed": parsers.switch,
    "kernels": parsers.patterns,
}
_PLAIN: dict[str, Callable[[Any], Any]] = {
    **LIMITS,
    **_OPTIONS,
    **dict.fromkeys(RATES, parsers.amount),
    "max_regression": _regression,
    "stat": parsers.choice(*STATS),
}
MEASURE_KEYWORDS = _PLAIN | {"setup": parsers.function, "counters": _counters}
MARKER_KEYWORDS = _PLAIN | {"device": parsers.text, "auto": parsers.switch}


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
                remedy = f"Did you mean {parsers.nearest(keyword, known)!r}?"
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
    limits: dict[object, Limit] = {}
    for keyword in (keyword for keyword in LIMITS if keyword in given):
        for layer in _equals(owner[keyword], layers, keyword):
            stat, value = layer.values.get("stat") or "median", layer.values[keyword]
            bounds = value if keyword in _BY_NAME else {_LIMITED[keyword].name: value}
            for metric, bound in bounds.items():
                limits.setdefault((keyword, metric, stat), Limit(keyword, metric, bound, stat))
    if "max_regression" in given:
        equals = reversed(_equals(owner["max_regression"], layers, "max_regression"))
        watched = (limit for equal in equals for limit in equal.values["max_regression"].items())
        given["max_regression"] = dict(watched)
    options = (*_OPTIONS, "setup", "counters", "auto")
    unset = {} if "max_regression" in owner else DEFAULT_MAX_REGRESSION
    idle = [layer.values.get("stat") for layer in layers if not LIMITS.keys() & layer.values.keys()]
    return Settings(
        **{keyword: given[keyword] for keyword in options if keyword in given},
        work={keyword: given[keyword] for keyword in RATES if keyword in given},
        limits=tuple(limits.values()),
        max_regression=given.get("max_regression", unset),
        regression_origin=owner["max_regression"].origin if "max_regression" in given else None,
        overridden_flags=tuple(
            keyword
            for layer in layers
            if layer.origin == "flags"
            for keyword in layer.values
            if owner[keyword] is not layer
        ),
        idle_stat=next(filter(None, idle), None),
    )


def _equals(nearest: Layer, layers: Sequence[Layer], keyword: str) -> list[Layer]:
    """`nearest`, then the others of its rank that set `keyword`."""
    if nearest.rank is None:
        return [nearest]
    ranked = (layer for layer in layers if layer.rank == nearest.rank)
    return [layer for layer in ranked if layer.values.get(keyword) is not None]


def check_names(settings: Settings) -> None:
    """Refuse limits on counters and metrics that this measurement does not have."""
    missing = "this measurement has nothing called"
    for limit in settings.limits:
        if limit.keyword == "max_counters" and settings.counters:
            _require_known(limit.metric, settings.counters, f"max_counters: {missing}")
    for metric in settings.max_regression if settings.regression_origin == "test" else ():
        if not metric.startswith(KERNEL_PREFIX):
            _require_known(metric, [*WATCHABLE, *settings.counters], f"max_regression: {missing}")


def parse_limit(keyword: str, text: str) -> Any:
    """A limit for the whole run, from a flag or a file."""
    limit = MEASURE_KEYWORDS[keyword](text)
    check_spelling(limit if isinstance(limit, dict) else ())
    return limit


def check_spelling(watched: Iterable[str]) -> None:
    """Refuse typos in `max_regression`. Any other unknown name may be a counter's."""
    for name in watched:
        if (meant := parsers.misspelt(name, WATCHABLE)) is not None:
            raise SettingError(f"no metric is called {name!r}. Did you mean {meant!r}?")


def _require_known(name: str, known: Collection[str], problem: str) -> None:
    if name not in known:
        raise SettingError(f"{problem} {name!r}. Did you mean {parsers.nearest(name, known)!r}?")
