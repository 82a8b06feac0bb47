"""Keep secrets out of all that is shown or saved.

A secret is known by its name, where a command, an environment or a build's options bring it in.
Its value is then masked on every way out: `printable`, `ClperfError` and the saved record.
"""

from __future__ import annotations

import os
import re
from collections.abc import Mapping, Sequence
from typing import Any

MASK = "xxxxx"
_NAME = r"[\w.-]*(?:passw(?:or)?d|passphrase|secret|token|credentials?|auth(?:orization)?|"
_NAME += r"(?:api|access|private|licen[cs]e)[-_]?key|\b(?:pass|pwd))(?:[-_](?:key|id))?"
_VALUE = r"""('[^']*'|"[^"]*"|[^\s&'"]+)"""
_OPTION = re.compile(rf"--?{_NAME}", re.I)
_URL_USER = re.compile(r"(?<=://)([^/\s]+)(?=@)")
_IN_TEXT = [
    re.compile(pattern, re.I)
    for pattern in (
        rf"(?<![\w.-]){_NAME}={_VALUE}",
        rf"(?<!\S)--?{_NAME} +(?!--){_VALUE}",
        _URL_USER.pattern,
        r"\b(?:authorization|api-key): *((?:bearer |basic )?[^\s'\"]+)",
    )
]
_WHOLE_WORD = re.compile(rf"{_NAME}=(.+)", re.I | re.S)
_VARIABLE = re.compile(rf"(?!PWD$){_NAME}|\w+_(?:pass|pwd)", re.I)
_ORDINARY = re.compile(r"[A-Za-z]{,11}|\d{,7}|.{,5}")
"""Such a value may as well be a word of a message, a size, or part of a test's id."""
_PROSE = {"absent", "advice", "build_options", "causes", "message", "reason", "text", "warnings"}
"""The keys of a saved record that quote text. The others identify it, and must stay as they are."""
_known: set[str] = set()


def remember(words: Sequence[str] = (), variables: Mapping[str, str] | None = None) -> None:
    """Note the secrets of a command or an environment, which may turn up in any later text."""
    found = [w for w, shown in zip(words, masked_words(words), strict=True) if shown == MASK]
    for word in words:
        found += (match[1] for match in [_WHOLE_WORD.fullmatch(word)] if match)
        found += (match[1].strip("'\"") for pattern in _IN_TEXT for match in pattern.finditer(word))
    for name, value in (variables or {}).items():
        text = os.fsdecode(value)
        found += [text] if _VARIABLE.fullmatch(os.fsdecode(name)) else _URL_USER.findall(text)
    parts = (part for value in found for part in (value, *re.split(r"[:\s]", value)))
    _known.update(part for part in parts if len(part) > 3 and not part.startswith("$"))


def concealed(text: str) -> str:
    """Any text, without the secrets that have been noted and that nothing else could spell."""
    for secret in _found_in(text):
        text = text if _ORDINARY.fullmatch(secret) else text.replace(secret, MASK)
    return text


def concealed_options(options: str) -> str:
    """Build options. `-DMAX_TOKEN=64` stays, since a change of it may explain a slowdown."""
    remember(options.split())
    return concealed(options)


def concealed_record(value: Any, is_prose: bool = False) -> Any:
    """A record in its saved form."""
    if isinstance(value, dict):
        return {k: concealed_record(v, is_prose or k in _PROSE) for k, v in value.items()}
    if isinstance(value, (list, tuple)):
        return type(value)(concealed_record(item, is_prose) for item in value)
    return concealed(value) if is_prose and isinstance(value, str) else value


def masked(text: str) -> str:
    """A command or its output, without anything that is or looks like a secret."""
    for secret in _found_in(text := concealed(text)):
        text = re.sub(rf"(?<!\w){re.escape(secret)}(?!\w)", MASK, text)
    return _by_looks(text)


def output_end(output: str) -> str:
    """What a message quotes of it. It is masked before it is cut, which could halve a secret."""
    return masked(output[-20_000:])[-2000:].rstrip()


def masked_words(words: Sequence[str]) -> list[str]:
    """A command line, the same in every process. A value is the whole rest of its word."""
    shown = []
    for before, word in zip(("", *words), words, strict=False):
        if _OPTION.fullmatch(before) and not word.startswith("--"):
            word = MASK
        elif found := _WHOLE_WORD.fullmatch(word):
            word = word[: found.start(1)] + MASK
        shown.append(_by_looks(word))
    return shown


def _by_looks(text: str) -> str:
    for pattern in _IN_TEXT:
        text = pattern.sub(lambda found: found[0][: found.start(1) - found.start()] + MASK, text)
    return text


def _found_in(text: str) -> list[str]:
    """The longest first, since one may hold another."""
    return sorted((secret for secret in (*_known,) if secret in text), key=len, reverse=True)


remember(variables=os.environ)
