"""Remember what slow launches gave. A call is made several times, and on both sides."""

from __future__ import annotations

import hashlib
import threading
import time
from collections import OrderedDict
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from numpy.typing import NDArray

_MOST_BYTES = 256 << 20
_WORTH_A_DIGEST = 5e-9
"""Seconds for each byte of a launch's data. Digesting it takes about a fifth of that."""


class LaunchResult(NamedTuple):
    printed: str
    written: dict[int, NDArray[Any]]
    """The memories that the kernel wrote to, by their numbers."""

    @property
    def size(self) -> int:
        return len(self.printed) + sum(memory.size for memory in self.written.values()) + 1000


class Repeats:
    def __init__(self) -> None:
        self._results = OrderedDict[bytes, LaunchResult]()
        self._is_quick: dict[object, bool] = {}
        self._lock, self._size = threading.Lock(), 0

    def result(
        self,
        kernel: object,
        launch: object,
        memories: Sequence[NDArray[Any]],
        run: Callable[[], LaunchResult],
    ) -> LaunchResult:
        """What `run` gives, or gave for the same code, arguments and data."""
        key = b"" if self._is_quick.get(kernel) else _digest(ascii((kernel, launch)), memories)
        with self._lock:
            if key in self._results:
                self._results.move_to_end(key)
                return self._results[key]
        began, found = time.monotonic(), run()
        worth = _WORTH_A_DIGEST * sum(memory.size for memory in memories)
        self._is_quick[kernel] = time.monotonic() - began < worth
        with self._lock:
            if key and not self._is_quick[kernel] and key not in self._results:
                self._results[key], self._size = found, self._size + found.size
            while self._size > _MOST_BYTES:
                self._size -= self._results.popitem(last=False)[1].size
        return found


def _digest(launch: str, memories: Sequence[NDArray[Any]]) -> bytes:
    digest = hashlib.sha256(launch.encode())
    for memory in memories:
        digest.update(memory.data)
    return digest.digest()
