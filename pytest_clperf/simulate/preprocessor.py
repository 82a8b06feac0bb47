"""Put a source's headers and macros in, as the target's compiler would."""

from __future__ import annotations

import re
import shlex
import tempfile
from collections.abc import Iterator
from pathlib import Path

from pytest_clperf.model.launches import Expanded, Source
from pytest_clperf.model.text import decode
from pytest_clperf.simulate import tools
from pytest_clperf.simulate.errors import CompileError
from pytest_clperf.simulate.library import INCLUDE
from pytest_clperf.simulate.targets import Target

MAIN = "source"
_FOR_PREPROCESSOR = re.compile(r"(-I|-D|-U|-include|--include-directory=?)\s*(.*)", re.S)
_WITH_NUMBER = re.compile(r"(-cl-nv-[\w-]+) +(\d+)")
_WITHOUT_EFFECT = ("-cl-kernel-arg-info", "-cl-nv-verbose")
_CACHE_DEFEAT = re.compile(r"\s*__constant int pyopencl_defeat_cache_\w+ = 0;\s*\Z")
_MARKER = re.compile(r'^# (\d+) "(.*)"[ \d]*$', re.M)
_LINE = re.compile(r'\s*#\s*(?:line\s+)?(\d+)(?:\s+"(.*?)")?')


def expand(source: Source, target: Target) -> Expanded:
    """Raises `CompileError`."""
    main, given, kept = _CACHE_DEFEAT.sub("", source.text), [], {}
    for option, value in _options(source.options):
        if value is not None:
            given += [option.rstrip("="), value]
        elif option.startswith("-cl-") and option not in _WITHOUT_EFFECT:
            kept[option.partition("=")[0]] = option
    options = sorted(({"-cl-std": f"-cl-std={target.language}"} | kept).values())
    with tempfile.TemporaryDirectory(prefix="clperf-") as scratch:
        handed = Path(scratch).resolve()
        for name, header in source.headers:
            if (path := (handed / name).resolve()).is_relative_to(handed):
                path.parent.mkdir(parents=True, exist_ok=True)
                path.write_bytes(header.encode(errors="surrogateescape"))
        flags = [*_predefined(options, target), "-I", scratch, *given]
        done = tools.run_clang(flags, f'#line 1 "{MAIN}"\n{main}\n', source.folder)
        if done.returncode:
            raise CompileError(done.stderr)
        numbers = {MAIN: 0}

        def renumber(marker: re.Match[str]) -> str:
            name = MAIN if marker[2].startswith(("<", str(INCLUDE))) else marker[2]
            return f'# {marker[1]} "{numbers.setdefault(name, len(numbers))}"'

        body = done.stdout[done.stdout.index(f'# 1 "{MAIN}"') :]
        text, parts = _MARKER.sub(renumber, body), _parts(main)
        files = (
            (name, parts[name]) if name in parts else _header(source.folder / name)
            for name in numbers
        )
        return Expanded(text, tuple(options), tuple(files))


def with_names(log: str, expanded: Expanded) -> str:
    """A compiler's log, with each file's path in place of its number."""
    return re.sub(r"(?m)^(\d+)(?=:\d+:)", lambda found: expanded.files[int(found[1])][0], log)


def supported(target: Target) -> str:
    """Its extensions and features, for clang's `-cl-ext`."""
    features = (feature.split()[0] for feature in target.device.get("opencl_c_features", ()))
    return ",+".join(["-all", *target.extensions, *features])


def _predefined(options: list[str], target: Target) -> list[str]:
    macros = {"__ENDIAN_LITTLE__": "1", "__IMAGE_SUPPORT__": "1"}
    language = next(option for option in options if option.startswith("-cl-std="))
    macros |= target.predefined(language.partition("=")[2])
    return [
        *("-E", "-undef", "-nostdinc", "-x", "cl", "-cl-no-stdinc"),
        *(name for name in options if name.startswith(("-cl-std", "-cl-fast-relaxed-math"))),
        *("-Xclang", f"-cl-ext={supported(target)}", "-imacros", str(INCLUDE / "constants.h")),
        *(f"-D{name}={value}" for name, value in macros.items()),
    ]


def _options(options: str) -> Iterator[tuple[str, str | None]]:
    """Each with its value, if it is the preprocessor's."""
    reader = shlex.shlex(_WITH_NUMBER.sub(r"\1=\2", options), posix=True)
    reader.whitespace_split, reader.commenters, reader.quotes = True, "", '"'
    try:
        for word in reader:
            option = _FOR_PREPROCESSOR.fullmatch(word)
            yield (option[1], option[2] or next(reader, "")) if option else (word, None)
    except ValueError as error:
        raise CompileError(f"the build options cannot be read: {error}") from None


def _parts(main: str) -> dict[str, str]:
    """The text under each name that its `#line` directives give it, with lines in their places."""
    files: dict[str, dict[int, str]] = {MAIN: {}}
    name, number = MAIN, 1
    for line in main.split("\n"):
        if mark := _LINE.match(line):
            name, number = mark[2] or name, int(mark[1])
        else:
            files.setdefault(name, {})[number], number = line, number + 1
    return {
        name: "\n".join(lines.get(n, "") for n in range(1, max(lines, default=0) + 1))
        for name, lines in files.items()
    }


def _header(path: Path) -> tuple[str, str]:
    """A header's own `#line` may name a file that is not there."""
    return str(path), decode(path.read_bytes()) if path.is_file() else ""
