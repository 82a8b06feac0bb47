"""Find a place of a built source in the project's own files.

A kernel reaches the compiler copied, joined, unquoted, on one line or filled in. Its tokens stay
in their order through all of that, so they are what is compared.
"""

from __future__ import annotations

import functools
import os
import re
from bisect import bisect_left
from collections import Counter
from collections.abc import Iterator, Sequence
from difflib import SequenceMatcher
from itertools import chain, islice, takewhile
from pathlib import Path
from typing import NamedTuple

from pytest_clperf.git import git
from pytest_clperf.model.errors import SettingError
from pytest_clperf.model.text import decode

_KERNELS = re.compile(r"\.(cl|ocl|clh|opencl|clc)\b")
_OTHERS = re.compile(
    r".*\.(h|hh|hpp|hxx|c|cc|cpp|cxx|cu|cuh|mm?|inc|inl|pyx?|rs|go|jl|java|cs|f90"
    r"|in|mako|j2|jinja2?|tm?pl|template)"
)
_MOST_FILES, _LARGEST_FILE, _MOST_BYTES = 20_000, 4_000_000, 100_000_000
_MOST_CANDIDATES, _MOST_PLACES, _WORDS_SOUGHT = 12, 16, 12
_AROUND = 40
"""So many tokens on each side of the place are compared."""
_SEED, _SHORTEST_STRING = 3, 6
_TOKEN = re.compile(
    r"""\\[nrt]|//(?:(?!\\n).)*|(?<![\w*])/\*(?![.'"])(?s:.*?)\*/"""  # escapes and comments
    r"""|(\w+|\{+|\}+|%+|[^\s"'`\\])"""  # a format string doubles its braces and per cent signs
)
_PLACEHOLDER = re.compile(
    r"\$[{\w]|\{\{.*\}\}|\{[\w.\[\]:!]*\}|%(\(\w+\))?[sdifg]\b|@\w+@|\"\s*(\+|<<)"
)
_STRING_END = re.compile(r"""[\s;]*["']""")


class _Tokens:
    def __init__(self, text: str) -> None:
        found = [match for match in _TOKEN.finditer(text) if match[1]]
        self.text, self.starts = text, [match.start() for match in found]
        self.words = [match[1][0] if match[1][0] in "{}%" else match[1] for match in found]

    @functools.cached_property
    def seeds(self) -> dict[tuple[str, ...], list[int]]:
        seeds: dict[tuple[str, ...], list[int]] = {}
        for index in range(len(self.words)):
            seeds.setdefault(tuple(self.words[index : index + _SEED]), []).append(index)
        return seeds

    @functools.cached_property
    def longest(self) -> list[str]:
        return _longest(self.words)

    def at(self, offset: int) -> int:
        """The token that begins there, or else the next, or else the last."""
        return min(bisect_left(self.starts, offset), len(self.starts) - 1)

    def between(self, first: int, last: int) -> str:
        return self.text[self.starts[first] : self.starts[last] + len(self.words[last]) + 1]


class _Match(NamedTuple):
    """Where a token of one text is in another. A greater match is a better one."""

    statement: float
    """The share of its statement's tokens that are there."""
    context: float
    """The same, of the tokens around it."""
    run: int
    """How many tokens around it are the same, without a break."""
    is_whole: bool
    """The run is all of one text, or all of a string."""
    is_template: bool
    token: int


def locate(
    path: str, text: str, line: int, column: int, root: Path, *, expanded: str = ""
) -> tuple[str, int, str] | None:
    """The file under `root`, the line and its text, where the user would edit a place of `text`.

    `path` is where the compiler read `text`. `column` counts in `expanded`, which is that line
    after the preprocessor. It is 0 if unknown.
    """
    origin, tracked, lines = Path(path), tracked_files(root), text.split("\n")
    if not 0 < line <= len(lines):
        return None
    if origin in tracked and _read(origin) == text:
        return origin.relative_to(root).as_posix(), line, lines[line - 1]
    if (offset := _offset(lines[line - 1], expanded, column)) is None:
        return None
    source = _tokens(text)
    token = source.at(sum(map(len, lines[: line - 1])) + line - 1 + offset)
    files = {file: _tokens(_read(file)) for file in _candidates(source, token, origin, root)}
    exact = {file: _exact(source, token, tokens) for file, tokens in files.items()}
    is_settled = any(match and file in tracked for file, match in exact.items())
    matches = exact if is_settled else {file: _match(source, token, files[file]) for file in files}
    found = {file: match for file, match in matches.items() if match and _is_credible(match)}

    def rank(file: Path) -> tuple[float, ...]:
        return *found[file][:3], file in tracked, file == origin, file.name == origin.name

    if not (ranked := sorted(found, key=rank, reverse=True)):
        return None
    # A build copies, joins and fills in the tracked files.
    sources = (file for file in ranked if found[file].is_whole or found[file].is_template)
    best = ranked[0]
    best = best if best in tracked else next((file for file in sources if file in tracked), best)
    number = files[best].text.count("\n", 0, files[best].starts[found[best].token])
    return best.relative_to(root).as_posix(), number + 1, files[best].text.split("\n")[number]


def _offset(line: str, expanded: str, column: int) -> int | None:
    """The place in `line`. It matters where the lines of a kernel were joined into one."""
    written, after = _tokens(line), _tokens(expanded or line)
    if not written.words:
        return None
    if column and after.words and (match := _match(after, after.at(column - 1), written)):
        return written.starts[match.token]
    return None if "kernel" in line and line.count(";") > 1 else 0


def _is_credible(match: _Match) -> bool:
    if match.statement < 1:
        return match.is_template and match.context >= 0.5
    return match.is_whole or match.context >= (0.5 if match.is_template else 0.7)


def _exact(ours: _Tokens, token: int, theirs: _Tokens) -> _Match | None:
    """The usual case, which is quick: all the tokens around it are there."""
    here = _around(ours, token)
    if ours.words == theirs.words:
        return _Match(1, 1, len(ours.words), is_whole=True, is_template=False, token=token)
    words = ours.words[here.start : here.stop]
    starts = theirs.seeds.get(tuple(words[:_SEED]), ())
    same = (start for start in starts if theirs.words[start : start + len(here)] == words)
    places = sorted((start + token - here.start for start in same), key=lambda at: abs(at - token))
    return max((_with_run(ours, token, theirs, at) for at in places[:_MOST_PLACES]), default=None)


def _with_run(ours: _Tokens, token: int, theirs: _Tokens, place: int) -> _Match:
    before = _common(ours, theirs, range(token - 1, -1, -1), range(place - 1, -1, -1))
    after = _common(ours, theirs, range(token, len(ours.words)), range(place, len(theirs.words)))
    run = before + after if after else 0
    is_whole = run in (len(ours.words), len(theirs.words)) or (
        run >= _SHORTEST_STRING and _is_string(theirs, place - before, place + after - 1)
    )
    return _Match(1, 1, run, is_whole, is_template=False, token=place)


def _match(ours: _Tokens, token: int, theirs: _Tokens) -> _Match | None:
    if exact := _exact(ours, token, theirs):
        return exact
    votes = Counter(
        place - index + token
        for index in _around(ours, token)
        for place in theirs.seeds.get(tuple(ours.words[index : index + _SEED]), ())
    )
    places = sorted(votes, key=lambda place: (-votes[place], abs(place - token)))[:_MOST_PLACES]
    near = (place for place in places if votes[place] >= max(0.8 * votes[places[0]], 2))
    return max(filter(None, (_compare(ours, token, theirs, place) for place in near)), default=None)


def _around(tokens: _Tokens, token: int, reach: int = _AROUND) -> range:
    return range(max(token - reach, 0), min(token + reach + 1, len(tokens.words)))


def _compare(ours: _Tokens, token: int, theirs: _Tokens, place: int) -> _Match | None:
    """How well the tokens around `token` fit those around `place`."""
    here, there = _around(ours, token), _around(theirs, place, _AROUND * 3 // 2)
    words = ours.words[here.start : here.stop], theirs.words[there.start : there.stop]
    blocks = SequenceMatcher(None, *words, autojunk=False).get_matching_blocks()
    pairs = {here[a + n]: there[b + n] for a, b, size in blocks for n in range(size)}
    if not pairs:
        return None
    first = token - _length(ours.words[here.start : token][::-1])
    statement = range(first, token + max(_length(ours.words[token : here.stop]), 1))
    share = sum(index in pairs for index in statement) / len(statement)
    if token in pairs:
        place = pairs[token]
    else:  # it was filled in, after the last token that both have
        earlier = (pairs[index] + 1 for index in reversed(pairs) if index < token)
        place = min(next(earlier, min(pairs.values())), len(theirs.words) - 1)
    # What differs in the statement itself must be a placeholder there.
    ends = (pairs.get(statement[0] - 1, place), pairs.get(statement[-1] + 1, place))
    span = ends if share < 1 else (min(pairs.values()), max(pairs.values()))
    is_template = _PLACEHOLDER.search(theirs.between(*span)) is not None
    match = _with_run(ours, token, theirs, place)
    return match._replace(statement=share, context=len(pairs) / len(here), is_template=is_template)


def _length(words: Sequence[str]) -> int:
    """How many come before the end of a statement."""
    return next((index for index, word in enumerate(words) if word in ";{}"), len(words))


def _common(ours: _Tokens, theirs: _Tokens, here: range, there: range) -> int:
    are_same = (ours.words[a] == theirs.words[b] for a, b in zip(here, there, strict=False))
    return sum(takewhile(bool, are_same))


def _is_string(tokens: _Tokens, first: int, last: int) -> bool:
    """Whether a string holds just these tokens, like an expression for a library's kernel."""
    start, end = tokens.starts[first], tokens.starts[last] + len(tokens.words[last])
    return tokens.text[:start].rstrip()[-1:] in ('"', "'") and bool(
        _STRING_END.match(tokens.text, end)
    )


def _candidates(source: _Tokens, token: int, origin: Path, root: Path) -> list[Path]:
    """The files that have most of the words near the token, and then most of the whole source's."""
    tracked = tracked_files(root)
    near = [source.words[index] for index in _around(source, token)]
    hits = _hits(_longest(near), root)
    closest = _longest([source.words[index] for index in _around(source, token, _SHORTEST_STRING)])
    hits += _hits(closest, root)

    distant = _hits(source.longest, root)

    def rank(file: Path) -> tuple[int, ...]:
        return hits[file], distant[file], file in tracked

    files = sorted(hits, key=rank, reverse=True)
    return files[:_MOST_CANDIDATES] + [origin] * (origin.is_relative_to(root) and origin.is_file())


def _hits(words: Sequence[str], root: Path) -> Counter[Path]:
    return Counter(chain.from_iterable(_having(word, root) for word in words))


def _longest(words: Sequence[str]) -> list[str]:
    names = (word for word in dict.fromkeys(words) if word.isidentifier())
    return sorted(names, key=len, reverse=True)[:_WORDS_SOUGHT]


@functools.lru_cache(256)
def _having(word: str, root: Path) -> list[Path]:
    return [file for file, text in _texts(root).items() if word in text]


_tokens = functools.lru_cache(64)(_Tokens)


def _read(file: Path) -> str:
    try:
        is_small = file.is_file() and file.stat().st_size < _LARGEST_FILE
        return decode(file.read_bytes()) if is_small else ""
    except OSError:
        return ""


@functools.lru_cache(1)
def tracked_files(root: Path) -> frozenset[Path]:
    try:
        return frozenset(root / name for name in git(root, "ls-files", "-z").split("\0"))
    except SettingError:  # no git, or no repository
        return frozenset()


def _walk(root: Path) -> Iterator[Path]:
    for folder, folders, names in islice(os.walk(root), _MOST_FILES):
        is_foreign = "pyvenv.cfg" in names or "conda-meta" in folders
        folders[:] = sorted(name for name in folders if name[0] != "." and not is_foreign)
        yield from sorted(Path(folder, name) for name in names)


@functools.lru_cache(1)
def _texts(root: Path) -> dict[Path, str]:
    """As much of the project's code as the limits allow: tracked files first, and kernels first."""
    tracked, room = tracked_files(root), _MOST_BYTES
    files = {*tracked, *_walk(root)}
    code = (file for file in files if _KERNELS.search(file.name) or _OTHERS.fullmatch(file.name))
    texts: dict[Path, str] = {}
    for file in sorted(code, key=lambda f: (f not in tracked, not _KERNELS.search(f.name), str(f))):
        if room < 0 or len(texts) == _MOST_FILES:
            break
        texts[file] = _read(file)
        room -= len(texts[file])
    return texts
