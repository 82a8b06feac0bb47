"""Read PTX's text."""

from __future__ import annotations

import functools
import re
from dataclasses import dataclass, field
from typing import NamedTuple

from pytest_clperf.simulate.errors import NotSimulatedError

Operand = str | tuple[str, ...]
"""A register, a number, a name or an `[address]`; or several in braces or parentheses."""

_IGNORED = re.compile(
    r"//.*|/\*(?s:.*?)\*/|^\s*\.(?:version|target|address_size)\b.*"
    r"|^\$?L_*tmp\d+:",  # a label for the debugger, which clang may put in the middle of a call
    re.M,
)
_STATEMENT = re.compile(
    r"""\s*(?:
        (?P<brace>[{}])
      | \.loc\s+(?P<file>\d+)\s+(?P<line>\d+)\s+(?P<column>\d+).*
      | \.file\s+(?P<number>\d+)\s+"(?P<path>[^"]*)".*
      | \.section[^{]*\{[^}]*\}
      | (?P<label>[\w$%]+):(?!:)
      | (?:\.(?:visible|weak|extern)\s+)*\.(?:entry|func)\s*(?:\((?P<result>[^)]*)\))?\s*
        (?P<function>[\w$]+)\s*(?:\((?P<parameters>[^)]*)\))?[^;{]*(?P<end>[;{])
      | (?P<declaration>\.[^;]*);
      | (?:@(?P<guard>!?[\w$%]+)\s+)?(?P<opcode>[a-z][\w.:]*)(?P<operands>[^;]*);
      | ;
    )""",
    re.X,
)
_DECLARATION = re.compile(
    r"\.(?P<space>reg|param|global|const|shared|local)\b(?P<words>(?:\s*\.\w+(?:\s+\d+\b)?)*)"
    r"\s*(?P<names>[^=]*?)\s*(?:=(?P<values>.*))?$",
    re.S,
)
_OPERAND = re.compile(r"[{(]([^})]*)[})]|\[([^\]]*)\]|([^,\s]+)")
_NAME = re.compile(r"[%$A-Za-z_][\w$]*")


class Place(NamedTuple):
    """In the source. A file is a number, as in `Expanded.files`; line 0 is none."""

    file: int = 0
    line: int = 0
    column: int = 0


class Instruction(NamedTuple):
    opcode: tuple[str, ...]
    operands: tuple[Operand, ...] = ()
    guard: str = ""
    """A predicate, perhaps after a `!`."""
    place: Place = Place()


class Variable(NamedTuple):
    name: str
    space: str
    element: int
    size: int
    alignment: int
    values: tuple[str, ...] = ()


@dataclass
class Function:
    parameters: list[Variable]
    result: Variable | None
    body: list[Instruction | str] = field(default_factory=list)
    """Instructions and labels."""
    rolled: set[Instruction | str] = field(default_factory=set)
    """The labels of loops that the assembler must not unroll."""


@dataclass
class Module:
    """Every name is unique in it, whatever scope it was declared in."""

    functions: dict[str, Function] = field(default_factory=dict)
    variables: dict[str, Variable] = field(default_factory=dict)
    registers: dict[str, int] = field(default_factory=dict)
    """The bits of each."""


@functools.cache
def bits_of(kind: str) -> int:
    """Of a type such as `u32`, `f16x2` or `pred`. 0 for any other word."""
    if found := re.fullmatch(r"[bsuf](\d+)(?:x(\d))?", kind):
        return int(found[1]) * int(found[2] or 1)
    return int(kind == "pred")


def parse(ptx: str) -> Module:
    return _Parser(_IGNORED.sub("", ptx).rstrip()).module


class _Parser:
    def __init__(self, text: str) -> None:
        self.module = Module()
        self._scopes: list[tuple[dict[str, str], int]] = []
        """What each open scope declares, and where it starts in the function's body."""
        self._function, self._opened = Function([], None), 0
        files = dict(re.findall(r'\.file\s+(\d+)\s+"(?:[^"]*/)?(\d+)"', text))
        place, at = Place(), 0
        while at < len(text):
            if not (found := _STATEMENT.match(text, at)):
                raise NotSimulatedError(f"its PTX cannot be read at {text[at:].strip()[:60]!r}")
            at = found.end()
            if found["opcode"]:
                operands = tuple(map(_operand, _OPERAND.findall(found["operands"])))
                opcode = tuple(found["opcode"].split("."))
                self._function.body.append(
                    Instruction(opcode, operands, found["guard"] or "", place)
                )
            elif found["line"]:
                if int(found["line"]) and found["file"] in files:
                    place = Place(
                        int(files[found["file"]]), int(found["line"]), int(found["column"])
                    )
            elif found["label"]:
                self._function.body.append(self._declare(found["label"]))
            elif "nounroll" in (found["declaration"] or ""):
                self._function.rolled.update(self._function.body[-1:])
            elif found["declaration"]:
                self._add(found["declaration"])
            elif found["end"] == "{":
                self._open_function(found)
                place = Place()
            elif found["brace"]:
                self._open() if found["brace"] == "{" else self._close()

    def _open(self) -> None:
        self._opened += 1
        self._scopes.append(({}, len(self._function.body)))

    def _open_function(self, head: re.Match[str]) -> None:
        self._function = self.module.functions[head["function"]] = Function([], None)
        self._open()
        declared = (head["parameters"] or "").split(",")
        self._function.parameters = [v for text in declared for v in self._add(text)]
        self._function.result = next(iter(self._add(head["result"] or "")), None)

    def _close(self) -> None:
        """Give the scope's instructions the unique names of what it declares."""
        names, start = self._scopes.pop()
        body = self._function.body

        def rename(text: str) -> str:
            return names.get(text) or _NAME.sub(lambda name: names.get(name[0], name[0]), text)

        for at, step in enumerate(body[start:], start):
            if isinstance(step, Instruction):
                operands = tuple(
                    rename(word) if isinstance(word, str) else tuple(map(rename, word))
                    for word in step.operands
                )
                body[at] = Instruction(step.opcode, operands, rename(step.guard), step.place)

    def _declare(self, name: str) -> str:
        if not self._scopes:
            return name
        self._opened += 1
        return self._scopes[-1][0].setdefault(name, f"{name}$${self._opened}")

    def _add(self, declaration: str) -> list[Variable]:
        if not (found := _DECLARATION.search(declaration.strip())):
            return []
        words = re.findall(r"\.(\w+)", found["words"])
        bits = next(filter(None, map(bits_of, words)), 64)
        names = [name.strip() for name in found["names"].split(",")]
        if found["space"] == "reg":
            for stem, _, count in (name.rstrip(">").partition("<") for name in names):
                for name in (f"{stem}{n}" for n in range(int(count))) if count else [stem]:
                    self.module.registers[self._declare(name)] = bits
            return []
        element = bits // 8
        aligned = "ptr" not in words and re.search(r"\.align\s+(\d+)", found["words"])
        values = tuple(re.findall(r"[^{},\s]+", found["values"] or ""))
        made = []
        for name, _, length in (name.rstrip("]").partition("[") for name in names):
            size, alignment = element * int(length or 1), int(aligned[1]) if aligned else element
            made.append(
                Variable(self._declare(name), found["space"], element, size, alignment, values)
            )
        self.module.variables |= {variable.name: variable for variable in made}
        return made


def _operand(groups: tuple[str, str, str]) -> Operand:
    several, address, single = groups
    if address:
        return f"[{address.replace(' ', '')}]"
    return single or tuple(several.replace(",", " ").split())
