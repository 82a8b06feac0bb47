"""The fields in which the C library and Python talk (native/src/bytes.c), and a launch in them."""

from __future__ import annotations

import struct
from collections.abc import Callable, Sequence

from pytest_clperf.model import launches as model

DAMAGE = (ValueError, LookupError, struct.error)
"""What reading fields raises if they are not as the library wrote them."""


def fields(data: bytes, may_be_cut: bool = False) -> list[bytes]:
    """A crash of the writer may have cut the last field of a file short."""
    found, at = [], 0
    while at + 8 <= len(data) and (end := at + 8 + words(data[at : at + 8])[0]) <= len(data):
        found.append(data[at + 8 : end])
        at = end
    if at < len(data) and not may_be_cut:
        raise ValueError("a field is longer than its note")
    return found


def words(field: bytes) -> tuple[int, ...]:
    return struct.unpack(f"={len(field) // 8}Q", field)


def text(field: bytes) -> str:
    return field.rstrip(b"\0").decode(errors="replace")


def as_fields(*parts: bytes) -> bytes:
    return b"".join(as_words(len(part)) + part for part in parts)


def as_words(*numbers: int) -> bytes:
    return struct.pack(f"={len(numbers)}Q", *(number % 2**64 for number in numbers))


def launch_in(
    described: Sequence[bytes],
    kernel: str,
    source: model.Source | model.Expanded,
    memory_of: Callable[[int, int, int], model.Memory],
) -> model.Launch:
    """As native/src/arguments.c puts it. `memory_of` gets a size, a digest and a serial number."""
    global_size, local_size, offset, memories, arguments, variables = described
    given, numbers = fields(arguments), words(memories)
    return model.Launch(
        kernel=kernel,
        source=source,
        global_size=words(global_size),
        local_size=words(local_size) or None,
        offset=words(offset) or None,
        arguments=tuple(map(_argument, given[::2], given[1::2])),
        memories=tuple(map(memory_of, numbers[::3], numbers[1::3], numbers[2::3])),
        variables=words(variables)[0] - 1 if any(variables) else None,
    )


def _argument(kind: bytes, data: bytes) -> model.Argument:
    if kind == b"value":
        return model.Value(data)
    if kind == b"local":
        return model.Local(words(data)[0])
    if kind == b"buffer":
        memory, origin = words(data) or (None, 0)
        return model.Buffer(memory, origin)
    if kind == b"sampler":
        normalized, addressing, filter = words(data)
        return model.Sampler(normalized=bool(normalized), addressing=addressing, filter=filter)
    names = "memory type channel_order channel_type width height depth array_size"
    return model.Image(**dict(zip(names.split(), words(data), strict=True)))
