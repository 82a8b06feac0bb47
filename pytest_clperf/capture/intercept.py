"""Stand-ins for pyopencl's functions, which write what they see to the current call's log."""

from __future__ import annotations

import inspect
import math
import re
import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from functools import cache
from threading import get_ident
from typing import Any

import numpy as np
import pyopencl as cl
from pyopencl import _cl

from pytest_clperf.capture.rebinding import Constructor, Rebinder, Swap, replace_attribute
from pytest_clperf.model.metrics import COUNTS

Function = Callable[..., Any]
Logged = tuple[Any, Any, tuple[int, ...] | None, tuple[int, ...] | None, int | None]
"""A command's event, and its kernel or the transfer's name. For a kernel, its global and local size
and its local memory follow."""

BYTES = ("bytes_to_device", "bytes_from_device", "bytes_on_device")
_NOT_WORK = (cl.command_type.MARKER, cl.command_type.BARRIER, cl.command_type.USER)
_LOCAL_MEMORY = cl.kernel_work_group_info.LOCAL_MEM_SIZE
_SEEN = dict.fromkeys((name for name in COUNTS if name != "unreleased_bytes"), 0)
_KERNEL = (_cl.Kernel,)  # in a tuple, where it is never swapped
_adopt_event = _cl.Event.from_int_ptr


class Log:
    """One call."""

    __slots__ = ("commands", "counts", "device", "native_queues", "own_queue", "queues")

    def __init__(self, own_queue: cl.CommandQueue, device: cl.Device) -> None:
        self.own_queue, self.device = own_queue, device
        self.commands: list[Logged] = []
        self.counts: dict[str, int] = _SEEN.copy()
        self.queues: list[cl.CommandQueue] = []
        """The others that it used, with repeats."""
        self.native_queues: list[cl.CommandQueue] = []
        """Those that a native library seems to use."""

    def add(self, **amounts: int) -> None:
        for name in amounts.keys() & self.counts.keys():
            self.counts[name] += amounts[name]


class _Current:
    log: Log | None = None
    between_calls: set[int] = set()  # noqa: RUF012 - there is one instance
    """The threads that have enqueued a command while there was no log."""


current = _Current()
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
    # pyopencl's own method would repeat its first answer.
    names = inspect.getclosurevars(_KERNEL[0].get_work_group_info)
    ask_driver = {**names.globals, **names.nonlocals}["kernel_old_get_work_group_info"]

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
        if log is None:
            current.between_calls.add(get_ident())
        elif allow_empty_ndrange and event.command_type in _NOT_WORK:
            log.add(markers=1)  # pyopencl has turned an empty launch into one
        else:
            local = None if local is None else tuple(local)
            if g_times_l and local:
                size = map(math.prod, zip((*size, 1, 1), local, strict=False))
            device = log.device if queue is log.own_queue else queue.device
            try:  # it depends on the arguments, which the next launch may change
                local_memory = ask_driver(kernel, _LOCAL_MEMORY, device)
            except cl.Error:
                local_memory = None
            log.commands.append((event, kernel, tuple(size), local, local_memory))
            if queue is not log.own_queue:
                log.queues.append(queue)
        return event

    return launch


def _transferring(enqueue: Function, name: str) -> Function:
    parameters = re.findall(r"(?:\(|, )(\w+):", (enqueue.__doc__ or "").partition("\n")[0])

    def transfer(*args: Any, **kwargs: Any) -> Any:
        result = enqueue(*args, **kwargs)
        if (log := current.log) is None:
            current.between_calls.add(get_ident())
        else:
            event = result[1] if type(result) is tuple else result
            # A plain event, since dropping the caller's must still wait for a copy to the host.
            log.commands.append((_adopt_event(event.int_ptr), name, None, None, None))
            log.queues.append(event.command_queue)
            given = dict(zip(parameters, args, strict=False)) | kwargs
            if "migrate" in name:
                _count_migration(log, given)
            elif "unmap" not in name and not name.endswith("gl_objects"):
                blocks = "is_blocking" in parameters and bool(given.get("is_blocking", True))
                log.add(transfers=1, waits=blocks)
                _count_bytes(log, name, given, result)
        return result

    return transfer


def _count_migration(log: Log, given: Mapping[str, Any]) -> None:
    flags, moved = given.get("flags", 0), given.get("mem_objects") or given.get("svms") or ()
    if not flags & cl.mem_migration_flags.CONTENT_UNDEFINED:
        way = "bytes_from_device" if flags & cl.mem_migration_flags.HOST else "bytes_to_device"
        log.add(transfers=1, **{way: sum(memory.size for memory in moved)})


def _count_bytes(log: Log, name: str, given: Mapping[str, Any], result: Any) -> None:
    memories = [value for value in given.values() if isinstance(value, _cl.MemoryObjectHolder)]
    if name == "svm_memcpy":  # pyopencl does not know which side is the host's
        for count in BYTES:
            log.counts.pop(count, None)
        return
    if "region" in given:
        images = [memory for memory in memories if isinstance(memory, _cl.Image)]
        element: Any = images[0].get_image_info(cl.image_info.ELEMENT_SIZE) if images else 1
        size = math.prod(given["region"]) * element
    elif "hostbuf" in given or name == "map_buffer":
        size = memoryview(given["hostbuf"] if "hostbuf" in given else result[0]).nbytes
    else:
        size = given.get("size", given.get("byte_count"))
        if size is None or size < 0:
            size = min(memory.size for memory in memories or [given.get("svm") or given["dst"]])
    flags, size = given.get("flags") if "map" in name else None, int(size)
    to_device = name.startswith("write") or flags not in (None, cl.map_flags.READ)
    invalidates = cl.map_flags.WRITE_INVALIDATE_REGION  # any other map needs the contents
    from_device = name.startswith("read") or flags not in (None, invalidates)
    shares = to_device, from_device, not (to_device or from_device)
    log.add(**{count: size * share for count, share in zip(BYTES, shares, strict=True)})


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
        elif re.fullmatch(r"_?enqueue_(marker|barrier|wait_for)\w*", name):
            swaps.append(Swap(function, _counting(function, markers=1)))
    swaps.append(Swap(_cl.wait_for_events, _counting(_cl.wait_for_events, waits=1)))
    swaps.append(Swap(_cl.Kernel, Constructor(_cl.Kernel, lambda _: _count(kernels_created=1))))
    memories = filter(None, (_cl.Buffer, getattr(_cl, "SVMAllocation", None)))  # from OpenCL 2.0
    swaps += (Swap(kind, Constructor(kind, _count_memory)) for kind in memories)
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
    found = []
    for path, wrap in wrappers.items():
        owner, name = path.split(".")
        if (kind := getattr(_cl, owner, None)) and name in vars(kind):
            found.append((kind, name, wrap(vars(kind)[name])))
    return found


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


@contextmanager
def untyped_scalars() -> Iterator[list[object]]:
    """Collects the numpy scalars that kernels get without a declared type."""
    found: list[object] = []
    set_arguments = vars(_KERNEL[0])["_set_arg_multi"]

    def collect(kernel: cl.Kernel, arguments: tuple[Any, ...]) -> Any:
        found.extend(value for value in arguments if isinstance(value, np.generic))
        return set_arguments(kernel, arguments)

    with ExitStack() as undo:
        replace_attribute(_KERNEL[0], "_set_arg_multi", collect, undo)
        yield found
