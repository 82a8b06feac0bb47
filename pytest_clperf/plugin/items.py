"""What a pytest item says about itself: its device, its id without the device, its markers."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace
from numbers import Integral, Real

import pytest

from pytest_clperf.config import settings
from pytest_clperf.config.settings import Layer
from pytest_clperf.model.errors import SettingError
from pytest_clperf.model.metrics import TIME_METRICS
from pytest_clperf.plugin.entry import SLUG


def slug_of(item: pytest.Item) -> str | None:
    params = getattr(getattr(item, "callspec", None), "params", {})
    return str(params[SLUG]) if SLUG in params else None


def uses_timer(item: pytest.Item) -> bool:
    return slug_of(item) is not None and "cl_timer" in getattr(item, "fixturenames", ())


def id_without_device(item: pytest.Item) -> str:
    slug, nodeid = slug_of(item), item.nodeid
    start = nodeid.rfind(item.name)
    if start < 0 or slug is None:
        return nodeid
    function, _, parameters = item.name.partition("[")
    rest = f"-{parameters.removesuffix(']')}-".replace(f"-{slug}-", "-", 1)
    return nodeid[:start] + function + (f"[{rest[1:-1]}]" if rest != "-" else "")


def address_of(item: pytest.Item) -> str:
    """Its id in any process. xdist's `loadgroup` adds to `nodeid`."""
    return f"{item.parent.nodeid}::{item.name}" if item.parent else item.nodeid


def parameters_of(item: pytest.Item) -> dict[str, str | int | float]:
    params = getattr(getattr(item, "callspec", None), "params", {})
    return {name: _plain(value) for name, value in params.items() if name != SLUG}


def _plain(value: object) -> str | int | float:
    if isinstance(value, Integral) and not isinstance(value, bool):
        return int(value)
    if isinstance(value, Real) and not isinstance(value, bool) and math.isfinite(value):
        return float(value)
    text = str(getattr(value, "__name__", value))
    return type(value).__name__ if " at 0x" in text or len(text) > 200 else text


def marker_layers(item: pytest.Item) -> list[Layer]:
    """Nearest first. On one level, a marker for some devices comes before one for all."""
    found = []
    of_parameters = getattr(getattr(item, "callspec", None), "marks", ())
    for node, marker in item.iter_markers_with_node("clperf"):
        where = f"{item.nodeid}: the clperf marker"
        if marker.args:
            raise SettingError(f'{where} takes only keywords, as in max_device_time="2ms".')
        layer = settings.parse_layer(marker.kwargs, settings.MARKER_KEYWORDS, where)
        for name in layer.values.get("max_regression") or ():
            # Any other name may be a counter's, which only the measurement can tell.
            if (meant := settings.misspelt(name, TIME_METRICS)) is not None:
                raise SettingError(
                    f"{where}: no metric is called {name!r}. Did you mean {meant!r}?"
                )
        nearness: list[int] = [len(node.listchain()), any(marker is each for each in of_parameters)]
        if isinstance(node, pytest.Class):  # pytest lists a base class's markers first
            owners = (vars(kind).get("pytestmark", ()) for kind in node.obj.__mro__)
            marks = ([each] if not isinstance(each, Sequence) else each for each in owners)
            has_it = [any(getattr(m, "mark", m) is marker for m in each) for each in marks]
            nearness[1] = -has_it.index(True) if True in has_it else 0
        found.append(((*nearness, bool(layer.values.get("device"))), layer))
    found.sort(key=lambda each: each[0], reverse=True)
    return [replace(layer, rank=rank) for rank, layer in found]
