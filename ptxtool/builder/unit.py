"""The module being built: its statements, its names, and the checks on what joins it."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import replace

from ptxtool import ir
from ptxtool.builder.declarations import check_syntax
from ptxtool.builder.errors import error, raise_any
from ptxtool.builder.values import Value
from ptxtool.diagnostics import Diagnostic, Source, Span
from ptxtool.passes.program import Program
from ptxtool.passes.validate import declare_outer, validate
from ptxtool.passes.validate.instructions import InstructionChecker
from ptxtool.passes.validate.module import check_module
from ptxtool.passes.validate.module.rules import TARGET_OPTION, UNDEFINED_FUNCTION
from ptxtool.passes.validate.rules import UNDECLARED_NAME

_NEW = Span(Source("<new>", ""), 0, 0)
"""Marks the statement that is being checked, so that its findings can be told from the others'."""


def _may_come(found: Diagnostic) -> bool:
    """Whether it misses something that can still be added: a definition, or debug sections."""
    return found.rule is UNDEFINED_FUNCTION or (
        found.rule is TARGET_OPTION and ".section" in found.message
    )


class Unit:
    """What a `Module` and its functions share."""

    def __init__(self, module: ir.Module) -> None:
        self.module = module
        program, found = validate(module)
        raise_any(each for each in found if not _may_come(each))
        self.program = Program(module, program.version, program.target, symbols=program.symbols)
        self.instructions = InstructionChecker(program.version, program.target)
        kinds = ir.VersionDirective | ir.TargetDirective | ir.AddressSize
        self._header = [each for each in module.statements if isinstance(each, kinds)]

    def vet(self, value: Value) -> ir.Operand:
        """A value's operand, if it names only this module's variables and functions."""
        for name, declared in value._references:
            if declared is not self:
                raise error(UNDECLARED_NAME, f"`{name}` does not belong to this module's scope")
        return value._operand

    def check(self, node: ir.Node, context: Iterable[ir.Statement] = ()) -> None:
        """Raise what is wrong with a statement, in a module that has only what it refers to."""
        marked = replace(node, span=_NEW)
        if isinstance(marked, ir.Function):
            marked.body = None if marked.body is None else []
            marked.parameters = [replace(each, span=_NEW) for each in marked.parameters]
            marked.results = [replace(each, span=_NEW) for each in marked.results]
            marked.directives = [replace(each, span=_NEW) for each in marked.directives]
        check_syntax(marked, in_body=False)
        others = [each for each in dict.fromkeys(context) if each is not node]
        found = check_module(ir.Module([*self._header, *others, marked]), ())
        raise_any(each for each in found if each.span.source is _NEW.source and not _may_come(each))

    def known(self, names: Iterable[str]) -> list[ir.Statement]:
        """The declarations of those names that the module has."""
        symbols = self.program.symbols
        return [symbols[name] for name in names if name in symbols]

    def add(self, node: ir.Node) -> None:
        """Append a statement that has been checked."""
        self.module.statements.append(node)
        if isinstance(node, ir.Variable | ir.Function):
            declare_outer(self.program, node)
