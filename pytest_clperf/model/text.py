"""Text files as editors and shells save them, and users' text made safe to print."""

from __future__ import annotations

import codecs

# UTF-32's marks begin with UTF-16's, so they come first.
_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
)


def decode(data: bytes) -> str:
    """The text in `data`, with `\\n` line ends and no byte-order mark."""
    encoding = next((name for mark, name in _MARKS if data.startswith(mark)), _unmarked(data))
    try:
        text = data.decode(encoding)
    except UnicodeDecodeError:
        text = data.decode("latin-1" if encoding == "utf-8" else encoding, errors="replace")
        text = text.removeprefix(codecs.BOM_UTF8.decode("latin-1"))
    return text.lstrip("\ufeff").rstrip("\x1a").replace("\r\n", "\n").replace("\r", "\n")


def _unmarked(data: bytes) -> str:
    """UTF-16 without a mark gives itself away: every other byte of ASCII text is zero."""
    even, odd = data[0:64:2], data[1:64:2]
    if odd and 0 not in even and odd.count(0) > len(odd) / 2:
        return "utf-16-le"
    if odd and 0 not in odd and even.count(0) > len(even) / 2:
        return "utf-16-be"
    return "utf-8"


def printable(text: str) -> str:
    """`text` on one line, with control characters spelt out so that no terminal obeys them."""
    if text.isprintable():
        return text
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)
