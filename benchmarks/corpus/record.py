"""Record the corpus that benchmarks/replay.py replays, on a machine with nothing else running.

    python benchmarks/corpus/record.py cpu 0 0 6 6 1 1

Each number is one run beside that many bursty processes. Runs go to tuning.csv and held-out.csv in
turn, with one row for each process and times in microseconds.
"""

from __future__ import annotations

import argparse
import contextlib
import csv
import json
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))
import common

HALVES = [Path(__file__).with_name(name) for name in ("tuning.csv", "held-out.csv")]
METRICS = ("device_time", "host_time", "host_cpu_time")
REFERENCES = ("compute", "memory", "compute_cpu", "memory_cpu")
SLOWED = {"cpu": 1.5, "gpu": 1.04}


def rows(saved_run: Path) -> Iterator[dict[str, object]]:
    for entry in json.loads(saved_run.read_text())["benchmarks"]:
        record = entry["extra_info"]["clperf"]
        for process in record["draws"]:
            times = {"resolution": record["resolution"]}
            for name in METRICS:
                times[name], times[f"{name}_median"] = process["levels"][name]
            times |= {name: process["references"][name] for name in REFERENCES}
            micros = {name: f"{time * 1e6:.5g}" for name, time in times.items()}
            yield {"workload": record["params"]["number"], "rounds": process["rounds"], **micros}


def append(half: Path, table: list[dict[str, object]]) -> None:
    with half.open("a", newline="") as file:
        writer = csv.DictWriter(file, list(table[0]), lineterminator="\n")
        if not file.tell():
            writer.writeheader()
        writer.writerows(table)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("device", choices=list(SLOWED))
    parser.add_argument("loads", type=int, nargs="+")
    parser.add_argument("--first", type=int, default=0, help="the first run's number")
    args = parser.parse_args()
    for number, load in enumerate(args.loads, args.first):
        table = []
        with tempfile.TemporaryDirectory() as scratch, contextlib.ExitStack() as neighbours:
            for _ in range(load):
                neighbours.enter_context(common.neighbour(True))
            for work in (1, SLOWED[args.device]):
                folder = common.project(Path(scratch), "workloads", count=6, work=work)
                flags = f"--cl-device={args.device}", "--cl-processes=8"
                common.run_pytest(folder, *flags, "--benchmark-json=run.json")
                run = {"device": args.device, "run": number, "load": load, "work": work}
                table += [run | row for row in rows(folder / "run.json")]
        append(HALVES[number % 2], table)


if __name__ == "__main__":
    main()
