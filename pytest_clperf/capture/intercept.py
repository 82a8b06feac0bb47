"""Stand-ins for pyopencl's functions, which write what they see to the current call's log."""

from __future__ import annotations

import math
import re
import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from functools import cache
from typing import Any

import numpy as np
import pyopencl as cl
from pyopencl import _cl

from pytest_clperf.capture.rebinding import Constructor, Rebinder, Swap, replace_attribute
from pytest_clperf.model.metrics import COUNTS

Function = Callable[..., Any]
Logged = tuple[Any, Any, tuple[int, ...] | None, tuple[int, ...] | None]
"""A command's event, its kernel or the transfer's name, and a kernel's global and local size."""

BYTES = ("bytes_to_device", "bytes_from_device", "bytes_on_device")
_NOT_WORK = (cl.command_type.MARKER, cl.command_type.BARRIER, cl.command_type.USER)
_adopt_event = _cl.Event.from_int_ptr


class Log:
    """One call."""

    __slots__ = ("commands", "counts", "native_queues", "own_queue", "queues")

    def __init__(self, own_queue: cl.CommandQueue) -> None:
        self.own_queue = own_queue
        self.commands: list[Logged] = []
        self.counts: dict[str, int] = dict.fromkeys(COUNTS, 0)
        self.queues: list[cl.CommandQueue] = []
        """The others that it used, with repeats."""
        self.native_queues: list[cl.CommandQueue] = []
        """Those that a native library seems to use."""

    def add(self, **amounts: int) -> None:
        for name in amounts.keys() & self.counts.keys():
            self.counts[name] += amounts[name]


class _Current:
    __slots__ = ("log",)
    log: Log | None


current = _Current()
current.log = None
exposed_queues: set[int] = set()
"""Handles that have left pyopencl at any time, as they do on their way to a native library."""


def _count(**amounts: int) -> None:
    if (log := current.log) is not None:
        log.add(**amounts)


def _counting(function: Function, **amounts: int) -> Function:
    def counted(*args: Any, **kwargs: Any) -> Any:
        _count(**amounts)
        return function(*args, **kwargs)

    return counted


def _launching(enqueue: Function) -> Function:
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
        size, local, offset = global_work_size, local_work_size, global_work_offset
        event = enqueue(
            queue, kernel, size, local, offset, wait_for, g_times_l, allow_empty_ndrange
        )
        log = current.log
        # With `allow_empty_ndrange`, pyopencl turns an empty launch into a marker.
        if log is not None and not (allow_empty_ndrange and event.command_type in _NOT_WORK):
            local = None if local is None else tuple(local)
            if g_times_l and local:
                size = map(math.prod, zip((*size, 1, 1), local, strict=False))
            log.commands.append((event, kernel, tuple(size), local))
            if queue is not log.own_queue:
                log.queues.append(queue)
        return event

    return launch


def _transferring(enqueue: Function, name: str) -> Function:
    parameters = re.findall(r"(?:\(|, )(\w+):", (enqueue.__doc__ or "").partition("\n")[0])

    def transfer(*args: Any, **kwargs: Any) -> Any:
        result = enqueue(*args, **kwargs)
        if (log := current.log) is not None:
            event = result[1] if type(result) is tuple else result
            # A plain event, since dropping the caller's must still wait for a copy to the host.
            log.commands.append((_adopt_event(event.int_ptr), name, None, None))
            log.queues.append(event.command_queue)
            if "unmap" not in name and "migrate" not in name:
                given = dict(zip(parameters, args, strict=False)) | kwargs
                blocks = "is_blocking" in parameters and bool(given.get("is_blocking", True))
                log.add(transfers=1, waits=blocks)
                _count_bytes(log, name, given, result)
        return result

    return transfer


def _count_bytes(log: Log, name: str, given: Mapping[str, Any], result: Any) -> None:
    memories = [each for each in given.values() if isinstance(each, _cl.MemoryObjectHolder)]
    if name == "svm_memcpy":  # pyopencl does not know which side is the host's
        for each in BYTES:
            log.counts.pop(each, None)
        return
    if "region" in given:
        images = (each for each in memories if isinstance(each, _cl.Image))
        element: Any = next((each.get_image_info(cl.image_info.ELEMENT_SIZE) for each in images), 1)
        size = math.prod(given["region"]) * element
    elif "hostbuf" in given or name == "map_buffer":
        size = memoryview(given["hostbuf"] if "hostbuf" in given else result[0]).nbytes
    else:
        size = given.get("size", given.get("byte_count"))
        if size is None or size < 0:
            size = min(each.size for each in memories or [given.get("svm") or given["dst"]])
    flags, size = given.get("flags", 0), int(size)
    to_device = name.startswith("write") or bool(flags & ~cl.map_flags.READ)
    from_device = name.startswith("read") or bool(flags & cl.map_flags.READ)
    shares = to_device, from_device, not (to_device or from_device)
    log.add(**{each: size * share for each, share in zip(BYTES, shares, strict=True)})


def _count_memory(memory: Any) -> None:
    _count(allocations=1, allocated_bytes=memory.size)
    if getattr(memory, "flags", 0) & cl.mem_flags.COPY_HOST_PTR:
        _count(transfers=1, bytes_to_device=memory.size)


def _after(function: Function, note: Callable[[Any, Any], None]) -> Function:
    """`note` gets the first argument and the result."""

    def noted(first: Any, *args: Any, **kwargs: Any) -> Any:
        result = function(first, *args, **kwargs)
        note(first, result)
        return result

    return noted


def _pooling(allocate: Function) -> Function:
    def from_pool(pool: Any, *args: Any, **kwargs: Any) -> Any:
        before = pool.managed_bytes
        memory = allocate(pool, *args, **kwargs)
        if (grown := pool.managed_bytes - before) > 0:
            _count(allocations=1, allocated_bytes=grown)
        return memory

    return from_pool


def _note_foreign_event(_: object, event: Any) -> None:
    if (log := current.log) is not None and event.command_type not in _NOT_WORK:
        log.native_queues.append(event.command_queue)


@cache
def rebinder() -> Rebinder:
    swaps = [Swap(_cl.enqueue_nd_range_kernel, _launching(_cl.enqueue_nd_range_kernel))]
    for name, function in vars(_cl).items():
        short = re.fullmatch(r"_?enqueue_(?!nd_range|marker|barrier|wait_for)(\w+)", name)
        if short:
            swaps.append(Swap(function, _transferring(function, short[1])))
    swaps.append(Swap(_cl.wait_for_events, _counting(_cl.wait_for_events, waits=1)))
    swaps.append(Swap(_cl.Kernel, Constructor(_cl.Kernel, lambda _: _count(kernels_created=1))))
    swaps += (Swap(k, Constructor(k, _count_memory)) for k in (_cl.Buffer, _cl.SVMAllocation))
    return Rebinder(swaps)


@cache
def _methods() -> list[tuple[type, str, object]]:
    def allocating(function: Function) -> Function:
        return _after(function, lambda _, memory: None if memory is None else _count_memory(memory))

    wrappers: dict[str, Callable[[Function], object]] = {
        "MemoryMap.release": lambda f: _transferring(f, "unmap"),
        "CommandQueue.finish": lambda f: _counting(f, waits=1),
        "Event.wait": lambda f: _counting(f, waits=1),
        "Event.from_int_ptr": lambda f: staticmethod(_after(f, _note_foreign_event)),
        "_Program._build": lambda f: _counting(f, builds=1),
        "_Program.compile": lambda f: _counting(f, builds=1),
        "_Program.link": lambda f: staticmethod(_counting(f, builds=1)),
        "_Program.all_kernels": lambda f: _after(f, lambda _, ks: _count(kernels_created=len(ks))),
        "Kernel.clone": lambda f: _counting(f, kernels_created=1),
        "Image._custom_init": lambda f: _after(f, lambda image, _: _count_memory(image)),
        "AllocatorBase.__call__": allocating,
        "SVMAllocator.__call__": allocating,
        "MemoryPool.__call__": _pooling,
        "MemoryPool.allocate": _pooling,
        "SVMPool.__call__": _pooling,
    }
    found = ((getattr(_cl, n.split(".")[0]), n.split(".")[1], w) for n, w in wrappers.items())
    return [
        (kind, name, wrap(vars(kind)[name])) for kind, name, wrap in found if name in vars(kind)
    ]


def install(undo: ExitStack) -> None:
    for kind, name, stand_in in _methods():
        replace_attribute(kind, name, stand_in, undo)
    rebinder().swap(undo)


def watch_handles(undo: ExitStack) -> None:
    """For the whole run: a library may take a queue's handle long before it is timed."""
    handle = vars(_cl.CommandQueue)["int_ptr"]

    def read_handle(queue: cl.CommandQueue) -> Any:
        reader = sys._getframe(1).f_globals.get("__name__", "")
        if reader.partition(".")[0] not in ("pyopencl", "pytools", "pytest_clperf"):
            exposed_queues.add(handle.__get__(queue))
            if (log := current.log) is not None:
                log.native_queues.append(queue)
        return handle.__get__(queue)

    replace_attribute(_cl.CommandQueue, "int_ptr", property(read_handle), undo)


_KERNEL = _cl.Kernel, None  # in a tuple, where it is never swapped


@contextmanager
def untyped_scalars() -> Iterator[list[object]]:
    """Collects the numpy scalars that kernels get without a declared type."""
    found: list[object] = []
    set_arguments = vars(_KERNEL[0])["_set_arg_multi"]

    def collect(kernel: cl.Kernel, arguments: tuple[Any, ...]) -> Any:
        found.extend(each for each in arguments if isinstance(each, np.generic))
        return set_arguments(kernel, arguments)

    with ExitStack() as undo:
        replace_attribute(_KERNEL[0], "_set_arg_multi", collect, undo)
        yield found
