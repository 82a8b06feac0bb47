"""A launch's program, made ready for other compilers, and the way back to the user's lines."""

from __future__ import annotations

import functools
import os
import re
import shlex
from collections.abc import Iterator
from pathlib import Path

from pytest_clperf.model import text
from pytest_clperf.model.launches import Source
from pytest_clperf.opencl.children import scratch_folder
from pytest_clperf.opencl.sources import SourceTree

_MAIN = "source"
_OPTION = re.compile(r"(-I|-D|-U|-include|--include-directory=?)\s*(.*)", re.S)
_CACHE_DEFEAT = re.compile(r"\s*__constant int pyopencl_defeat_cache_\w+ = 0;\s*\Z")
_LINE_MARK = re.compile(r'\s*#\s*(?:line\s+)?(\d+)(?:\s+"(.*?)")?')
_SUFFIXES = (".cl", ".ocl", ".clh", ".h", ".inc", ".py", ".c", ".cc", ".cpp", ".hpp", ".rs")
_MOST_FILES, _LARGEST_FILE = 5000, 1_000_000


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
        if file in self._texts and not Path(file).is_relative_to(root):
            for first, last, holder, shift in _holders(self._texts[file], Path(file).name, root):
                if first <= number <= last:
                    return holder.relative_to(root).as_posix(), number + shift
        path = Path(file)
        return (
            path.relative_to(root).as_posix() if path.is_relative_to(root) else path.name
        ), number


def _options(options: str) -> Iterator[tuple[str, str]]:
    reader = shlex.shlex(options, posix=True)
    reader.whitespace_split, reader.commenters, reader.quotes = True, "", '"'
    for word in reader:
        if option := _OPTION.fullmatch(word):
            yield option[1], option[2] or next(reader, "")


def _flat(source: str) -> str:
    return "\n".join(line.strip() for line in source.split("\n"))


@functools.lru_cache(64)
def _holders(source: str, name: str, root: Path) -> list[tuple[int, int, Path, int]]:
    """Files that hold all of `source`, or that are a part of it: the lines, and their shift."""
    whole, found = _flat(source), []
    for path, flat in sorted(_project_files(root).items(), key=lambda each: each[0].name != name):
        inner, outer = (whole, flat) if len(whole.strip()) <= len(flat.strip()) else (flat, whole)
        if "{" in inner and (at := outer.find(core := inner.strip())) >= 0:
            starts = inner.count("\n", 0, inner.find(core)), outer.count("\n", 0, at)
            in_source, in_file = starts if inner is whole else starts[::-1]
            last = in_source + core.count("\n") + 1
            found.append((in_source + 1, last, path, in_file - in_source))
    return sorted(found, key=lambda each: each[0] - each[1])


@functools.lru_cache(1)
def _project_files(root: Path) -> dict[Path, str]:
    files: dict[Path, str] = {}
    for visited, (folder, folders, names) in enumerate(os.walk(root)):
        if max(visited, len(files)) > _MOST_FILES:
            break
        is_foreign = "pyvenv.cfg" in names or "conda-meta" in folders
        folders[:] = sorted(each for each in folders if each[0] != "." and not is_foreign)
        for path in sorted(Path(folder, name) for name in names):
            is_code = path.suffix in _SUFFIXES and os.access(path, os.R_OK) and path.is_file()
            if is_code and path.stat().st_size < _LARGEST_FILE:
                files[path] = _flat(text.decode(path.read_bytes()))
    return files
