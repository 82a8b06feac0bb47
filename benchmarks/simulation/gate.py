"""Changes gated as a user would, with `pytest --cl-target=nvidia --cl-against` on a CPU."""

import argparse
import hashlib
import json
import os
import resource
import subprocess
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

import score
import sets

TESTS = """
import json
from pathlib import Path
import numpy as np, pyopencl as cl, pytest

HERE, N = Path(__file__).parent, 1 << 24
LAUNCHES = json.loads((HERE / "launches.json").read_text())
DATA = np.random.default_rng(0).random(N, dtype="f")

@pytest.mark.parametrize("name", LAUNCHES)
def test_k(cl_timer, name):
    size, local, options = LAUNCHES[name]
    kernel, queue = cl_timer.build(HERE / f"{name}.cl", options=options).k, cl_timer.queue
    flags = cl.mem_flags.COPY_HOST_PTR
    buffers = [cl.Buffer(queue.context, flags, hostbuf=x) for x in (DATA, np.zeros(N, "f"))]
    kernel.set_args(*buffers, np.int32(N))
    cl_timer(cl.enqueue_nd_range_kernel, queue, kernel, size, local)
"""


def write(folder, sides):
    folder.mkdir()
    (folder / "pytest.ini").write_text("[pytest]\n")
    (folder / "test_k.py").write_text(TESTS)
    (folder / "launches.json").write_text(json.dumps({n: each[1:] for n, each in sides.items()}))
    for name, each in sides.items():
        (folder / f"{name}.cl").write_text(each.source)


def pytest(what, folder, *flags):
    def clocks():
        return time.monotonic(), sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])

    quiet = "-q", "-p", "no:randomly", "-p", "no:hypothesispytest", "--cl-device=cpu"
    command, began = [sys.executable, "-m", "pytest", *quiet, *flags], clocks()
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True)
    wall, cpu = (now - then for now, then in zip(clocks(), began, strict=True))
    print(f"{what}: {wall:.0f} s, {cpu:.0f} s of CPU, {done.stdout.splitlines()[-1]}", flush=True)
    if done.returncode > 1:
        sys.exit(done.stdout + done.stderr)


def measured(what, folder, *flags):
    saved = folder.parent / "run.json"
    pytest(what, folder, "--cl-target=nvidia", f"--benchmark-json={saved}", *flags)
    records = (each["extra_info"]["clperf"] for each in json.loads(saved.read_text())["benchmarks"])
    return {each["params"]["name"]: each for each in records}


def main(root, changes, ratios, only_numbers):
    names = {name.replace(" ", "_").replace(",", ""): name for name in changes}
    before, after = root / "before", root / "after"
    for k, folder in enumerate((before, after)):
        write(folder, {name: changes[key][k] for name, key in names.items()})
    # The driver's cache is filled, as on a developer's machine. The simulator's starts empty.
    os.environ |= {"XDG_CACHE_HOME": str(root / "cache"), "POCL_CACHE_DIR": str(root / "pocl")}
    if only_numbers:
        records = measured("simulated", after)
    else:
        for folder in (before, after):
            pytest(f"filling the driver's cache, {folder.name}", folder)
        pytest("a plain run", after)
        records = measured("the gate, from an empty cache", after, f"--cl-against={before}")
        swapped = measured("swapped, with nothing to simulate", before, f"--cl-against={after}")
        tally = Counter()
        for name, key in names.items():
            found, back = (each[name]["comparison"] for each in (records, swapped))
            blamed = [(each["line"], each["text"]) for each in found.get("lines", ())]
            verdicts = found["verdict"], back["verdict"]
            tally += score.row(key, changes[key], ratios[key], found["change"], *verdicts, blamed)
        score.print_tally(tally)
    numbers = [records[name]["kernels"]["k"]["simulated"] for name in names]
    assert all(numbers)
    print("digest of the numbers:", hashlib.sha256(json.dumps(numbers).encode()).hexdigest()[:12])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("set", help="held_out, changes, or a pairs.py as for score.py")
    parser.add_argument("--numbers", action="store_true", help="only simulate the changed side")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch), *sets.changes(args.set), args.numbers)
