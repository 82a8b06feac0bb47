"""The cases' profiles. They are shipped, so that calibrating needs no compiler."""

from __future__ import annotations

import lzma
from collections.abc import Mapping
from pathlib import Path

import msgspec
import numpy as np

from pytest_clperf.simulate.profile import Profile, Table

SHIPPED = Path(__file__).with_name("profiles.xz")
WARP = 32
"""They were counted for this size."""


def read(path: Path = SHIPPED) -> dict[str, Profile]:
    return msgspec.msgpack.decode(lzma.decompress(path.read_bytes()), type=dict[str, Profile])


def write(profiles: Mapping[str, Profile], path: Path = SHIPPED) -> None:
    def short(table: Table) -> bytes:
        """With about five digits, which pack far better."""
        return np.bitwise_and(table.view(np.int64), -1 << 36).tobytes()

    tables = {
        name: msgspec.structs.replace(p, line_table=short(p.lines), site_table=short(p.sites))
        for name, p in profiles.items()
    }
    path.write_bytes(lzma.compress(msgspec.msgpack.encode(tables)))
