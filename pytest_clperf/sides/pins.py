"""Libraries whose pinned version differs between two sides that share one installed copy."""

from __future__ import annotations

import configparser
import contextlib
import json
import re
import sys
from collections.abc import Callable, Iterable, Iterator
from importlib import metadata
from pathlib import Path
from typing import Any, NamedTuple

from packaging.requirements import InvalidRequirement, Requirement
from packaging.specifiers import SpecifierSet
from packaging.utils import canonicalize_name

from pytest_clperf import git
from pytest_clperf.model.text import decode
from pytest_clperf.sides.checkout import Checkout

if sys.version_info >= (3, 11):
    import tomllib
else:
    import tomli as tomllib

_Pins = Iterator[tuple[str, str]]
"""Each library's name, and the versions that it may have, as the file writes them."""


class ChangedPin(NamedTuple):
    file: str
    """Relative to the checkout."""
    library: str
    old: str
    new: str
    """Such as `==2.1`, `>=2,<3` or a URL."""


def changed_pins(checkout: Checkout) -> list[ChangedPin]:
    """A library is left out if it is not installed, or its installed version suits both sides."""
    ours, found = checkout.ours, []
    nearby = (path for pattern in ("*", "*/*") for path in ours.glob(pattern))
    files = git.lines(ours, "-c", "core.quotePath=false", "ls-files")
    for file in sorted(files or (path.relative_to(ours).as_posix() for path in nearby)):
        read = next((r for name, r in _READERS.items() if re.search(f"(^|/)({name})$", file)), None)
        if read is None:
            continue
        old, new = _pins(checkout.theirs / file, read), _pins(ours / file, read)
        for library in sorted(each for each in old.keys() & new.keys() if old[each] != new[each]):
            sides, version = (old[library], new[library]), _installed(library, ours)
            if version and not all(any(_suits(version, pin) for pin in side) for side in sides):
                shown = (" or ".join(sorted(side)) or "any version" for side in sides)
                found.append(ChangedPin(file, library, *shown))
    return found


def _pins(path: Path, read: Callable[[str], _Pins]) -> dict[str, set[str]]:
    found: dict[str, set[str]] = {}
    # No installer takes a pin from a file that is absent or malformed.
    with contextlib.suppress(OSError, ValueError, TypeError, AttributeError, configparser.Error):
        for name, pin in read(decode(path.read_bytes())):
            found.setdefault(canonicalize_name(name), set()).add(pin)
    return found


def _installed(library: str, project: Path) -> str | None:
    """Its version. None for the project itself, of which each side has its own."""
    try:
        found = metadata.distribution(library)
    except metadata.PackageNotFoundError:
        conda = (each.name.rsplit("-", 2) for each in Path(sys.prefix).glob("conda-meta/*-*-*"))
        return next((version for name, version, _ in conda if name == library), None)
    source = json.loads(found.read_text("direct_url.json") or "{}")
    is_own = "dir_info" in source and f"{source['url']}/".startswith(f"{project.as_uri()}/")
    return None if is_own else found.version


def _suits(version: str, pin: str) -> bool:
    """False for a pin that is no range of versions, such as a commit."""
    try:
        return SpecifierSet(pin).contains(version, prereleases=True)
    except ValueError:
        return False


def _requirements(lines: Iterable[object]) -> _Pins:
    for line in (re.sub(r"(^|\s)(#|--hash|\\$).*", "", str(each)).strip() for each in lines):
        if egg := re.search(r"(\S+)#egg=([\w.-]+)", line):
            yield egg[2], egg[1]
        with contextlib.suppress(InvalidRequirement):
            each = Requirement(line)
            if not each.marker or each.marker.evaluate():
                yield each.name, each.url or str(each.specifier)


def _pyproject(text: str) -> _Pins:
    """Lists of requirements, and the tables of Poetry and Pixi, wherever they are."""

    def walk(value: Any, path: str) -> _Pins:
        if isinstance(value, list) and "dependenc" in path:
            yield from _requirements(value)
        for key, inner in value.items() if isinstance(value, dict) else ():
            if path.endswith("dependencies") and not isinstance(inner, list):
                yield key, _table_pin(inner)
            else:
                yield from walk(inner, f"{path}.{key}")

    return walk(tomllib.loads(text), "")


def _table_pin(entry: Any) -> str:
    """A library's entry in a lock file or a table. A commit says more than a version does."""
    if isinstance(entry, dict):
        source = entry | entry.get("source", {}) | entry.get("vcs", {})
        keys = ("resolved_reference", "commit-id", "revision", "rev", "ref", "tag", "git")
        if commit := next((source[key] for key in keys if key in source), None):
            return f"@ {commit}"
        entry = entry.get("version", "")
    version = str(entry).removeprefix("*")
    if caret := re.fullmatch(r"\^((?:0\.)*\d+).*", version):
        return f">={version[1:]},=={caret[1]}.*"
    return f"=={version}" if version[:1].isdigit() else version


def _lock_file(text: str) -> _Pins:
    lock = tomllib.loads(text)
    for package in lock.get("package") or lock.get("packages", ()):
        yield package.get("name", ""), _table_pin(package)


def _pipfile_lock(text: str) -> _Pins:
    for group in (group for name, group in json.loads(text).items() if name != "_meta"):
        yield from ((name, _table_pin(entry)) for name, entry in group.items())


def _setup_cfg(text: str) -> _Pins:
    parser = configparser.ConfigParser(interpolation=None)
    parser.read_string(text)
    for name, section in parser.items():
        lists = (value for key, value in section.items() if "require" in name + key)
        yield from _requirements("\n".join(lists).splitlines())


def _conda_environment(text: str) -> _Pins:
    """conda's `numpy=1.26` and `numpy 1.26` are pip's `numpy==1.26.*`."""
    for item in re.findall(r"""^\s*-\s*["']?(?:[\w./-]+::)?(.*?)["']?\s*(?:\s#.*)?$""", text, re.M):
        yield from _requirements(
            [re.sub(r"^([\w.-]+)\s*[= ]\s*(\d[\w.]*\w|\d).*", r"\1==\2.*", item)]
        )


_READERS: dict[str, Callable[[str], _Pins]] = {
    r"[^/]*(requirements|constraints)[^/]*(/[^/]*)?\.(txt|in)": lambda text: _requirements(
        text.splitlines()
    ),
    r"pyproject\.toml": _pyproject,
    r"setup\.cfg": _setup_cfg,
    r"[^/]*environment[^/]*\.ya?ml": _conda_environment,
    r"(uv|poetry|pdm)\.lock|pylock[^/]*\.toml": _lock_file,
    r"Pipfile\.lock": _pipfile_lock,
}
