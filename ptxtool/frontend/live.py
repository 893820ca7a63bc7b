"""An imported function: its syntax tree from its file, and its names from the running program."""

from __future__ import annotations

import ast
import builtins
import functools
import inspect
import linecache
import numbers
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from dataclasses import dataclass, field
from types import FunctionType, ModuleType
from typing import Any, Generic, ParamSpec, TypeVar

from ptxtool.diagnostics import Diagnostic, PtxError, Source, Span
from ptxtool.frontend import rules
from ptxtool.frontend.files import PythonFile
from ptxtool.frontend.joins import same
from ptxtool.frontend.language import WORDS, Mnemonic, Reference, Scalar, Typed
from ptxtool.frontend.names import member
from ptxtool.frontend.values import Definition, Foreign, Range, Unresolved, Word

_P = ParamSpec("_P")
_R = TypeVar("_R")

_READS: ContextVar[Reads | None] = ContextVar("reads", default=None)


@dataclass(slots=True)
class Reads:
    """The outer names that a compilation looked up, so that a change in one is noticed."""

    found: dict[object, tuple[Callable[[], object], object]] = field(default_factory=dict)

    @contextmanager
    def recording(self) -> Iterator[None]:
        """Note every look-up made inside."""
        token = _READS.set(self)
        try:
            yield
        finally:
            _READS.reset(token)

    def still_hold(self) -> bool:
        """Whether each name has the value that it had."""
        try:
            return all(same(read(), value) for read, value in self.found.values())
        except Unresolved:
            return False


def _noted(key: object, read: Callable[[], object]) -> object:
    value = read()
    if reads := _READS.get():
        reads.found[key] = read, value
    return value


class _Object(Foreign):
    """A module, or settings kept in an object."""

    def __init__(self, target: object) -> None:
        self._target = target
        self.description = f"a `{type(target).__name__}` from outside the kernel"

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Object) and other._target is self._target

    def __hash__(self) -> int:
        return id(self._target)

    def attribute(self, name: str) -> object:
        def read() -> object:
            try:
                return imported(getattr(self._target, name))
            except AttributeError:
                raise Unresolved("there is no such attribute") from None

        return _noted((self, name), read)


def imported(value: object) -> object:
    """A Python object as the compiler's value. A NumPy scalar is a literal like any other."""
    match value:
        case None | bool() | Scalar() | Reference():
            return value
        case str():
            return str.__str__(value)
        case numbers.Integral():
            return int(value)
        case numbers.Real():
            return float(value)
        case Typed(scalar, inner):
            return Typed(scalar, imported(inner))
        case Mnemonic(spelling):
            return Mnemonic(spelling)
        case tuple() | list():
            return tuple(map(imported, value))
        case range():
            return Range(value.start, value.stop, value.step)
        case Helper():
            return value.source.definition
        case ModuleType(__name__="ptxtool" | "math" as module):
            return Word(module)
    home, name = getattr(value, "__module__", None), getattr(value, "__name__", None)
    if isinstance(home, str) and isinstance(name, str):
        if home.startswith("ptxtool.") and name in WORDS:
            return Word(name)
        if home == "math" or getattr(builtins, name, None) is value:
            return member("math" if home == "math" else "builtins", name)
    kind = type(value)
    return bool(value) if (kind.__module__, kind.__name__) == ("numpy", "bool") else _Object(value)


@functools.lru_cache(maxsize=16)
def _parsed(name: str, text: str) -> tuple[PythonFile, dict[tuple[str, int], ast.FunctionDef]]:
    file = PythonFile(Source(name, text))
    functions = (node for node in ast.walk(file.tree) if isinstance(node, ast.FunctionDef))
    return file, {
        (f.name, min([f.lineno, *(d.lineno for d in f.decorator_list)])): f for f in functions
    }


class LiveFunction:
    """A function's scope. Its file is read at once, since it may be edited before a launch."""

    def __init__(self, function: object, decorator: str) -> None:
        if not isinstance(function, FunctionType):
            raise TypeError(f"`@{decorator}` takes a function, not `{type(function).__name__}`")
        self.function = function
        linecache.checkcache(function.__code__.co_filename)
        self._lines = linecache.getlines(function.__code__.co_filename, function.__globals__)

    @functools.cached_property
    def definition(self) -> Definition:
        """Raises `PtxError` if there is no source."""
        code = self.function.__code__
        file, functions = _parsed(code.co_filename, "".join(self._lines))
        if node := functions.get((code.co_name, code.co_firstlineno)):
            return Definition(node, file, self)
        message = f"the source of `{code.co_name}` cannot be found"
        advice = "define it with `def`, in a file or a notebook cell"
        span = Span(file.source, 0, 0)
        raise PtxError([Diagnostic(rules.PYTHON_SYNTAX, span, message, advice)])

    def lookup(self, name: str) -> object:
        """A name as the function would see it now. Raises `Unresolved`."""
        return _noted((self, name), functools.partial(self._read, name))

    def _read(self, name: str) -> object:
        function = self.function
        if name in function.__code__.co_freevars and function.__closure__:
            with suppress(ValueError):
                cell = function.__closure__[function.__code__.co_freevars.index(name)]
                return imported(cell.cell_contents)
            raise Unresolved("it is not assigned yet")
        if name in function.__globals__:
            return imported(function.__globals__[name])
        return member("builtins", name)

    @functools.cached_property
    def signature(self) -> inspect.Signature:
        """The function's own."""
        return inspect.signature(self.function)

    def known(self, kind: str, parameter: str) -> tuple[object] | None:
        """An annotation or a default as Python evaluated it, unless that was put off."""
        if kind == "default":
            return (imported(self.signature.parameters[parameter].default),)
        annotation = self.function.__annotations__.get(parameter)
        return None if isinstance(annotation, str) else (imported(annotation),)


class Helper(Generic[_P, _R]):
    """A function under `@device`. Python can still call it, if it uses no instruction."""

    def __init__(self, function: Callable[_P, _R]) -> None:
        self.source = LiveFunction(function, "device")
        self._function = function
        functools.update_wrapper(self, function)

    def __call__(self, *arguments: _P.args, **options: _P.kwargs) -> _R:
        return self._function(*arguments, **options)


def device(function: Callable[_P, _R]) -> Callable[..., Any]:
    """Mark a helper that kernels can call. It is inlined, so any argument may be a constant."""
    return Helper(function)
