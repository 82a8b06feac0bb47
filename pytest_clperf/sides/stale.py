"""Whether what was built for one commit is a safe start for building another.

A build tool notices a source file that is newer than its product. Many miss a new compiler flag,
a file that has gone, a header, or a kernel that is embedded in the program.
"""

from __future__ import annotations

import hashlib
import os
import re
import shutil
import sys
from collections.abc import Collection, Iterable
from pathlib import Path, PurePosixPath

from pytest_clperf import git
from pytest_clperf.model.errors import SettingError

_BUILD_FILE = re.compile(
    r"(gnu)?makefile.*|cmake.*|meson.*|configure.*|scons.*|setup\.(py|cfg)|pyproject\.toml"
    r"|\.gitattributes|.*\.(mk|mak|make|cmake|ninja|am|sh|bat|ps1)",
    re.IGNORECASE,
)
_BUILD_VARIABLE = re.compile(r"CC|CXX|FC|.*FLAGS|(CMAKE|PKG_CONFIG)_.*|CPATH|LIBRARY_PATH")
_INCLUDE = r"""include[[:space:]]*["<'][^">']+"""
_COMPILED = re.compile(r".*\.(c|cc|cpp|cxx|cu|f|f90|m|mm|rs)", re.IGNORECASE)
_RULES_FILE = re.compile(r".*(\.(d|Pl?o|mk|make|ninja|ninja_deps)|[Mm]akefile)")
_NO_RULE = re.compile(r"^(\t|#|\s*\w+\s*[:+?]?=).*", re.MULTILINE)
"""A recipe, a comment or a variable, in the language of make or ninja."""


def build_key(top: Path, folder: Path, command: str) -> str:
    """A digest of what, other than the commit, decides what a build makes."""
    named = set(re.findall(r"[$%]\{?(\w+)", command))
    variables = [
        (k, v) for k, v in os.environ.items() if k in named or _BUILD_VARIABLE.fullmatch(k)
    ]
    compilers = (os.environ.get("CC", "cc"), os.environ.get("CXX", "c++"))
    tools = [(path, Path(path).stat().st_mtime) for path in map(shutil.which, compilers) if path]
    facts = top, folder, command, sorted(variables), tools, sys.prefix, sys.version
    return hashlib.sha256(ascii(facts).encode()).hexdigest()[:12]


def can_build_on(tree: Path, built: Collection[str], old: str, new: str, command: str) -> bool:
    """`tree` holds the files `built`, which `command` left at the commit `old`."""
    if old == new:
        return True
    try:
        words = git.git(tree, "diff-tree", "-r", "-z", "--no-renames", old, new).split("\0")
    except SettingError:
        return False
    changed = {PurePosixPath(path).name for path in words[1::2]}
    if any(change.endswith(("D", "T")) or "160000 " in change[:15] for change in words[::2]):
        return False  # a file has gone, or a submodule has changed
    if any(_BUILD_FILE.fullmatch(name) or name in command for name in changed):
        return False

    def text_of(paths: Iterable[str], kind: re.Pattern[str]) -> str:
        files = (tree / path for path in paths if kind.fullmatch(PurePosixPath(path).name))
        return "\n".join(os.fsdecode(file.read_bytes()) for file in files if file.is_file())

    # Whatever the build reads must be the prerequisite of a rule.
    search = "grep", "--no-color", "--no-line-number", "--no-column", "-hIoE", _INCLUDE
    read = changed & {re.split(r"""["<'/]""", line)[-1] for line in git.lines(tree, *search)}
    scripts = text_of(git.git(tree, "ls-files", "-z").split("\0"), _BUILD_FILE)
    for name in (name for name in changed if not _COMPILED.fullmatch(name)):
        if name in scripts or f"*.{name.rpartition('.')[2]}" in scripts:
            read.add(name)
    rules = _NO_RULE.sub("", text_of(built, _RULES_FILE)) if read else ""
    return all(re.search(rf"(?<![\w.-]){re.escape(name)}(?![\w.-])", rules) for name in read)
