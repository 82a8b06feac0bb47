"""speed.py FOLDER: the simulator's time and memory, with nothing in its cache but the machine.

FOLDER is what benchmarks/libraries/keep.py has written. Some extreme kernels follow its calls.
"""

import pickle
import resource
import statistics
import sys
import tempfile
import time
from dataclasses import replace
from pathlib import Path
from unittest import mock

import cases

from pytest_clperf.model.launches import Memory
from pytest_clperf.simulate.calibration.cases import case
from pytest_clperf.simulate.kernels import simulate
from pytest_clperf.simulate.targets import find_target

H100 = find_target("h100")
LOOP = "float x = in[i]; for (int j = 0; j < %d; j++) x = x * x + 0.25f; out[i] = x;"
EXTREMES = {
    "one work-item, long": case(LOOP % 10_000_000, 1, 1),
    "past the budget": case(LOOP % 100_000, 1 << 20),
    "a copy of 16 MB": case("out[i] = in[i];", 1 << 22),
    "a copy of 160 MB": case("out[i] = in[i];", 10 << 22),
}


def timed(name, launches):
    began = time.perf_counter()
    kernels = simulate(launches, H100, Path(tempfile.gettempdir(), "nowhere")).values()
    seconds = time.perf_counter() - began
    steps = sum(k.instructions * k.active_lanes for k in kernels) * H100.hardware.warp
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1000
    print(f"{name:24}{seconds:5.1f} s {steps / 1e6:10,.0f} million steps; so far {peak:.0f} MB")
    return seconds


if __name__ == "__main__":
    with (
        tempfile.TemporaryDirectory() as empty,
        mock.patch.dict("os.environ", XDG_CACHE_HOME=empty),
    ):
        timed("building the machine", [cases.launch(case("out[i] = 0;", 256))])
        kept = sorted(Path(sys.argv[1]).glob("*/launches.pickle"))
        calls = [timed(path.parent.name, pickle.loads(path.read_bytes())) for path in kept]
        print(f"{statistics.median(calls):.1f} s at the median, and {max(calls):.1f} s at most")
        for name, given in EXTREMES.items():
            memories = (Memory(size=4 * given.size[0], digest="zeros"),) * 2
            timed(name, [replace(cases.launch(given), memories=memories)])
