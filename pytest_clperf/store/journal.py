"""A saved run that is a whole, valid file after every measurement.

A kernel can kill the process at any moment. So the file exists from the first measurement on,
and each addition is one write over its closing brackets.
"""

from __future__ import annotations

import errno
import json
import os
from array import array
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from pytest_clperf.store import files

_END = "\n]}\n"


def _dumps(value: object) -> str:
    return json.dumps(value, separators=(",", ":"), default=_plain)


def _plain(value: object) -> object:
    """The second form is pytest-benchmark's, for other tests' parameters."""
    return list(value) if isinstance(value, array) else f"UNSERIALIZABLE[{value!r}]"


def _chunks(document: Mapping[str, Any]) -> Iterator[str]:
    """The document with its entries last, one to a line."""
    head = {key: value for key, value in document.items() if key != "benchmarks"}
    yield _dumps(head)[:-1] + ',"benchmarks":['
    for place, entry in enumerate(document["benchmarks"]):
        yield ("," if place else "") + "\n" + _dumps(entry)
    yield _END


def write_run(path: Path, document: Mapping[str, Any]) -> None:
    files.write_whole(path, _chunks(document))


class Journal:
    def __init__(self, path: Path, head: Mapping[str, Any]) -> None:
        self.path = path
        write_run(path, {**head, "benchmarks": []})
        self._size = path.stat().st_size
        self._start = self._settled = self._end = self._size - len(_END)

    def add(self, entries: Sequence[Mapping[str, Any]], is_draft: bool = False) -> None:
        """A draft is of a test that is still running. The finished test's entries replace it."""
        offset = self._end if is_draft else self._settled
        body = ",".join("\n" + _dumps(entry) for entry in entries)
        body = "," + body if body and offset > self._start else body
        # Spaces cover what is left of longer drafts, so that the one write is enough.
        tail = (body + _END).ljust(self._size - offset).encode()
        try:
            with self.path.open("r+b", buffering=0) as file:
                try:
                    file.seek(offset)
                    if file.write(tail) != len(tail):
                        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
                except OSError:
                    file.seek(offset)
                    file.write(_END.encode())
                    file.truncate()
                    raise
        except OSError as error:
            raise files.cannot_write(self.path, error) from error
        self._end, self._size = offset + len(body), offset + len(tail)
        if not is_draft:
            self._settled = self._end
