"""error.py SET...: the constants of judge/model_error.py, from kernels that were not fitted.

They are those for which four pairs in five have the H100's ratio within the error. Each set weighs
the same. The sets are named as for score.py.
"""

import itertools
import math
import sys

import numpy as np
import sets

from pytest_clperf.judge.model_error import difference

COVERED = 0.8


def table(name):
    """For each pair: how far the model is off, and then its difference."""
    rows = []
    for old, new, ratio in sets.pairs(name):
        before, after = (sum(kernel.cost for kernel in side.values()) for side in (old, new))
        rows.append((abs(math.log(after / before / ratio)), *difference(old, new)))
    return np.array(rows)


def beyond(rows, constants):
    return rows[:, 0] - rows[:, 1:] @ (*constants, 1)


def loss(tables, constants):
    """Least where the share `COVERED` is within the error."""
    excesses = (beyond(rows, constants) for rows in tables.values())
    return sum(np.maximum(COVERED * x, (COVERED - 1) * x).mean() for x in excesses)


if __name__ == "__main__":
    tables = {name: table(name) for name in sys.argv[1:]}
    grid = itertools.product(np.arange(0, 0.1, 0.005), np.arange(0, 0.4, 0.005))
    best = min(grid, key=lambda constants: loss(tables, constants))
    print("PER_CHANGED, PER_UNLIKE = {:.3f}, {:.3f}".format(*best))
    for name, rows in tables.items():
        print(f"{name}: {np.mean(beyond(rows, best) <= 0):.0%} of {len(rows)} pairs are within it")
