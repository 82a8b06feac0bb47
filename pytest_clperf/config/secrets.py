"""Keep the secrets of a command line out of names, messages and reports."""

from __future__ import annotations

import re
from collections.abc import Sequence

MASK = "xxxxx"
_NAME = r"[\w.-]*(?:passw(?:or)?d|passphrase|secret|token|credentials?|auth(?:orization)?|"
_NAME += r"(?:api|access|private|licen[cs]e)[-_]?key|\b(?:pass|pwd))(?:[-_](?:key|id))?"
_VALUE = r"""('[^']*'|"[^"]*"|[^\s&'"]+)"""
_OPTION = re.compile(rf"--?{_NAME}", re.I)
_IN_TEXT = [
    re.compile(pattern, re.I)
    for pattern in (
        rf"(?<![\w.-]){_NAME}={_VALUE}",
        rf"(?<!\S)--?{_NAME} +(?!--){_VALUE}",
        r"(?<=://)([^/\s]+)(?=@)",
        r"\b(?:authorization|api-key): *((?:bearer |basic )?[^\s'\"]+)",
    )
]
_WHOLE_WORD = re.compile(rf"{_NAME}=(.+)", re.I | re.S)


def masked(text: str, secrets: Sequence[str] = ()) -> str:
    """`text` without the values of options that look secret, URLs' credentials, and `secrets`."""
    for secret in secrets:
        text = re.sub(rf"(?<!\w){re.escape(secret)}(?!\w)", MASK, text)
    for pattern in _IN_TEXT:
        text = pattern.sub(lambda found: found[0][: found.start(1) - found.start()] + MASK, text)
    return text


def masked_words(words: Sequence[str]) -> list[str]:
    """A command line's words. A secret value is the whole rest of its word, spaces included."""
    shown = []
    for before, word in zip(("", *words), words, strict=False):
        if _OPTION.fullmatch(before) and not word.startswith("--"):
            word = MASK
        elif found := _WHOLE_WORD.fullmatch(word):
            word = word[: found.start(1)] + MASK
        shown.append(masked(word))
    return shown


def secrets_in(words: Sequence[str]) -> list[str]:
    """The values that `masked_words` hides, which a program may print."""
    found = [w for w, shown in zip(words, masked_words(words), strict=True) if shown == MASK]
    for word in words:
        found += (match[1] for match in [_WHOLE_WORD.fullmatch(word)] if match)
        found += (match[1] for pattern in _IN_TEXT for match in pattern.finditer(word))
    parts = (part for each in found for part in (each, *re.split(r"[:\s]", each)))
    return sorted({part for part in parts if len(part) > 3}, key=len, reverse=True)
