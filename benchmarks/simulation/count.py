"""Counts the calibration's kernels anew, for the package to ship. Run it after any change to the
simulator's counts or prices, and then fit the bundled targets with refit.py."""

from concurrent.futures import ThreadPoolExecutor

import cases

from pytest_clperf.simulate import counting, engine
from pytest_clperf.simulate.calibration import counts, everyday, micro
from pytest_clperf.simulate.targets import find_target


def profile(case):
    launch = cases.launch(case)
    ready = engine.prepare(engine.program_of(launch, find_target("h100")), launch.kernel)
    return counting.count(ready, [launch], cases.BUDGET).profiles[0]


if __name__ == "__main__":
    every = micro.CASES | everyday.CASES
    profile(next(iter(every.values())))  # which writes the data, once
    with ThreadPoolExecutor(2) as pool:
        counts.write(dict(zip(every, pool.map(profile, every.values()), strict=True)))
    print(f"{len(every)} profiles, {counts.SHIPPED.stat().st_size:,} bytes")
