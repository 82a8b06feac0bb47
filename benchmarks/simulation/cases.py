"""Launches of the calibration's kind of case, and changes between two such cases."""

import functools
import re
import tempfile
from pathlib import Path
from typing import NamedTuple

import numpy as np

from pytest_clperf.model.launches import Buffer, Image, Launch, Memory, Source, Value
from pytest_clperf.simulate.calibration.cases import FLOATS, IMAGE_SIDE, Case, N, case, data

BUDGET = 200_000_000
"""These kernels do the same in every work-group, so a small sample is enough."""
FLOAT_IMAGE = {"type": 0x10F1, "channel_order": 0x10B0, "channel_type": 0x10DE}


class Change(NamedTuple):
    before: Case
    after: Case
    causes: list
    """Those that would be right to name, if the GPU finds it slower. They are model-labelled."""


def change(causes, body, size, local=256, options="", top=""):
    """`@old => new@` marks each edit. Any other argument may be a list of its two values."""

    def side(k):
        edited = (re.sub(r"(?s)@(.*?) ?=> ?(.*?)@", rf"\{k + 1}", text) for text in (body, top))
        rest = (given[k] if isinstance(given, list) else given for given in (size, local, options))
        return case(next(edited), *rest, next(edited))

    return Change(side(0), side(1), causes.split(", "))


def sides(changes):
    return {f"{name}, {k}": getattr(c, k) for name, c in changes.items() for k in c._fields[:2]}


@functools.cache
def _data_file():
    file = tempfile.NamedTemporaryFile()  # noqa: SIM115 - it lasts as long as the process
    data().tofile(file.name)
    return file


def launch(given):
    arguments = [Buffer(0), Buffer(1), Value(np.int32(N).tobytes())]
    seeded = Memory(size=4 * FLOATS, file=Path(_data_file().name), digest="seeded")
    memories = [seeded, Memory(size=4 * FLOATS)]
    if given.has_image:
        arguments.append(Image(memory=2, width=IMAGE_SIDE, height=IMAGE_SIDE, **FLOAT_IMAGE))
        memories.append(Memory(size=4 * IMAGE_SIDE**2))
    return Launch(
        kernel="k",
        source=Source(text=given.source, options=given.options, folder=Path.cwd()),
        global_size=tuple(given.size),
        local_size=given.local and tuple(given.local),
        arguments=tuple(arguments),
        memories=tuple(memories),
    )
