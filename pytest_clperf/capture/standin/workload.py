"""How long the server has been at work, which no timeout should count. A file holds it."""

from __future__ import annotations

import contextlib
import struct
import threading
import time
from collections.abc import Iterator
from pathlib import Path

_FORM = struct.Struct("=dd")
"""The seconds of work that has ended, and since when there is more, or 0."""
_FILE = "workload"


class Workload:
    def __init__(self) -> None:
        self._file = Path(_FILE).open("wb", buffering=0)  # noqa: SIM115 - lives with the server
        self._lock, self._requests, self._total, self._since = threading.Lock(), 0, 0.0, 0.0

    @contextlib.contextmanager
    def working(self) -> Iterator[None]:
        self._count(1)
        try:
            yield
        finally:
            self._count(-1)

    def _count(self, change: int) -> None:
        with self._lock:
            now = time.monotonic()
            self._total += self._since and now - self._since
            self._requests += change
            self._since = now if self._requests else 0
            self._file.seek(0)
            self._file.write(_FORM.pack(self._total, self._since))


def seconds_of_work(folder: Path) -> float:
    try:
        total, since = _FORM.unpack((folder / _FILE).read_bytes())
    except (OSError, struct.error):
        return 0
    return float(total + (since and time.monotonic() - since))
