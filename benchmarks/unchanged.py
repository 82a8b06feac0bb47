"""How often unchanged code fails, with the default settings: idle, under load, on a shared GPU."""

from __future__ import annotations

import contextlib
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import common

COUNT, LOAD = 30, 6
_HOG = """
import os, random, time, pyopencl as cl
(device, *_) = (d for p in cl.get_platforms() for d in p.get_devices() if d.type == 4)
queue = cl.CommandQueue(cl.Context([device]))
product = cl.Program(queue.context, '''
kernel void product(global float *c, global const float *a) {
    int x = get_global_id(0), y = get_global_id(1);
    float sum = 0;
    for (int i = 0; i < 2048; i++) sum += a[y * 2048 + i] * a[i * 2048 + x];
    c[y * 2048 + x] = sum;
}''').build().product
c, a = (cl.Buffer(queue.context, cl.mem_flags.READ_WRITE, 4 * 2048**2) for _ in "ca")
parent = os.getppid()
while os.getppid() == parent:
    until = time.monotonic() + random.uniform(0.2, 3)
    while time.monotonic() < until:
        product(queue, (2048, 2048), None, c, a).wait()
    time.sleep(random.uniform(0, 0.5))
"""


@contextlib.contextmanager
def disturbed(how: str) -> Iterator[None]:
    with common.neighbour(LOAD * (how == "load")), contextlib.ExitStack() as stack:
        if how == "shared":
            stack.callback(stack.enter_context(subprocess.Popen([sys.executable, "-c", _HOG])).kill)
        yield


def workloads(folder: Path) -> Path:
    return common.project(folder, "workloads", count=COUNT, work=1)


def gate(*flags: str) -> list[str]:
    """It has a lock of its own, so gates that run at once disturb each other."""
    with tempfile.TemporaryDirectory() as scratch:
        folder, flags = workloads(Path(scratch, "new")), (*flags, "--junitxml=junit.xml")
        output = common.run_pytest(folder, *flags, check=False, CLPERF_LOCK_DIR=scratch)
        words = [test["verdict"] for test in common.verdicts(folder / "junit.xml")]
    if "slower" in words:
        print(output, file=sys.stderr)
    return words


def main() -> None:
    parser = common.arguments(__doc__)
    parser.add_argument("--beside", choices=["nothing", "load", "shared"], default="nothing")
    parser.add_argument("--runs", type=int, default=10)
    parser.add_argument("--jobs", type=int, default=1, help="gates that run at once")
    args = parser.parse_args()
    log, device = common.Log(args.results / f"unchanged-{args.device}.jsonl"), args.device
    old = workloads(args.results.resolve() / f"unchanged-{device}")
    flags = f"--cl-device={device}", f"--benchmark-storage={old / 'runs'}"
    if not (old / "runs").exists():  # the baseline is saved once, with nothing else running
        common.run_pytest(old, *flags, "--benchmark-save=base")
    ways = {"a commit": f"--cl-against={old}", "a saved run": "--cl-baseline=base"}
    with disturbed(args.beside), ThreadPoolExecutor(args.jobs) as pool:
        found = {
            name: pool.map(
                partial(log.once, work=partial(gate, *flags, way)),
                [f"{name} {args.beside} {number}" for number in range(args.runs)],
            )
            for name, way in ways.items()
        }
    rows = []
    for name, runs in zip(found, map(list, found.values()), strict=True):
        failed = f"{sum('slower' in run for run in runs)} of {len(runs)}"
        rows.append([name, *common.shares([word for run in runs for word in run]), failed])
    print(f"{device}, beside {args.beside}")
    header = ["against", "verdicts", "slower", "ok", "faster", "inconclusive", "runs failed"]
    common.print_table(header, rows)


if __name__ == "__main__":
    main()
