"""Format the output of a kernel's printf."""

from __future__ import annotations

import math
import re
from collections.abc import Callable

import numpy as np

_CONVERSION = re.compile(
    r"%(?P<flags>[-+ #0]*)(?P<width>\d*)(?P<precision>\.\d*)?(?:v(?P<count>[2348]|16))?"
    r"(?P<length>hh|hl|h|ll|l|z)?(?P<kind>[diouxXfFeEgGaAcsp%])"
)
_SIZES = {"hh": 1, "h": 2, "hl": 4, None: 4, "l": 8, "ll": 8, "z": 8}


def format_call(format: bytes, arguments: bytes, read_string: Callable[[int], bytes]) -> str:
    """The text of one call. `arguments` begins with the struct that `include/macros.h` packs.

    A conversion for which the bytes have run out stays as it is written.
    """
    offset = 0

    def convert(match: re.Match[str]) -> str:
        nonlocal offset
        kind, count, size = match["kind"], int(match["count"] or 1), _SIZES[match["length"]]
        if kind == "%":
            return "%"
        family = "f" if kind in "fFeEgGaA" else "i" if kind in "di" else "u"
        if count == 1 and kind in "fFeEgGaAsp":
            size = 8
        room = max(size, 4) if count == 1 else size * (count + (count == 3))
        start = -(-offset // room) * room
        offset = start + room
        if offset > len(arguments) or (family, size) == ("f", 1):
            return match[0]
        values = np.frombuffer(arguments, f"<{family}{size}", count, start).tolist()
        return ",".join(_format(match, value, read_string) for value in values)

    return (
        _CONVERSION.sub(convert, format.decode("latin-1"))
        .encode("latin-1")
        .decode(errors="replace")
    )


def _format(match: re.Match[str], value: float, read_string: Callable[[int], bytes]) -> str:
    flags, width, kind = match["flags"], match["width"], match["kind"]
    precision = match["precision"] or ""
    if kind == "s":
        return f"%{flags}{width}{precision}s" % read_string(int(value)).decode("latin-1")
    if kind in "cp":
        return f"%{flags}{width}s" % (chr(int(value) % 256) if kind == "c" else hex(int(value)))
    if not math.isfinite(value):
        return f"%{flags.replace('0', '')}{width}{'F' if kind.isupper() else 'f'}" % value
    if kind in "aA":
        digits = re.sub(r"\.?0*p", "p", float(value).hex())
        return f"%{flags}{width}s" % (digits.upper() if kind == "A" else digits)
    if kind == "o" and "#" in flags:  # Python would write 0o
        flags, precision = flags.replace("#", ""), precision or f".{len(oct(int(value))) - 1}"
    return f"%{flags}{width}{precision}{kind}" % value
