"""Results on disk, by a digest of all that went into them. Any number of processes may share it."""

from __future__ import annotations

import contextlib
import functools
import hashlib
import os
import tempfile
import zlib
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

import msgspec
import platformdirs

T = TypeVar("T")
_MAKERS = (
    "include/*.h machine/*.py ptx/*.py backend.py compiler.py counting.py engine.py library.py "
    "places.py prices.py pricing.py profile.py schedule.py signatures.py"
)
_MOST_BYTES = 1_000_000_000


def digest(*inputs: object) -> str:
    return hashlib.sha256(ascii(inputs).encode()).hexdigest()[:32]


def folder() -> Path:
    return _open(platformdirs.user_cache_path("pytest-clperf") / "simulated")


@functools.cache
def _open(path: Path) -> Path:
    """Drops what was used longest ago. Where there is no cache, a folder lasts for this process."""
    try:
        path.mkdir(mode=0o700, parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=path).close()
    except OSError:
        return Path(_temporary().name)
    size = 0
    with contextlib.suppress(OSError):  # another process is doing the same
        for entry in sorted(os.scandir(path), key=lambda file: -file.stat().st_mtime):
            if (size := size + max(entry.stat().st_size, 4096)) > _MOST_BYTES:
                Path(entry).unlink()
    return path


@functools.cache
def _temporary() -> tempfile.TemporaryDirectory[str]:
    return tempfile.TemporaryDirectory(prefix="clperf-")


def cached(kind: type[T], key: object, make: Callable[[], T]) -> T:
    """What `make` gives, or gave before for an equal key. A damaged entry is made again."""
    path = folder() / digest(_edition(), kind.__name__, key)
    with contextlib.suppress(OSError, zlib.error, msgspec.MsgspecError):
        os.utime(path)
        return msgspec.msgpack.decode(zlib.decompress(path.read_bytes()), type=kind)
    made = make()
    with contextlib.suppress(OSError):
        with tempfile.NamedTemporaryFile(dir=folder(), delete=False) as draft:
            draft.write(zlib.compress(msgspec.msgpack.encode(made), 1))
        Path(draft.name).replace(path)
    return made


@functools.cache
def _edition() -> str:
    """A digest of the code that makes the entries."""
    home = Path(__file__).parent
    files = (path for pattern in _MAKERS.split() for path in sorted(home.glob(pattern)))
    return digest([path.read_bytes() for path in files])
