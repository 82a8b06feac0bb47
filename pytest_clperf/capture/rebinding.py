"""Swap functions and classes for stand-ins wherever they are bound, and swap them back."""

from __future__ import annotations

import gc
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from functools import partial
from types import CellType
from typing import Any

Binding = Callable[[object], None]
"""Binds one name to its argument."""


class Swap:
    __slots__ = ("original", "stand_in")

    def __init__(self, original: object, stand_in: object) -> None:
        self.original, self.stand_in = original, stand_in


class Rebinder:
    """Finds aliases through the garbage collector, again only when there may be new ones."""

    def __init__(self, swaps: Sequence[Swap]) -> None:
        self._swaps = {id(swap.original): swap for swap in swaps}
        cells = (getattr(swap.stand_in, "__closure__", None) or () for swap in swaps)
        self._own = {id(cell) for each in cells for cell in each} | set(map(id, swaps))
        self._state: object = None
        self._holders: list[object] = []
        self._bound = 0
        self.missed: list[str] = []
        """The functions that have an alias which cannot be rebound, as in a tuple."""

    def swap(self, undo: ExitStack) -> None:
        bindings = [each for holder in self._holders for each in self._bindings(holder)]
        if self._fingerprint() != self._state or len(bindings) != self._bound:
            self._search()
            bindings = [each for holder in self._holders for each in self._bindings(holder)]
            self._state, self._bound = self._fingerprint(), len(bindings)
        for bind, swap in bindings:
            bind(swap.stand_in)
            undo.callback(bind, swap.original)

    def _fingerprint(self) -> object:
        functions = (s for s in self._swaps.values() if not isinstance(s.original, type))
        return len(sys.modules), [sys.getrefcount(swap.original) for swap in functions]

    def _search(self) -> None:
        self._holders, self.missed = [], []
        originals = tuple(swap.original for swap in self._swaps.values())
        for holder in gc.get_referrers(*originals):
            if holder is originals or id(holder) in self._own:
                continue
            if any(self._bindings(holder)):
                self._holders.append(holder)
            else:
                held = (each for each in gc.get_referents(holder) if id(each) in self._swaps)
                self.missed += (each.__name__ for each in held if not isinstance(each, type))

    def _bindings(self, holder: Any) -> Iterator[tuple[Binding, Swap]]:
        """A class is swapped only in modules: elsewhere its identity may matter."""
        names = holder if type(holder) is dict else getattr(holder, "__dict__", None)
        found: list[tuple[Binding, object]] = []
        if type(holder) is CellType:
            found = [(partial(setattr, holder, "cell_contents"), holder.cell_contents)]
        elif type(holder) is partial:
            found = [(partial(_retarget, holder), holder.func)]
        elif type(names) is dict and "__module__" not in names:
            ours = (item for item in list(names.items()) if id(item[1]) in self._swaps)
            found = [(partial(names.__setitem__, name), value) for name, value in ours]
        for bind, value in found:
            in_module = type(holder) is dict and "__spec__" in holder
            if id(value) in self._swaps and (in_module or not isinstance(value, type)):
                yield bind, self._swaps[id(value)]


def _retarget(call: Any, function: object) -> None:
    call.__setstate__((function, call.args, call.keywords, call.__dict__))


class Constructor:
    """Stands in for an extension class, whose `__init__` cannot be wrapped."""

    def __init__(self, kind: type, on_made: Callable[[Any], None]) -> None:
        self.__kind, self.__on_made = kind, on_made

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        made = self.__kind(*args, **kwargs)
        self.__on_made(made)
        return made

    def __getattr__(self, name: str) -> Any:
        return getattr(self.__kind, name)

    def __instancecheck__(self, value: object) -> bool:
        return isinstance(value, self.__kind)

    def __subclasscheck__(self, kind: type) -> bool:
        return issubclass(kind, self.__kind)

    def __mro_entries__(self, bases: object) -> tuple[type]:
        return (self.__kind,)

    def __or__(self, other: Any) -> Any:
        return self.__kind | other

    __ror__ = __or__


def replace_attribute(owner: object, name: str, value: object, undo: ExitStack) -> None:
    undo.callback(setattr, owner, name, vars(owner)[name])
    setattr(owner, name, value)
