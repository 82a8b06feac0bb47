"""Put one kept call on a device, so that each launch finds the data that it had."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import numpy as np
import pyopencl as cl

from pytest_clperf.model import launches as model
from pytest_clperf.model.errors import MeasurementError
from pytest_clperf.opencl import programs
from pytest_clperf.opencl.errors import explain
from pytest_clperf.replay.folder import (
    Folder,
    KeptCall,
    KeptLaunch,
    KeptProgram,
    digest_of,
)

Step = Callable[[], object]
_KIND = cl.mem_object_type


class Replay:
    """`restore` comes before each call of this."""

    def __init__(self, folder: Folder, call: KeptCall, queue: cl.CommandQueue) -> None:
        self._folder, self._call, self._queue, self._context = folder, call, queue, queue.context
        self._build, self._kernel = functools.cache(self._built), functools.cache(self._bound)
        self._value, self._original = functools.cache(self._made), functools.cache(self._uploaded)
        self._first: list[Step] = []
        self._steps: list[Step] = []
        self._buffers: dict[int, Any] = {}
        self._images: dict[int, tuple[Any, tuple[int, ...]]] = {}
        try:
            self._launches = [self._enqueuer(launch) for launch in call.launches]
        except (cl.Error, TypeError, ValueError, KeyError) as error:
            why = explain(error) if isinstance(error, cl.Error) else repr(error)
            raise MeasurementError(f"{queue.device.name} refuses its launches: {why}") from error

    def restore(self) -> None:
        if not self._steps:
            self._rehearse()
        for step in self._first:
            step()

    def __call__(self) -> None:
        for step in self._steps:
            step()

    def _rehearse(self) -> None:
        """Learn which data the earlier launches do not leave as it was kept. Only that is copied
        between launches, so that the caches are as warm as in the real call."""
        steps: list[Step] = []
        first: dict[int, Step] = {}
        for launch, enqueue in zip(self._call.launches, self._launches, strict=True):
            for times in filter(None, (1, launch.count - 1)):
                copies: list[Step] = []
                for memory, data in launch.data.items():
                    copy = functools.partial(self._copy, memory, data)
                    if memory not in first:
                        first.setdefault(memory, copy)()
                    elif not self._holds(memory, data):
                        copies.append(copy)
                for step in (*copies, enqueue):
                    step()
                steps += [*copies, enqueue] * times
        self._first, self._steps = [*first.values()], steps

    def _copy(self, memory: int, data: str | None) -> None:
        source = self._original(data, self._call.sizes[memory])
        if memory in self._images:
            image, shape = self._images[memory]
            where: Any = {"offset": 0, "origin": (0,) * len(shape), "region": shape}
            cl.enqueue_copy(self._queue, image, source, **where)
        else:
            cl.enqueue_copy(self._queue, self._buffer(memory), source)

    def _holds(self, memory: int, data: str | None) -> bool:
        found = np.empty(self._call.sizes[memory], np.uint8)
        if memory in self._images:
            image, shape = self._images[memory]
            cl.enqueue_copy(self._queue, found, image, origin=(0,) * len(shape), region=shape)
        else:
            cl.enqueue_copy(self._queue, found, self._buffer(memory))
        return digest_of(found.data) == data if data else not found.any()

    def _uploaded(self, data: str | None, size: int) -> Any:
        file = data and self._folder.file(data, "data")
        content = np.fromfile(file, np.uint8) if file else np.zeros(size, np.uint8)
        flags = cl.mem_flags.READ_ONLY | cl.mem_flags.COPY_HOST_PTR
        return cl.Buffer(self._context, flags, hostbuf=content)

    def _enqueuer(self, launch: KeptLaunch) -> Step:
        kernel = self._kernel(launch.program, launch.kernel, launch.arguments)
        sizes = launch.global_size, launch.local_size, launch.offset
        # The name is looked up at each call, since a recorder may replace it.
        return lambda: cl.enqueue_nd_range_kernel(self._queue, kernel, *sizes)

    def _built(self, program: KeptProgram) -> cl.Program:
        device = self._queue.device
        is_nvidia = "cl_nv_compiler_options" in device.extensions
        options = [name for name in program.options if is_nvidia or not name.startswith("-cl-nv-")]
        return programs.build(self._context, device, self._folder.text(program), options)

    def _bound(self, program: KeptProgram, name: str, given: tuple[model.Argument, ...]) -> Any:
        kernel = cl.Kernel(self._build(program), name)
        for place, argument in enumerate(given):
            kernel.set_arg(place, self._value(argument))
        return kernel

    def _made(self, argument: model.Argument) -> Any:
        match argument:
            case model.Value(data):
                return np.frombuffer(data, np.uint8)
            case model.Local(size):
                return cl.LocalMemory(size)
            case model.Sampler(normalized, addressing, mode):
                return cl.Sampler(self._context, normalized, addressing, mode)
            case model.Image():
                return self._image(argument)
            case model.Buffer(int(memory), origin):
                return self._buffer(memory)[origin:] if origin else self._buffer(memory)
        return None

    def _buffer(self, memory: int) -> Any:
        if memory not in self._buffers:
            size = self._call.sizes[memory]
            self._buffers[memory] = cl.Buffer(self._context, cl.mem_flags.READ_WRITE, size)
        return self._buffers[memory]

    def _image(self, image: model.Image) -> Any:
        shapes: dict[int, tuple[int, ...]] = {
            _KIND.IMAGE1D_ARRAY: (image.width, image.array_size),
            _KIND.IMAGE2D: (image.width, image.height),
            _KIND.IMAGE2D_ARRAY: (image.width, image.height, image.array_size),
            _KIND.IMAGE3D: (image.width, image.height, image.depth),
        }
        shape, is_view = shapes.get(image.type, (image.width,)), image.type == _KIND.IMAGE1D_BUFFER
        layout: Any = image.channel_order, image.channel_type
        made = cl.create_image(
            self._context,
            cl.mem_flags.READ_WRITE,
            cl.ImageFormat(*layout),
            shape,
            is_array=image.type in (_KIND.IMAGE1D_ARRAY, _KIND.IMAGE2D_ARRAY),
            buffer=self._buffer(image.memory) if is_view else None,
        )
        if not is_view:
            self._images[image.memory] = made, shape
        return made
