"""A file's kernels and constants, from its syntax tree alone. Nothing in it is ever executed."""

from __future__ import annotations

import ast
import math
import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property

from ptxtool.diagnostics import PtxError
from ptxtool.frontend import rules
from ptxtool.frontend.calls import Frame
from ptxtool.frontend.code import Budget, Code, Refusal
from ptxtool.frontend.files import PythonFile
from ptxtool.frontend.kernels import Compiled, Options, compile_kernel, reporting
from ptxtool.frontend.language import SCALARS, WORDS
from ptxtool.frontend.names import bound_by, member, own_nodes
from ptxtool.frontend.values import (
    Definition,
    Foreign,
    Range,
    Selected,
    Unresolved,
    Value,
    View,
    Word,
)
from ptxtool.ir import Integer, Real

_Body = ast.Module | ast.FunctionDef | ast.AsyncFunctionDef
_KNOWN_MODULES = ("ptxtool", "math")
_NOTHING = ast.parse("def nothing(): pass").body[0]


def parse_define(text: str) -> object:
    """The value of `-D NAME=VALUE`: a Python literal, a scalar type, or else the text itself."""
    with suppress(SyntaxError, ValueError, TypeError, RecursionError, MemoryError):
        if _is_plain(value := ast.literal_eval(text.strip())):
            return value
    return SCALARS.get(text, text)


def _is_plain(value: object) -> bool:
    if isinstance(value, tuple):
        return all(map(_is_plain, value))
    return isinstance(value, int | float | str | None)


class _Function(Foreign):
    description = "a Python function"


class StaticScope:
    """The names of a module or a function: those that have one value, whatever the code does."""

    def __init__(self, reader: Reader, node: _Body, parent: StaticScope | None) -> None:
        self._reader = reader
        self._node = node
        self._parent = parent
        self._values: dict[str, object] = {}

    @cached_property
    def _binders(self) -> dict[str, list[tuple[ast.AST | None, ast.AST | None]]]:
        """For each name, the nodes that bind it, each with the statement that holds it."""
        found: dict[str, list[tuple[ast.AST | None, ast.AST | None]]] = defaultdict(list)
        if not isinstance(self._node, ast.Module):
            for each in ast.walk(self._node.args):
                if isinstance(each, ast.arg):
                    found[each.arg].append((None, None))
        for statement in self._node.body:
            declares = isinstance(statement, ast.AnnAssign) and statement.value is None
            for node in () if declares else own_nodes([statement]):
                if name := bound_by(node):
                    found[name].append((node, self._reader.importers.get(node, statement)))
        return dict(found)

    def known(self, kind: str, parameter: str) -> tuple[object] | None:
        """Python has evaluated nothing."""
        return None

    def lookup(self, name: str) -> object:
        """A name's one value. Raises `Unresolved`."""
        if name in self._reader.defines:
            return self._reader.defines[name]
        if name not in self._values:
            self._values[name] = Unresolved("it depends on itself")
            try:
                self._values[name] = self._resolve(name)
            except Unresolved as why:
                self._values[name] = why
            except RecursionError:
                del self._values[name]
                raise
        if isinstance(value := self._values[name], Unresolved):
            raise Unresolved(*value.args)
        return value

    def _resolve(self, name: str) -> object:
        binders = self._binders.get(name, [])
        stars = [s for _, s in self._binders.get("*", []) if isinstance(s, ast.ImportFrom)]
        last = max((getattr(s, "lineno", 0) for _, s in binders), default=0)
        if any(each.module not in _KNOWN_MODULES and each.lineno > last for each in stars):
            raise Unresolved("an `import *` may give it")
        if not binders:
            return self._unbound(name, [each.module for each in stars])
        if name in self._reader.declared_outer or len({_meaning(*each) for each in binders}) > 1:
            raise Unresolved("it is assigned more than once")
        match binders[0]:
            case ast.alias(name=module), ast.Import():
                return Word(module) if module in _KNOWN_MODULES else self._imported(name, module)
            case ast.alias(name=original), ast.ImportFrom(module=str(module), level=0) if (
                module in _KNOWN_MODULES
            ):
                return member(module, original)
            case ast.alias(), _:
                raise Unresolved("it is imported, and the command line reads no other file")
            case ast.FunctionDef() as function, statement if function is statement:
                return self._function(function)
            case ast.Name(), (ast.Assign() | ast.AnnAssign()) as statement:
                return self._assigned(name, statement)
        raise Unresolved("the command line does not execute the code that gives it one")

    def _unbound(self, name: str, starred: Sequence[str | None]) -> object:
        if "ptxtool" in starred and (name in SCALARS or name in WORDS):
            return member("ptxtool", name)
        if "math" in starred and not name.startswith("_") and hasattr(math, name):
            return member("math", name)
        return self._parent.lookup(name) if self._parent else member("builtins", name)

    def _imported(self, name: str, module: str) -> object:
        """`import ptxtool.builder` binds `ptxtool`."""
        return Word(name) if name in _KNOWN_MODULES and module.startswith(f"{name}.") else Foreign()

    def _function(self, node: ast.FunctionDef) -> object:
        marks = [self.decorator(each) for each in node.decorator_list]
        if marks == [Word("device")]:
            return Definition(node, self._reader.file, self)
        if marks and marks != [Word("kernel")]:
            raise Unresolved("the command line does not execute its decorator")
        return _Function()

    def decorator(self, node: ast.expr) -> object:
        """What a decorator is, with or without arguments; `None` if that is not known."""
        name = node.func if isinstance(node, ast.Call) else node
        with suppress(Unresolved, RecursionError):
            match name:
                case ast.Name(id=word):
                    return self.lookup(word)
                case ast.Attribute(value=ast.Name(id=word)) if self.lookup(word) == Word("ptxtool"):
                    return member("ptxtool", name.attr)
        return None

    def frame(self, node: ast.expr | ast.stmt) -> Frame:
        """A compiler for an expression of this scope."""
        assert isinstance(_NOTHING, ast.FunctionDef)
        file = self._reader.file
        return Frame(Code(file.span(node), self._reader.budget), Definition(_NOTHING, file, self))

    def _assigned(self, name: str, statement: ast.Assign | ast.AnnAssign) -> object:
        assert statement.value
        frame = self.frame(statement)
        if _makes_list(statement.value) and name in self._reader.escaping:
            raise Unresolved("it is a list, which the file may change")
        try:
            value = frame.value(statement.value)
            for each in (
                statement.targets if isinstance(statement, ast.Assign) else [statement.target]
            ):
                frame.assign(each, value)
        except Refusal as refusal:
            why = refusal.diagnostic.message if refusal.diagnostic else "its helper is refused"
            raise Unresolved(f"line {statement.lineno} is no constant ({why[:200]})") from None
        if name not in frame.variables:
            raise Unresolved("the command line does not execute the code that gives it one")
        return _constant(frame.variables[name])


def _meaning(node: ast.AST | None, statement: ast.AST | None) -> object:
    """Importing the same thing twice gives a name no second value."""
    if isinstance(node, ast.alias):
        return getattr(statement, "module", None), node.name
    return node


def _makes_list(node: ast.expr) -> bool:
    return any(isinstance(each, ast.List | ast.ListComp) for each in ast.walk(node))


def _constant(value: object) -> object:
    """A value that any kernel can use, since it has no register."""
    if isinstance(value, tuple):
        return tuple(map(_constant, value))
    if isinstance(value, Value) and isinstance(value.operand, Integer | Real):
        return value
    if isinstance(value, Value | View | Selected) or (
        isinstance(value, Range) and value.known is None
    ):
        raise Unresolved("it has a value only inside a kernel")
    return value


@dataclass(frozen=True, slots=True)
class StaticKernel:
    """A function under `@kernel`."""

    definition: Definition
    decorator: ast.expr
    scope: StaticScope
    defines: Mapping[str, object]

    def compile(self) -> Compiled:
        """Raises `PtxError`."""
        frame, options = self.scope.frame(self.decorator), Options()
        with reporting(frame.code):
            if self.definition.node.decorator_list[-1] is not self.decorator:
                message = "the command line does not execute the decorator under `@kernel`"
                raise frame.code.refuse(rules.UNRESOLVED_NAME, message)
            if isinstance(self.decorator, ast.Call):
                given = {str(each.arg): frame.value(each.value) for each in self.decorator.keywords}
                try:
                    if self.decorator.args:
                        raise ValueError("`@kernel` takes its options by name")
                    options = Options.of(given)
                except ValueError as error:
                    raise frame.code.refuse(rules.KERNEL_SIGNATURE, str(error)) from None
        return compile_kernel(self.definition, options, self.defines)


class Reader:
    """One file. `defines` take the place of any name from outside a kernel."""

    def __init__(self, file: PythonFile, defines: Sequence[tuple[str, str]] = ()) -> None:
        self.file = file
        self.defines = {name: parse_define(text) for name, text in defines}
        self.budget = Budget()
        nodes = list(ast.walk(file.tree))
        self.importers: dict[ast.AST, ast.AST] = {
            alias: node
            for node in nodes
            if isinstance(node, ast.Import | ast.ImportFrom)
            for alias in node.names
        }
        self.declared_outer = {
            name for x in nodes if isinstance(x, ast.Global | ast.Nonlocal) for name in x.names
        }

    @cached_property
    def escaping(self) -> set[str]:
        """The names that code other than kernels and helpers reads, or takes an attribute of."""
        found, pending = set(), list[ast.AST]([self.file.tree])
        while pending:
            node = pending.pop()
            if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Load):
                found.add(node.id)
            marks = map(ast.unparse, getattr(node, "decorator_list", ()))
            if not any(re.match(r"(\w+\.)?(kernel|device)\b", each) for each in marks):
                pending += ast.iter_child_nodes(node)
        return found

    def kernels(self) -> list[StaticKernel]:
        """Every kernel in the order of the file, those inside functions and classes too."""
        found = []
        pending: list[tuple[Sequence[ast.AST], StaticScope]]
        pending = [(self.file.tree.body, StaticScope(self, self.file.tree, None))]
        while pending:
            body, scope = pending.pop()
            for node in own_nodes(body):
                if isinstance(node, ast.ClassDef):
                    pending.append((node.body, scope))
                elif isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef):
                    marks = [x for x in node.decorator_list if scope.decorator(x) == Word("kernel")]
                    if marks and isinstance(node, ast.FunctionDef):
                        definition = Definition(node, self.file, scope)
                        found.append(StaticKernel(definition, marks[0], scope, self.defines))
                    else:
                        pending.append((node.body, StaticScope(self, node, scope)))
        return sorted(found, key=lambda each: each.definition.node.lineno)


def is_unresolved(error: PtxError) -> bool:
    """Whether a kernel could not be compiled for want of a name's value."""
    return any(each.rule is rules.UNRESOLVED_NAME for each in error.diagnostics)
