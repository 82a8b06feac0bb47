"""Give profiling to a pyopencl queue that is made while a test module is imported.

The module may set a driver's variables first, so OpenCL is left alone until it asks for
the platforms.
"""

from __future__ import annotations

import contextlib
import importlib.util
import sys
from collections.abc import Callable, Iterator
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

import pytest


@contextlib.contextmanager
def before_first_use(prepare: Callable[[], None]) -> Iterator[None]:
    with pytest.MonkeyPatch.context() as patch:

        def wrap(pyopencl: ModuleType) -> None:
            def get_platforms() -> Any:
                patch.undo()  # `prepare` asks for the platforms too
                prepare()
                return pyopencl.get_platforms()

            patch.setattr(pyopencl, "get_platforms", get_platforms)

        finder = _AfterImport(wrap)
        if "pyopencl" in sys.modules:
            wrap(sys.modules["pyopencl"])
        else:
            sys.meta_path.insert(0, finder)
        try:
            yield
        finally:
            sys.meta_path[:] = [each for each in sys.meta_path if each is not finder]


class _AfterImport:
    def __init__(self, then: Callable[[ModuleType], None]) -> None:
        self._then = then

    def find_spec(self, name: str, path: object, target: object = None) -> ModuleSpec | None:
        if name != "pyopencl":
            return None
        sys.meta_path.remove(self)
        spec: Any = importlib.util.find_spec(name)
        execute = spec.loader.exec_module
        spec.loader.exec_module = lambda module: (execute(module), self._then(module))
        return spec  # type: ignore[no-any-return]
