"""Runs first in every Python of the other side: send its imports to its own checkout, and note
any use of this side's code. If both sides ran the working tree, every change would look `ok`.

That Python may lack this package, so only the standard library is used, and little of it.
"""

from __future__ import annotations

import atexit
import os
import sys
from importlib.machinery import ModuleSpec, PathFinder

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence
    from typing import Any

VARIABLE = "CLPERF_OTHER_SIDE"
"""Lines: the file to note breaches in, our tree, their tree, and the project's packages."""
_PLUGIN = os.path.realpath(os.path.join(os.path.dirname(__file__), "..", ".."))
"""Both sides use this very copy, also where it lies in the working tree."""


def _is_in(path: str, folder: str) -> bool:
    return (path + os.sep).startswith(folder.rstrip(os.sep) + os.sep)


class Trees:
    """Our working tree and their checkout, as real paths."""

    def __init__(self, ours: str, theirs: str) -> None:
        self.ours, self.theirs = ours, theirs

    def is_ours(self, path: str) -> bool:
        """Whether a real path is the working tree's own, and not an environment's inside it."""
        is_nested = _is_in(path, self.theirs) and _is_in(self.theirs, self.ours)
        if not _is_in(path, self.ours) or is_nested or _is_in(path, _PLUGIN):
            return False
        while len(path) > len(self.ours):
            marks = (os.path.join(path, mark) for mark in ("pyvenv.cfg", "conda-meta"))
            if os.path.basename(path) == "site-packages" or any(map(os.path.exists, marks)):
                return False
            path = os.path.dirname(path)
        return True

    def redirect(self, path: str) -> str:
        """The other side's counterpart of an absolute path. Any other is left alone."""
        if (
            not os.path.isabs(path)
            or "\0" in path
            or not self.is_ours(real := os.path.realpath(path))
        ):
            return path
        return os.path.normpath(os.path.join(self.theirs, os.path.relpath(real, self.ours)))


class Guard(Trees):
    def __init__(self, notes: str, ours: str, theirs: str, *packages: str) -> None:
        super().__init__(ours, theirs)
        self._notes, self._packages = notes, packages
        self._seen: set[str] = set()
        self._imported: list[str] = []

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: Any = None
    ) -> ModuleSpec | None:
        """As a meta path finder: send editable installs' own finders to the other side."""
        others = sys.meta_path[sys.meta_path.index(self) + 1 :]
        specs = (f.find_spec(name, path, target) for f in others if hasattr(f, "find_spec"))
        spec = next(filter(None, specs), None)
        if spec is None:
            return None
        if not spec.has_location or not spec.origin:  # built in, or a namespace package
            folders = list(spec.submodule_search_locations or ())
            if (moved := list(map(self.redirect, folders))) != folders:
                spec.submodule_search_locations = moved
            return spec
        if (origin := self.redirect(spec.origin)) == spec.origin:
            return spec
        home = os.path.dirname(
            os.path.dirname(origin) if spec.submodule_search_locations else origin
        )
        if found := PathFinder.find_spec(name, [home]):
            return found
        if os.path.exists(origin):  # the package's folder has another name than the package
            from importlib.util import spec_from_file_location

            return spec_from_file_location(name, origin)
        raise ModuleNotFoundError(
            f"{name} exists only in the working tree. If it is compiled or generated, build it "
            "with --cl-against-setup",
            name=name,
        )

    def audit(self, event: str, arguments: tuple[Any, ...]) -> None:
        """Note a file of the working tree that is read in place of the other side's version."""
        if event != "ctypes.dlopen" and (
            event != "open" or arguments[2] & (os.O_WRONLY | os.O_RDWR)
        ):
            return
        if isinstance(arguments[0], (str, os.PathLike)) and not self._is_comparing:
            path = os.fsdecode(arguments[0])
            is_here = os.path.normcase(path).startswith(os.path.normcase(self.ours))
            if is_here and os.path.isfile(theirs := self.redirect(path)):
                self._note_if_changed(path, theirs)

    _is_comparing = False

    def _note_if_changed(self, ours: str, theirs: str) -> None:
        self._is_comparing = True
        try:
            import filecmp

            if os.path.isfile(ours) and not filecmp.cmp(ours, theirs):
                self._note(f"read {ours}, which is in the working tree")
        finally:
            self._is_comparing = False

    def check_imports(self) -> None:
        """A module stays loaded, so it is noted every time."""
        for name in sys.modules.keys() - self._seen:
            self._seen.add(name)
            module = sys.modules.get(name)
            file = vars(module).get("__file__") if type(module) is type(sys) else None
            if not isinstance(file, str) or name == "pytest_clperf":
                continue
            if self.is_ours(path := os.path.realpath(file)):
                self._imported.append(f"imported {name} from the working tree")
            elif name in self._packages and not _is_in(path, self.theirs):
                self._imported.append(f"imported {name} from the copy at {path}")
        for breach in self._imported[:1]:
            self._note(breach)

    def _note(self, breach: str) -> None:
        if os.path.isdir(os.path.dirname(self._notes)):
            with open(self._notes, "ab") as notes:
                notes.write(os.fsencode(breach) + b"\n")


def _install() -> None:
    guard = Guard(*os.environ[VARIABLE].split("\n"))
    sys.path[:] = (entry for entry in sys.path if entry != os.path.dirname(__file__))
    if (shadowed := PathFinder.find_spec(__name__)) and shadowed.loader:
        sys.modules[__name__] = module = type(sys)(__name__)
        module.__file__ = shadowed.origin
        shadowed.loader.exec_module(module)
    sys.path[:] = map(guard.redirect, sys.path)
    sys.meta_path.insert(0, guard)
    sys.addaudithook(guard.audit)
    atexit.register(guard.check_imports)


if __name__ == "sitecustomize" and VARIABLE in os.environ:
    _install()
