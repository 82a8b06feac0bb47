"""Find a kernel's text in the project's own files."""

from __future__ import annotations

import functools
import os
from collections.abc import Iterator
from itertools import chain, islice
from pathlib import Path
from typing import NamedTuple

from pytest_clperf.git import git
from pytest_clperf.model import text
from pytest_clperf.model.errors import SettingError

_SUFFIXES = (".cl", ".ocl", ".clh", ".h", ".inc", ".py", ".c", ".cc", ".cpp", ".hpp", ".rs")
_MOST_FILES, _LARGEST_FILE = 5000, 1_000_000


class Holder(NamedTuple):
    """A file that has the lines `first` to `last` of a text, `shift` lines further down."""

    first: int
    last: int
    path: Path
    shift: int


@functools.lru_cache(64)
def holders(source: str, origin: Path, root: Path) -> list[Holder]:
    """Files that hold all of `source`, or that are a part of it, the likeliest to be edited first.

    A build copies and joins kernels, so a file that git tracks comes before the one that was read.
    """
    whole, found, tracked = _flat(source), [], tracked_files(root)
    for path, flat in _texts(root).items():
        inner, outer = (whole, flat) if len(whole.strip()) <= len(flat.strip()) else (flat, whole)
        if "{" in inner and (at := outer.find(core := inner.strip())) >= 0:
            starts = inner.count("\n", 0, inner.find(core)), outer.count("\n", 0, at)
            in_source, in_file = starts if inner is whole else starts[::-1]
            last = in_source + core.count("\n") + 1
            found.append(Holder(in_source + 1, last, path, in_file - in_source))

    def rank(each: Holder) -> tuple[int, ...]:
        path = each.path
        return path not in tracked, path != origin, each.first - each.last, path.name != origin.name

    return sorted(found, key=rank)


def _flat(source: str) -> str:
    return "\n".join(line.strip() for line in source.split("\n"))


@functools.lru_cache(1)
def tracked_files(root: Path) -> frozenset[Path]:
    try:
        return frozenset(root / name for name in git(root, "ls-files", "-z").split("\0"))
    except SettingError:  # no git, or no repository
        return frozenset()


def _walk(root: Path) -> Iterator[Path]:
    for folder, folders, names in islice(os.walk(root), _MOST_FILES):
        is_foreign = "pyvenv.cfg" in names or "conda-meta" in folders
        folders[:] = sorted(each for each in folders if each[0] != "." and not is_foreign)
        yield from sorted(Path(folder, name) for name in names)


@functools.lru_cache(1)
def _texts(root: Path) -> dict[Path, str]:
    files: dict[Path, str] = {}
    for path in chain(sorted(tracked_files(root)), _walk(root)):
        if len(files) > _MOST_FILES:
            break
        is_code = path.suffix in _SUFFIXES and os.access(path, os.R_OK) and path.is_file()
        if is_code and path not in files and path.stat().st_size < _LARGEST_FILE:
            files[path] = _flat(text.decode(path.read_bytes()))
    return files
