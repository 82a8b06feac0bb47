"""Accuracy, speed and spread beside NVBench, do_bench and plain pytest-benchmark.

Needs an NVIDIA GPU, CuPy, Triton with PyTorch, and cuda-bench. Every tool runs with its defaults,
in processes of its own, and the tools take turns.
"""

from __future__ import annotations

import statistics
import tempfile
from functools import partial
from pathlib import Path
from typing import Any

import common

TOOLS = ("test_clperf", "test_triton", "test_nvidia", "test_wall_clock")
DURATIONS = (10_000, 100_000, 1_000_000)


def one_process(tool: str) -> list[dict[str, Any]]:
    with tempfile.TemporaryDirectory() as scratch:
        folder = common.project(Path(scratch), "spin")
        return common.figures(
            common.run_pytest(folder, "-s", "--cl-device=gpu", f"test_spin.py::{tool}")
        )


def main() -> None:
    parser = common.arguments(__doc__)
    parser.add_argument("--processes", type=int, default=20, help="for each tool")
    parser.add_argument("--tools", nargs="+", choices=TOOLS, default=TOOLS)
    args = parser.parse_args()
    log = common.Log(args.results / "peers.jsonl")
    found = [
        row
        for number in range(args.processes)
        for tool in args.tools
        for row in log.once(f"{tool} {number}", partial(one_process, tool))
    ]
    rows = []
    for tool in dict.fromkeys(row["tool"] for row in found):
        errors, worst, walls, spreads = [], 0.0, [], []
        for ns in DURATIONS:
            own = [row for row in found if (row["tool"], row["ns"]) == (tool, ns)]
            excess = [row["read"] * 1e6 - ns / 1e3 for row in own]
            errors.append(f"{statistics.median(excess):+.2f}")
            worst = max(worst, *map(abs, excess))
            walls.append(f"{statistics.median(row['wall'] for row in own) * 1e3:.0f}")
            centre = statistics.median(row["median"] for row in own)
            spreads.append(f"±{max(abs(row['median'] / centre - 1) for row in own):.2%}")
        rows.append(
            [tool, " / ".join(errors), f"{worst:.2f}", " / ".join(walls), " / ".join(spreads)]
        )
    print(f"kernels of 10 µs / 100 µs / 1 ms; {args.processes} processes a tool")
    header = ["tool", "median error, µs", "worst error, µs", "wall time, ms", "widest spread"]
    common.print_table(header, rows)


if __name__ == "__main__":
    main()
