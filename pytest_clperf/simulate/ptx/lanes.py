"""A value in every lane of a warp. Arithmetic on it writes LLVM's vector instructions."""

from __future__ import annotations

import struct
from collections.abc import Sequence
from dataclasses import dataclass, field


@dataclass
class Writer:
    """The body of one function."""

    warp: int
    lines: list[str] = field(default_factory=list)
    declarations: set[str] = field(default_factory=set)

    def emit(self, text: str) -> str:
        self.lines.append(f"%v{len(self.lines)} = {text}")
        return f"%v{len(self.lines) - 1}"

    def numbers(self, kind: str, values: Sequence[float]) -> Lanes:
        shape = Lanes(self, kind, "", len(values))
        listed = ", ".join(f"{shape.element} {_literal(value, kind)}" for value in values)
        return Lanes(self, kind, f"<{listed}>", len(values))

    def all(self, kind: str, value: float) -> Lanes:
        return self.numbers(kind, [value] * self.warp)

    @property
    def lane(self) -> Lanes:
        return self.numbers("u32", range(self.warp))

    @property
    def active(self) -> Lanes:
        mask = self.emit("bitcast i64 %mask to <64 x i1>")
        return Lanes(self, "u1", mask, 64).pick(range(self.warp))


def _literal(value: float, kind: str) -> str:
    if kind[0] == "f":
        return "0x" + struct.pack(">d", value).hex()
    return str(int(value) % 2 ** int(kind[1:]))


@dataclass(frozen=True, eq=False)
class Lanes:
    writer: Writer
    kind: str
    """`u`, `s` or `f`, and the bits. A predicate is `u1`."""
    name: str
    count: int

    @property
    def bits(self) -> int:
        return int(self.kind[1:])

    @property
    def is_float(self) -> bool:
        return self.kind[0] == "f"

    @property
    def is_signed(self) -> bool:
        return self.kind[0] == "s"

    @property
    def element(self) -> str:
        return {"f16": "half", "f32": "float", "f64": "double"}.get(self.kind, f"i{self.bits}")

    @property
    def type(self) -> str:
        return f"<{self.count} x {self.element}>"

    def __str__(self) -> str:
        return f"{self.type} {self.name}"

    def made(self, text: str, kind: str = "", count: int = 0) -> Lanes:
        """The result of the instruction `text`, in which `{}` stands for the result's type."""
        shape = Lanes(self.writer, kind or self.kind, "", count or self.count)
        name = self.writer.emit(text.replace("{}", shape.type))
        return Lanes(self.writer, shape.kind, name, shape.count)

    def like(self, other: Value) -> Lanes:
        if isinstance(other, Lanes):
            return other
        return self.writer.numbers(self.kind, [other] * self.count)

    def _by_kind(self, unsigned: str, signed: str, floating: str) -> str:
        return floating if self.is_float else signed if self.is_signed else unsigned

    def _with(self, other: Value, name: str, signed: str = "", floating: str = "") -> Lanes:
        chosen = self._by_kind(name, signed or name, floating or f"f{name}")
        return self.made(f"{chosen} {self}, {self.like(other).name}")

    def __add__(self, other: Value) -> Lanes:
        return self._with(other, "add")

    def __sub__(self, other: Value) -> Lanes:
        return self._with(other, "sub")

    def __mul__(self, other: Value) -> Lanes:
        return self._with(other, "mul")

    def __truediv__(self, other: Value) -> Lanes:
        return self._with(other, "udiv", "sdiv", "fdiv")

    def __and__(self, other: Value) -> Lanes:
        return self._with(other, "and")

    def __or__(self, other: Value) -> Lanes:
        return self._with(other, "or")

    def __xor__(self, other: Value) -> Lanes:
        return self._with(other, "xor")

    def __lshift__(self, other: Value) -> Lanes:
        """By fewer places than it has bits."""
        return self._with(other, "shl")

    def __rshift__(self, other: Value) -> Lanes:
        return self._with(other, "lshr", "ashr")

    def __invert__(self) -> Lanes:
        return self ^ -1

    def __neg__(self) -> Lanes:
        return self.made(f"fneg {self}") if self.is_float else self.like(0) - self

    def __abs__(self) -> Lanes:
        return self.call("fabs") if self.is_float else self.max(-self)

    def test(self, how: str, other: Value) -> Lanes:
        """`how` is one of PTX's comparisons: `lt`, `ne`, `ltu`, `nan` and so on."""
        if self.is_float:
            named = {"num": "ord", "nan": "uno"}.get(how, f"u{how[:2]}" if how[2:] else f"o{how}")
            return self.made(f"fcmp {named} {self}, {self.like(other).name}", "u1")
        how = {"lo": "lt", "ls": "le", "hi": "gt", "hs": "ge"}.get(how, how)
        named = how if how in ("eq", "ne") else self.kind[0] + how
        return self.made(f"icmp {named} {self}, {self.like(other).name}", "u1")

    def __lt__(self, other: Value) -> Lanes:
        return self.test("lt", other)

    def __gt__(self, other: Value) -> Lanes:
        return self.test("gt", other)

    def where(self, condition: Lanes, otherwise: Value) -> Lanes:
        return self.made(f"select {condition}, {self}, {self.like(otherwise)}")

    def call(self, intrinsic: str, *others: Value, kind: str = "", flag: bool = False) -> Lanes:
        """One of LLVM's. `flag` adds the last argument that some have, as false."""
        result = Lanes(self.writer, kind or self.kind, "", self.count)
        arguments = [self, *map(self.like, others)]
        suffixes = (f".v{v.count}{'f' if v.is_float else 'i'}{v.bits}" for v in (result, self))
        name = f"{result.type} @llvm.{intrinsic}{''.join(dict.fromkeys(suffixes))}"
        types = [argument.type for argument in arguments] + ["i1"] * flag
        self.writer.declarations.add(f"declare {name}({', '.join(types)})")
        listed = ", ".join([*map(str, arguments)] + ["i1 false"] * flag)
        return self.made(f"call {name}({listed})", result.kind)

    def min(self, other: Value) -> Lanes:
        return self.call(self._by_kind("umin", "smin", "minnum"), other)

    def max(self, other: Value) -> Lanes:
        return self.call(self._by_kind("umax", "smax", "maxnum"), other)

    def view(self, kind: str) -> Lanes:
        """The same bits as another type. A lane of 32 bits makes two of 16."""
        return self.made(f"bitcast {self} to {{}}", kind, self.count * self.bits // int(kind[1:]))

    def to(self, kind: str) -> Lanes:
        """The same value. A float that becomes an integer is cut towards zero, and saturates."""
        bits, to_float = int(kind[1:]), kind[0] == "f"
        if self.is_float and not to_float:
            return self.call(f"fpto{kind[0]}i.sat", kind=kind)
        if to_float and not self.is_float:
            return self.made(f"{self.kind[0]}itofp {self} to {{}}", kind)
        wider, narrower = self._by_kind("zext", "sext", "fpext"), "fptrunc" if to_float else "trunc"
        name = wider if bits > self.bits else narrower if bits < self.bits else "bitcast"
        return self.made(f"{name} {self} to {{}}", kind)

    def pick(self, places: Sequence[int]) -> Lanes:
        order = self.writer.numbers("u32", places)
        return self.made(f"shufflevector {self}, {self.type} poison, {order}", count=len(places))

    def of_lanes(self, sources: Lanes) -> Lanes:
        """For each lane, the value in the lane that `sources` names."""
        copy = self.writer.emit(f"alloca {self.type}")
        self.writer.lines.append(f"store {self}, ptr {copy}")
        start = self.writer.emit(f"ptrtoint ptr {copy} to i64")
        offsets = (sources & self.count - 1).to("u64") * (self.bits // 8)
        return (self.everywhere(start, "u64") + offsets).load(self.kind)

    def everywhere(self, scalar: str, kind: str) -> Lanes:
        """One of LLVM's scalars, in as many lanes as this has."""
        element = Lanes(self.writer, kind, "", 1).element
        single = self.made(f"insertelement {{}} poison, {element} {scalar}, i32 0", kind, 1)
        return single.pick([0] * self.count)

    def reduced(self, how: str) -> Lanes:
        """`add`, `or`, `umin` and so on over all lanes, in every lane."""
        name = f"{self.element} @llvm.vector.reduce.{how}.v{self.count}i{self.bits}"
        self.writer.declarations.add(f"declare {name}({self.type})")
        return self.everywhere(self.writer.emit(f"call {name}({self})"), self.kind)

    def ballot(self) -> Lanes:
        """A predicate's lanes as the bits of a number, in every lane."""
        bits = self.writer.emit(f"bitcast {self} to i{self.count}")
        return self.everywhere(bits, f"u{self.count}")

    # These take the lanes for addresses in this process.

    def load(self, kind: str) -> Lanes:
        result = self.writer.numbers(kind, [0] * self.count)
        for lane in range(self.count):
            value = self.writer.emit(f"load {result.element}, ptr {self._pointer(lane)}, align 1")
            result = result.made(f"insertelement {result}, {result.element} {value}, i32 {lane}")
        return result

    def store(self, values: Lanes) -> None:
        for lane in range(self.count):
            value, pointer = values._scalar(lane), self._pointer(lane)
            self.writer.lines.append(f"store {value}, ptr {pointer}, align 1")

    def update(self, how: str, *values: Lanes) -> Lanes:
        """One of LLVM's atomic operations, lane after lane. Gives what each found there."""
        result, emit = values[0], self.writer.emit
        for lane in range(self.count):
            given = ", ".join([f"ptr {self._pointer(lane)}", *(v._scalar(lane) for v in values)])
            if how == "cmpxchg":
                pair = emit(f"cmpxchg {given} monotonic monotonic")
                old = emit(f"extractvalue {{{result.element}, i1}} {pair}, 0")
            else:
                old = emit(f"atomicrmw {how} {given} monotonic")
            result = result.made(f"insertelement {result}, {result.element} {old}, i32 {lane}")
        return result

    def _scalar(self, lane: int) -> str:
        return f"{self.element} {self.writer.emit(f'extractelement {self}, i32 {lane}')}"

    def _pointer(self, lane: int) -> str:
        return self.writer.emit(f"inttoptr {self._scalar(lane)} to ptr")


Value = Lanes | float
