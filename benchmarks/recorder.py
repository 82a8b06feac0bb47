"""What the recorders cost: in one launch, in a long call, and in a long program. Linux only."""

from __future__ import annotations

import argparse
import subprocess
import tempfile
from collections.abc import Iterator
from pathlib import Path
from statistics import median

import common

Rows = Iterator[tuple[str, str]]
HERE = Path(__file__).parent


def costs(folder: Path, device: str, test: str, *flags: str, **knobs: object) -> list[dict]:
    common.project(folder, "costs", **knobs)
    output = common.run_pytest(folder, "-s", f"--cl-device={device}", f"-k{test}", *flags)
    return common.figures(output)


def launch(folder: Path, args: argparse.Namespace) -> Rows:
    library = str(folder / "launch_loop.so")
    command = ["cc", "-O2", "-shared", "-fPIC", "-o", library, HERE / "launch_loop.c"]
    subprocess.run(command, check=True)
    for name in "native", "pyopencl":
        flags, turns = ("test_host_time", f"--cl-recorder={name}"), []
        for _ in range(args.repeats):
            turns += costs(folder, args.device, *flags, library=library)
        times = (f"{median(t[loop] for t in turns) * 1e6:.1f}" for loop in ("clperf", "bare", "c"))
        ratio = median(turn["clperf"] / turn["bare"] for turn in turns)
        yield f"empty kernel over a bare loop, {name}", f"{ratio:.3f} ({', '.join(times)} µs)"


def call(folder: Path, args: argparse.Namespace) -> Rows:
    small, large = (
        costs(folder, args.device, "test_long", launches=launches, rounds=5)[0]
        for launches in (10_000, 100_000)
    )
    ratio = large["seconds"] / small["seconds"]
    yield "100,000 launches in a call, over 10,000", f"{ratio:.1f} ({large['seconds']:.1f} s)"
    yield "pytest's peak memory grows by", f"{large['megabytes']:.0f} MB"


def program(folder: Path, args: argparse.Namespace) -> Rows:
    worker, source = str(folder / "worker"), HERE.parent / "tests/capture/worker.c"
    subprocess.run(["cc", "-O2", "-pthread", source, "-ldl", "-o", worker], check=True)
    knobs = {"command": [worker, "1000000", args.device], "pairs": args.repeats}
    pairs = costs(folder, args.device, "test_program", "--cl-timeout=120s", **knobs)
    plain = median(pair["plain"]["wall"] for pair in pairs)
    for what, key in ("a million launches, recorded over plain", "wall"), ("with reading", "whole"):
        ratios = sorted(pair["recorded"][key] / pair["plain"]["wall"] for pair in pairs)
        yield what, f"{median(ratios):.3f} ({ratios[0]:.2f} to {ratios[-1]:.2f}; of {plain:.1f} s)"
    more = median(pair["recorded"]["megabytes"] - pair["plain"]["megabytes"] for pair in pairs)
    yield "peak memory added: program, pytest", f"{more:.0f} MB, {pairs[-1]['growth']:.0f} MB"


def main() -> None:
    parts = {part.__name__: part for part in (launch, call, program)}
    parser = common.arguments(__doc__)
    parser.add_argument("--parts", nargs="+", choices=parts, default=list(parts))
    parser.add_argument("--repeats", type=int, default=5)
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        rows = [row for name in args.parts for row in parts[name](Path(scratch), args)]
    common.print_table(["what", args.device], rows)


if __name__ == "__main__":
    main()
