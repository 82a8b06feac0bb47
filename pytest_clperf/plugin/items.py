"""What a pytest item says about itself: its device, its id without the device, its markers."""

from __future__ import annotations

import ast
import hashlib
import inspect
import linecache
import tokenize
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache
from typing import Any

import pytest

from pytest_clperf.config import settings
from pytest_clperf.config.ids import Renamer
from pytest_clperf.config.settings import Layer
from pytest_clperf.gate.one_run import Filing
from pytest_clperf.measure.job import Identity
from pytest_clperf.model.errors import SettingError
from pytest_clperf.workers.messages import Test

SLUG = "_clperf_slug"
ID = pytest.StashKey[str]()
"""A test's id without its device. It is the same in every process and checkout."""


def identify(collected: Sequence[pytest.Item], rename: Callable[[str], str]) -> None:
    """Ids that differ only in an object's address are numbered, in the order of collection."""
    seen: Counter[str] = Counter()
    for item in collected:
        # Not `nodeid`, to which xdist's `loadgroup` adds.
        parent = f"{item.parent.nodeid}::" if item.parent else ""
        function, _, parameters = item.name.partition("[")
        whole = parent + rename(item.name)
        if slug := _parameters(item).get(SLUG):
            parameters = f"-{parameters.removesuffix(']')}-".replace(f"-{slug}-", "-", 1)
            parameters = f"{parameters[1:-1]}]" if parameters != "-" else ""
        test = parent + function + (f"[{rename(parameters)}" if parameters else "")
        seen[whole] += whole != parent + item.name
        item.stash.setdefault(ID, test + (f"-{seen[whole]}" if seen[whole] > 1 else ""))


def identity_of(item: pytest.Item, rename: Renamer) -> Identity:
    params = {name: value for name, value in _parameters(item).items() if name != SLUG}
    return Identity(
        item.stash[ID],
        {name: rename.plain(value) for name, value in params.items()},
        {name: rename.digest(value) for name, value in params.items()},
        _source_of(item),
    )


def listing(collected: Sequence[pytest.Item], measured: Sequence[pytest.Item]) -> dict[str, Test]:
    slugs: dict[str, list[str | None]] = {item.stash[ID]: [] for item in collected}
    for item in measured:
        slugs[item.stash[ID]].append(parametrized_slug(item))
    return {
        item.stash[ID]: Test(_source_of(item), tuple(slugs[item.stash[ID]]), uses_timer(item))
        for item in collected
    }


def _source_of(item: pytest.Item) -> str | None:
    function = inspect.unwrap(getattr(item, "function", len))
    return _digest_of(function.__code__) if hasattr(function, "__code__") else None


@cache
def _digest_of(code: Any) -> str | None:
    """Of a function's arguments and statements: not of its name, comments or layout."""
    try:
        lines = linecache.getlines(code.co_filename)[code.co_firstlineno - 1 :]
        source = "".join(inspect.getblock(lines))  # `getsource` searches every module
        tree = ast.parse(f"if 1:\n{source}" if source[0].isspace() else source)
    except (IndexError, SyntaxError, tokenize.TokenError):
        return None
    for node in ast.walk(tree):
        if isinstance(node, (ast.FunctionDef, ast.AsyncFunctionDef)):
            text = "\n".join(map(ast.unparse, [node.args, *node.body]))
            return hashlib.sha256(ascii(text).encode()).hexdigest()[:12]
    return None


def filing_of(item: pytest.Item) -> Filing:
    marker = item.get_closest_marker("benchmark")
    group = marker.kwargs.get("group") if marker else None
    param = getattr(getattr(item, "callspec", None), "id", None)
    return Filing(item.nodeid, item.name, param, None if group is None else str(group))


def uses_device(item: pytest.Item) -> bool:
    return SLUG in getattr(item, "fixturenames", ())


def uses_timer(item: pytest.Item) -> bool:
    return uses_device(item) and "cl_timer" in getattr(item, "fixturenames", ())


def is_auto(item: pytest.Item, by_default: bool) -> bool:
    given = (m.kwargs["auto"] for m in item.iter_markers("clperf") if "auto" in m.kwargs)
    return not uses_timer(item) and bool(next(given, by_default))


def parametrized_slug(item: pytest.Item) -> str | None:
    """None for a `unittest.TestCase`, which pytest cannot parametrize."""
    return _parameters(item).get(SLUG)


def _parameters(item: pytest.Item) -> dict[str, Any]:
    return getattr(getattr(item, "callspec", None), "params", {})


def marker_layers(item: pytest.Item) -> list[Layer]:
    """Nearest first. On one level, a marker for some devices comes before one for all."""
    found = []
    of_parameters = getattr(getattr(item, "callspec", None), "marks", ())
    for node, marker in item.iter_markers_with_node("clperf"):
        where = f"{item.nodeid}: the clperf marker"
        if marker.args:
            raise SettingError(f'{where} takes only keywords, as in max_device_time="2ms".')
        layer = settings.parse_layer(marker.kwargs, settings.MARKER_KEYWORDS, where)
        try:
            settings.check_spelling(layer.values.get("max_regression") or ())
        except SettingError as error:
            raise SettingError(f"{where}: {error}") from None
        nearness: list[int] = [len(node.listchain()), any(marker is mark for mark in of_parameters)]
        if isinstance(node, pytest.Class):  # pytest lists a base class's markers first
            owners = (vars(kind).get("pytestmark", ()) for kind in node.obj.__mro__)
            marks = ([given] if not isinstance(given, Sequence) else given for given in owners)
            has_it = [any(getattr(m, "mark", m) is marker for m in listed) for listed in marks]
            nearness[1] = -has_it.index(True) if True in has_it else 0
        found.append(((*nearness, bool(layer.values.get("device"))), layer))
    found.sort(key=lambda ranked: ranked[0], reverse=True)
    return [replace(layer, rank=rank) for rank, layer in found]
