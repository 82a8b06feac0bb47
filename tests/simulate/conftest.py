import dataclasses

import numpy as np
import pytest

from pytest_clperf.model.launches import Buffer, Launch, Memory, Source
from pytest_clperf.simulate import compilers, missing_tools, simulate
from pytest_clperf.simulate.engine import NotSimulatedError

SIZE = 1 << 26


def pytest_itemcollected(item):
    item.add_marker(pytest.mark.device)


class Simulator:
    """Launches of `k(in, out)`, which need no runtime. The body starts on line 3."""

    def __init__(self, root):
        self.root = root

    def launch(self, body, size=256, local=64, data=None, options="", **fields):
        text = "kernel void k(global int *in, global int *out) {\n"
        text += f"int i = get_global_id(0), l = get_local_id(0);\n{body}\n}}\n"
        given = Memory(size=SIZE)
        if data is not None:
            np.asarray(data, np.int32).tofile(path := self.root / "data")
            given = Memory(size=path.stat().st_size, file=path)
        size, local = ((each,) if isinstance(each, int) else each for each in (size, local))
        usual = Launch(
            kernel="k",
            source=Source(text=text, options=options, folder=self.root),
            global_size=size,
            local_size=local,
            arguments=(Buffer(0), Buffer(1)),
            memories=(given, Memory(size=SIZE)),
        )
        return dataclasses.replace(usual, **fields)

    def __call__(self, *args, target="h100", **kwargs):
        return simulate([self.launch(*args, **kwargs)], target, self.root)["k"]


@pytest.fixture
def with_compiler(tmp_path):
    if why := missing_tools("h100"):
        pytest.skip(why)
    return Simulator(tmp_path)


@pytest.fixture
def run(with_compiler, monkeypatch):
    """Without the target's compiler, which would take most of the time."""

    def refuse(*_):
        raise NotSimulatedError("no compiler")

    monkeypatch.setattr(compilers, "compile_kernel", refuse)
    return with_compiler
