"""Give profiling to a pyopencl queue that is made while a test module is imported.

The module may set a driver's variables first, so OpenCL is left alone until it makes a queue.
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
def before_each_queue(prepare: Callable[[], None]) -> Iterator[None]:
    with pytest.MonkeyPatch.context() as patch:

        def wrap(pyopencl: ModuleType) -> None:
            plain = pyopencl.CommandQueue.__init__

            def make(*args: Any, **kwargs: Any) -> None:
                prepare()
                plain(*args, **kwargs)

            patch.setattr(pyopencl.CommandQueue, "__init__", make)

        finder = _AfterImport(wrap)
        if "pyopencl._cl" in sys.modules:
            wrap(sys.modules["pyopencl._cl"])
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
        if name != "pyopencl._cl":
            return None
        sys.meta_path.remove(self)
        spec: Any = importlib.util.find_spec(name)
        execute = spec.loader.exec_module
        spec.loader.exec_module = lambda module: (execute(module), self._then(module))
        return spec  # type: ignore[no-any-return]
