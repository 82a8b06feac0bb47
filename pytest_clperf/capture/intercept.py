"""See every command that goes through pyopencl, for the length of a measurement."""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import lru_cache, partial
from types import ModuleType
from typing import Any

import numpy as np
import pyopencl as cl
from pyopencl import _cl

Logged = tuple[Any, Any, Any]
"""A command's event, its kernel or the name of the transfer, and a kernel's global size."""

_KERNEL = "enqueue_nd_range_kernel"
_NOT_WORK = ("marker", "barrier", "wait_for_events")
_ENQUEUERS = {
    name: getattr(_cl, name)
    for name in dir(_cl)
    if name.lstrip("_").startswith("enqueue_") and not any(word in name for word in _NOT_WORK)
}


class Interceptor:
    """While entered, appends each command to `log`. Leaves pyopencl as it found it."""

    def __init__(self, fn: Callable[..., object]) -> None:
        self.log: list[Logged] = []
        self._globals: dict[str, Any] = getattr(getattr(fn, "func", fn), "__globals__", {})
        self._wrappers = {
            name: self._kernel(each) if name == _KERNEL else self._transfer(each, name)
            for name, each in _ENQUEUERS.items()
        }
        self._undo = ExitStack()

    def __enter__(self) -> None:
        for module, name in _bindings(len(sys.modules)):
            if vars(module).get(name) is _ENQUEUERS[name]:
                setattr(module, name, self._wrappers[name])
        by_identity = {id(each): name for name, each in _ENQUEUERS.items()}
        for alias, value in list(self._globals.items()):
            if id(value) in by_identity:
                self._globals[alias] = self._wrappers[by_identity[id(value)]]
                self._undo.callback(self._globals.__setitem__, alias, value)
        unmap = self._transfer(vars(_cl.MemoryMap)["release"], "unmap")
        self._undo.enter_context(_patched(_cl.MemoryMap, "release", unmap))

    def __exit__(self, *exception: object) -> None:
        self._undo.close()
        # Looked up anew, since a module that the callable imported may have bound a wrapper.
        for module, name in _bindings(len(sys.modules)):
            if vars(module).get(name) is self._wrappers[name]:
                setattr(module, name, _ENQUEUERS[name])

    def visible(self, fn: Callable[..., object]) -> Callable[..., object]:
        """`fn`, or its wrapper where it is itself one of pyopencl's enqueue functions."""
        if isinstance(fn, partial):
            return partial(self.visible(fn.func), *fn.args, **fn.keywords)
        return next((self._wrappers[n] for n, each in _ENQUEUERS.items() if each is fn), fn)

    def _kernel(self, enqueue: Callable[..., Any]) -> Callable[..., Any]:
        append = self.log.append

        def launch(
            queue: Any,
            kernel: Any,
            global_work_size: Any,
            local_work_size: Any,
            global_work_offset: Any = None,
            wait_for: Any = None,
            g_times_l: bool = False,
            allow_empty_ndrange: bool = False,
        ) -> Any:
            event = enqueue(
                queue,
                kernel,
                global_work_size,
                local_work_size,
                global_work_offset,
                wait_for,
                g_times_l,
                allow_empty_ndrange,
            )
            # With `allow_empty_ndrange`, pyopencl turns an empty launch into a marker.
            if not (allow_empty_ndrange and 0 in global_work_size):
                append((event, kernel, global_work_size))
            return event

        return launch

    def _transfer(self, enqueue: Callable[..., Any], name: str) -> Callable[..., Any]:
        append, label = self.log.append, name.lstrip("_").removeprefix("enqueue_")

        def transfer(*args: Any, **kwargs: Any) -> Any:
            result = enqueue(*args, **kwargs)
            append((result[1] if type(result) is tuple else result, label, None))
            return result

        return transfer


class Scout:
    """What a call does besides enqueueing. Too slow to watch during a timed call."""

    def __init__(self) -> None:
        self.exposed_queues: list[cl.CommandQueue] = []
        """Queues whose raw handle left pyopencl, as it does on its way to a native library."""
        self.untyped_scalars = 0

    @contextmanager
    def watching(self) -> Iterator[None]:
        handle = vars(_cl.CommandQueue)["int_ptr"]
        set_arguments = vars(_cl.Kernel)["_set_arg_multi"]

        def read_handle(queue: cl.CommandQueue) -> Any:
            reader = sys._getframe(1).f_globals.get("__name__", "")
            if reader.partition(".")[0] not in ("pyopencl", "pytools"):
                self.exposed_queues.append(queue)
            return handle.__get__(queue)

        def count_scalars(kernel: cl.Kernel, arguments: tuple[Any, ...]) -> Any:
            self.untyped_scalars += sum(isinstance(each, np.generic) for each in arguments)
            return set_arguments(kernel, arguments)

        with (
            _patched(_cl.CommandQueue, "int_ptr", property(read_handle)),
            _patched(_cl.Kernel, "_set_arg_multi", count_scalars),
        ):
            yield


@contextmanager
def _patched(owner: object, name: str, value: object) -> Iterator[None]:
    original = vars(owner)[name]
    setattr(owner, name, value)
    try:
        yield
    finally:
        setattr(owner, name, original)


@lru_cache(maxsize=1)
def _bindings(module_count: int) -> list[tuple[ModuleType, str]]:
    """Each module that has bound an enqueue function, as `from pyopencl import ...` does."""
    # Subclasses are passed over: a lazy module would load on the first look.
    modules = [module for module in list(sys.modules.values()) if type(module) is ModuleType]
    names = _ENQUEUERS.keys()
    return [(module, name) for module in modules for name in names & vars(module).keys()]
