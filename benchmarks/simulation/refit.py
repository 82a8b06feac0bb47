"""refit.py GPU: print the [model] table that `clperf calibrate` gives for GPU's recorded times."""

import sys

import msgspec
import sets

from pytest_clperf.simulate.calibration.describing import describe
from pytest_clperf.simulate.targets import find_target

if __name__ == "__main__":
    target = find_target(sys.argv[1])
    seconds = {name: time / 1e6 for name, time in sets.times(target.name).items()}
    found = describe(target.hardware, True, target.times, seconds)
    print(f"# Off by {found.errors[0]:.0%} at the median, and {found.errors[1]:.0%} for 9 in 10.")
    print("[model]", *(f"{k} = {v}" for k, v in msgspec.to_builtins(found.model).items()), sep="\n")
