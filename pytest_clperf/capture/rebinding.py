"""Swap functions and classes for stand-ins in every module, and swap them back."""

from __future__ import annotations

import sys
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from types import ModuleType
from typing import Any


class Swap:
    __slots__ = ("original", "stand_in")

    def __init__(self, original: Any, stand_in: object) -> None:
        self.original, self.stand_in = original, stand_in


class Rebinder:
    def __init__(self, swaps: Sequence[Swap]) -> None:
        self._swaps = {id(swap.original): swap for swap in swaps}
        self._state: object = None
        self._names: list[tuple[dict[str, Any], str, Swap]] = []
        self.missed: list[str] = []
        """The functions that have an alias outside a module's own names, as in a closure."""

    def swap(self, undo: ExitStack) -> None:
        """Searches the modules again only when there may be new aliases."""
        state = len(sys.modules), self._references()
        if state != self._state or any(n.get(k) is not s.original for n, k, s in self._names):
            modules = {id(m): m for m in [*sys.modules.values()] if type(m) is ModuleType}
            self._state, self._names = (
                state,
                [
                    (names, name, self._swaps[id(value)])
                    for names in map(vars, modules.values())
                    for name, value in [*names.items()]
                    if id(value) in self._swaps
                ],
            )
        for names, name, swap in self._names:
            names[name] = swap.stand_in
        undo.callback(self._restore)
        self.missed = [name for name, count in self._references() if count > 0]

    def _restore(self) -> None:
        for names, name, swap in self._names:
            if names.get(name) is swap.stand_in:
                names[name] = swap.original

    def _references(self) -> list[tuple[str, int]]:
        """Of each function, beyond its swap's and its stand-in's."""
        unbound = Swap(object(), None)
        own = sys.getrefcount(unbound.original) + 1
        return [
            (swap.original.__name__, sys.getrefcount(swap.original) - own)
            for swap in self._swaps.values()
            if not isinstance(swap.original, type)
        ]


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
