"""Someone else's suite under --cl-auto, on PoCL: what gating it costs, and what the gate catches.

python benchmarks/real_suites.py pyopencl/test/test_algorithm.py -k "sum or dot" --few dot
"""

from __future__ import annotations

import os
import shutil
import tempfile
import time
import xml.etree.ElementTree as ET
from collections import Counter
from functools import partial
from pathlib import Path
from typing import Any
from unittest import mock

import common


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
    parser.add_argument("-k", default="", help="the tests to gate (default: every test)")
    parser.add_argument("--few", required=True, help="a few of those, whose kernels are slowed")
    args = parser.parse_args()
    if not args.suite.exists():
        parser.error(f"{args.suite} does not exist: give its path in that project's source")
    suite, results = args.suite.resolve(), args.results.resolve() / args.suite.stem
    log = common.Log(results / "log.jsonl")
    shutil.copytree(suite.parent, results / "copy", dirs_exist_ok=True)

    def once(key: str, *flags: str, **variables: str) -> Any:
        shared = (
            f"--rootdir={suite.parent}",
            f"--benchmark-storage={results / 'runs'}",
            "-k",
            args.k,
        )
        return log.once(key, partial(run, suite, *shared, *flags, **variables))

    once("filling the kernel caches")
    plain = once("plain")
    print(f"{suite.name}: {dict(Counter(plain['outcomes']))} in {plain['seconds']:.0f} s")
    against, saved = f"--cl-against={results / 'copy'}", "--cl-baseline=last"
    slowed = "-k", args.few, "-p", "unoptimised"
    path = f"{common.SUITES}{os.pathsep}{os.environ.get('PYTHONPATH', '')}"
    rows = []
    for name, flags in {
        "measured": (),
        "against a commit": (against,),
        "the same, saved": (against, f"--benchmark-json={results / 'run.json'}"),
        "saving a baseline": ("--benchmark-autosave",),
        "against that baseline": (saved,),
        "a few, slowed": (saved, *slowed),
    }.items():
        found = once(name, "--cl-auto", *flags, PYTHONPATH=path)
        verdicts = dict(Counter(test["verdict"] for test in found["tests"]))
        same = found["outcomes"] == plain["outcomes"]
        rows.append([name, f"{found['seconds'] / plain['seconds']:.2f}", same, verdicts])
    common.print_table(["--cl-auto", "over a plain run", "same outcomes", "verdicts"], rows)
    print(*(test.get("explanation", "")[:200] for test in found["tests"]), sep="\n")


if __name__ == "__main__":
    main()
