"""Resolve `#include` before the driver sees the source.

Drivers split `-I` paths at spaces, cannot read UTF-16, and may serve a cached binary after a
header has changed, which would time yesterday's code.
"""

from __future__ import annotations

import hashlib
import re
from collections.abc import Sequence
from pathlib import Path

from pytest_clperf.model import text
from pytest_clperf.model.errors import BuildError

_TOKENS = re.compile(
    r"""^[ \t]*\#[ \t]*include[ \t]*(?:"(?P<near>[^"\n]+)"|<(?P<far>[^>\n]+)>)
    | /\*.*?\*/ | //[^\n]* | "(?:\\.|[^"\\\n])*" """,
    re.M | re.S | re.X,
)
_ONCE = re.compile(r"^[ \t]*#[ \t]*pragma[ \t]+once\b", re.M)


def inline_includes(source: str, path: Path | None, folders: Sequence[Path]) -> str:
    """`source` with the headers that can be found pasted in. `#line` keeps messages true."""
    if path is None and "include" not in source:
        return source
    return _inline(source, path, [path.parent, *folders] if path else folders, ())


def _inline(
    source: str, path: Path | None, folders: Sequence[Path], open_: tuple[Path, ...]
) -> str:
    # Only the name: the same code must be the same text in another checkout, for the caches.
    name = re.sub(r'["\\\n]', "_", path.name if path else "source")
    chain = (*open_, path.resolve()) if path else open_

    def paste(token: re.Match[str]) -> str:
        wanted = token["near"] or token["far"]
        if not wanted:
            return token[0]
        places = [path.parent, *folders] if path and token["near"] else folders
        header = next((p / wanted for p in places if (p / wanted).is_file()), None)
        if header is None:
            return token[0]
        if header.resolve() in chain:  # a cycle, which the header's guard would cut here
            return ""
        try:
            body = _inline(text.decode(header.read_bytes()), header, folders, chain)
        except OSError as error:
            raise BuildError(f"cannot read {header}: {error.strerror}.") from error
        if _ONCE.search(body):
            guard = "ONCE_" + hashlib.sha256(body.encode()).hexdigest()[:16]
            body = f"#ifndef {guard}\n#define {guard}\n{_ONCE.sub('', body)}\n#endif"
        line = source.count("\n", 0, token.start()) + 1
        return f'{body}\n#line {line} "{name}"\n'

    return f'#line 1 "{name}"\n{_TOKENS.sub(paste, source)}'


def relocate(log: str, whole: str) -> str:
    """NVIDIA's compiler ignores `#line`: put file and line back into its log on `whole`."""
    places, name, number = [], "source", 1
    for line in whole.split("\n"):
        places.append(f"{name}:{number}")
        directive = re.fullmatch(r'#line (\d+) "(.*)"', line)
        name, number = (directive[2], int(directive[1])) if directive else (name, number + 1)
    return re.sub(r"<kernel>:(\d+)", lambda at: places[min(int(at[1]), len(places)) - 1], log)
