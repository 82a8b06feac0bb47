"""What it costs to gate someone else's suite, as it is written, against a commit of itself.

python benchmarks/real_suites.py pyopencl/test -- test_algorithm.py -k "sum or dot"
"""

from __future__ import annotations

import shutil
import statistics
import tempfile
import time
import xml.etree.ElementTree as ET
from collections import Counter
from pathlib import Path
from typing import Any

import common

GATE = "--cl-auto", "--cl-against=HEAD"
WAYS = {"a plain run": (), "gated": GATE, "a second push": GATE}
PLAIN, *GATED = WAYS


def run(folder: Path, *flags: str) -> dict[str, Any]:
    junit, began = folder.parent / "junit.xml", time.monotonic()
    common.run_pytest(folder, f"--junitxml={junit}", *flags, check=False)
    seconds = time.monotonic() - began
    outcomes = [
        next((part.tag for part in case if part.tag in ("failure", "error", "skipped")), "passed")
        for case in ET.parse(junit).iter("testcase")
    ]
    verdicts = [test["verdict"] for test in common.verdicts(junit) if "verdict" in test]
    return {"seconds": seconds, "outcomes": outcomes, "verdicts": verdicts}


def turn(project: Path, words: list[str]) -> dict[str, Any]:
    with tempfile.TemporaryDirectory() as scratch:
        common.commit(folder := shutil.copytree(project, Path(scratch, project.name)))
        run(folder, *words)  # some libraries key their caches by the folder
        return {way: run(folder, *words, *WAYS[way]) for way in WAYS}


def main() -> None:
    parser = common.arguments(__doc__)
    parser.add_argument("project", type=Path, help="the folder in which pytest is to run")
    parser.add_argument("words", nargs="*", help="for pytest, after --")
    parser.add_argument("--turns", type=int, default=2)
    args = parser.parse_intermixed_args()
    if not args.project.is_dir():
        parser.error(f"{args.project} is no folder: give that of the project's tests")
    project, log = args.project.resolve(), common.Log(args.results / "real-suites.jsonl")
    turns = [
        log.once(f"{project.name} {args.words} {n}", lambda: turn(project, args.words))
        for n in range(args.turns)
    ]
    plain = statistics.median(found[PLAIN]["seconds"] for found in turns)
    print(f"{project.name}: {dict(Counter(turns[0][PLAIN]['outcomes']))} in {plain:.1f} s")
    rows = [
        [
            way,
            ", ".join(f"{found[way]['seconds'] / found[PLAIN]['seconds']:.2f}" for found in turns),
            all(found[way]["outcomes"] == found[PLAIN]["outcomes"] for found in turns),
            dict(Counter(verdict for found in turns for verdict in found[way]["verdicts"])),
        ]
        for way in GATED
    ]
    common.print_table(["", "over a plain run", "same outcomes", "verdicts"], rows)


if __name__ == "__main__":
    main()
