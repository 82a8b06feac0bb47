"""The time and memory that reports, `clperf history` and `clperf diff` take.

Run `python benchmarks/reports.py` on Linux or macOS. It needs no OpenCL device.
"""

from __future__ import annotations

import contextlib
import io
import json
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1] / "tests" / "support"))

import made_up

from pytest_clperf import cli
from pytest_clperf.judge.outcome import outcome_of
from pytest_clperf.model.metrics import TIME_METRICS
from pytest_clperf.model.records import ProcessResult, Rate
from pytest_clperf.report.files import write_report

MEASUREMENTS, RUNS, TRACKS, PROCESSES = 1000, 500, 100, 5


def write_large_report(path: Path) -> None:
    records = [
        made_up.judged(
            f"test_k.py::test_{i // 5}[{2 ** (i % 5)}]",
            "ok" if i % 10 else "slower",
            i / 1e5 + (0 if i % 10 else 0.3),
            params={"n": 2 ** (i % 5)},
            rates={"bytes": Rate(1e6, 1e10, 3e12), "flops": Rate(1e6 + i, 1e10, 6e13)},
        )
        for i in range(MEASUREMENTS)
    ]
    write_report(path, outcome_of(made_up.run(*records)))


def run_command(path: Path) -> None:
    words = ["history"] if path.stem == "history" else ["diff", "last", "last"]
    with contextlib.redirect_stdout(io.StringIO()):
        cli.main([*words, "--storage", str(path.parent), "--report", str(path)])


def save_runs(storage: Path) -> None:
    """Entries as large as real ones: every metric, several processes, indented JSON."""
    levels = dict.fromkeys(TIME_METRICS, (1.23456e-4, 1.24567e-4))
    full = {
        "metrics": dict.fromkeys(TIME_METRICS, made_up.summary(1.23456e-4)),
        "max_regression": {"headline": 0.1},
        "processes": (ProcessResult(levels, 200, {"empty": 2.34567e-6}),) * PROCESSES,
    }
    records = [made_up.record(f"test_k.py::test_{i}", **full) for i in range(TRACKS)]
    document = json.loads(made_up.save(storage, 1, records).read_text(encoding="utf-8"))
    for entry in document["benchmarks"]:
        for draw in entry["extra_info"]["clperf"]["draws"]:
            draw["levels"]["device_time"][0] = "LEVEL"
    pieces = json.dumps(document, indent=4).split('"LEVEL"')
    series = [made_up.noisy([1e-4] * RUNS, 0.02, seed, 0.05) for seed in range(TRACKS)]
    for number in range(RUNS):
        values = [f"{track[number]:.6g}" for track in series for _ in range(PROCESSES)]
        text = "".join(piece + value for piece, value in zip(pieces, [*values, ""], strict=True))
        text = text.replace(made_up.commit_id(1), made_up.commit_id(number))
        (storage / "Linux" / f"{number + 1:04}_run.json").write_text(text, encoding="utf-8")
    compact = len(json.dumps(document)) / TRACKS / 1000
    print(
        f"{RUNS} saved runs of {TRACKS} entries, each {compact:.1f} kB of JSON, "
        f"{len(text) / TRACKS / 1000:.1f} kB as pytest-benchmark indents it"
    )


def print_cost(title: str, path: Path) -> None:
    """In a fresh process, so that imports count and the memory is this job's alone."""
    start = time.perf_counter()
    peak = subprocess.check_output([sys.executable, __file__, str(path)], text=True).strip()
    seconds, size = time.perf_counter() - start, path.stat().st_size / 1e6
    print(f"{title:<34}{seconds:5.1f} s  {peak:>5} MB peak  {size:6.2f} MB written")


def main() -> None:
    if sys.argv[1:]:
        path = Path(sys.argv[1])
        (write_large_report if path.stem == "run" else run_command)(path)
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
        print(round(peak / 1e6 * (1 if sys.platform == "darwin" else 1024)))
        return
    with tempfile.TemporaryDirectory() as folder:
        for ending in ("html", "md", "csv"):
            print_cost(f"{MEASUREMENTS} measurements as .{ending}", Path(folder, f"run.{ending}"))
        save_runs(Path(folder))
        print_cost("history, terminal and HTML", Path(folder, "history.html"))
        print_cost("diff last last", Path(folder, "diff.md"))


if __name__ == "__main__":
    main()
