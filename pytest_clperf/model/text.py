"""Text files as editors and shells save them, and users' text made safe to print."""

from __future__ import annotations

import json


def decode(data: bytes) -> str:
    """The UTF-8, UTF-16 or Latin-1 text in `data`, with `\\n` line ends and no byte-order mark."""
    try:
        text = data.decode(json.detect_encoding(data))
    except UnicodeDecodeError:
        text = data.decode("latin-1")
    return text.lstrip("\ufeff").rstrip("\x1a").replace("\r\n", "\n").replace("\r", "\n")


def printable(text: str) -> str:
    """`text` on one line, with control characters spelt out so that no terminal obeys them."""
    if text.isprintable():
        return text
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)
