"""Make a test's id and parameters the same in every process and every checkout."""

from __future__ import annotations

import dataclasses
import hashlib
import math
import os
import re
from collections.abc import Mapping, Set
from enum import Enum
from numbers import Integral, Number, Real
from pathlib import Path

_DEEPEST = 6


def split_id(test: str) -> tuple[str, str]:
    """A test's file and its name there. A program has no file, though C++ names hold `::` too."""
    file, colons, name = test.partition("::")
    return (file, name) if colons and re.search(r"\.\w+$", file) else ("", test)


def short_name(test: str) -> str:
    file, name = split_id(test)
    return name.rpartition("::")[2] if file else name


class Renamer:
    """Replaces the project's own folder with `<root>` or `<repository>`, and drops addresses."""

    def __init__(self, root: Path) -> None:
        top = next((folder for folder in (root, *root.parents) if (folder / ".git").exists()), root)
        self._names = {
            spelling: name
            for folder, name in ((top, "<repository>"), (root, "<root>"))
            for path in (str(folder), str(folder.resolve()))
            for spelling in (path, path.encode("unicode_escape").decode())  # as in pytest's ids
            if folder != folder.parent
        }
        folders = "|".join(map(re.escape, sorted(self._names, key=len, reverse=True))) or "(?!)"
        self._pattern = re.compile(rf"(?<![\w./])({folders})(?![\w.])| at 0x[0-9a-fA-F]+")

    def __call__(self, text: str) -> str:
        return self._pattern.sub(lambda match: self._names.get(match[1], ""), text)

    def plain(self, value: object) -> str | int | float:
        """A parameter as it is saved and shown."""
        if isinstance(value, Integral) and not isinstance(value, bool):
            return int(value)
        if isinstance(value, Real) and not isinstance(value, bool) and math.isfinite(value):
            return float(value)
        text = str(getattr(value, "__name__", value))
        return type(value).__name__ if " at 0x" in text or len(text) > 200 else self(text)

    def digest(self, value: object) -> str:
        return hashlib.sha256(ascii(self._described(value, 0)).encode()).hexdigest()[:12]

    def _described(self, value: object, depth: int) -> object:
        """What sets the size of the problem. An array's data may be random, so it is left out."""

        def inner(part: object) -> object:
            return self._described(part, depth + 1) if depth < _DEEPEST else None

        if isinstance(value, (str, os.PathLike)):
            text = self(os.fsdecode(value))
            return Path(text).name if os.path.isabs(text) else text  # noqa: PTH117 - any text
        if value is None or isinstance(value, (Number, bytes, Enum, range)):
            return str(value)
        if isinstance(value, Mapping):
            return sorted(ascii((inner(k), inner(v))) for k, v in value.items())
        if isinstance(value, Set):
            return sorted(ascii(inner(item)) for item in value)
        if isinstance(value, (list, tuple)):
            return list(map(inner, value))
        if dataclasses.is_dataclass(value) and not isinstance(value, type):
            return [inner(getattr(value, field.name, None)) for field in dataclasses.fields(value)]
        if isinstance(shape := getattr(value, "shape", None), tuple):
            return shape, str(getattr(value, "dtype", value))
        return getattr(value, "__name__", None) or type(value).__name__
