"""Make one text of a program, which a driver can build with no file of the project."""

from __future__ import annotations

import re
from pathlib import Path

from pytest_clperf.model.launches import Expanded, Source
from pytest_clperf.model.text import decode
from pytest_clperf.opencl.sources import without_comments
from pytest_clperf.replay.folder import OPTION, digest_of

_INCLUDE = re.compile(
    r"(?m)^[^\S\n]*(?:#|%:|\?\?=)[^\S\n]*(?:include|import|embed)(?:_next)?\b[^\S\n]*"
    r'(?:"(.+?)"|<(.+?)>)?.*'
)
_ONCE = re.compile(r"(?m)^[^\S\n]*#[^\S\n]*pragma[^\S\n]+once\b.*")
_NOT_KEPT = "#error this header was not kept: it was not found, or a macro names it"


def reads_files(text: str) -> bool:
    return bool(_INCLUDE.search(without_comments(text)))


def standalone(source: Source | Expanded) -> tuple[str, tuple[str, ...]]:
    """Its text and its options. The driver still decides each `#if` of a plain `Source`."""
    if isinstance(source, Expanded):
        return source.text, source.options
    # Late, since it loads pyopencl, which a test module may want to set up first.
    from pytest_clperf.opencl.programs import parse_options, split_options

    folders, forced, options = parse_options(split_options(source.options))
    search, handed = [*(source.folder / f for f in folders), source.folder], dict(source.headers)

    def header(name: str, beside: list[Path], open_files: frozenset[Path]) -> str:
        candidates = (folder / name for folder in (*beside, *search))
        path = source.folder / name if name in handed else next(filter(_exists, candidates), None)
        if path is None:
            return _NOT_KEPT
        if (path := path.resolve()) in open_files:  # its guard would leave nothing of it
            return ""
        text = handed[name] if name in handed else decode(path.read_bytes())
        guard = f"CLPERF_ONCE_{digest_of(ascii(text).encode())}"
        text = _ONCE.sub(f"#define {guard}", text)
        return f"#ifndef {guard}\n{expand(text, [path.parent], open_files | {path})}\n#endif"

    def expand(text: str, beside: list[Path], open_files: frozenset[Path]) -> str:
        def replace(found: re.Match[str]) -> str:
            name = found[1] or found[2]
            return header(name, beside if found[1] else [], open_files) if name else _NOT_KEPT

        return _INCLUDE.sub(replace, without_comments(text))

    main = "".join([*(f'#include "{name}"\n' for name in forced), source.text])
    return expand(main, [], frozenset()), tuple(o for o in options if re.match(OPTION, o))


def _exists(path: Path) -> bool:
    try:
        return path.is_file()
    except OSError:  # a name that is too long
        return False
