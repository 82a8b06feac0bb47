"""Kernels whose times on a GPU are known: changes, and families of variants of one kernel."""

import csv
import functools
import importlib
import itertools
import json
import re
import runpy
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import blas
import cases

from pytest_clperf.simulate.calibration import everyday
from pytest_clperf.simulate.kernels import simulate
from pytest_clperf.simulate.targets import find_target

HERE = Path(__file__).parent
PUBLISHED = {"a100": "A100", "w6600": "W6600", "mi250x": "MI250X", "rtx3090": "RTX_3090"}


@functools.cache
def times(gpu):
    """Microseconds by case, as record.py and `clperf calibrate --times` write them."""
    return json.loads((HERE / f"{gpu}_times.json").read_text())


def simulated(launches, target):
    """For each name, what the judge gets."""

    def one(launch):
        kernels = simulate([launch], find_target(target), HERE / "nowhere", cases.BUDGET)
        assert not isinstance(kernels[launch.kernel], str), kernels
        return kernels

    with ThreadPoolExecutor(2) as pool:
        return dict(zip(launches, pool.map(one, launches.values()), strict=True))


def has_changes(name):
    return name in ("changes", "held_out") or name.endswith(".py")


def read_changes(name):
    """`name` is a module here, or a file of pairs with their causes and H100's ratios beside it."""
    if not name.endswith(".py"):
        return importlib.import_module(name).CHANGES
    sys.path.append(str(Path(name).parent))
    return {
        key: cases.Change(*(cases.Case(*side) for side in pair), _facts(name)[key]["cause"])
        for key, pair in runpy.run_path(name)["PAIRS"].items()
    }


def _facts(pairs):
    return json.loads(Path(pairs.replace("pairs.py", "h100.json")).read_text())


def changes(name, gpu="h100"):
    """With the GPU's ratios."""
    found = read_changes(name)
    if name.endswith(".py") and gpu == "h100":
        return found, {key: facts["ratio"] for key, facts in _facts(name).items()}
    return found, {k: times(gpu)[f"{k}, after"] / times(gpu)[f"{k}, before"] for k in found}


def variants(name, gpu="h100", most=48):
    """Launches and microseconds, by name. A family is the first word of a name.

    `name` is `everyday`, seeds of CLBlast's parameters, or a table of published times.
    """
    if name == "everyday":
        return {key: cases.launch(case) for key, case in everyday.CASES.items()}, times(gpu)
    if re.fullmatch(r"[\d,]+", name):
        sets = {k: v for seed in name.split(",") for k, v in blas.draw(int(seed), 32, 8).items()}
        return {key: blas.launch(*given) for key, given in sets.items()}, times(gpu)
    with (path := Path(name)).open() as file:
        rows = {f"{path.stem} {at}": row for at, row in enumerate([*csv.DictReader(file)][:most])}
    make = _gemm if path.stem == "gemm" else functools.partial(_convolution, path)
    launches = {key: make(row) for key, row in rows.items()}
    if gpu in PUBLISHED:
        return launches, {key: 1000 * float(row[PUBLISHED[gpu]]) for key, row in rows.items()}
    return launches, times(gpu)


def within_families(names):
    """Every ordered pair."""
    return [(a, b) for a, b in itertools.permutations(names, 2) if a.split()[0] == b.split()[0]]


def pairs(name):
    """Both sides as the judge gets them, and the H100's ratio, for a set of either kind."""
    if has_changes(name):
        found, ratios = changes(name)
        sides = simulated({k: cases.launch(c) for k, c in cases.sides(found).items()}, "h100")
        return [(sides[f"{k}, before"], sides[f"{k}, after"], ratios[k]) for k in found]
    launches, measured = variants(name)
    sides = simulated(launches, "h100")
    return [(sides[a], sides[b], measured[b] / measured[a]) for a, b in within_families(sides)]


def _gemm(row):
    return blas.launch("Xgemm", {k: int(v) for k, v in row.items() if "RTX" not in k}, depth=4096)


def _convolution(table, row):
    module = runpy.run_path(table.with_suffix(".py"))
    head = "k(global const float *image, global float *result, int n)"
    options, size, local = module["variant"](row)
    source = re.sub(r"convolve\(.*?\)", head, module["SOURCE"])
    return cases.launch(cases.Case(source, size, local, " ".join(options)))
