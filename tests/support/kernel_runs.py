"""Run a kernel `k` on the simulator or on PoCL, and get its arrays back."""

import functools
import warnings
from pathlib import Path
from typing import NamedTuple

import msgspec
import numpy as np
import pyopencl as cl
import pytest

from pytest_clperf.model.launches import Buffer, Image, Launch, Memory, Sampler, Source
from pytest_clperf.simulate import engine, tools
from pytest_clperf.simulate.targets import find_target


class Picture(NamedTuple):
    pixels: np.ndarray
    image: Image


def _arrays(arguments):
    held = (given.pixels if isinstance(given, Picture) else given for given in arguments)
    return [given.copy() for given in held if isinstance(given, np.ndarray)]


def simulate(text, arguments, size, local, options="", target="h100", offset=None):
    """The arrays after the launch, and what it printed. Samplers are the last arguments."""
    if why := tools.missing(gpu := find_target(target)):
        pytest.skip(why)
    arrays = _arrays(arguments)
    launch = Launch(
        kernel="k",
        source=Source(text=text, options=options, folder=Path.cwd()),
        global_size=size,
        local_size=local,
        offset=offset,
        arguments=tuple(
            Buffer(place)
            if isinstance(given, np.ndarray)
            else msgspec.structs.replace(given.image, memory=place)
            if isinstance(given, Picture)
            else given
            for place, given in enumerate(arguments)
        ),
        memories=tuple(Memory(size=array.nbytes) for array in arrays),
    )
    outcome = engine.run(launch, gpu, [array.reshape(-1).view("u1") for array in arrays])
    return arrays, outcome.printed


def on_simulator(*launch, **settings):
    return simulate(*launch, **settings)[0]


@functools.cache
def _queue():
    platforms = [platform for platform in cl.get_platforms() if "PoCL" in platform.version]
    if not platforms:
        pytest.skip("needs PoCL")
    return cl.CommandQueue(cl.Context(platforms[0].get_devices()[:1]))


@functools.lru_cache(4)
def _kernel(text, options):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", cl.CompilerWarning)
        return cl.Program(_queue().context, text).build(f"-w {options}").k


def _handle(given):
    context, flags = _queue().context, cl.mem_flags.COPY_HOST_PTR
    if isinstance(given, Sampler):
        return cl.Sampler(context, given.normalized, given.addressing, given.filter)
    if isinstance(given, np.ndarray):
        return cl.Buffer(context, flags, hostbuf=given)
    image, descriptor = given.image, cl.ImageDescriptor()
    descriptor.shape, descriptor.pitches = (image.width, image.height, image.depth), (0, 0)
    descriptor.image_type, descriptor.array_size = image.type, image.array_size
    descriptor.num_mip_levels = descriptor.num_samples = 0
    descriptor.buffer = None
    form = cl.ImageFormat(image.channel_order, image.channel_type)
    return cl.Image(context, flags, form, desc=descriptor, hostbuf=given.pixels)


def on_pocl(text, arguments, size, local, options="", offset=None):
    queue, handles, arrays = _queue(), list(map(_handle, arguments)), _arrays(arguments)
    _kernel(text, options)(queue, size, local, *handles, global_offset=offset)
    for array, handle, given in zip(arrays, handles, arguments, strict=False):
        if not isinstance(given, Picture):
            cl.enqueue_copy(queue, array, handle)
        elif given.image.type == cl.mem_object_type.IMAGE2D:  # no test writes to the others
            cl.enqueue_copy(queue, array, handle, origin=(0, 0), region=handle.shape)
    return arrays
