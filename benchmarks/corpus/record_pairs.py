"""Record pairs of processes that take turns on a CPU device, for benchmarks/replay.py.

    python benchmarks/corpus/record_pairs.py 0 6

Each number is one run beside that many bursty processes. Pairs go to pairs-tuning.csv and
pairs-held-out.csv in turn, with one row for each workload and amount of work.
"""

from __future__ import annotations

import argparse
import contextlib
import dataclasses
import multiprocessing
import random
import runpy
import sys
import tempfile
import time
from collections.abc import Callable
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

sys.path.insert(0, str(Path(__file__).parents[1]))
import common
from record import METRICS, append

from pytest_clperf.judge.paired import pair_of

HALVES = [Path(__file__).with_name(f"pairs-{name}.csv") for name in ("tuning", "held-out")]
WORKS, WORKLOADS = (1, 1.1, 2), range(3)
BLOCK, LEAST_TURNS, SECONDS = 4, 7, 0.08


class Side:
    """Stands in for `cl_timer`, and times one block of calls each time that it is asked."""

    def __init__(self, pipe: Connection) -> None:
        import pyopencl as cl

        self.pipe, self.events = pipe, []
        self.device = cl.get_platforms()[0].get_devices(cl.device_type.CPU)[0]
        self.context = cl.Context([self.device])
        profiling = cl.command_queue_properties.PROFILING_ENABLE
        self.queue = cl.CommandQueue(self.context, properties=profiling)

    def recorded(self, kernel: Any) -> Callable[..., None]:
        return lambda *arguments: self.events.append(kernel(*arguments))

    def time(self, call: Callable[[], None]) -> tuple[float, float, float]:
        self.events.clear()
        cpu, host = time.process_time(), time.perf_counter()
        call()
        self.queue.finish()
        host, cpu = time.perf_counter() - host, time.process_time() - cpu
        return sum(e.profile.end - e.profile.start for e in self.events) / 1e9, host, cpu

    def __call__(self, call: Callable[[], None]) -> None:
        while self.pipe.recv():
            self.pipe.send([self.time(call) for _ in range(BLOCK)])


def serve(pipe: Connection, folder: Path, works: tuple[float, ...]) -> None:
    suite, side = runpy.run_path(str(folder / "test_workloads.py")), Side(pipe)
    kernels = [side.recorded(each) for each in suite["kernels"].__wrapped__(side.context)]
    for work in works:
        suite["KNOBS"]["work"] = work / 2  # the buffers hold no more than 1.6
        for number in WORKLOADS:
            suite["test_workload"](side, kernels, number)


def take_turns(pipes: list[Connection]) -> dict[str, str]:
    blocks: list[list[Any]] = [[], []]
    began = time.monotonic()
    while len(blocks[0]) <= LEAST_TURNS or time.monotonic() - began < SECONDS:
        for side in random.sample((0, 1), 2):
            pipes[side].send(True)
            blocks[side].append(list(zip(*pipes[side].recv(), strict=True)))
        began = time.monotonic() if len(blocks[0]) == 1 else began  # the first turn warms up
    for pipe in pipes:
        pipe.send(False)
    row = {}
    for place, metric in enumerate(METRICS):
        pair = pair_of(*([block[place] for block in side[1:]] for side in blocks))
        row |= {f"{metric}_{k}": f"{v:.3g}" for k, v in dataclasses.asdict(pair).items()}
    return row


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("loads", type=int, nargs="+")
    parser.add_argument("--seconds", type=float, default=100, help="for each run")
    args = parser.parse_args()
    for load in args.loads:
        with tempfile.TemporaryDirectory() as scratch, contextlib.ExitStack() as neighbours:
            folder = common.project(Path(scratch), "workloads", count=3, work=1, size=1.2)
            for _ in range(load):
                neighbours.enter_context(common.neighbour(True))
            until, number = time.monotonic() + args.seconds, 0
            while time.monotonic() < until:
                pipes = []
                for works in ((1,) * len(WORKS), WORKS):
                    ours, theirs = multiprocessing.Pipe()
                    arguments = theirs, folder, works
                    multiprocessing.Process(target=serve, args=arguments, daemon=True).start()
                    theirs.close()
                    pipes.append(ours)
                cases = ({"load": load, "work": w, "workload": n} for w in WORKS for n in WORKLOADS)
                append(HALVES[number % 2], [case | take_turns(pipes) for case in cases])
                number += 1


if __name__ == "__main__":
    main()
