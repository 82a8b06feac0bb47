"""Pick the built-in functions that a program names from the library in `include/`.

The whole library takes the compiler seconds to read, and its macros would meet the program's names.
"""

from __future__ import annotations

import functools
import re
from pathlib import Path

INCLUDE = Path(__file__).with_name("include")
_PRINTF_ARGUMENTS = 64
_WORD = re.compile(r"[A-Za-z_]\w*")
_DEFINITION = re.compile(r"(?=__clperf_(?:inline|called|hook) )")
_REINTERPRETS = re.compile(
    r"as_((?:u?(?:char|short|int|long)|half|float|double)(?:[2348]|16)?|size_t|ptrdiff_t|u?intptr_t)"
)


def prelude(library: str, text: str) -> str:
    """What has to stand before the preprocessed `text`. `library` is `library.h`, preprocessed."""
    types, definitions, places = _index(library)
    words = set(_WORD.findall(text))
    # The compiler calls these two kinds of function by names that the program does not spell.
    wanted = words | {"__" + word for word in words}
    wanted |= {"__translate_sampler_initializer"} if "sampler_t" in words else set()
    chosen: set[int] = set()
    while wanted:
        new = {place for name in wanted for place in places.get(name, ())} - chosen
        chosen |= new
        wanted = set(_WORD.findall("".join(definitions[place] for place in new)))
    casts = filter(None, map(_REINTERPRETS.fullmatch, sorted(words)))
    return "\n".join(
        [
            '# 1 "<built-in functions>" 3',
            (INCLUDE / "macros.h").read_text("utf-8"),
            *(
                f"#define {cast[0]}(...) __builtin_astype((__VA_ARGS__), {cast[1]})"
                for cast in casts
            ),
            _printf() if "printf" in words else "",
            types,
            *(definitions[place] for place in sorted(chosen)),
            "",
        ]
    )


def _printf() -> str:
    """A macro that packs the arguments in a struct. Older compilers have no variadic calls."""
    names = [f"_{number}" for number in range(_PRINTF_ARGUMENTS)]
    listed, fields = ", ".join(names), "".join(f"__clperf_field({n}, at{n})" for n in names)
    return (
        f"#define printf(...) __clperf_pack(__VA_ARGS__{', __clperf_none' * (len(names) + 2)})\n"
        f"#define __clperf_pack(format, {listed}, more, ...)"
        f" __clperf_print(format, more, {fields}, {listed})"
    )


@functools.lru_cache(4)
def _index(library: str) -> tuple[str, list[str], dict[str, list[int]]]:
    """The types, the definitions in their order, and the places of each name's overloads."""
    types, *definitions = _DEFINITION.split(library)
    places: dict[str, list[int]] = {}
    for place, definition in enumerate(definitions):
        name = definition[: definition.index("(")].split()[-1].lstrip("*")
        places.setdefault(name, []).append(place)
    return types, definitions, places
