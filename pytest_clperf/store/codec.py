"""Records to JSON values and back, checking every type on the way in."""

from __future__ import annotations

import base64
import dataclasses
import math
import types
from array import array
from collections.abc import Callable, Sequence
from functools import cache
from typing import Any, Literal, TypeVar, Union, cast, get_args, get_origin, get_type_hints

from pytest_clperf.model.calls import Call, Command
from pytest_clperf.model.records import Record, Result

T = TypeVar("T")
Reader = Callable[[Any], Any]


class MalformedError(ValueError):
    """A value of the wrong shape. `path` leads to it from the outermost record."""

    def __init__(self, problem: str) -> None:
        super().__init__(problem)
        self.path: list[str] = []

    def __str__(self) -> str:
        return f"{'.'.join(self.path) or 'it'} {self.args[0]}"


def encode(value: Any) -> Any:
    """`value` as lists, dicts and scalars."""
    if value is None or isinstance(value, (str, int, float)):
        return value
    if isinstance(value, dict):
        return {key: encode(item) for key, item in value.items()}
    if isinstance(value, (list, tuple)):
        return [encode(item) for item in value]
    return {f.name: encode(getattr(value, f.name)) for f in dataclasses.fields(value)}


def decode(kind: type[T], value: object) -> T:
    """The record of type `kind` that `value` spells. Unknown keys are passed over."""
    return cast(T, _reader(cast(Any, kind))(value))


def encode_result(result: Result) -> dict[str, Any]:
    """A result, for another process."""
    data = base64.b64encode(result.data.tobytes()).decode()
    return {"record": encode(result.record), "data": data, "trace": encode(result.trace)}


def decode_result(value: dict[str, Any]) -> Result:
    calls = (Call(*call) for call in value["trace"])
    return Result(
        decode(Record, value["record"]),
        array("d", base64.b64decode(value["data"])),
        tuple(c._replace(commands=[Command(*each) for each in c.commands]) for c in calls),
    )


@cache
def _reader(kind: Any) -> Reader:
    origin, args = get_origin(kind), get_args(kind)
    if dataclasses.is_dataclass(kind):
        return _record_reader(kind)
    if origin is Literal:
        return lambda value: value if value in args else _refuse(value, f"one of {args}")
    if origin in (Union, types.UnionType):
        return _union_reader([_reader(arg) for arg in args if arg is not type(None)], args)
    if origin is dict:
        item = _reader(args[1])
        return lambda value: {k: _at(k, item, v) for k, v in _expect(dict, value).items()}
    if origin is tuple:
        item, size = _reader(args[0]), None if args[1] is Ellipsis else len(args)
        return lambda value: tuple(map(item, _sized(value, size)))
    if kind is float:
        return _number
    return lambda value: _expect(kind, value)


def _record_reader(kind: Any) -> Reader:
    readers = {name: _reader(hint) for name, hint in get_type_hints(kind).items()}
    required = [
        f.name
        for f in dataclasses.fields(kind)
        if f.default is dataclasses.MISSING and f.default_factory is dataclasses.MISSING
    ]

    def read(value: Any) -> Any:
        for name in required:
            if name not in _expect(dict, value):
                raise MalformedError(f"has no {name!r}")
        items = _expect(dict, value).items()
        return kind(**{k: _at(k, readers[k], v) for k, v in items if k in readers})

    return read


def _union_reader(readers: list[Reader], kinds: tuple[Any, ...]) -> Reader:
    def read(value: Any) -> Any:
        if value is None and type(None) in kinds:
            return None
        for reader in readers[:-1]:
            try:
                return reader(value)
            except MalformedError:
                continue
        return readers[-1](value)

    return read


def _at(key: str, reader: Reader, value: Any) -> Any:
    try:
        return reader(value)
    except MalformedError as error:
        error.path.insert(0, key)
        raise


def _number(value: Any) -> float:
    if type(value) not in (float, int) or not math.isfinite(value):
        _refuse(value, "a finite number")
    return float(value)


def _sized(value: Any, size: int | None) -> Sequence[Any]:
    items: list[Any] = _expect(list, value)
    if size is not None and len(items) != size:
        _refuse(value, f"a list of {size}")
    return items


def _expect(kind: type, value: Any) -> Any:
    return value if type(value) is kind else _refuse(value, f"of type {kind.__name__}")


def _refuse(value: Any, wanted: str) -> Any:
    raise MalformedError(f"is {repr(value)[:40]}, not {wanted}")
