"""How often `clperf bisect` names the right commit, in histories with one planted step."""

from __future__ import annotations

import os
import random
import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path
from typing import Any

import common

COMMITS, BROKEN = 32, 2
HISTORIES = {"cpu": 20, "gpu": 1}
STEP = {"cpu": 1.3, "gpu": 1.03}
LIMIT = {"cpu": "10%", "gpu": "1%"}
SIZE = {"cpu": 0.6, "gpu": 1.5}
KINDS = ("compute", "memory", "multi")
_GIT = ("git", "-c", "user.name=Benchmark", "-c", "user.email=benchmark@example.com")


def write_history(folder: Path, device: str, seed: int) -> tuple[str, str]:
    """Returns the first commit, and the one that adds the work.

    Every commit changes a constant in each kernel, so that no step is settled by identical code.
    The step and its parent both build: otherwise no method could name it.
    """

    def git(*words: str) -> str:
        plain = {**os.environ, "GIT_CONFIG_GLOBAL": os.devnull}
        return subprocess.check_output([*_GIT, *words], cwd=folder, env=plain, text=True).strip()

    chance = random.Random(seed)
    step = chance.randrange(1, COMMITS)
    broken = chance.sample([n for n in range(1, COMMITS - 1) if n not in (step - 1, step)], BROKEN)
    git("init", "-q", "-b", "main")
    for number in range(COMMITS):
        work = STEP[device] if number >= step else 1
        test = common.project(folder, "workloads", count=3, work=work, size=SIZE[device])
        test /= "test_workloads.py"
        source = test.read_text().replace("+ 0.5f", f"+ 0.4{number:02}f")
        test.write_text(source.replace("= 2 * in", f"= 3.{number:02}f * in"))
        (folder / "build.sh").write_text(f"exit {int(number in broken)}\n")
        git("add", "-A")
        git("commit", "-qm", f"Change {number}")
    commits = git("rev-list", "--reverse", "HEAD").split()
    return commits[0], commits[step]


def trial(device: str, seed: int) -> dict[str, Any]:
    with tempfile.TemporaryDirectory() as scratch:
        good, culprit = write_history(Path(scratch), device, seed)
        command = [sys.executable, "-m", "pytest_clperf", "bisect", good, "--setup=sh build.sh"]
        flags = [f"--cl-device={device}", f"--cl-max-regression={LIMIT[device]}"]
        flags += ["-k", KINDS[seed % len(KINDS)], "-p", "no:randomly", "-p", "no:hypothesispytest"]
        began, lines = time.monotonic(), [""]
        with subprocess.Popen(
            [*command, "--", *flags], cwd=scratch, stdout=subprocess.PIPE, text=True
        ) as process:
            for line in process.stdout:
                print(line, end="", file=sys.stderr)
                lines.append(line.rstrip())
    if not lines[-1].startswith(("first", "no ")) and "slower than" not in lines[-1]:
        sys.exit(f"clperf bisect exited with {process.returncode}, and gave no result")
    named = lines[-1].partition("first slower commit: ")[2]
    result = "right" if named == culprit else "wrong" if named else "none"
    return {"result": result, "seconds": time.monotonic() - began}


def main() -> None:
    parser = common.arguments(__doc__)
    parser.add_argument("--histories", type=int, help="default: 20 on a CPU, 1 on a GPU")
    args = parser.parse_args()
    log, device = common.Log(args.results / f"bisect-{args.device}.jsonl"), args.device
    seeds = range(args.histories or HISTORIES[device])
    trials = [log.once(str(seed), partial(trial, device, seed)) for seed in seeds]
    results = [each["result"] for each in trials]
    seconds = sum(each["seconds"] for each in trials) / len(trials)
    row = [device, f"+{STEP[device] - 1:.0%}", LIMIT[device], len(trials)]
    row += [*map(results.count, ("right", "wrong", "none")), f"{seconds:.0f} s"]
    header = ["device", "step", "limit", "histories", "right", "wrong", "none named", "time, each"]
    common.print_table(header, [row])


if __name__ == "__main__":
    main()
