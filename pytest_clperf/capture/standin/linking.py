"""Join the parts of a linked program into one text."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence

from pytest_clperf.model.launches import Expanded

_TOKEN = re.compile(r"""^#.*|"(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*'|\)\s*\{|[{};]""", re.M)
_MARKER = re.compile(r'^# (\d+) "(\d+)"$', re.M)
_DIRECTIVE = re.compile(r"^#.*", re.M)
_ATTRIBUTE = re.compile(r"__attribute__\s*\(\((?:[^()]|\([^()]*\))*\)\)")
_STATIC = re.compile(r"[^(={]*?\bstatic\b[^(={]*?(\w+)\s*[(=\[;]")


def joined(parts: Sequence[Expanded]) -> Expanded:
    """What parts declare alike, as from one header, stands once. Their static names stay apart."""
    texts: list[str] = []
    files: list[tuple[str, str]] = []
    seen: set[str] = set()
    statics: dict[str, str] = {}
    for number, part in enumerate(parts):
        names: dict[str, str] = {}
        for written in _declarations(_renumbered(part.text, len(files))):
            plain = _plain(_renamed(written, names))
            if (static := _STATIC.match(plain)) and statics.setdefault(static[1], plain) != plain:
                names[static[1]] = f"{static[1]}_{number}"
            declaration = _renamed(written, names)
            is_known = (plain := _plain(declaration)) in seen
            texts.append(re.sub(r"(?m)^[^#\n].*", "", declaration) if is_known else declaration)
            seen.add(plain)
        files += part.files
    shared = [option for option in parts[0].options if all(option in p.options for p in parts)]
    language = max(option for p in parts for option in p.options if option.startswith("-cl-std"))
    return Expanded("".join(texts), tuple(sorted({*shared, language})), tuple(files))


def _renumbered(text: str, first: int) -> str:
    return _MARKER.sub(lambda mark: f'# {mark[1]} "{int(mark[2]) + first}"', text)


def _plain(declaration: str) -> str:
    return " ".join(_ATTRIBUTE.sub("", _DIRECTIVE.sub("", declaration)).split())


def _renamed(text: str, names: dict[str, str]) -> str:
    return re.sub(r"\w+", lambda word: names.get(word[0], word[0]), text) if names else text


def _declarations(text: str) -> Iterator[str]:
    """Each ends with a semicolon or with a function's body."""
    start, depth, is_function = 0, 0, False
    for token in _TOKEN.finditer(text):
        if token[0][0] in "#\"'":
            continue
        if token[0].endswith("{"):
            if not depth:
                head = _plain(text[start : token.end() - 1])
                is_function = head.endswith(")") and "=" not in head
            depth += 1
        depth -= token[0] == "}"
        if not depth and (token[0] == ";" or is_function):
            yield text[start : token.end()]
            start, is_function = token.end(), False
    yield text[start:]
