"""Planted regressions and their harmless twins, under the default gate and pytest-benchmark's."""

from __future__ import annotations

import re
import subprocess
import tempfile
from functools import partial
from pathlib import Path
from typing import Any

import common

SUBJECTS = ("callable", "program", "test")
# The regression, its twin, and what the explanation's first line must say.
CASES = {
    "rebuild": ("a build in every call", "a cached build", "build"),
    "kernel_object": ("a kernel object in every call", "one from a dict", "kernel.*(made|object)"),
    "lost_pool": ("an allocation in every call", "a larger kept buffer", "alloc"),
    "uploads": ("20 uploads for one", "a smaller upload", "write_buffer"),
    "read_back": ("a whole buffer read back", "one number read back", "from the device"),
    "device_copy": ("four device copies for one", "no copy", "copy_buffer"),
    "waits": ("a wait after each launch", "a flush after each", "wait"),
    "host_fallback": ("a stage moved to the host", "a quicker stage", "host"),
    "code": ("a square root in the loop", "a comment in the kernel", "iterate.* changed"),
    "build_options": ("optimisation switched off", "an unused macro", "iterate.*opt-disable"),
    "local_size": ("a local size of 1", "a local size of 512", "scale.*local size"),
    "global_size": ("twice the work-items", "half of them", "iterate.*global size"),
    "launches": ("64 launches for one", "a kernel split in two, quicker", r"→ \d+ launches"),
    "host_work": ("5 ms on the host", "a type check", "host"),
    "host_time": ("50% more time on the host", "the same time", "host"),
    "oversleep": ("polling every 10 ms", "a blocking wait", "host"),
    "to_device": (None, "a stage moved to the device", ""),
    "batches": (None, "the same work in bigger batches", ""),
}


def ours(device: str, subject: str, version: str) -> dict[str, Any]:
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        for each in ("base", version):
            common.project(folder, "planted", version=each, subject=subject)
            for words in (["init"], ["add", "-A"], ["commit", "-m", each]):
                who = ["-c", "user.name=Test", "-c", "user.email=test@example.com"]
                subprocess.run(["git", *who, *words], cwd=folder, check=True, capture_output=True)
        flags = (f"--cl-device={device}", "--cl-against=HEAD^", "--junitxml=junit.xml")
        common.run_pytest(folder, *flags, *["--cl-auto"] * (subject == "test"), check=False)
        tests = common.verdicts(folder / "junit.xml")
    return {test["test"].rpartition("-")[2].rstrip("]"): test for test in tests}


def peer(device: str, version: str) -> list[str]:
    """The cases that `--benchmark-compare-fail=median:10%` fails, on wall time."""
    with tempfile.TemporaryDirectory() as scratch:
        folder = common.project(Path(scratch), "planted", version="base", subject="peer")
        common.run_pytest(folder, f"--cl-device={device}", "--benchmark-autosave")
        common.project(folder, "planted", version=version, subject="peer")
        gate = ("--benchmark-compare", "--benchmark-compare-fail=median:10%")
        output = common.run_pytest(folder, f"--cl-device={device}", *gate, check=False)
    return re.findall(r"-(\w+)\] \(.*Field 'median' has failed", output)


def main() -> None:
    parser = common.arguments(__doc__)
    parser.add_argument("--subjects", nargs="+", choices=[*SUBJECTS, "peer"])
    args = parser.parse_args()
    log = common.Log(args.results / f"planted-{args.device}.jsonl")
    planted, rows = [name for name, (regression, _, _) in CASES.items() if regression], []
    for subject in args.subjects or (*SUBJECTS, "peer"):
        gate = (
            partial(peer, args.device) if subject == "peer" else partial(ours, args.device, subject)
        )
        regressed, twins = (
            log.once(f"{subject} {version}", partial(gate, version))
            for version in ("regressed", "twin")
        )
        right: object = "it gives none"
        if subject != "peer":
            right = sum(has_right_cause(name, regressed[name]) for name in planted)
            regressed, twins = (
                [name for name, test in tests.items() if test["verdict"] == "slower"]
                for tests in (regressed, twins)
            )
        failed = f"{len({*regressed} & {*planted})} of {len(planted)}"
        rows.append([subject, failed, right, f"{len(twins)} of {len(CASES)}"])
        if wrong := [*({*regressed} ^ {*planted}), *(f"the twin of {name}" for name in twins)]:
            print(f"wrong as {subject}: {', '.join(wrong)}")
    common.print_table(["as", "regressions failed", "right first cause", "twins failed"], rows)


def has_right_cause(name: str, test: dict[str, str]) -> bool:
    """The first part that grew, with its lines."""
    first = " ".join(test.get("explanation", "").split(" | ")[1:3])
    return test["verdict"] == "slower" and bool(re.search(CASES[name][2], first))


if __name__ == "__main__":
    main()
