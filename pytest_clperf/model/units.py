"""Print quantities."""

from __future__ import annotations

from collections.abc import Sequence

from pytest_clperf.model.metrics import unit_of


def _scaled(value: float, steps: tuple[tuple[float, str], ...]) -> str:
    scale, unit = next((step for step in steps if abs(value) >= step[0] * 0.9995), steps[-1])
    number = value / scale
    decimals = 0 if abs(number) >= 99.95 else 1 if abs(number) >= 9.995 else 2
    return f"{number:.{decimals}f} {unit}"


def format_duration(seconds: float) -> str:
    """Three significant digits and a unit: `12.3 µs`."""
    return _scaled(seconds, ((1.0, "s"), (1e-3, "ms"), (1e-6, "µs"), (1e-9, "ns")))


def format_rate(per_second: float, unit: str) -> str:
    """`format_rate(3.03e12, "B")` is `3.03 TB/s`."""
    prefixes = ((1e15, "P"), (1e12, "T"), (1e9, "G"), (1e6, "M"), (1e3, "k"), (1.0, ""))
    return _scaled(per_second, tuple((scale, f"{p}{unit}/s") for scale, p in prefixes))


def format_count(count: float) -> str:
    """A number without a unit, such as a counter's ticks."""
    return f"{count:.0f}" if abs(count) >= 1000 else f"{count:.4g}"


def format_change(fraction: float) -> str:
    """A signed percentage: `+4.2%`."""
    percent = 100 * fraction
    return f"{percent:+.{0 if abs(percent) >= 99.95 else 1 if abs(percent) >= 1 else 2}f}%"


def format_percent(fraction: float) -> str:
    """An unsigned percentage, as a limit is typed: `2.5%`."""
    percent = 100 * fraction
    return f"{percent:.0f}%" if percent >= 100 else f"{percent:.3g}%"


def format_tally(count: int, noun: str) -> str:
    """`1 launch`, `2 launches`."""
    ending = "" if count == 1 else "es" if noun.endswith(("ch", "s")) else "s"
    return f"{count} {noun}{ending}"


def format_bytes(size: float) -> str:
    if abs(size) < 1000:
        return f"{size:.0f} B"
    return _scaled(size, ((1e12, "TB"), (1e9, "GB"), (1e6, "MB"), (1e3, "kB")))


def format_metric(metric: str, value: float) -> str:
    """A value in the unit of its metric. A counter has none."""
    unit = unit_of(metric)
    if unit.endswith("/s"):
        return format_rate(value, unit.removesuffix("/s"))
    return {"s": format_duration, "B": format_bytes, "": format_count}[unit](value)


def some_of(names: Sequence[str], most: int) -> str:
    """`a, b and 3 more`."""
    distinct = list(dict.fromkeys(names))
    more = f" and {len(distinct) - most} more" if len(distinct) > most else ""
    return ", ".join(distinct[:most]) + more
