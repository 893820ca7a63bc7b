"""Judges instructions against the ISA table, remembering each kind that it has seen."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from itertools import count

from ptxtool.diagnostics import Diagnostic, Edit
from ptxtool.ir import (
    Address,
    Instruction,
    Integer,
    Name,
    Operand,
    Pair,
    Real,
    Target,
    TargetList,
    Variable,
    Vector,
    Version,
    leaves,
    places,
)
from ptxtool.isa import Effect, Lookup, Match, Mismatch, SpecialRegister, check_values, resolve
from ptxtool.passes.validate.module import check_call
from ptxtool.passes.validate.scopes import split_number
from ptxtool.passes.validate.shortfalls import Shortfalls

_KINDS: dict[object, int] = {}
_RESOLVED: dict[object, Match] = {}


def kind_of(operand: Operand, lookup: Lookup) -> int:
    """A positive number that two operands share only if `resolve` cannot tell them apart."""
    return _KINDS.setdefault(_outline(operand, lookup), len(_KINDS) + 1)


def _outline(operand: Operand | None, lookup: Lookup) -> object:
    match operand:
        case Name(name, selector):
            symbol = lookup(name)
            if isinstance(symbol, Variable):
                return symbol.space, symbol.type.name, symbol.vector, bool(symbol.shape), selector
            if isinstance(symbol, SpecialRegister):
                return symbol.name, selector
            return type(symbol), isinstance(symbol, TargetList) and symbol.calls, selector
        case Integer() | None:
            return type(operand)
        case Real(_, width):
            return Real, width
        case Address(base, offset, rest, suffix):
            return Address, suffix, *(_outline(part, lookup) for part in (base, offset, *rest))
        case Vector(items):
            return Vector, *(_outline(item, lookup) for item in items)
        case Pair(first, second):
            return Pair, _outline(first, lookup), _outline(second, lookup)
    return type(operand), *(_outline(n, lookup) for n in leaves(operand) if isinstance(n, Name))


Parts = tuple[str, str, int, object, Operand]


def plain_parts(operand: Operand) -> Parts:
    """An operand that could be `%r12` or `[%r12+4]` as its name, stem, number and what else counts.

    A constant has only the fourth, and any other operand none. Last is the operand itself, kept
    alive so that its identity is a safe key.
    """
    name, sort = operand, None
    if type(operand) is Address and not operand.rest:
        name, sort = operand.base, (type(operand.offset), operand.suffix)
    if type(name) is Name and not name.selector:
        stem, number = split_number(name.name)
        if number is not None and name.name[0] != "$" and name.name == f"{stem}{number}":
            return name.name, stem, number, sort, operand
    constant = (
        operand.width if type(operand) is Real else Integer if type(operand) is Integer else None
    )
    return "", "", 0, constant, operand


def place(mismatch: Mismatch, instruction: Instruction) -> Diagnostic:
    """A mismatch as a diagnostic at its token."""
    span = places.spelling_span(instruction)
    if mismatch.operand is not None:
        span = places.operand_span(instruction, mismatch.operand, mismatch.part)
    elif mismatch.word is not None:
        span = places.word_span(instruction, mismatch.word)
    label = _declared_as(mismatch.declared)
    exact = mismatch.replacement is not None and span != instruction.span
    fix = (Edit(span, mismatch.replacement or ""),) if exact else ()
    return Diagnostic(mismatch.rule, span, mismatch.message, mismatch.help, label, fix=fix)


def _declared_as(variable: Variable | None) -> str | None:
    if variable is None or variable.span.start == variable.span.end:
        return None
    what = f"{variable.type}" if variable.space == "reg" else f".{variable.space} {variable.type}"
    return f"declared `{what}` on line {variable.span.line}"


class InstructionChecker:
    """Checks one module's instructions. `settled` holds the kinds that need no second look."""

    def __init__(self, version: Version, target: Target) -> None:
        self.version = version
        self.target = target
        self.shortfalls = Shortfalls(version, target)
        self.settled: dict[object, Match] = {}
        self.parts: dict[int, Parts] = {}
        self.undeclared = count()
        self._allowed: dict[Match, bool] = {}

    def families(self) -> set[str]:
        """The files of the table that the instructions so far came from."""
        return {match.form.family for match in self._allowed}

    def check(
        self, key: object, instruction: Instruction, operands: Sequence[Operand], lookup: Lookup
    ) -> Match | list[Diagnostic]:
        """The instruction's match, or its errors. `key` is its spelling and its operands' kinds."""
        try:
            match = _RESOLVED.get(key) or resolve(instruction.spelling, operands, lookup)
            _RESOLVED[key] = match
            further = check_values(match, operands, lookup) if match.judges_values else ()
        except Mismatch as mismatch:
            return [place(mismatch, instruction)]
        if match not in self._allowed:
            self._allowed[match] = self.shortfalls.allow(match.needs)
        if not self._allowed[match] or not self.shortfalls.allow(further):
            self.shortfalls.add(
                match.name, match.needs + further, places.spelling_span(instruction)
            )
        elif Effect.CALL in match.effects:
            call = replace(instruction, operands=tuple(operands))
            return list(check_call(call, lookup, self.version, self.target)) or match
        elif not match.judges_values:
            self.settled[key] = match
        return match
