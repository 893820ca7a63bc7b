"""Two ways to remember a result, for paths on which those of `functools` cost too much."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, Generic, TypeVar

_Key = TypeVar("_Key")
_Value = TypeVar("_Value")


class _Results(dict[_Key, _Value]):
    __slots__ = ("function",)
    function: Callable[[_Key], _Value]

    def __missing__(self, key: _Key) -> _Value:
        value = self[key] = self.function(key)
        return value


def memo(function: Callable[[_Key], _Value]) -> Callable[[_Key], _Value]:
    """`cache` for a function of one argument. A hit is a bare look-up in a dictionary."""
    results = _Results[_Key, _Value]()
    results.function = function
    return results.__getitem__


class lazy(Generic[_Value]):
    """`cached_property` with no lock, which before Python 3.12 costs more than most values."""

    def __init__(self, function: Callable[[Any], _Value]) -> None:
        self._function = function

    def __get__(self, instance: object, owner: type | None = None) -> _Value:
        if instance is None:  # Asked of the class.
            return self  # type: ignore[return-value]
        value = self._function(instance)
        setattr(instance, self._function.__name__, value)
        return value
