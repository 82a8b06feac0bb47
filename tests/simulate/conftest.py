import dataclasses

import numpy as np
import pytest

from pytest_clperf.model.launches import Buffer, Launch, Memory, Source
from pytest_clperf.simulate import counting, tools
from pytest_clperf.simulate.kernels import simulate
from pytest_clperf.simulate.targets import find_target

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
            np.asarray(data, np.int32).tofile(
                path := self.root / f"data{len([*self.root.iterdir()])}"
            )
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

    def __call__(self, *args, target="h100", budget=counting.BUDGET, **kwargs):
        return self.all([self.launch(*args, **kwargs)], target, budget)["k"]

    def all(self, launches, target="h100", budget=counting.BUDGET):
        return simulate(launches, find_target(target), self.root, budget)


@pytest.fixture
def run(tmp_path):
    if why := tools.missing(find_target("h100")):
        pytest.skip(why)
    return Simulator(tmp_path)
