"""A launch's program, made ready for other compilers, and the way back to the user's lines."""

from __future__ import annotations

import os
import re
import shlex
from collections.abc import Iterator
from pathlib import Path

from pytest_clperf.model.launches import Source
from pytest_clperf.opencl.children import scratch_folder
from pytest_clperf.opencl.sources import SourceTree
from pytest_clperf.simulate.project import locate

_MAIN = "source"
_OPTION = re.compile(r"(-I|-D|-U|-include|--include-directory=?)\s*(.*)", re.S)
_CACHE_DEFEAT = re.compile(r"\s*__constant int pyopencl_defeat_cache_\w+ = 0;\s*\Z")
_LINE_MARK = re.compile(r'\s*#\s*(?:line\s+)?(\d+)(?:\s+"(.*?)")?')


class Program:
    """`text` and `includes` are the same in every checkout of the same code."""

    def __init__(self, source: Source) -> None:
        self.options = source.options
        main = _CACHE_DEFEAT.sub("", source.text)
        folders, head = [], []
        for option, value in _options(source.options):
            name, equals, meaning = value.partition("=")
            if option == "-D":
                head.append(f"#define {name} {meaning if equals else 1}\n")
            elif option == "-U":
                head.append(f"#undef {value}\n")
            elif option == "-include":
                head.append(f'#include "{value}"\n')
            else:
                folders.append(source.folder / value)
        if "-cl-fast-relaxed-math" in source.options:
            head.append("#define __FAST_RELAXED_MATH__ 1\n")
        self.text = "".join([*head, f'#line 1 "{_MAIN}"\n', main, "\n"])
        self.includes: list[str] = []
        self.headers: dict[Path, str] = {}
        self._originals: dict[Path, Path] = {}
        if "include" in self.text:
            self._copy_headers(source, folders)
        self._lines: dict[tuple[str, int], str] = {}
        self._texts = {_MAIN: main} | {str(path): each for path, each in self.headers.items()}
        for file, each in self._texts.items():
            number = 1
            for line in each.split("\n"):
                self._lines[file, number] = line.rstrip()
                number += 1
                if mark := _LINE_MARK.match(line):
                    file, number = mark[2] or file, int(mark[1])

    def _copy_headers(self, source: Source, folders: list[Path]) -> None:
        with scratch_folder() as handed:
            for name, header in source.headers:
                if (path := (handed / name).resolve()).is_relative_to(handed):
                    path.parent.mkdir(parents=True, exist_ok=True)
                    path.write_bytes(header.encode(errors="surrogateescape"))
            tree = SourceTree([handed, *folders, source.folder], [])
            tree.add(main := Path(os.devnull, _MAIN), self.text)
            tree.add_headers()
        self.includes = [word.strip('"') for word in tree.write()]
        for path, header in tree.files.items():
            if path != main:
                self._originals[tree.copy_of(path).resolve()] = path
                self.headers[path] = header

    def find(self, file: str, number: int) -> tuple[str, int]:
        """The line that a compiler names, as `line` and `locate` know it."""
        if (file, number) not in self._lines:
            path = Path("/", file).resolve()
            file = str(self._originals.get(path, path))
        return file, number

    def line(self, file: str, number: int) -> str | None:
        return self._lines.get((file, number))

    def locate(self, file: str, number: int, root: Path) -> tuple[str, int]:
        """Where the user would edit this line."""
        path = Path(file)
        if found := locate(file, self._texts.get(file, ""), number, 1, root):
            return found[:2]
        return (
            path.relative_to(root).as_posix() if path.is_relative_to(root) else path.name
        ), number


def _options(options: str) -> Iterator[tuple[str, str]]:
    reader = shlex.shlex(options, posix=True)
    reader.whitespace_split, reader.commenters, reader.quotes = True, "", '"'
    for word in reader:
        if option := _OPTION.fullmatch(word):
            yield option[1], option[2] or next(reader, "")
