"""Give profiling to a pyopencl queue that a library makes as it is imported.

The library may set a driver's variables first, so OpenCL is left alone until it asks for the
platforms. Every pytest run loads this module, so its imports stay small.
"""

from __future__ import annotations

import importlib.util
import sys
from collections.abc import Callable
from importlib.machinery import ModuleSpec
from typing import Any


class FirstUse:
    """Calls `prepare` just before pyopencl first lists the platforms."""

    def __init__(self, prepare: Callable[[], None]) -> None:
        self._prepare, self._is_due = prepare, True
        self._wrapped: tuple[Any, Any] | None = None
        if "pyopencl" in sys.modules:
            self._wrap(sys.modules["pyopencl"])
        else:
            sys.meta_path.insert(0, self)

    def find_spec(self, name: str, path: object, target: object = None) -> ModuleSpec | None:
        if name != "pyopencl":
            return None
        sys.meta_path.remove(self)
        spec: Any = importlib.util.find_spec(name)
        if spec is not None:
            execute = spec.loader.exec_module

            def execute_and_wrap(module: Any) -> None:
                execute(module)
                self._wrap(module)

            spec.loader.exec_module = execute_and_wrap
        return spec  # type: ignore[no-any-return]

    def _wrap(self, pyopencl: Any) -> None:
        def get_platforms() -> Any:
            self.now()
            return pyopencl.get_platforms()

        self._wrapped, pyopencl.get_platforms = (pyopencl, pyopencl.get_platforms), get_platforms

    def now(self) -> None:
        if self._is_due:
            self.cancel()  # `prepare` asks for the platforms too
            self._prepare()

    def cancel(self) -> None:
        self._is_due = False
        sys.meta_path[:] = [finder for finder in sys.meta_path if finder is not self]
        if self._wrapped:
            (pyopencl, original), self._wrapped = self._wrapped, None
            pyopencl.get_platforms = original
