"""How often unchanged code fails, with the default settings: idle, under load, on a shared GPU."""

from __future__ import annotations

import contextlib
import subprocess
import sys
import tempfile
from collections.abc import Iterator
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


def gate(folder: Path, how: str, *flags: str) -> list[str]:
    with disturbed(how):
        common.run_pytest(folder, *flags, "--junitxml=junit.xml", check=False)
    return [test["verdict"] for test in common.verdicts(folder / "junit.xml")]


def against_commit(device: str, how: str) -> list[str]:
    with tempfile.TemporaryDirectory() as scratch:
        old, new = (
            common.project(Path(scratch, n), "workloads", count=COUNT, work=1) for n in "ab"
        )
        return gate(new, how, f"--cl-device={device}", f"--cl-against={old}")


def against_saved(device: str, how: str, storage: Path) -> list[str]:
    """The baseline is saved once, with nothing else running."""
    with tempfile.TemporaryDirectory() as scratch:
        folder = common.project(Path(scratch), "workloads", count=COUNT, work=1)
        flags = f"--cl-device={device}", f"--benchmark-storage={storage.resolve()}"
        if not storage.exists():
            common.run_pytest(folder, *flags, "--benchmark-save=base")
        return gate(folder, how, *flags, "--cl-baseline=base")


def main() -> None:
    parser = common.arguments(__doc__)
    parser.add_argument("--beside", choices=["nothing", "load", "shared"], default="nothing")
    parser.add_argument("--runs", type=int, nargs="+", default=range(10), help="their numbers")
    args = parser.parse_args()
    log, rows = common.Log(args.results / f"unchanged-{args.device}.jsonl"), []
    storage = args.results / f"unchanged-{args.device}"
    for name, compare in (
        ("a saved run", partial(against_saved, args.device, args.beside, storage)),
        ("a commit", partial(against_commit, args.device, args.beside)),
    ):
        runs = [log.once(f"{name} {args.beside} {number}", compare) for number in args.runs]
        failed = f"{sum('slower' in run for run in runs)} of {len(runs)}"
        rows.append([name, *common.shares([word for run in runs for word in run]), failed])
    print(f"{args.device}, beside {args.beside}")
    header = ["against", "verdicts", "slower", "ok", "faster", "inconclusive", "runs failed"]
    common.print_table(header, rows)


if __name__ == "__main__":
    main()
