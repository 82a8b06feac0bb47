"""What the plugin costs: at start-up, and as a suite or a call grows. Linux only."""

from __future__ import annotations

import random
import statistics
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import common

Rows = Iterator[tuple[str, str]]

_PEAK_MEMORY = """
import json, resource
def pytest_unconfigure():
    print("figures", json.dumps({"kB": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss}))
"""


def start_up(folder: Path, device: str) -> Rows:
    (folder / "test_plain.py").write_text("def test_plain():\n    assert 1 + 1 == 2\n")
    sides: dict[str, list[float]] = {"": [], "-pno:clperf": []}
    for _ in range(101):
        for flag in random.sample(list(sides), 2):
            began = time.perf_counter()
            common.run_pytest(folder, *filter(None, [flag]))
            sides[flag].append(time.perf_counter() - began)
    ratio = statistics.median(on / off for on, off in zip(*sides.values(), strict=True))
    without = statistics.median(sides["-pno:clperf"])
    yield "a run with no OpenCL test, over -p no:clperf", f"{ratio:.3f} (of {without:.2f} s)"


def suite_size(folder: Path, device: str) -> Rows:
    """Brief measurements and a wide limit, so that the bookkeeping is what is timed."""
    seconds, memory, size = {}, {}, {}
    for count in (200, 2000):
        project = common.project(folder / str(count), "costs", count=count, rounds=50)
        (project / "conftest.py").write_text(_PEAK_MEMORY)
        flags = [f"--cl-device={device}", "-ktest_many", "--benchmark-autosave", "--cl-processes=2"]
        common.run_pytest(project, *flags)
        began = time.perf_counter()
        output = common.run_pytest(project, *flags, "--cl-max-regression=900%", check=False)
        seconds[count], memory[count] = time.perf_counter() - began, common.figures(output)[0]["kB"]
        size[count] = max(path.stat().st_size for path in project.glob(".benchmarks/*/*.json"))
    took = f"{seconds[2000] / seconds[200]:.1f} ({seconds[2000]:.0f} s)"
    yield "2,000 measurements saved and compared, over 200", took
    yield "memory for each further measurement", f"{(memory[2000] - memory[200]) / 1800:.0f} kB"
    yield "saved run, for each", f"{(size[2000] - size[200]) / 1800e3:.1f} kB"


def growth(folder: Path, device: str) -> Rows:
    cases = {
        "10,000 launches a call, over 1,000": ((1_000, 20), (10_000, 20)),
        "1,000,000 rounds, over 100,000": ((1, 100_000), (1, 1_000_000)),
    }
    for name, sizes in cases.items():
        found = []
        for launches, rounds in sizes:
            common.project(folder, "costs", launches=launches, rounds=rounds)
            output = common.run_pytest(folder, "-s", f"--cl-device={device}", "-k", "test_long")
            found += common.figures(output)
        small, large = found
        left = f"{large['events']} events and {large['references']} references left"
        cost = f"{large['seconds']:.1f} s, {large['megabytes']:.0f} MB"
        yield name, f"{large['seconds'] / small['seconds']:.1f} ({cost}; {left})"


def main() -> None:
    parts = {part.__name__: part for part in (start_up, suite_size, growth)}
    parser = common.arguments(__doc__)
    parser.add_argument("--parts", nargs="+", choices=parts, default=list(parts))
    args, rows = parser.parse_args(), []
    for name in args.parts:
        with tempfile.TemporaryDirectory() as scratch:
            rows += parts[name](Path(scratch), args.device)
    common.print_table(["what", args.device], rows)


if __name__ == "__main__":
    main()
