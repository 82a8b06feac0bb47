"""Read quantities as people type them."""

from __future__ import annotations

import math
import re
import unicodedata
from datetime import timedelta
from numbers import Real
from typing import cast

from pytest_clperf.model.errors import SettingError

_QUANTITY = re.compile(r"\+?(?P<number>[-\d.,' _]*\d[.]?(?:e[-+]?\d+)?)\s*(?P<unit>[^\d]*)", re.I)
_DECIMAL = re.compile(r"-?(\d+\.?\d*|\.\d+)(e[-+]?\d+)?", re.I)
_MAYBE_THOUSANDS = re.compile(r"[1-9]\d{0,2}(,\d{3})+")


def _spellings(prefixes: dict[str, float], *stems: str) -> dict[str, float]:
    return {prefix + stem: scale for prefix, scale in prefixes.items() for stem in stems}


_SECONDS = {
    **_spellings({"": 1.0, "m": 1e-3, "u": 1e-6, "μ": 1e-6, "n": 1e-9}, "s", "sec", "secs"),
    **_spellings({"": 1.0, "milli": 1e-3, "micro": 1e-6, "nano": 1e-9}, "second", "seconds"),
    **dict.fromkeys(("min", "mins", "minute", "minutes"), 60.0),
    **dict.fromkeys(("h", "hour", "hours"), 3600.0),
}
_SI = {"": 1.0, "k": 1e3, "m": 1e6, "g": 1e9, "t": 1e12, "p": 1e15}
_BINARY = {"ki": 2.0**10, "mi": 2.0**20, "gi": 2.0**30, "ti": 2.0**40}
_BYTES_PER_SECOND = _spellings(_SI | _BINARY, "b/s", "b/sec", "bps", "byte/s", "bytes/s")
_BYTES = _spellings(_SI | _BINARY, "b", "byte", "bytes")
_FLOPS = _spellings(_SI, "flop/s", "flops", "flop/sec", "flops/s")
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


def parse_bytes(value: object) -> float:
    """Bytes, from `4MB`, `48 KiB` or a plain number."""
    if isinstance(value, str) and re.search(r"[KMGT]i?b\b", value):
        raise SettingError(f"{value!r} could mean bits: give bytes, with a capital B, as in 4MB")
    is_plain = isinstance(value, Real) and not isinstance(value, bool)
    size = float(cast(float, value)) if is_plain else _parse(value, _BYTES, "a size", ("B", "MB"))
    return size if size == 0 else _positive(size, value)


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
