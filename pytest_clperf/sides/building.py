"""Build a side, and keep a commit's built checkout for the next run against that commit.

Nothing that was built for one commit serves another: no build tool knows of all that it reads.
"""

from __future__ import annotations

import contextlib
import hashlib
import json
import os
import re
import shutil
import subprocess
import sys
import time
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any

from pytest_clperf.git import git
from pytest_clperf.model import secrets
from pytest_clperf.model.errors import SettingError
from pytest_clperf.model.text import printable
from pytest_clperf.opencl.children import child, remove_folder, scratch_folder
from pytest_clperf.sides import cache
from pytest_clperf.sides.commit_files import write_commit

_PROGRESS_EVERY = 10.0
_COLOUR = re.compile(r"\x1b\[[\d;]*[A-Za-z]")
_BUILD_VARIABLE = re.compile(r"CC|CXX|FC|.*FLAGS|(CMAKE|PKG_CONFIG)_.*|CPATH|LIBRARY_PATH")
_BUILT = "built.json"
"""In a slot: its commit and files, only while they are those that a successful build left."""


class _Kept:
    def __init__(self, top: Path, commit: str, slot: Path) -> None:
        self.tree, self._note = slot / "tree" / (top.name or "root"), slot / _BUILT
        self._top, self._commit = top, commit
        last = _last_build(slot)
        self._note.unlink(missing_ok=True)
        self.check_out(reuse=last.get("commit") == commit and self._restore(last["files"]))

    def _restore(self, built: dict[str, Any]) -> bool:
        """Remove what tests have left since the last build. False if that build is of no use."""
        now = _files(self.tree)
        if any(now.get(path) != stamp for path, stamp in built.items()):
            return False
        for path in sorted(now.keys() - built.keys(), reverse=True):
            (Path.rmdir if now[path] is None else Path.unlink)(self.tree / path)
        return True

    def check_out(self, reuse: bool) -> None:
        if not reuse and self.tree.exists():
            remove_folder(self.tree)
        self.is_reused, self.missing = reuse, write_commit(self._top, self._commit, self.tree)
        self._expected = _files(self.tree)

    def build(self, run: Callable[[], None], folder: Path) -> None:
        self._note.unlink(missing_ok=True)
        is_as_committed = _files(self.tree) == self._expected
        try:
            run()
        except SettingError:
            if not (self.is_reused and is_as_committed):
                raise
            self.check_out(reuse=False)  # `mkdir build` works only once
            folder.mkdir(parents=True, exist_ok=True)
            run()
        now, tracked = _files(self.tree), git(self.tree, "ls-files", "-z").split("\0")
        if is_as_committed and all(now.get(path) == self._expected.get(path) for path in tracked):
            files = {path: stamp for path, stamp in now.items() if "__pycache__" not in path}
            last = {"commit": self._commit, "files": files}
            self._note.write_text(json.dumps(last), encoding="utf-8")


_in_use: list[_Kept] = []


@contextlib.contextmanager
def kept_checkout(
    top: Path, commit: str, command: str, folder: Path
) -> Iterator[tuple[Path, list[str]]]:
    """A checkout to `build`, in its copy of `folder`, and the submodules that it lacks."""
    key = _build_key(top, folder, command)
    with cache.slot(key, lambda slot: _last_build(slot).get("commit") == commit) as slot:
        _in_use.append(kept := _Kept(top, commit, slot))
        try:
            yield kept.tree, kept.missing
        finally:
            _in_use.remove(kept)


def build(
    command: str,
    folder: Path,
    environment: Mapping[str, str],
    side: str = "the other checkout",
    say: Callable[[str], None] = lambda text: print(f"clperf: {text}", file=sys.stderr, flush=True),
) -> None:
    """Run the set-up command of `side` in `folder`. `say` shows one line of progress."""
    kept = next((used for used in _in_use if folder.is_relative_to(used.tree)), None)
    secrets.remember([command], environment)
    shown = secrets.masked(command)

    def run() -> None:
        how = ", on top of its last build" if kept and kept.is_reused else ""
        say(printable(f"building {side}{how}: {shown}"))
        status, output = _run(command, folder, environment, lambda s: say(f"building {side}, {s}"))
        if status:
            raise SettingError(
                f"--cl-against-setup: {shown!r} exited with {status} in {side}. "
                f"Its output ends:\n{output}"
            )

    if kept:
        kept.build(run, folder)
    else:
        run()


def _run(
    command: str, folder: Path, environment: Mapping[str, str], say: Callable[[str], None]
) -> tuple[int, str]:
    """The exit status and the end of the output."""
    with scratch_folder("clperf-build-") as scratch, (scratch / "log").open("wb") as log:

        def tail() -> str:
            with (scratch / "log").open("rb") as file:
                file.seek(max(file.seek(0, os.SEEK_END) - 20_000, 0))
                return secrets.output_end(_COLOUR.sub("", file.read().decode(errors="replace")))

        streams = {"stdin": subprocess.DEVNULL, "stdout": log, "stderr": subprocess.STDOUT}
        with child(command, shell=True, cwd=folder, env=environment, **streams) as process:
            began = time.monotonic()
            while True:
                with contextlib.suppress(subprocess.TimeoutExpired):
                    return process.wait(_PROGRESS_EVERY), tail()
                latest = "".join(tail().strip().splitlines()[-1:]) or "no output yet"
                say(f"{time.monotonic() - began:.0f} s: {printable(latest[:100])}")


def _build_key(top: Path, folder: Path, command: str) -> str:
    """A digest of what, other than the commit, decides what a build makes."""
    named = set(re.findall(r"[$%]\{?(\w+)", command))
    variables = [
        (k, v) for k, v in os.environ.items() if k in named or _BUILD_VARIABLE.fullmatch(k)
    ]
    compilers = (os.environ.get("CC", "cc"), os.environ.get("CXX", "c++"))
    tools = [(path, Path(path).stat().st_mtime) for path in map(shutil.which, compilers) if path]
    facts = top, folder, command, sorted(variables), tools, sys.prefix, sys.version
    return hashlib.sha256(ascii(facts).encode()).hexdigest()[:12]


def _last_build(slot: Path) -> dict[str, Any]:
    try:
        return dict(json.loads((slot / _BUILT).read_bytes()))
    except (OSError, ValueError):
        return {}


def _files(tree: Path) -> dict[str, list[int] | None]:
    """The time and size of each file outside `.git`, and None for each folder."""
    found: dict[str, list[int] | None] = {}
    for parent, folders, files in os.walk(tree):
        folders[:] = (name for name in folders if name != ".git")
        for path in (Path(parent, name) for name in (*folders, *files)):
            info, is_folder = path.lstat(), path.is_dir() and not path.is_symlink()
            stamp = None if is_folder else [info.st_mtime_ns, info.st_size]
            found[path.relative_to(tree).as_posix()] = stamp
    return found
