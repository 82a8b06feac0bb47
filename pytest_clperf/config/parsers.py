"""Check one plain value that a user wrote. Those with a unit are in quantities.py."""

from __future__ import annotations

import difflib
import math
from collections.abc import Callable, Collection, Iterable, Mapping
from numbers import Integral, Real
from typing import Any

from pytest_clperf.model.errors import SettingError


def nearest(word: str, known: Iterable[str]) -> str:
    return difflib.get_close_matches(word, list(known), n=1, cutoff=0)[0]


def misspelt(word: str, known: Collection[str]) -> str | None:
    """The known word that `word` is very probably a typo for."""
    close = difflib.get_close_matches(word, list(known), n=1, cutoff=0.88)
    return close[0] if close and word not in known else None


def whole(least: int, most: float = math.inf) -> Callable[[object], int]:
    def parse(value: object) -> int:
        if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < least:
            raise SettingError(f"{value!r} is not a whole number of {least} or more")
        if int(value) > most:
            raise SettingError(f"{value!r} is over the limit of {most:,}: give a smaller number")
        return int(value)

    return parse


def number(value: Any) -> float:
    if isinstance(value, bool) or not isinstance(value, Real) or not math.isfinite(value):
        raise SettingError(f"{value!r} is not a finite number: give a plain number, with no unit")
    return float(value)


def amount(value: object) -> float:
    """A plain number above zero."""
    if number(value) <= 0:
        raise SettingError(f"{value!r} is not above zero")
    return number(value)


def choice(*choices: str) -> Callable[[object], str]:
    def parse(value: object) -> str:
        if not isinstance(value, str) or value.lower() not in choices:
            raise SettingError(f"{value!r} is not one of {', '.join(map(repr, choices))}")
        return value.lower()

    return parse


def text(value: object) -> str:
    if not isinstance(value, str) or not value.strip():
        raise SettingError(f"{value!r} is not a non-empty string")
    return str(value)


def switch(value: object) -> bool:
    if not isinstance(value, bool):
        raise SettingError(f"{value!r} is neither True nor False")
    return value


def patterns(value: object) -> tuple[str, ...]:
    listed = isinstance(value, (list, tuple, set, frozenset)) and value
    return tuple(sorted(map(text, listed or [value])))


def function(value: object) -> object:
    if not callable(value):
        raise SettingError(f"{value!r} is not callable: pass the function, do not call it")
    return value


def by_name(parse: Callable[[Any], Any], example: str) -> Callable[[object], dict[str, Any]]:
    def parse_all(value: object) -> dict[str, Any]:
        if not isinstance(value, Mapping):
            raise SettingError(f"{value!r} is not a dict such as {example}")
        return {text(name): parse(item) for name, item in value.items() if item is not None}

    return parse_all
