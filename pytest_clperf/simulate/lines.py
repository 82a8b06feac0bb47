"""From a place in a compiled source to the line that a user would edit."""

from __future__ import annotations

import functools
import re
from pathlib import Path

from pytest_clperf.model.launches import Expanded
from pytest_clperf.model.text import decode
from pytest_clperf.simulate import project
from pytest_clperf.simulate.ptx.parser import Place

_MARKER = re.compile(r'# (\d+) "(\d+)"$')


class Lines:
    def __init__(self, expanded: Expanded, root: Path) -> None:
        self._files, self._root = expanded.files, root
        self._expanded: dict[tuple[int, int], str] = {}
        self.texts: dict[str, list[str]] = {}
        """The lines of each file that `find` has named."""
        self.find = functools.cache(self._find)
        file, number = 0, 1
        for line in expanded.text.split("\n"):
            if marker := _MARKER.match(line):
                file, number = int(marker[2]), int(marker[1])
            else:
                self._expanded[file, number] = self._expanded.get((file, number)) or line
                number += 1

    def code_at(self, place: Place) -> str:
        """The line with its macros put in."""
        return self._expanded.get(place[:2], "")

    def _find(self, place: Place) -> tuple[str, int]:
        """The file, from the project's root if it lies there, and the line."""
        path, text = self._files[place.file]
        code = self.code_at(place)
        if found := project.locate(path, text, place.line, place.column, self._root, expanded=code):
            if found[0] not in self.texts:
                self.texts[found[0]] = decode((self._root / found[0]).read_bytes()).split("\n")
            return found[:2]
        self.texts.setdefault(name := Path(path).name, text.split("\n"))
        return name, place.line
