"""The types of the numbers that an unrolled loop carries from one round to the next.

A loop that is not unrolled gives each a type that holds all its values. So where a round widens
one, the unrolled loop is compiled again, and each round then starts with it in the wider type.
"""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterator
from operator import is_
from typing import TypeAlias, TypeGuard

from ptxtool.dsl.code import Code
from ptxtool.dsl.conversions import convert
from ptxtool.dsl.promotion import (
    are_weak_operands,
    is_bits,
    is_float,
    is_real,
    is_weak,
    joined_type,
)
from ptxtool.dsl.values import ListValue, TypedValue, rebuilt
from ptxtool.ir import Name, Type

Key: TypeAlias = str | int
"""A variable or a cell."""
_Path: TypeAlias = tuple[int, ...]
"""The indices that lead to a number in nested tuples."""


class Carried:
    """What has been learnt of one loop."""

    def __init__(self) -> None:
        self.types: defaultdict[Key, dict[_Path, Type]] = defaultdict(dict)
        self._waiting: dict[tuple[Key, _Path], Type] = {}
        self._changes = Counter[tuple[Key, _Path]]()

    def begin(self) -> None:
        """The loop is compiled from its start."""
        self._changes.clear()
        self._waiting.clear()

    def learn(self, key: Key, before: object, after: object) -> bool:
        """Note what a round did to a value, and say whether the loop must start again.

        A list's element counts once two rounds have changed it: a loop may convert each in turn.
        """
        rounds, again = 2 if isinstance(key, int) and isinstance(before, tuple) else 1, False
        for path, old, new in _differences(before, after):
            self._changes[key, path] += 1
            if wider := _wider(old, new):
                self._waiting[key, path] = wider
            wanted = self._waiting.get((key, path))
            if wanted and self._changes[key, path] >= rounds:
                known = self.types[key].get(path)
                if not known or wanted.bits > known.bits:
                    self.types[key][path], again = wanted, True
        return again

    def widened(self, code: Code, key: Key, value: object, path: _Path = ()) -> object:
        """A value as a round starts with it."""
        if _is_taken_apart(value):
            parts = [self.widened(code, key, x, (*path, at)) for at, x in enumerate(value)]
            return value if all(map(is_, parts, value)) else rebuilt(value, parts)
        type = self.types[key].get(path)
        if type and _wider(value, TypedValue(type, Name(""))) == type:
            return convert(code, value, type)
        return value


def _is_taken_apart(value: object) -> TypeGuard[tuple[object, ...]]:
    """A list's elements are in its own cell."""
    return isinstance(value, tuple) and not isinstance(value, ListValue)


def _differences(
    before: object, after: object, path: _Path = ()
) -> Iterator[tuple[_Path, object, object]]:
    if _is_taken_apart(before) and _is_taken_apart(after) and len(before) == len(after):
        for at, (old, new) in enumerate(zip(before, after, strict=True)):
            if old is not new:
                yield from _differences(old, new, (*path, at))
    elif before is not after:
        yield path, before, after


def _wider(first: object, later: object) -> Type | None:
    """The type that holds both, if that is not the first one's.

    A literal needs one only to be worked with in 64 bits.
    """
    type = joined_type(values := (first, later))
    if not type or any(map(is_bits, values)) or are_weak_operands(*values):
        return None
    if isinstance(first, TypedValue) and not is_weak(first):
        return type if type != first.type and is_float(type) == is_float(first.type) else None
    return type if type.bits == 64 and is_float(type) == is_real(first) else None
