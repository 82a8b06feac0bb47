"""Files that pin libraries, and that differ between two sides which share one installed copy."""

from __future__ import annotations

import re
from collections.abc import Iterator
from importlib import metadata
from pathlib import Path

from packaging.specifiers import InvalidSpecifier, SpecifierSet
from packaging.utils import canonicalize_name

from pytest_clperf import git
from pytest_clperf.model.text import decode
from pytest_clperf.sides.checkout import Checkout

_FILE = re.compile(
    r"(^|/)([^/]*(requirements|constraints)[^/]*(/[^/]*)?\.(txt|in)|pyproject\.toml|setup\.cfg"
    r"|[^/]*environment[^/]*\.ya?ml|(uv|poetry|pdm|Pipfile)\.lock|pylock[^/]*\.toml)$"
)
# A name and what follows it, as requirements, conda, Poetry and lock files write them.
_PIN = re.compile(
    r"""(?<![\w./-])([a-z][\w.-]*)(?:\[[\w, -]*\])?"""
    r"""(?:"\s*version *= *"|" *: *\{[^{}]*?"version": *"| *= *(?:\{ *version *= *)?"| *)"""
    r"""((?:[<>=~!^]* *(?<!\w)\d[\w.*+]*,? *)+|@ *\S+)""",
    re.IGNORECASE,
)
_COMMIT, _A_COMMIT = re.compile(r"\b[0-9a-f]{40}\b"), "a library's commit"


def changed_pins(checkout: Checkout) -> Iterator[tuple[str, list[str]]]:
    """Each such file, with the installed libraries whose version does not suit both of its pins."""
    ours, installed = checkout.ours, dict[str, str]()
    nearby = (path for pattern in ("*", "*/*") for path in ours.glob(pattern))
    files = git.lines(ours, "-c", "core.quotePath=false", "ls-files")
    for file in filter(_FILE.search, files or (p.relative_to(ours).as_posix() for p in nearby)):
        old, new = _pins(checkout.theirs / file), _pins(ours / file)
        changed = sorted(name for name in old.keys() & new.keys() if old[name] != new[name])
        installed = installed or (_installed(ours) if changed else {})
        if libraries := [
            name
            for name in changed
            if name == _A_COMMIT
            or (
                name in installed
                and not all(
                    any(_suits(installed[name], pin) for pin in s[name]) for s in (old, new)
                )
            )
        ]:
            yield file, libraries


def _pins(path: Path) -> dict[str, set[str]]:
    found: dict[str, set[str]] = {}
    text = re.sub(r"(?m)(^|\s)#.*", "", decode(path.read_bytes())) if path.is_file() else ""
    for name, pin in _PIN.findall(text):
        found.setdefault(canonicalize_name(name), set()).add(pin.replace(" ", "").rstrip(","))
    if commits := _COMMIT.findall(text):
        found[_A_COMMIT] = {*commits}
    return found


def _installed(project: Path) -> dict[str, str]:
    """But for the project itself, of which each side has its own."""
    return {
        canonicalize_name(found.metadata["Name"] or ""): found.version
        for found in reversed([*metadata.distributions()])
        if f'"{project.as_uri()}' not in (found.read_text("direct_url.json") or "")
    }


def _suits(version: str, pin: str) -> bool:
    try:
        return SpecifierSet(pin.replace("^", ">=")).contains(version, prereleases=True)
    except InvalidSpecifier:  # a bare version, or a URL
        return False
