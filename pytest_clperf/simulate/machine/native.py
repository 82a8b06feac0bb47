"""Compile the machine's Python with LLVM, and load the result.

The functions are ordinary Python over `ctypes` structures, and would run as they are, only slowly.
They keep to whole numbers of 64 bits, `if`, `while`, `for` over a `range`, and calls of each other.
Numba would do this too, but it would add seconds to each process, and hold back the version of
numpy in the user's project.
"""

from __future__ import annotations

import ast
import ctypes
import functools
import inspect
import threading
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple, get_type_hints

from pytest_clperf.simulate import cache

_BINARY = {ast.Add: "add", ast.Sub: "sub", ast.Mult: "mul", ast.FloorDiv: "sdiv", ast.Mod: "srem"}
_BINARY |= {ast.LShift: "shl", ast.RShift: "ashr", ast.BitAnd: "and", ast.BitOr: "or"}
_BINARY |= {ast.BitXor: "xor"}
_TESTS = {
    ast.Eq: "eq",
    ast.NotEq: "ne",
    ast.Lt: "slt",
    ast.LtE: "sle",
    ast.Gt: "sgt",
    ast.GtE: "sge",
}
_DECLARATIONS = [f"declare i64 @llvm.{name}.i64(i64, i64)" for name in ("smin", "smax")]
_DECLARATIONS += ["declare i64 @llvm.ctlz.i64(i64, i1)", "declare i64 @llvm.ctpop.i64(i64)"]
_lock = threading.Lock()
at_once = range
"""For a loop whose rounds do not depend on each other, so that vector instructions can run it."""


@functools.cache
def _llvm() -> tuple[Any, Any, Any, str]:
    """The library, the code generator, the loader, and the name of this processor."""
    import llvmlite.binding as llvm

    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    host = {"cpu": llvm.get_host_cpu_name(), "features": llvm.get_host_cpu_features().flatten()}
    target = llvm.Target.from_default_triple()
    generator, own = (target.create_target_machine(**host, opt=2, jit=True) for _ in range(2))
    loader = llvm.create_mcjit_compiler(llvm.parse_assembly(""), own)
    return llvm, generator, loader, f"{llvm.llvm_version_info} {host}"


def load(code: str, names: Sequence[str], optimise: bool = False) -> list[int]:
    """The addresses of functions in LLVM's assembly language. Their names must be new."""

    def make() -> bytes:
        module = llvm.parse_assembly(code)
        module.triple, module.data_layout = generator.triple, str(generator.target_data)
        if optimise:
            options = llvm.create_pipeline_tuning_options(speed_level=3)
            builder = llvm.create_pass_builder(generator, options)
            builder.getModulePassManager().run(module, builder)
        return bytes(generator.emit_object(module))

    with _lock:
        llvm, generator, loader, host = _llvm()
        loader.add_object_file(
            llvm.ObjectFileRef.from_data(cache.cached(bytes, (code, host), make))
        )
        loader.finalize_object()
        return [*map(loader.get_function_address, names)]


def compiled(function: Callable[..., int], **constants: int) -> Callable[..., int]:
    """It takes addresses for structures, and runs without the GIL. `constants` replace globals."""
    unit = _Unit("".join(f"{value}." for value in constants.values()), constants, {})
    name = _name_of(function, unit)
    code = "\n".join([*_DECLARATIONS, *unit.definitions.values()])
    code = code.replace(f"internal i64 @{name}(", f"i64 @{name}(")
    kind = ctypes.CFUNCTYPE(*[ctypes.c_int64] * (1 + function.__code__.co_argcount))
    return kind(load(code, [name], optimise=True)[0])


class _Unit(NamedTuple):
    prefix: str
    constants: Mapping[str, int]
    definitions: dict[str, str]


class _Value(NamedTuple):
    text: str
    """A number, or the address of what `kind` describes."""
    kind: Any = int


def _name_of(function: Callable[..., object], unit: _Unit) -> str:
    if (name := f"f.{unit.prefix}{function.__name__}") not in unit.definitions:
        unit.definitions[name] = _Translator(function, unit).definition(name)
    return name


class _Translator:
    def __init__(self, function: Callable[..., object], unit: _Unit) -> None:
        self._unit, self._globals = unit, {**function.__globals__, **unit.constants}
        self._tree: Any = ast.parse(inspect.getsource(function)).body[0]
        self._kinds = get_type_hints(function)
        self._kinds.pop("return")
        self._lines: list[str] = []
        self._loops: list[tuple[str, str]] = []
        self._labels = 0

    def definition(self, name: str) -> str:
        parameters = ", ".join(f"i64 %given.{name}" for name in self._kinds)
        self._lines += [f"store i64 %given.{name}, ptr %{name}" for name in self._kinds]
        self._statements(self._tree.body)
        variables = [f"%{name} = alloca i64" for name in self._kinds]
        head = f"define internal i64 @{name}({parameters}) nounwind {{"
        return "\n".join([head, *variables, *self._lines, "ret i64 0", "}"])

    def _emit(self, text: str) -> str:
        self._lines.append(f"%t.{len(self._lines)} = {text}")
        return f"%t.{len(self._lines) - 1}"

    def _label(self) -> str:
        self._labels += 1
        return f"block.{self._labels}"

    def _jump(self, to: str, then: str = "") -> None:
        self._lines += [f"br label %{to}", f"{then or self._label()}:"]

    def _branch(self, test: ast.expr, otherwise: str) -> None:
        truth, then = self._truth(test), self._label()
        self._lines += [f"br i1 {truth}, label %{then}, label %{otherwise}", f"{then}:"]

    def _statements(self, body: Sequence[ast.stmt]) -> None:
        for statement in body:
            self._statement(statement)

    def _statement(self, statement: ast.stmt) -> None:
        match statement:
            case ast.Expr(ast.Constant()):
                pass
            case ast.Expr(value):
                self._value(value)
            case ast.Assign([ast.Tuple(targets)], ast.Tuple(values)):
                for target, given in zip(targets, [*map(self._value, values)], strict=True):
                    self._assign(target, given)
            case ast.Assign([target], value):
                self._assign(target, self._value(value))
            case ast.AugAssign(target, how, value):
                self._assign(target, self._value(ast.BinOp(target, how, value)))
            case ast.If(test, body, otherwise):
                other, end = self._label(), self._label()
                self._branch(test, other)
                self._statements(body)
                self._jump(end, other)
                self._statements(otherwise)
                self._jump(end, end)
            case ast.While(test, body):
                self._loop(test, body, [])
            case ast.For(ast.Name() as counter, ast.Call(ast.Name(kind), limits), body):
                start, stop = [ast.Constant(0), *limits][-2:]
                self._assign(counter, self._value(start))
                step = ast.AugAssign(counter, ast.Add(), ast.Constant(1))
                began = len(self._lines)
                self._loop(ast.Compare(counter, [ast.Lt()], [stop]), body, [step])
                if kind == "at_once":
                    self._vectorise(began)
            case ast.Continue() | ast.Break():
                self._jump(self._loops[-1][isinstance(statement, ast.Break)])
            case ast.Return(value):
                self._lines.append(f"ret i64 {self._value(value).text if value else 0}")
                self._lines.append(f"{self._label()}:")
            case _:
                raise SyntaxError(f"cannot compile {ast.unparse(statement)}")

    def _loop(self, test: ast.expr, body: list[ast.stmt], step: list[ast.stmt]) -> None:
        top, again, end = self._label(), self._label(), self._label()
        self._loops.append((again, end))
        self._jump(top, top)
        self._branch(test, end)
        self._statements(body)
        self._jump(again, again)
        self._statements(step)
        self._jump(top, end)
        self._loops.pop()

    def _vectorise(self, start: int) -> None:
        """Promise that the rounds of the loop which starts at that line are independent."""
        group, loop = (f"!{len(self._unit.definitions) * 2 + number}" for number in (1, 2))
        hints = f'!{{!"llvm.loop.parallel_accesses", {group}}}, !{{!"llvm.loop.unroll.disable"}}'
        hints += ', !{!"llvm.loop.vectorize.enable", i1 true}'
        self._unit.definitions[loop] = (
            f"{group} = distinct !{{}}\n{loop} = distinct !{{{loop}, {hints}}}"
        )
        for at, line in enumerate(self._lines[start:], start):
            self._lines[at] += f", !llvm.access.group {group}" * (", ptr %t." in line)
        self._lines[-2] += f", !llvm.loop {loop}"

    def _assign(self, target: ast.expr, value: _Value) -> None:
        if isinstance(target, ast.Name):
            self._kinds[target.id] = value.kind
            self._lines.append(f"store i64 {value.text}, ptr %{target.id}")
            return
        place = self._place(target)
        bits, pointer = (
            8 * ctypes.sizeof(place.kind),
            self._emit(f"inttoptr i64 {place.text} to ptr"),
        )
        cut = self._emit(f"trunc i64 {value.text} to i{bits}") if bits < 64 else value.text
        self._lines.append(f"store i{bits} {cut}, ptr {pointer}")

    def _place(self, node: ast.expr) -> _Value:
        """The address of a field or an element, and its type."""
        assert isinstance(node, ast.Attribute | ast.Subscript)
        whole = self._value(node.value)
        if isinstance(node, ast.Attribute):
            kind, offset = (
                dict(whole.kind._fields_)[node.attr],
                getattr(whole.kind, node.attr).offset,
            )
        else:
            kind = whole.kind._type_
            offset = self._emit(
                f"mul nsw i64 {self._value(node.slice).text}, {ctypes.sizeof(kind)}"
            )
        return _Value(self._emit(f"add i64 {whole.text}, {offset}"), kind)

    def _read(self, place: _Value) -> _Value:
        if issubclass(place.kind, ctypes.Structure | ctypes.Array):
            return place
        bits, pointer = (
            8 * ctypes.sizeof(place.kind),
            self._emit(f"inttoptr i64 {place.text} to ptr"),
        )
        value = self._emit(f"load i{bits}, ptr {pointer}")
        return _Value(
            self._emit(f"zext i{bits} {value} to i64") if bits < 64 else value, place.kind
        )

    def _truth(self, node: ast.expr) -> str:
        return self._emit(f"icmp ne i64 {self._value(node).text}, 0")

    def _value(self, node: ast.expr) -> _Value:
        match node:
            case ast.Constant(int(number)):
                return _Value(str(int(number)))
            case ast.Name(name) if name in self._kinds:
                return _Value(self._emit(f"load i64, ptr %{name}"), self._kinds[name])
            case ast.Name(name):
                return _Value(str(int(self._globals[name])))
            case ast.Attribute() | ast.Subscript():
                return self._read(self._place(node))
            case ast.Call(function, arguments):
                return self._call(function, [*map(self._value, arguments)])
            case ast.UnaryOp(ast.USub() | ast.Invert() as how, operand):
                text = f"sub i64 {-isinstance(how, ast.Invert)}, {self._value(operand).text}"
            case ast.UnaryOp(ast.Not(), operand):
                return self._value(ast.Compare(operand, [ast.Eq()], [ast.Constant(0)]))
            case ast.BinOp(left, operation, right):
                text = f"{_BINARY[type(operation)]} i64 {self._value(left).text}, "
                text += self._value(right).text
            case ast.Compare(left, [test], [right]):
                sides = f"{self._value(left).text}, {self._value(right).text}"
                text = f"zext i1 {self._emit(f'icmp {_TESTS[type(test)]} i64 {sides}')} to i64"
            case ast.BoolOp(join, [first, *others]):
                rest = ast.BoolOp(join, others) if others[1:] else others[0]
                self._assign(kept := ast.Name(f"first.{self._label()}"), self._value(first))
                choices = (rest, kept) if isinstance(join, ast.And) else (kept, rest)
                return self._value(ast.IfExp(kept, *choices))
            case ast.IfExp(condition, then, otherwise):
                chosen = ast.Name(f"chosen.{self._label()}")
                ways: Any = ([ast.Assign([chosen], way)] for way in (then, otherwise))
                self._statement(ast.If(condition, *ways))
                return self._value(chosen)
            case _:
                raise SyntaxError(f"cannot compile {ast.unparse(node)}")
        return _Value(self._emit(text))

    def _call(self, function: ast.expr, arguments: list[_Value]) -> _Value:
        listed = ", ".join(f"i64 {argument.text}" for argument in arguments)
        match function:
            case ast.Name("min" | "max" as name):
                text = f"call i64 @llvm.s{name}.i64({listed})"
            case ast.Name("addressof"):
                return _Value(arguments[0].text)
            case ast.Name(name):
                text = f"call i64 @{_name_of(self._globals[name], self._unit)}({listed})"
            case ast.Attribute(ast.Name(name), "from_address"):
                return _Value(arguments[0].text, self._globals[name])
            case ast.Attribute(number, "bit_count"):
                text = f"call i64 @llvm.ctpop.i64(i64 {self._value(number).text})"
            case ast.Attribute(number, "bit_length"):
                zeros = f"call i64 @llvm.ctlz.i64(i64 {self._value(number).text}, i1 false)"
                text = f"sub i64 64, {self._emit(zeros)}"
            case _:  # a field that holds a function's address
                pointer = self._emit(f"inttoptr i64 {self._value(function).text} to ptr")
                text = f"call i64 {pointer}({listed})"
        return _Value(self._emit(text))
