"""Text files as editors and shells save them, and users' text made safe to print."""

from __future__ import annotations

import io
import json
import os
import re
import shlex
import sys
from typing import TextIO

from pytest_clperf.model.secrets import concealed


def decode(data: bytes) -> str:
    """The UTF-8, UTF-16 or Latin-1 text in `data`, with `\\n` line ends and no byte-order mark."""
    try:
        text = data.decode(json.detect_encoding(data))
    except UnicodeDecodeError:
        text = data.decode("latin-1")
    return with_plain_lines(text)


def with_plain_lines(text: str) -> str:
    return text.lstrip("\ufeff").rstrip("\x1a").replace("\r\n", "\n").replace("\r", "\n")


def printable(text: str) -> str:
    """`text` on one line, with control characters spelt out so that no terminal obeys them."""
    text = concealed(text)
    if text.isprintable():
        return text
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)


def inert(text: str) -> str:
    """For a CI log. GitHub's runner obeys `##[` anywhere and `::` at a line's start, and Azure's
    obeys `##vso[`."""
    return re.sub(r"(?im)##(?=(?:vso)?\[)|^\s*:(?=:)", r"\g<0> ", text)


def say(*lines: str, file: TextIO | None = None) -> None:
    """Print lines that may hold a user's text."""
    for line in lines:
        print(inert(printable(line)), file=file, flush=True)


def split_words(text: str) -> list[str]:
    """As a shell would. On Windows, a backslash is part of a path and escapes nothing."""
    reader = shlex.shlex(text, posix=True)
    reader.whitespace_split, reader.commenters = True, ""
    reader.escape = "" if os.name == "nt" else "\\"
    return list(reader)


def write_utf8() -> None:
    """Windows encodes redirected output, such as a CI log, in a code page that has no arrows."""
    for stream in (sys.__stdout__, sys.__stderr__) if os.name == "nt" else ():
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(encoding="utf-8", errors="backslashreplace")
