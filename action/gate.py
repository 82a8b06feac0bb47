"""The action's gate: find the base commit, compare, and write the summary and the annotations.

It ends with status 0, so that the comment is written. The gate's own status is an output.
"""

from __future__ import annotations

import itertools
import json
import math
import os
import secrets
import shlex
import signal
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import checkout
from checkout import git

COMMANDS = {
    "pytest": ["pytest"],
    "ctest": ["pytest_clperf", "ctest"],
    "run": ["pytest_clperf", "run"],
}
USAGE_ERROR = 4


class InputError(Exception):
    pass


def commit(revision: str) -> str:
    """Empty if neither this clone nor its origin has it."""
    find = "rev-parse", "--verify", "--quiet", "--end-of-options"
    if found := git(*find, f"{revision}^{{commit}}"):
        return found
    git("fetch", "--no-tags", "--end-of-options", "origin", revision)  # it empties FETCH_HEAD first
    # Without credentials the fetch fails, but a full checkout has origin's branches.
    return git(*find, "FETCH_HEAD^{commit}") or git(*find, f"origin/{revision}^{{commit}}")


def find_base(event: dict[str, Any], given: str) -> str:
    if git("rev-parse", "--is-shallow-repository") == "true":  # trailers are in the history
        git("fetch", "--no-tags", "--unshallow", "origin")
    default_branch = event.get("repository", {}).get("default_branch", "")
    if given:
        found = commit(given.removesuffix("..."))
        found = found and git("merge-base", found, "HEAD") if given.endswith("...") else found
    elif pull := event.get("pull_request"):
        head = pull["head"]["sha"]
        if git("merge-base", head, "HEAD") != head:
            raise InputError(
                "the checkout lacks the pull request's commits: use `on: pull_request`"
            )
        # The base branch may have moved since GitHub made its merge commit.
        is_merge = git("rev-parse", "HEAD^2") == head
        found = git("merge-base", "HEAD^1" if is_merge else commit(pull["base"]["sha"]), "HEAD")
    elif group := event.get("merge_group"):
        found = commit(group["base_sha"])
    elif os.environ.get("GITHUB_REF") == f"refs/heads/{default_branch}":
        found = git("merge-base", event.get("before", ""), "HEAD") or git("rev-parse", "HEAD^1")
    else:
        found = git("merge-base", commit(default_branch), "HEAD")
    if not found:
        raise InputError(
            "the commit to compare with cannot be found. Check out with `fetch-depth: 0`, or name "
            "a revision in the input `base`"
        )
    return found


def command(base: str, summary: Path, run: Path) -> list[str]:
    if (tests := os.environ["CLPERF_TESTS"]) not in COMMANDS:
        raise InputError(f"the input `tests` is {tests!r}: write one of {', '.join(COMMANDS)}")
    try:
        arguments = shlex.split(os.environ["CLPERF_ARGUMENTS"])
    except ValueError as error:
        raise InputError(f"the input `arguments` cannot be split into words: {error}") from None
    if any(word.startswith("--benchmark-json") for word in arguments):
        raise InputError("leave --benchmark-json out of `arguments`, and use the output `run`")
    flags = [f"--cl-against={base}", f"--cl-report={summary}", f"--benchmark-json={run}"]
    if not any(word.startswith(("--benchmark-autosave", "--benchmark-save")) for word in arguments):
        flags.append("--cl-processes=1")  # a run that is only read needs no more
    for name, flag in (("SETUP", "against-setup"), ("TARGET", "target"), ("DEVICE", "device")):
        if value := os.environ[f"CLPERF_{name}"].strip():
            flags.append(f"--cl-{flag}={value}")
    return [sys.executable, "-m", *COMMANDS[tests], *flags, *arguments]


def annotation(level: str, message: str, **properties: object) -> str:
    def escaped(text: object, special: str) -> str:
        return "".join(f"%{ord(c):02X}" if c in f"%\r\n{special}" else c for c in str(text))

    listed = ",".join(f"{name}={escaped(value, ':,')}" for name, value in properties.items())
    return f"::{level} {listed}::{escaped(message, '')}"


def annotations_of(run: Path) -> Iterator[str]:
    """GitHub shows ten of a kind. So each test's worst line comes first, worst test first."""
    records = (
        entry["extra_info"].get("clperf", {})
        for entry in json.loads(run.read_bytes())["benchmarks"]
    )
    slower = [r for r in records if (r.get("comparison") or {}).get("verdict") == "slower"]
    slower.sort(key=lambda record: -abs(record["comparison"].get("change") or math.inf))
    tracked = git("ls-files", "-z", "--full-name", ":/").split("\0")
    prefix = git("rev-parse", "--show-prefix")
    for rank in itertools.zip_longest(*(_annotations(r, tracked, prefix) for r in slower)):
        yield from filter(None, rank)


def _annotations(record: dict[str, Any], tracked: list[str], prefix: str) -> Iterator[str]:
    comparison, title = record["comparison"], f"{record['test']} is slower"
    level = "notice" if record.get("accepted") else "error"
    for line in (lines := comparison.get("lines", ())):
        # The path starts at the project's root, which may lie above or below this folder.
        files = [file for file in tracked if f"/{file}".endswith(f"/{line['file']}")]
        files = [file for file in files if file == prefix + line["file"]] or files
        place = {"file": files[0], "line": line["line"]} if len(files) == 1 else {}
        yield annotation(level, line["text"], **place, title=title)
    if not lines:
        causes = comparison.get("causes") or [comparison["reason"]]
        yield annotation(level, "\n".join(causes), title=title)


def run_gate(event: dict[str, Any], summary: Path, run: Path) -> int:
    checkout.trust(summary.parent)
    if not (top := git("rev-parse", "--show-toplevel")):
        raise InputError(
            "this folder is not a git checkout. In a container, install git before actions/checkout"
        )
    base = find_base(event, os.environ["CLPERF_BASE"].strip())
    words = command(base, summary, run)
    checkout.fetch_files(base, Path(top))
    # The runner would obey `::error` or `##[error]` in a test's output or a kernel's line.
    print(f"::stop-commands::{(resume := secrets.token_hex(16))}", flush=True)
    try:
        with checkout.without_credentials(Path(top)):
            return subprocess.call(words, stdin=subprocess.DEVNULL, stderr=subprocess.STDOUT)
    finally:
        print(f"\n::{resume}::", flush=True)


def main() -> None:
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # a cancelled job gets its token back
    folder = Path(tempfile.mkdtemp(prefix="clperf-", dir=os.environ["RUNNER_TEMP"]))
    summary, run = folder / "summary.md", folder / "run.json"
    event = json.loads(Path(os.environ["GITHUB_EVENT_PATH"]).read_bytes())
    try:
        status = run_gate(event, summary, run)
    except InputError as error:
        print(annotation("error", str(error), title="clperf"))
        status = USAGE_ERROR
    if status not in (0, 1) or not summary.exists():
        status = status or USAGE_ERROR
        why = f"The gate ended with status {status}. The job's log says why."
        summary.write_text(f"### OpenCL performance was not checked\n\n{why}\n")
    with Path(os.environ["GITHUB_STEP_SUMMARY"]).open("ab") as step_summary:
        step_summary.write(summary.read_bytes())
    print(*dict.fromkeys(annotations_of(run) if run.exists() else ()), sep="\n")
    with Path(os.environ["GITHUB_OUTPUT"]).open("a") as outputs:
        print(f"status={status}", f"summary={summary}", f"run={run}", sep="\n", file=outputs)


if __name__ == "__main__":
    main()
