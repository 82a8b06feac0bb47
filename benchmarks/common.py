"""What the benchmark commands share: scratch projects, a resumable log, and a busy neighbour."""

from __future__ import annotations

import argparse
import contextlib
import json
import os
import shutil
import subprocess
import sys
import xml.etree.ElementTree as ET
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

SUITES = Path(__file__).with_name("suites")
QUIET = "-q", "-p", "no:randomly", "-p", "no:hypothesispytest", "-p", "no:cacheprovider"

_BURSTS = """
import os, random, time
parent = os.getppid()
while os.getppid() == parent:
    until = time.monotonic() + random.uniform(0.2, 3)
    while time.monotonic() < until:
        pass
    time.sleep(random.uniform(0.2, 3))
"""


def arguments(description: str | None) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--device", choices=["cpu", "gpu"], default="cpu")
    parser.add_argument(
        "--results",
        type=Path,
        default=Path(__file__).with_name("results"),
        help="where finished steps are kept; run again to resume, delete it to start over",
    )
    return parser


def project(folder: Path, suite: str, **knobs: object) -> Path:
    """A copy of one of suites/, with the values that it reads from knobs.json."""
    folder.mkdir(parents=True, exist_ok=True)
    shutil.copy(SUITES / f"{suite}.py", folder / f"test_{suite}.py")
    (folder / "pytest.ini").write_text("[pytest]\n")
    (folder / "knobs.json").write_text(json.dumps(knobs))
    return folder


def commit(folder: Path) -> None:
    """Make the folder a repository, with all of its files in one commit."""
    git = "git", "-c", "user.name=A", "-c", "user.email=a@example.com"
    for words in (["init", "-q"], ["add", "-A"], ["commit", "-qm", "Base"]):
        subprocess.run([*git, *words], cwd=folder, check=True)


def run_pytest(
    folder: Path, *flags: str, check: bool = True, first: Path | None = None, **variables: str
) -> str:
    """Packages in the folder `first` take the place of the installed ones."""
    path = os.pathsep.join(str(each) for each in (first, os.getenv("PYTHONPATH")) if each)
    env = os.environ | {"PYTHONPATH": path} | variables
    command = [sys.executable, "-m", "pytest", *QUIET, *flags]
    done = subprocess.run(command, cwd=folder, env=env, capture_output=True, text=True, check=False)
    if done.returncode not in ((0,) if check else (0, 1)):
        sys.exit(f"{' '.join(command)} exited with {done.returncode}:\n{done.stdout}{done.stderr}")
    return done.stdout + done.stderr


def figures(output: str) -> list[dict[str, Any]]:
    """What a suite printed, one `figures {...}` line at a time."""
    marked = (line.partition("figures ")[2] for line in output.splitlines())
    return [json.loads(text) for text in marked if text.startswith("{")]


def verdicts(junit: Path) -> list[dict[str, str]]:
    """Each test's name and clperf properties."""
    return [
        {"test": case.attrib["name"]}
        | {
            p.attrib["name"].removeprefix("clperf_"): p.attrib["value"]
            for p in case.iter("property")
        }
        for case in ET.parse(junit).iter("testcase")
    ]


class Log:
    """Results by key, kept on disk as they come."""

    def __init__(self, path: Path) -> None:
        path.parent.mkdir(parents=True, exist_ok=True)
        self._path = path
        lines = path.read_text().splitlines() if path.exists() else []
        self._done = dict(map(json.loads, lines))

    def once(self, key: str, work: Callable[[], Any]) -> Any:
        if key not in self._done:
            self._done[key] = work()
            with self._path.open("a") as file:
                file.write(json.dumps([key, self._done[key]]) + "\n")
        return self._done[key]


@contextlib.contextmanager
def neighbour(count: int) -> Iterator[None]:
    """`count` processes that compute in bursts of 0.2 to 3 s, with pauses as long."""
    processes = [subprocess.Popen([sys.executable, "-c", _BURSTS]) for _ in range(count)]
    try:
        yield
    finally:
        for process in processes:
            process.kill()
            process.wait()


def tally(words: list[str]) -> str:
    return ", ".join(f"{count} {word}" for word, count in Counter(words).most_common())


def shares(words: Sequence[str]) -> list[str]:
    """The count, then the share of each verdict."""
    kinds = ("slower", "ok", "faster", "inconclusive")
    if strays := set(words) - set(kinds):
        sys.exit(f"verdicts that no row expects: {strays}")
    return [str(len(words)), *(f"{words.count(kind) / len(words):.1%}" for kind in kinds)]


def by_kind(tests: Sequence[dict[str, str]], work: float) -> str:
    """The share of right answers for compute-bound, memory-bound and multi-kernel workloads."""
    right = "ok" if work == 1 else "slower"
    kinds = ("-compute-", "-memory-", "-multi-")
    groups = ([t["verdict"] == right for t in tests if kind in t["test"]] for kind in kinds)
    return " / ".join(f"{sum(group) / len(group):.0%}" for group in groups)


def print_table(header: Sequence[str], rows: Sequence[Sequence[object]]) -> None:
    for row in (header, ["---"] * len(header), *rows):
        print("| " + " | ".join(map(str, row)) + " |")
    print(f"({os.cpu_count()} cores)\n", flush=True)
