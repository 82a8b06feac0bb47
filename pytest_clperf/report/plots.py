"""Plots as Plotly figures. The page draws each when it comes into view, so a thousand are cheap.

Titles and legends stay outside the figure, as HTML that wraps on a phone.
"""

from __future__ import annotations

import html
import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from pytest_clperf.model.text import printable

Spec = dict[str, Any]

# Each has enough contrast on the light and on the dark page.
BLUE, ORANGE, GREY = "#3b82f6", "#e07020", "#8a93a3"
_COLOURS = (BLUE, ORANGE, "#14a085", "#b565d8", "#e0527a", "#a8901a", GREY)
_GLYPHS = {"circle": "●", "square": "■", "diamond": "◆", "triangle-up": "▲", "x": "✖"}


class Key(NamedTuple):
    """An entry of a legend."""

    glyph: str
    colour: str
    text: str


@dataclass(frozen=True)
class Plot:
    title: str
    figure: Spec
    legend: Sequence[Key] = ()


class Style(NamedTuple):
    colour: str
    symbol: str = "circle"

    @classmethod
    def nth(cls, place: int) -> Style:
        """Series differ in shape as well as in colour."""
        return cls(_COLOURS[place % len(_COLOURS)], list(_GLYPHS)[place % len(_GLYPHS)])

    def key(self, text: str) -> Key:
        return Key(_GLYPHS[self.symbol], self.colour, text)

    def points(
        self, x: Sequence[object], y: Sequence[float], size: int = 7, joined: bool = False
    ) -> Spec:
        return {
            "x": list(x),
            "y": list(y),
            "mode": "lines+markers" if joined else "markers",
            "marker": {"color": self.colour, "symbol": self.symbol, "size": size},
            "line": {"color": self.colour, "width": 1.2},
            "hoverinfo": "y",
        }


def line(x: Sequence[float], y: Sequence[float], colour: str, **look: object) -> Spec:
    return {
        "x": list(x),
        "y": list(y),
        "mode": "lines",
        "line": {"color": colour, "width": 2, **look},
        "hoverinfo": "skip",
    }


def with_tips(trace: Spec, tips: Sequence[Sequence[str]]) -> Spec:
    """`trace` with lines of text to show over each point."""
    return trace | {"hoverinfo": "text", "text": ["<br>".join(map(plain, tip)) for tip in tips]}


def figure(traces: Sequence[Spec], x: Spec, y: Spec, **layout: object) -> Spec:
    return {"data": list(traces), "layout": {"xaxis": x, "yaxis": y, **layout}}


def axis(title: str = "", unit: str = "", **more: object) -> Spec:
    """With a `unit`, ticks take SI prefixes: 20µs, 3TFLOP/s. Plain numbers are written out."""
    prefixed = {"tickformat": "~s", "hoverformat": ".4~s", "ticksuffix": unit}
    ticks = prefixed if unit else {"exponentformat": "none"}
    if more.get("type") == "log":
        title = f"{title} (log scale)" if title else "log scale"
    return {"title": {"text": plain(title)}, **ticks, **more}


def scale_for(values: Sequence[float]) -> Spec:
    """Logarithmic where the values span more than a decade."""
    if min(values) == max(values) > 0:  # Plotly would show a second on either side
        return {"type": "linear", "range": [0, 2 * values[0]]}
    if min(values) <= 0 or max(values) <= 10 * min(values):
        return {"type": "linear"}
    return logarithmic(values)


def logarithmic(values: Sequence[float]) -> Spec:
    """Ticks at each decade, and over a short range at 2 and 5 as well."""
    low, high = math.log10(min(values)), math.log10(max(values))
    digits = (1,) if high - low > 2 else (1, 2, 5)
    decades = range(math.floor(low), math.ceil(high) + 1)
    # Listed, because Plotly's own ticks between decades lose their unit.
    return {"type": "log", "tickvals": [float(f"{d}e{power}") for power in decades for d in digits]}


def plain(text: str) -> str:
    """Plotly reads tags and entities in any text."""
    return html.escape(printable(text), quote=False)
