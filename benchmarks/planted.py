"""Planted regressions and their harmless twins, under the CI recipe and pytest-benchmark's gate."""

from __future__ import annotations

import re
import subprocess
import tempfile
from functools import partial
from pathlib import Path
from typing import Any

import common

# The regression, its twin, and what the explanation's first line must say.
CASES = {
    "rebuild": ("a build in every call", "a cached build", "build"),
    "kernel_object": ("a kernel object in every call", "one from a dict", "kernel.*(made|object)"),
    "lost_pool": ("an allocation in every call", "a larger kept buffer", "alloc"),
    "uploads": ("20 uploads for one", "a smaller upload", "1 → 20"),
    "read_back": ("a whole buffer read back", "one number read back", "from the device"),
    "device_copy": ("four device copies for one", "no copy", "1 → 4"),
    "waits": ("a wait after each launch", "a flush after each", "wait"),
    "host_fallback": ("a stage moved to the host", "a quicker stage", "host"),
    "code": ("a square root in the loop", "a comment in the kernel", "iterate.*code changed"),
    "build_options": ("optimisation switched off", "an unused macro", "iterate.*opt-disable"),
    "local_size": ("a local size of 1", "a local size of 512", "scale.*local size"),
    "global_size": ("twice the work-items", "half of them", "iterate.*global size"),
    "launches": ("64 launches for one", "a kernel split in two, quicker", "1 → 64"),
    "host_work": ("5 ms on the host", "a type check", "host"),
}


def recipe() -> list[str]:
    """The flags of the pull request recipe, as the manual prints them."""
    manual = (Path(__file__).parents[1] / "docs/ci.md").read_text(encoding="utf-8")
    return re.findall(r"run: pytest (--cl-against=.*)", manual)[0].split()


def ours(device: str, version: str) -> dict[str, Any]:
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        for each in ("base", version):
            common.project(folder, "planted", version=each)
            for words in (["init"], ["add", "-A"], ["commit", "-m", each]):
                who = ["-c", "user.name=Test", "-c", "user.email=test@example.com"]
                subprocess.run(["git", *who, *words], cwd=folder, check=True, capture_output=True)
        flags = (f"--cl-device={device}", *recipe(), "--junitxml=junit.xml")
        common.run_pytest(folder, *flags, check=False)
        tests = common.verdicts(folder / "junit.xml")
    return {test["test"].rpartition("-")[2].rstrip("]"): test for test in tests}


def peer(device: str, version: str) -> list[str]:
    """The cases that `--benchmark-compare-fail=median:10%` fails, on wall time."""
    with tempfile.TemporaryDirectory() as scratch:
        folder = common.project(Path(scratch), "planted", version="base", peer=True)
        common.run_pytest(folder, f"--cl-device={device}", "--benchmark-autosave")
        common.project(folder, "planted", version=version, peer=True)
        gate = ("--benchmark-compare", "--benchmark-compare-fail=median:10%")
        output = common.run_pytest(folder, f"--cl-device={device}", *gate, check=False)
    return re.findall(r"-(\w+)\] \(.*Field 'median' has failed", output)


def main() -> None:
    args = common.arguments(__doc__).parse_args()
    log, rows = common.Log(args.results / f"planted-{args.device}.jsonl"), []
    (regressed, twins), peers = (
        [
            log.once(f"{tool.__name__} {version}", partial(tool, args.device, version))
            for version in ("regressed", "twin")
        ]
        for tool in (ours, peer)
    )
    for name, (regression, twin, cause) in CASES.items():
        first = [*regressed[name].get("explanation", "").split(" | "), ""][1]
        found = (
            regressed[name]["verdict"],
            "right" if re.search(cause, first) else f"wrong: {first}",
        )
        theirs = ["fails" if name in failed else "passes" for failed in peers]
        rows.append([regression, *found, theirs[0], twin, twins[name]["verdict"], theirs[1]])
    sides = ["verdict", "first cause", "pytest-benchmark", "twin", "verdict", "pytest-benchmark"]
    common.print_table(["regression", *sides], rows)


if __name__ == "__main__":
    main()
