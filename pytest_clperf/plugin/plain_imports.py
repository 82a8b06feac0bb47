"""Import the rest of this package without pytest's rewriting of asserts.

pytest rewrites every module of an installed plugin, and ignores the bytecode that pip compiled.
Where it cannot cache its own, as in many containers, each fresh process would compile them again.
"""

from __future__ import annotations

import sys
from collections.abc import Callable, Sequence
from importlib.machinery import ModuleSpec, PathFinder


class _Finder:
    def find_spec(
        self, name: str, path: Sequence[str] | None, target: object = None
    ) -> ModuleSpec | None:
        return PathFinder.find_spec(name, path) if name.startswith("pytest_clperf.") else None


def install() -> Callable[[], None]:
    """Goes ahead of pytest's import hook. Returns what undoes it."""
    sys.meta_path.insert(0, finder := _Finder())

    def undo() -> None:
        sys.meta_path[:] = (other for other in sys.meta_path if other is not finder)

    return undo
