"""Give each variable its address.

An address is a region's number and an offset into it. So every access can be checked against the
bounds of its own buffer, and a generic pointer needs no conversion.
"""

from __future__ import annotations

import re
import struct
from collections.abc import Collection, Iterable, Mapping
from typing import NamedTuple

from pytest_clperf.simulate.errors import NotSimulatedError
from pytest_clperf.simulate.ptx.parser import Module, Variable

OFFSET_BITS = 40
NOWHERE, ARGUMENTS, DESCRIPTORS, LOCAL, PRIVATE, CONSTANTS, VARIABLES, FIRST_BUFFER = range(8)


class Layout(NamedTuple):
    addresses: dict[str, int]
    constants: bytes
    variables: bytes
    """Those of program scope, as they are before any launch."""
    local_bytes: int
    constant_bytes: int


def address(region: int, offset: int = 0) -> int:
    return region << OFFSET_BITS | offset


def pack(variables: Iterable[Variable], region: int) -> tuple[dict[str, int], int]:
    """One after another. Gives their addresses, and the bytes that they take."""
    addresses, end = {}, 0
    for variable in variables:
        start = end + -end % variable.alignment
        addresses[variable.name], end = address(region, start), start + variable.size
    return addresses, end


def lay_out(module: Module, changing: Collection[str]) -> Layout:
    """`changing` names the variables of program scope. They lie alike for all kernels."""
    every = sorted(module.variables.values())
    regions = {
        VARIABLES: [v for v in every if v.name in changing],
        CONSTANTS: [v for v in every if v.space in ("global", "const") and v.name not in changing],
        LOCAL: [v for v in every if v.space == "shared"],
    }
    packed = {region: pack(variables, region) for region, variables in regions.items()}
    addresses = {name: at for places, _ in packed.values() for name, at in places.items()}

    def contents(region: int) -> bytes:
        data = bytearray(packed[region][1])
        for variable in regions[region]:
            start, mask = addresses[variable.name] - address(region), 256**variable.element - 1
            values = (number(word, 8 * variable.element, addresses) for word in variable.values)
            given = b"".join(
                (value & mask).to_bytes(variable.element, "little") for value in values
            )
            data[start : start + len(given)] = given
        return bytes(data)

    constant = sum(variable.size for variable in every if variable.space == "const")
    return Layout(addresses, contents(CONSTANTS), contents(VARIABLES), packed[LOCAL][1], constant)


def number(word: str, bits: int, addresses: Mapping[str, int], is_float: bool = False) -> int:
    """The bits of a literal, or of a name's address."""
    if masked := re.fullmatch(r"(0x\w+)\((.*)\)", word):  # one byte of an address
        mask = int(masked[1], 16)
        return (number(masked[2], 64, addresses) & mask) // (mask & -mask)
    name, _, offset = re.sub(r"generic\((.*)\)", r"\1", word).partition("+")
    if name in addresses:
        return addresses[name] + int(offset or "0", 0)
    try:
        if re.fullmatch("0[fF][0-9a-fA-F]{8}|0[dD][0-9a-fA-F]{16}", word):
            return int(word[2:], 16)
        if is_float or "." in word:
            packed = struct.pack({16: "<e", 32: "<f"}.get(bits, "<d"), float(word))
            return int.from_bytes(packed, "little")
        return int(re.sub(r"^0(?=\d)", "0o", word.rstrip("U")), 0)
    except ValueError:
        raise NotSimulatedError(f"it uses {word}, which the simulator does not know") from None
