"""A case is one launch of `k(global const float *in, global float *out, int n)`.

`in` holds N seeded floats in [0, 1), `out` holds N zeros, and `n` is N.
"""

import functools
import re
import tempfile
from pathlib import Path
from typing import NamedTuple

import numpy as np

from pytest_clperf.model.launches import Buffer, Launch, Memory, Source, Value

N = 1 << 24


class Case(NamedTuple):
    source: str
    size: tuple
    local: tuple | None
    options: str = ""


def case(body, size, local=256, options="", top=""):
    source = (
        f"{top}\nkernel void k(global const float *in, global float *out, int n) {{\n"
        f"    int i = get_global_id(0), l = get_local_id(0), items = get_global_size(0);"
        f"{body}\n}}\n"
    )
    size, local = ((each,) if isinstance(each, int) else each for each in (size, local))
    return Case(source, size, local, options)


class Change(NamedTuple):
    before: Case
    after: Case
    causes: list
    """Those that would be right to name, if the GPU finds it slower."""


def change(causes, body, size, local=256, options="", top=""):
    """`@old => new@` marks each edit. Any other argument may be a list of its two values."""

    def side(k):
        edited = (re.sub(r"(?s)@(.*?) ?=> ?(.*?)@", rf"\{k + 1}", text) for text in (body, top))
        rest = (each[k] if isinstance(each, list) else each for each in (size, local, options))
        return case(next(edited), *rest, next(edited))

    return Change(side(0), side(1), causes.split(", "))


def sides(changes):
    return {f"{name}, {k}": getattr(c, k) for name, c in changes.items() for k in c._fields[:2]}


def data():
    return np.random.default_rng(0).random(N, dtype="f")


@functools.cache
def _data_file():
    file = tempfile.NamedTemporaryFile()  # noqa: SIM115 - it lasts as long as the process
    data().tofile(file.name)
    return file


def launch(each):
    return Launch(
        kernel="k",
        source=Source(text=each.source, options=each.options, folder=Path.cwd()),
        global_size=each.size,
        local_size=each.local,
        arguments=(Buffer(0), Buffer(1), Value(np.int32(N).tobytes())),
        memories=(Memory(size=4 * N, file=Path(_data_file().name), digest="0"), Memory(size=4 * N)),
    )
