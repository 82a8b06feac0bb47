"""How often `clperf history` names the right commit, and how often a wrong one.

Run `python benchmarks/changepoints.py [SEEDS]`. It needs no OpenCL device.
"""

from __future__ import annotations

import random
import sys
from collections import Counter
from collections.abc import Sequence

from pytest_clperf.history.changepoints import Trend, find_trend

RUNS = 60
MACHINES = {
    "GPU, 0.3%": (0.003, 0.0, (1.0, 1.0)),
    "CPU, 2%": (0.02, 0.05, (1.3, 2.0)),
    "CPU, 3%": (0.03, 0.05, (1.3, 2.0)),
    "2%, 20% doubled": (0.02, 0.2, (2.0, 2.0)),
    "2%, 50% doubled": (0.02, 0.5, (2.0, 2.0)),
}
"""The noise from run to run, the share of runs that are slow, and by what factors."""


def trend_on(machine: str, levels: Sequence[float], seed: int) -> Trend:
    noise, share, factors = MACHINES[machine]
    chance = random.Random(seed)
    slow = [chance.uniform(*factors) if chance.random() < share else 1.0 for _ in levels]
    pairs = zip(levels, slow, strict=True)
    return find_trend([level * by * chance.lognormvariate(0, noise) for level, by in pairs])


def is_steady(trend: Trend) -> bool:
    return not (trend.steps or trend.creep or trend.stray or trend.is_noisy)


def outcomes(machine: str, seed: int) -> dict[str, bool]:
    at, late = 10 + seed % 40, 1 + seed % 5
    step, flat, creep, recent = (
        trend_on(machine, levels, seed)
        for levels in (
            [1.0] * at + [1.08] * (RUNS - at),
            [1.0] * RUNS,
            [1.02 ** (run * 11 // RUNS) for run in range(RUNS)],
            [1.0] * (RUNS - late) + [1.3] * late,
        )
    )
    only = step.steps[0] if len(step.steps) == 1 else None
    return {
        "step found": only is not None,
        "exact commit": only is not None and only.index == at,
        "within range": only is not None and only.earliest <= at <= only.latest,
        "false alarm": bool(flat.steps or flat.creep),
        "flat: steady": is_steady(flat),
        "creep shown": creep.creep is not None,
        "late: steady": is_steady(recent),
    }


def main(seeds: int = 1000) -> None:
    print(f"{RUNS} runs, {seeds} seeds. step: +8% at a run from 11 to 50; creep: ten steps of 2%;")
    print("late: +30% in the last 1 to 5 runs")
    for row, machine in enumerate(MACHINES):
        counts: Counter[str] = Counter()
        for seed in range(seeds):
            counts.update({name: int(found) for name, found in outcomes(machine, seed).items()})
        if row == 0:
            print(" " * 16 + "".join(f"{title:>14}" for title in counts))
        print(f"{machine:<16}" + "".join(f"{count / seeds:>14.1%}" for count in counts.values()))


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
