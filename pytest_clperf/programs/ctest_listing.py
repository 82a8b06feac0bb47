"""CTest's own listing of a build's tests, and what their properties mean."""

from __future__ import annotations

import json
import os
import re
import subprocess
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from graphlib import CycleError, TopologicalSorter
from pathlib import Path
from typing import Any

from pytest_clperf.model.errors import SettingError

TEST_FILE = "CTestTestfile.cmake"
USUAL_TIMEOUT, _NO_LIMIT = 1500.0, 1e7
_SEPARATORS = {"string": "", "path_list": os.pathsep, "cmake_list": ";"}


@dataclass(frozen=True)
class ListedTest:
    name: str
    command: Sequence[str]
    """Empty if CTest cannot find the program."""
    properties: Mapping[str, Any]
    build: Path = Path()

    def all_of(self, *properties: str) -> list[str]:
        return [value for name in properties for value in self.properties.get(name, ())]

    @property
    def folder(self) -> str:
        return str(self.build / self.properties.get("WORKING_DIRECTORY", "."))

    def timeout(self, default: float) -> float:
        """The longest that CTest would let it run."""
        after_match = self.properties.get("TIMEOUT_AFTER_MATCH", {}).get("timeout", 0)
        return float((self.properties.get("TIMEOUT", default) or _NO_LIMIT) + after_match)

    def why_not_run(self) -> str | None:
        if not self.command:
            return "CTest cannot find its program. Build it, or choose a configuration with -C"
        lacking = (f for f in self.all_of("REQUIRED_FILES") if not Path(self.folder, f).exists())
        return next((f"it requires the file {file}, which is absent" for file in lacking), None)

    def environment(self, inherited: Mapping[str, str]) -> dict[str, str]:
        given = dict(inherited)
        for name, equals, value in (entry.partition("=") for entry in self.all_of("ENVIRONMENT")):
            given[name] = value
            if not equals:
                del given[name]
        found: dict[str, str | None] = {**given}
        for change in self.all_of("ENVIRONMENT_MODIFICATION"):
            name, _, rest = change.partition("=")
            operation, _, value = rest.partition(":")
            kind, _, end = operation.rpartition("_")
            if kind in _SEPARATORS and (old := found.get(name)):
                value = _SEPARATORS[kind].join((old, value) if end == "append" else (value, old))
            found[name] = {"reset": given.get(name), "unset": None}.get(operation, value)
        return {name: value for name, value in found.items() if value is not None}

    def is_skipped(self, status: int, output: str) -> bool:
        by_status = status == self.properties.get("SKIP_RETURN_CODE")
        return by_status or self._found("SKIP_REGULAR_EXPRESSION", output) is not None

    def failure(self, status: int, output: str) -> str | None:
        """For a test that has exited by itself, and was not skipped."""
        why = f"exited with status {status}." if status else None
        if wanted := self.all_of("PASS_REGULAR_EXPRESSION"):
            has_passed = self._found("PASS_REGULAR_EXPRESSION", output) is not None
            why = None if has_passed else f"printed nothing that matches {' or '.join(wanted)}."
        if (forbidden := self._found("FAIL_REGULAR_EXPRESSION", output)) is not None:
            why = f"printed text that matches {forbidden}, which fails it."
        if self.properties.get("WILL_FAIL"):
            return None if why else "passed, though it has WILL_FAIL."
        return why

    def _found(self, patterns: str, output: str) -> str | None:
        """CTest reads the output by lines, and ends each with a line feed."""
        lines = re.sub(r"\r?[\n\0]|(?<=[^\n\0])\Z", "\n", output)
        return next((pattern for pattern in self.all_of(patterns) if matches(pattern, lines)), None)


def matches(pattern: str, text: str) -> bool:
    """By CMake's regular expressions, which have no classes such as \\d and no counts in braces."""

    def translated(match: re.Match[str]) -> str:
        if (token := match[0]).startswith("["):
            return "[" + re.sub(r"[\\\[&~|]", r"\\\g<0>", token[1:])
        return r"\Z" if token == "$" else re.escape(token[-1])

    ours = re.sub(r"\[\^?\]?[^\]]*\]|\\.|[${}]", translated, pattern, flags=re.S)
    try:
        return re.search(ours, text, re.S) is not None
    except re.error:  # to CTest too, a broken pattern matches nothing
        return False


def default_timeout(build: Path) -> float:
    """`include(CTest)` writes the project's `DART_TESTING_TIMEOUT` there."""
    file = build / "DartConfiguration.tcl"
    found = re.search(rb"^TimeOut: *(\d+)", file.read_bytes() if file.is_file() else b"", re.M)
    return float(found[1]) if found else USUAL_TIMEOUT


def list_tests(build: Path, arguments: Sequence[str]) -> dict[str, ListedTest]:
    """Those that CTest would run, with their fixtures, each after the tests that it depends on."""
    if not build.is_dir():
        raise SettingError(
            f"there is no build folder {build}. Name the folder that `cmake -B` made, or make it "
            'with --cl-against-setup="cmake -B build && cmake --build build"'
        )
    command = ["ctest", "--show-only=json-v1", *arguments]
    try:
        done = subprocess.run(command, cwd=build, capture_output=True, text=True, errors="replace")
    except OSError as error:
        raise SettingError(f"cannot start ctest ({error.strerror}): install CMake 3.14+") from None
    try:  # a script that discovers tests may print before the listing
        listed = json.JSONDecoder().raw_decode(done.stdout, done.stdout.rindex('{\n  "'))[0]
    except ValueError:
        said = " ".join((done.stderr or done.stdout).split())[-600:]
        raise SettingError(f"ctest gave no list of the tests in {build}: {said}") from None
    tests, seen = {}, Counter[str]()
    for entry in listed["tests"]:
        seen[name := entry["name"]] += 1  # two folders may each have a test of one name
        name += f" ({seen[name]})" if seen[name] > 1 else ""
        properties = {item["name"]: item["value"] for item in entry.get("properties", ())}
        tests[name] = ListedTest(name, entry.get("command", ()), properties, build)
    return {name: tests[name] for name in in_order(tests, [*tests])}


def in_order(tests: Mapping[str, ListedTest], names: Sequence[str]) -> list[str]:
    graph = {name: [n for n in tests[name].all_of("DEPENDS") if n in tests] for name in names}
    try:
        return [name for name in TopologicalSorter(graph).static_order() if name in graph]
    except CycleError as error:
        circle = ", ".join(error.args[1])
        raise SettingError(f"these tests depend on each other in a circle: {circle}") from None
