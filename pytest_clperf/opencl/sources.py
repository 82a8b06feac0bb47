"""Copy a source file and its headers to a folder from which every driver can compile them.

Drivers split `-I` paths at spaces, cannot read UTF-16, and may serve a cached binary after a
header has changed. So the compiler is given UTF-8 copies, in a folder named by their digest. It
still resolves every `#include` itself: this module only has to copy all that it might read.
"""

from __future__ import annotations

import atexit
import contextlib
import functools
import hashlib
import os
import re
import shutil
import tempfile
import time
from collections.abc import Iterator, Sequence
from pathlib import Path

import platformdirs

from pytest_clperf.model import text
from pytest_clperf.opencl.children import scratch_folder

_COMMENT = re.compile(r"""//[^\n]*|/\*.*?\*/|(["'])(?:\\.|(?!\1)[^\\\n])*\1""", re.S)
_DIRECTIVE = re.compile(r"^[^\S\n]*(?:#|%:|\?\?=)(.*)", re.M)
_INCLUDE = re.compile(r'(?:\b|__has_)(?:include|import)(_next)?\b[ \t(]*(?:"(.+?)"|<(.+?)>|\w)')
_PLAIN_PATH = re.compile(r"[\w./\\:~+@-]+", re.A)
_KEPT_FOR = 30 * 24 * 3600


class SourceTree:
    """The files that a build may read. Their folders' paths are resolved; their names are not."""

    def __init__(self, folders: Sequence[Path], options: Sequence[str]) -> None:
        self.files: dict[Path, str] = {}
        self._cwd = Path.cwd()  # searched last, since most drivers do search it
        real = (Path(os.path.realpath(folder)) for folder in folders)
        self._search = list(dict.fromkeys([*real, self._cwd]))
        self._searched: set[Path] = set()
        self._nested: set[Path] = set()  # folders that a header's name enters, or leaves by `..`
        self._links: dict[Path, Path] = {}
        self._unread: list[Path] = []
        self._macros = list(options)
        self._use_macros: dict[Path, None] = {}  # folders of files that have `#include MACRO`
        self._copies: dict[Path, Path] = {}
        self._home = Path()

    def add(self, path: Path, source: str) -> None:
        self.files[path] = source
        self._unread.append(path)

    def find(self, name: str, beside: Path | None) -> Path | None:
        """Add the header beside its includer, or else every one in the `-I` folders."""
        if beside and (header := self._open(beside, name)):
            return header
        found = {folder: path for folder in self._search if (path := self._open(folder, name))}
        self._searched |= found.keys()
        return next(iter(found.values()), None)

    def add_headers(self) -> None:
        while self._unread:
            while self._unread:
                self._scan(self._unread.pop())
            for folder in self._use_macros:
                for name in _macro_names("\n".join(self._macros), [folder, *self._search]):
                    self.find(name, None)
                    self._open(folder, name)

    def write(self) -> list[str]:
        """Make the copies. Returns the `-I` options that go with them."""
        files: dict[Path, str] = {}
        links = {self._place(link): self._place(real) for link, real in self._links.items()}
        first: dict[str, Path] = {}
        for path, source in self.files.items():
            place = self._place(path)
            # `#pragma once` must still know a file under its second name.
            if (original := first.setdefault(os.path.realpath(path), place)) == place:
                files[place] = source
            else:
                links[place] = original
        search = [self._place(folder) for folder in self._search if folder in self._searched]
        for number, place in enumerate(search):
            if not _PLAIN_PATH.fullmatch(str(place)):
                search[number] = Path(f"I{number}")
                links[search[number]] = place
        folders = [self._place(folder) for folder in sorted(self._nested)]
        self._home = _store(files, links, folders)
        paths = ((self._home / place).as_posix() for place in search)
        return [word for p in paths for word in ("-I", f'"{p}"' if " " in p else p)]

    def copy_of(self, path: Path) -> Path:
        return self._home / self._place(path)

    @contextlib.contextmanager
    def hide_working_directory(self) -> Iterator[None]:
        """PoCL searches it before any `-I`, so leave it if it has one of the headers."""
        with contextlib.ExitStack() as stack:
            if self._cwd in self._searched:
                stack.callback(os.chdir, self._cwd)
                os.chdir(self._home)
            yield

    def with_real_paths(self, log: str) -> str:
        """A compiler's log, naming the user's files in place of the copies."""
        roots = {str(copy): real for real, copy in self._copies.items()}
        searched = (folder for folder in self._search if folder in self._searched)
        roots |= {f"I{number}": folder for number, folder in enumerate(searched)}
        copy = re.escape(self._home.as_posix()) + r"/(I?\d+)/"
        return re.sub(copy, lambda found: f"{roots[found[1]]}{os.sep}", log)

    def _scan(self, path: Path) -> None:
        for directive in _DIRECTIVE.findall(without_comments(self.files[path])):
            self._macros.append(directive)
            for is_next, quoted, angled in _INCLUDE.findall(directive):
                if quoted or angled:
                    self.find(quoted or angled, path.parent if quoted and not is_next else None)
                else:
                    self._use_macros[path.parent] = None

    def _open(self, folder: Path, name: str) -> Path | None:
        if not os.path.isfile(folder / name):  # noqa: PTH113 - Path.is_file raises on a long name
            return None
        for part in Path(name).parent.parts:
            step, real = folder / part, (folder / part).resolve()
            if part == "..":
                self._nested.add(folder)
            elif step.is_symlink():
                self._links[step] = real
            else:
                self._nested.add(real)
            folder = real
        if (path := folder / Path(name).name) not in self.files:
            try:
                self.add(path, text.decode(path.read_bytes()))
            except OSError as error:  # an error only if the compiler gets there
                self.add(path, f"#error cannot read this file: {error.strerror}\n")
        return path

    def _place(self, path: Path) -> Path:
        """Where the copy goes. Top folders are numbered, so that every checkout gives the same."""
        is_inside = path in self._nested or path in self.files or path in self._links
        if is_inside and path != path.parent:
            return self._place(path.parent) / path.name
        return self._copies.setdefault(path, Path(str(len(self._copies))))


def without_comments(source: str) -> str:
    """With continued lines joined, as a preprocessor looks for directives."""
    joined = re.sub(r"\\[ \t]*\n", "", source)
    return _COMMENT.sub(lambda token: token[0] if token[1] else " ", joined)


def _macro_names(macros: str, folders: Sequence[Path]) -> Iterator[str]:
    """Every name that `#include MACRO` could expand to: macros can only join their own tokens."""
    tokens = sorted(set(re.findall(r"\w+|[^\w\n]", macros)))
    is_joined = re.compile(f"(?:{'|'.join(map(re.escape, tokens))})+").fullmatch
    written = re.findall(r'(?<=["<])[^"<>\n]+(?=[">])|(?:\.\./)+|(?<![\w.)])/\w[\w./-]+', macros)
    for folder in folders:
        pending = [(name, frozenset[str]()) for name in dict.fromkeys(["", *written])]
        for name, above in pending:
            yield name
            with contextlib.suppress(OSError):
                if (real := os.path.realpath(folder / name)) not in above and real != os.sep:
                    inside = sorted(filter(is_joined, os.listdir(real)))  # noqa: PTH208
                    pending += [(str(Path(name, part)), above | {real}) for part in inside]


def _store(files: dict[Path, str], links: dict[Path, Path], folders: list[Path]) -> Path:
    contents = ascii((files, links, sorted(folders)))
    home = cache_folder() / hashlib.sha256(contents.encode()).hexdigest()[:24]
    if not home.is_dir():
        home.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=home.parent) as scratch:
            draft = Path(scratch, "draft")
            for folder in (*folders, *(place.parent for place in (*files, *links))):
                (draft / folder).mkdir(parents=True, exist_ok=True)
            for place, source in files.items():
                (draft / place).write_bytes(source.encode(errors="surrogateescape"))
            for place, target in links.items():
                (draft / place).symlink_to(os.path.relpath(draft / target, (draft / place).parent))
            with contextlib.suppress(OSError):  # another process was first
                draft.rename(home)
    os.utime(home)
    return home


@functools.cache
def cache_folder() -> Path:
    """The same in every process if possible, since its path is in the drivers' cache keys."""
    folder = platformdirs.user_cache_path("pytest-clperf") / "sources"
    with contextlib.suppress(OSError):
        if _PLAIN_PATH.fullmatch(str(folder)):
            folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            tempfile.TemporaryFile(dir=folder).close()
            for entry in folder.iterdir():
                with contextlib.suppress(OSError):
                    if entry.stat().st_mtime < time.time() - _KEPT_FOR:
                        (shutil.rmtree if entry.is_dir() else os.unlink)(entry)
            return folder
    stack = contextlib.ExitStack()
    atexit.register(stack.close)
    if os.name == "posix" and not _PLAIN_PATH.fullmatch(tempfile.gettempdir()):
        return Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="clperf-", dir="/tmp")))
    return stack.enter_context(scratch_folder())
