"""Replay the recorded processes of corpus/ through the verdict rules, and print how often they err.

Tune on the default half. `--half held-out` gives the rates to publish, and `--ablate` shows what
is lost without each method of the saved-run rule.
"""

from __future__ import annotations

import argparse
import csv
import itertools
import random
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from unittest import mock

import common

from pytest_clperf.judge import cpu_time, machine, paired, saved
from pytest_clperf.judge.verdict import Question
from pytest_clperf.model.records import ProcessResult

CORPUS = Path(__file__).with_name("corpus")
METRIC, SUITE, HEAVY = "device_time", 30, 6
TIMES = (METRIC, "host_time", "host_cpu_time")
REFERENCES = ("compute", "memory", "compute_cpu", "memory_cpu")
LIMITS = {"cpu": 0.1, "gpu": 0.02}
CONDITIONS = {
    ("cpu", False, False): "CPU, idle or one busy process",
    ("cpu", False, True): "CPU, heavy load in the comparison",
    ("cpu", True, False): "CPU, heavy load in the save",
    ("cpu", True, True): "CPU, heavy load in both",
    ("gpu", False, False): "GPU",
}
WITHOUT = {
    "lower quartile (the mean in its place)": (
        saved.estimators,
        "lower_quartile",
        lambda values: (sum(values) / len(values),) * 2,
    ),
    "noise margin": (saved, "_noise", lambda *_: 0.0),
    "Bonferroni": (saved, "_suite_errors", lambda _: 0.0),
    "reference kernels": (machine, "_logs", lambda *_: []),
    "CPU time": (cpu_time, "applies", lambda *_: False),
    "confirmation": (saved, "_processes_to_fail", lambda *_: 1),
    "median check": (saved, "_median_change", lambda *_: 0.0),
}
Results = dict[str, dict[str, list[tuple[str, int]]]]
"""For each condition and change: each comparison's verdict, and its number of processes."""


def rows(name: str) -> Iterator[dict[str, str]]:
    with (CORPUS / f"{name}.csv").open() as file:
        yield from csv.DictReader(file)


def recorded_runs(half: str) -> dict[tuple, list[ProcessResult]]:
    runs = defaultdict(list)
    for row in rows(half):
        levels = {name: (float(row[name]), float(row[f"{name}_median"])) for name in TIMES}
        references = {name: float(row[name]) for name in REFERENCES}
        heavy, slowed = int(row["load"]) == HEAVY, row["work"] != "1"
        key = row["device"], row["workload"], row["run"], heavy, slowed, float(row["resolution"])
        runs[key].append(ProcessResult(levels, int(row["rounds"]), references))
    return runs


def most_calls_doubled(process: ProcessResult) -> ProcessResult:
    return replace(process, levels={k: (a, 2 * b) for k, (a, b) in process.levels.items()})


def confirmed(old: list, new: list, question: Question) -> tuple[str, int]:
    """Add processes while the verdict is in doubt, as a run does."""
    for count in range(1, saved.MOST_PROCESSES + 1):
        if (
            verdict := saved.compare_processes(old, new[:count], question).verdict
        ) != "inconclusive":
            break
    return verdict, count


def replay_saved(runs: dict[tuple, list[ProcessResult]], same_kernels: bool = True) -> Results:
    """Every unchanged run is the baseline of every other run of its workload."""
    results: Results = defaultdict(lambda: defaultdict(list))
    for (before, old), (after, new) in itertools.permutations(runs.items(), 2):
        device, _, run, heavy, slowed, floor = before
        if slowed or after[:2] != before[:2] or after[2] == run:
            continue
        count = next(n for n in itertools.count(1) if n >= saved.processes_to_save(old[:n], METRIC))
        question = Question(
            metric=METRIC,
            limit=LIMITS[device],
            floor=max(floor, after[5]),
            suite=SUITE,
            on_cpu=device == "cpu",
            same_kernels=same_kernels,
        )
        found = results[CONDITIONS[device, heavy, after[3]]]
        found["slowed" if after[4] else "unchanged"].append(confirmed(old[:count], new, question))
        if not after[4]:
            uneven = list(map(most_calls_doubled, new))
            found["uneven"].append(confirmed(old[:count], uneven, question))
    return results


def replay_pairs(half: str, same_kernels: bool, trials: int = 100) -> Results:
    """Pairs are drawn from the recorded ones, with replacement."""
    recorded = defaultdict(list)
    for row in rows(f"pairs-{half}"):
        fields = ("change", "error", "typical", "old")
        pair = {name: paired.Pair(*(float(row[f"{name}_{k}"]) for k in fields)) for name in TIMES}
        recorded[row["load"], row["work"], row["workload"]].append(pair)
    results: Results = defaultdict(lambda: defaultdict(list))
    question = Question(
        metric=METRIC, limit=0.05, suite=SUITE, on_cpu=True, same_kernels=same_kernels
    )
    chance = random.Random(0)
    for ((load, work, _), pairs), _ in itertools.product(recorded.items(), range(trials)):
        drawn = chance.choices(pairs, k=paired.LOOKS[-1])
        for count in paired.LOOKS:
            verdict = paired.compare_pairs(drawn[:count], question).verdict
            if verdict != "inconclusive":
                break
        results["heavy load" if int(load) == HEAVY else "idle"][work].append((verdict, count))
    return results


def share(found: list[tuple[str, int]], *verdicts: str) -> str:
    return f"{sum(verdict in verdicts for verdict, _ in found) / len(found):.1%}"


def mean_count(found: list[tuple[str, int]]) -> str:
    return f"{sum(count for _, count in found) / len(found):.1f}"


def rates(found: dict[str, list[tuple[str, int]]]) -> list[object]:
    same, slowed = found["unchanged"], found["slowed"]
    return [
        *(len(same), share(same, "slower"), share(same, "ok", "faster"), mean_count(same)),
        *(share(slowed, "slower"), share(slowed, "ok", "faster")),
        share(found["uneven"], "ok", "faster"),
    ]


def pooled(results: Results) -> dict[str, list[tuple[str, int]]]:
    changes = ("unchanged", "slowed", "uneven")
    return {name: [each for found in results.values() for each in found[name]] for name in changes}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--half", choices=["tuning", "held-out"], default="tuning")
    parser.add_argument("--ablate", action="store_true")
    args = parser.parse_args()
    runs = recorded_runs(args.half)
    results = replay_saved(runs)
    table = [[name, *rates(results[name])] for name in CONDITIONS.values()]
    table.append(["all", *rates(pooled(results))])
    table.append(["all, as if the code had changed", *rates(pooled(replay_saved(runs, False)))])
    for name, patch in WITHOUT.items() if args.ablate else ():
        with mock.patch.object(*patch):
            table.append([f"all, no {name}", *rates(pooled(replay_saved(runs)))])
    header = [
        "unchanged",
        "false alarms",
        "`ok`",
        "processes",
        "caught",
        "missed",
        "uneven, missed",
    ]
    common.print_table(["saved run", *header], table)
    table = [
        [
            load,
            "same" if same else "changed",
            work,
            *(share(f, v) for v in ("slower", "ok", "inconclusive")),
            mean_count(f),
        ]
        for same in (True, False)
        for load, by_work in replay_pairs(args.half, same).items()
        for work, f in by_work.items()
    ]
    common.print_table(
        ["in turns", "code", "work", "`slower`", "`ok`", "`inconclusive`", "pairs"], table
    )


if __name__ == "__main__":
    main()
