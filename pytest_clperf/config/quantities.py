"""Read quantities as people type them, and print them back."""

from __future__ import annotations

import math
import re
import unicodedata
from datetime import timedelta
from numbers import Real

from pytest_clperf.model.errors import SettingError

_QUANTITY = re.compile(r"\+?(?P<number>[-\d.,' _]*\d[.]?(?:e[-+]?\d+)?)\s*(?P<unit>[^\d]*)", re.I)
_DECIMAL = re.compile(r"-?(\d+\.?\d*|\.\d+)(e[-+]?\d+)?", re.I)
_MAYBE_THOUSANDS = re.compile(r"[1-9]\d{0,2}(,\d{3})+")

_SECONDS = {
    **{
        prefix + stem: scale
        for prefix, scale in {"": 1.0, "m": 1e-3, "u": 1e-6, "μ": 1e-6, "n": 1e-9}.items()
        for stem in ("s", "sec", "secs")
    },
    **{
        prefix + stem: scale
        for prefix, scale in {"": 1.0, "milli": 1e-3, "micro": 1e-6, "nano": 1e-9}.items()
        for stem in ("second", "seconds")
    },
    **dict.fromkeys(("min", "mins", "minute", "minutes"), 60.0),
    **dict.fromkeys(("h", "hour", "hours"), 3600.0),
}
_SI = {"": 1.0, "k": 1e3, "m": 1e6, "g": 1e9, "t": 1e12, "p": 1e15}
_BINARY = {"ki": 2.0**10, "mi": 2.0**20, "gi": 2.0**30, "ti": 2.0**40}
_BYTES_PER_SECOND = {
    prefix + stem: scale
    for prefix, scale in (_SI | _BINARY).items()
    for stem in ("b/s", "b/sec", "bps", "byte/s", "bytes/s")
}
_FLOPS = {
    prefix + stem: scale
    for prefix, scale in _SI.items()
    for stem in ("flop/s", "flops", "flop/sec", "flops/s")
}
_FRACTION = {"%": 0.01, "percent": 0.01}


def parse_duration(value: object) -> float:
    """Seconds, from `50us`, `0,05 ms`, a `timedelta` and the like."""
    if isinstance(value, timedelta):
        return _positive(value.total_seconds(), value)
    return _positive(_parse(value, _SECONDS, "a time", ("us", "ms", "s")), value)


def parse_percent(value: object) -> float:
    """A fraction, from `2.5 %`."""
    fraction = _parse(value, _FRACTION, "a percentage", ("%",))
    return fraction if fraction == 0 else _positive(fraction, value)


def parse_bandwidth(value: object) -> float:
    """Bytes per second, from `500GB/s` or `2 GiB/s`."""
    if isinstance(value, str) and re.search(r"[KMGT]i?b(/s|ps)", value):
        raise SettingError(f"{value!r} could mean bits: give bytes, with a capital B, as in 5GB/s")
    return _positive(_parse(value, _BYTES_PER_SECOND, "a bandwidth", ("GB/s", "MB/s")), value)


def parse_flop_rate(value: object) -> float:
    """Operations per second, from `2TFLOP/s` or `300 GFLOPS`."""
    return _positive(_parse(value, _FLOPS, "a FLOP rate", ("GFLOP/s", "TFLOP/s")), value)


def _parse(value: object, units: dict[str, float], what: str, usual: tuple[str, ...]) -> float:
    def write(number: object) -> str:
        return "write " + " or ".join(f'"{number}{unit}"' for unit in usual)

    if isinstance(value, Real) and not isinstance(value, bool):
        raise SettingError(f"{value!r} has no unit, so it is ambiguous: {write(value)}")
    text = unicodedata.normalize("NFKC", value).strip().strip("'\"") if type(value) is str else ""
    match = _QUANTITY.fullmatch(text)
    if not match:
        raise SettingError(f"{value!r} is not {what}: {write(5)}")
    digits, unit = match["number"].strip(), "".join(match["unit"].casefold().split())
    if not unit:
        raise SettingError(f"{value!r} has no unit, so it is ambiguous: {write(digits)}")
    if unit not in units:
        raise SettingError(f"{value!r} is not {what} (unknown unit {unit!r}): {write(digits)}")
    typed = match["unit"].strip()
    if _MAYBE_THOUSANDS.fullmatch(digits):
        choices = [digits.replace(",", "")]
        if digits.count(",") == 1:
            choices.append(digits.replace(",", "."))
        remedy = " or ".join(f'"{choice}{typed}"' for choice in choices)
        raise SettingError(f"the comma in {value!r} could mark thousands: write {remedy}")
    digits = digits.replace(",", ".")
    if not _DECIMAL.fullmatch(digits):
        raise SettingError(
            f"the number in {value!r} is ambiguous: write it without thousands separators, "
            f'as in "1500.5{typed}"'
        )
    return float(digits) * units[unit]


def _positive(number: float, typed: object) -> float:
    if not (0 < number < math.inf):
        raise SettingError(f"{typed!r} must be finite and above zero; None unsets a limit")
    return number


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
