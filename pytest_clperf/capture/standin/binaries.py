"""What a program's binary is, with a target: its preprocessed source, which no driver accepts."""

from __future__ import annotations

import functools
import hashlib

import msgspec

from pytest_clperf.model.launches import Expanded

MAGIC = b"CLPERF TARGET BINARY\n"
NONE, OBJECT, LIBRARY, EXECUTABLE = 0, 1, 2, 4
"""The values of `CL_PROGRAM_BINARY_TYPE`."""


class Binary(msgspec.Struct, frozen=True):
    target: str
    """A digest of what the preprocessor was told of the target."""
    type: int
    expanded: Expanded

    @property
    def source_digest(self) -> str:
        """Equal in every checkout of equal code."""
        return digest((self.expanded.text, self.expanded.options))


def digest(value: object) -> str:
    return hashlib.sha256(ascii(value).encode()).hexdigest()[:16]


def encode(binary: Binary) -> bytes:
    """It is text, as NVIDIA's binaries are, since some libraries count on that."""
    return MAGIC + msgspec.json.encode(binary) + b"\n\0"


@functools.lru_cache(64)
def decode(data: bytes) -> Binary | None:
    """None for a driver's binary, and for a damaged one."""
    try:
        text = data.removeprefix(MAGIC).rstrip(b"\0")
        return msgspec.json.decode(text, type=Binary) if data.startswith(MAGIC) else None
    except (msgspec.DecodeError, UnicodeDecodeError):
        return None
