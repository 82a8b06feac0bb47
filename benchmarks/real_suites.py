"""Someone else's suite under --cl-auto, on PoCL: what it costs, and what its baseline catches.

python benchmarks/real_suites.py pyopencl/test/test_algorithm.py --gated "sum or dot" --few dot
"""

from __future__ import annotations

import os
import tempfile
import time
import xml.etree.ElementTree as ET
from collections import Counter
from functools import partial
from pathlib import Path
from typing import Any
from unittest import mock

import common

GATE = ("--cl-auto", "--cl-baseline=last")


def run(suite: Path, *flags: str, **variables: str) -> dict[str, Any]:
    with tempfile.TemporaryDirectory() as scratch, mock.patch.dict(os.environ, variables):
        junit, began = Path(scratch, "junit.xml"), time.monotonic()
        common.run_pytest(suite.parent, suite.name, f"--junitxml={junit}", *flags, check=False)
        outcomes = [
            next((each.tag for each in case if each.tag in ("failure", "error", "skipped")), "pass")
            for case in ET.parse(junit).iter("testcase")
        ]
        tests = [test for test in common.verdicts(junit) if "verdict" in test]
        return {"seconds": time.monotonic() - began, "outcomes": outcomes, "tests": tests}


def main() -> None:
    parser = common.arguments(__doc__)
    parser.add_argument("suite", type=Path, help="a test file or folder")
    parser.add_argument("--timed", default="", help="-k for the cost (default: every test)")
    parser.add_argument("--gated", default="", help="-k for the baseline (default: every test)")
    parser.add_argument("--few", required=True, help="-k for a few of those")
    args = parser.parse_args()
    suite, results = args.suite.resolve(), args.results.resolve()
    log = common.Log(results / f"{suite.stem}.jsonl")

    def once(key: str, *flags: str, **variables: str) -> Any:
        return log.once(key, partial(run, suite, *flags, **variables))

    once("filling the kernel caches", "-k", args.timed)
    plain, auto = once("plain", "-k", args.timed), once("auto", "-k", args.timed, "--cl-auto")
    same = "the same" if plain["outcomes"] == auto["outcomes"] else "DIFFERENT"
    print(f"{suite.name}: {dict(Counter(plain['outcomes']))} in {plain['seconds']:.0f} s")
    print(f"--cl-auto: {same} outcomes, in {auto['seconds'] / plain['seconds']:.2f} of the time")

    storage = f"--benchmark-storage={results / suite.stem}"
    gated, few = (storage, "-k", args.gated), (storage, "-k", args.few)
    unit = once("gated, plain", *gated)["seconds"]
    saving = once("save", *gated, "--cl-auto", "--benchmark-autosave")
    print(f"saving: {saving['seconds'] / unit:.1f} times a plain run")
    plugins = {"PYTHONPATH": f"{common.SUITES}{os.pathsep}{os.environ.get('PYTHONPATH', '')}"}
    rows = {
        "random order": once("random", *GATE, *gated, "-p", "randomly"),
        "-k": once("few", *GATE, *few),
        "-n 2": once("xdist", *GATE, *gated, "-n2"),
        "slowed kernels": once("slowed", *GATE, *few, "-p", "unoptimised", **plugins),
        "an added copy": once("copy", *GATE, *few, "-p", "extra_copy", **plugins),
    }
    for name, found in rows.items():
        verdicts = dict(Counter(test["verdict"] for test in found["tests"]))
        slower = (test["explanation"] for test in found["tests"] if test["verdict"] == "slower")
        print(f"{name}: {verdicts}, {found['seconds'] / unit:.1f} times. {next(slower, '')[:300]}")


if __name__ == "__main__":
    main()
