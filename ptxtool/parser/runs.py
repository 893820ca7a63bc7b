"""The fast path: runs of plain statements, read with one regular expression each.

Compilers write little else. This takes a strict subset of the grammar and makes the same IR, and
stops at the first thing that it is not sure of, which the grammar then reads. It reports nothing.
"""

import re
from typing import Any

from ptxtool import ir
from ptxtool.diagnostics import Source, Span
from ptxtool.parser.lexer import RESERVED, starts_line
from ptxtool.parser.tables import KEYWORDS

_NAME = r"(?:[A-Za-z]|[_$%][\w$])[\w$]*+"
_NUMBER = r"(?:0|[1-9][0-9]{0,17}+)"
_POSITION = r"(?:[ \t]++(?:0|[1-9][0-9]{0,8}+)\b){3}"

_STATEMENT = re.compile(
    rf"""[ \t\r\n]*+(?:
        ( (?:@(!?[\w$%]++)[ \t]++)? ([a-z][\w.:]*+) (?:[ \t]++([^;/\r\n]{{0,8000}}+))? ; )
      | ( //[^\r\n]*+ )
      | ( {_NAME} ) : (?=[ \t]*+[\r\n]\s*+(?!\.(?:call|branch))[^/\#\s])
      | ( \.loc ({_POSITION}) (?:,\ function_name\ ({_NAME}),\ inlined_at ({_POSITION}))? )
        (?=[ \t]*+(?://[^\r\n]*+)?+[\r\n]\s*+[\w.@$])
      | ( \.(reg|param) [ \t]++ \.(\w++) [ \t]++ ({_NAME}) (?:<(0|[1-9][0-9]{{0,8}})>)? ; )
    )""",
    re.ASCII | re.VERBOSE,
)
_INSTRUCTION, _COMMENT, _LABEL, _LOC, _VARIABLE = 1, 5, 6, 7, 11

_SPELLING = re.compile(r"(?!call\b)\w+(?:\.(?!\d+(?:[eE]\d*)?\b)\w+(?:::\w+(?::\d+)?)*)*", re.ASCII)
_OPERAND = re.compile(
    rf"({_NAME})(?:\.([xyzw]))?|(-?(?:0|[1-9][0-9]{{0,18}})|0x[0-9a-fA-F]{{1,15}})|(0[fd][0-9a-fA-F]+)"
    rf"|\[ *({_NAME})(?: *\+ *(-?{_NUMBER}))? *\]|\{{([^{{}}\[|!]+)\}}|!({_NAME})",
    re.ASCII,
)
_TOP_LEVEL_COMMA = re.compile(r",(?![^{}]*\})")
_NOT_NAMES = RESERVED | {"WARP_SZ"}

_GLOBAL = re.compile(
    rf"[ \t\r\n]*+(?:\.(visible|extern|weak) )?\.(global|const|shared) \.align ([1-9]\d{{0,3}}) "
    rf"\.(\w++) ({_NAME})(?:\[([1-9]\d{{0,8}})\])?(?: = (-?{_NUMBER}))?;",
    re.ASCII,
)
_NUMBERS = re.compile(rf"(?:[ \t\r\n]*+-?{_NUMBER},)++", re.ASCII)
_DATA = re.compile(
    rf"[ \t\r\n]*+(\.(b8|b16|b32|b64)[ \t]++({_NUMBER}(?:,[ \t]*+{_NUMBER})*+))"
    r"(?=[ \t]*+(?://[^\r\n]*+)?+[\r\n]\s*+[\w.$}])",
    re.ASCII,
)

_MOST_SEEN = 20_000

_Parts = tuple[str, tuple[ir.Operand, ...], Any]


class _UnsureError(Exception):
    """Only the grammar can tell what this text is."""


def _position(text: str) -> tuple[int, int, int]:
    file, line, column = text.split()
    return int(file), int(line), int(column)


class _Spellings(dict[str, str]):
    """Well-formed spellings, one string for each."""

    def __missing__(self, text: str) -> str:
        first, *words = text.split(".")
        reserved = first in KEYWORDS or any(f".{word}" in RESERVED for word in words)
        if reserved or not _SPELLING.fullmatch(text):
            raise _UnsureError
        self[text] = text
        return text


class _Operands(dict[str, Any]):
    """The operand for each text, made once."""

    def __init__(self, placeholders: bool) -> None:
        self.placeholders = placeholders

    def __missing__(self, text: str) -> ir.Operand:
        bare = text.strip(" \t")
        operand = self[text] = self._read(text) if bare == text else self[bare]
        return operand

    def name(self, text: str, selector: str | None = None) -> ir.Name:
        if text in _NOT_NAMES or (self.placeholders and text[0] == "$"):
            raise _UnsureError
        return ir.Name(text, selector)

    def _read(self, text: str) -> ir.Operand:
        if not (found := _OPERAND.fullmatch(text)):
            first, _, second = text.partition("|")
            if not (re.fullmatch(_NAME, first, re.ASCII) and re.fullmatch(_NAME, second, re.ASCII)):
                raise _UnsureError
            return ir.Pair(self.name(first), self.name(second))
        name, selector, integer, real, base, offset, items, negated = found.groups()
        if name:
            return self.name(name, selector)
        if integer:
            value = int(integer, 0)  # A literal of 2**63 or more is unsigned, and stays so.
            return ir.Integer(value % 2**64 if value <= -(2**63) else value, integer)
        if real and len(real) == (10 if real[1] == "f" else 18):
            return ir.Real(int(real[2:], 16), 32 if real[1] == "f" else 64, real)
        if base:
            return ir.Address(self.name(base), self[offset] if offset else None)
        if items:
            parts = [ir.Sink() if item.strip() == "_" else self[item] for item in items.split(",")]
            return ir.Vector(tuple(parts))
        if negated:
            return ir.Not(self.name(negated))
        raise _UnsureError


class Runs:
    """Each reader appends what it can to a list, and returns the position that it reached."""

    def __init__(self, source: Source, placeholders: bool) -> None:
        self.source = source
        self.spellings = _Spellings()
        self.operands = _Operands(placeholders)
        self._seen: dict[str, _Parts] = {}

    def body(self, position: int, statements: list[ir.Statement]) -> int:
        """Instructions, comments, labels, `.loc` and simple declarations."""
        source, text, match = self.source, self.source.text, _STATEMENT.match
        append, instruction, seen = statements.append, ir.Instruction, self._seen
        try:
            while found := match(text, position):
                written = found[_INSTRUCTION]
                if written is None:
                    append(self._other(found))
                    position = found.end()
                    continue
                spelling, operands, guard = seen.get(written) or self._instruction(found)
                position = found.end()
                start = position - len(written)
                append(instruction(spelling, operands, guard, source, start, position))
        except _UnsureError:
            pass
        return position

    def _instruction(self, found: re.Match[str]) -> _Parts:
        """The parts of an instruction, kept because templated code repeats many."""
        written, guard, spelling, rest = found.group(1, 2, 3, 4)
        operand = self.operands.__getitem__
        texts = () if not rest else _TOP_LEVEL_COMMA.split(rest) if "{" in rest else rest.split(",")
        test = operand(guard) if guard else None
        if test and not isinstance(test, ir.Name | ir.Not):
            raise _UnsureError
        parts = self.spellings[spelling], tuple(map(operand, texts)), test
        if len(self._seen) < _MOST_SEEN:
            self._seen[written] = parts
        return parts

    def _other(self, found: re.Match[str]) -> ir.Node:
        source, kind = self.source, found.lastindex or 0
        span = Span(source, *found.span(kind))
        if kind == _COMMENT:
            return ir.Comment(found[kind], not starts_line(source.text, span.start), span=span)
        if kind == _LABEL:
            return ir.Label(self.operands.name(found[kind]).name, span=span)
        if kind == _LOC:
            here, function, caller = found.group(kind + 1, kind + 2, kind + 3)
            inlined = (
                (self.operands.name(function), _position(caller)) if function else (None, None)
            )
            return ir.Loc(*_position(here), *inlined, span=span)
        space, type_name, name, count = found.groups()[_VARIABLE:]
        if KEYWORDS.get(f".{type_name}") != "TYPE" or name in _NOT_NAMES:
            raise _UnsureError
        return ir.Variable(
            name,
            ir.Space(space),
            ir.TYPES[type_name],
            int(count) if count else None,
            span=Span(source, *found.span(_VARIABLE + 3)),
        )

    def module(self, position: int, statements: list[ir.Statement]) -> int:
        """Aligned variables with at most a number for their value, as C++ templates give many."""
        while found := _GLOBAL.match(self.source.text, position):
            linkage, space, align, type_name, name, length, value = found.groups()
            if KEYWORDS.get(f".{type_name}") != "TYPE" or name in _NOT_NAMES:
                break
            variable = ir.Variable(name, ir.Space(space), ir.TYPES[type_name], linkage=linkage)
            variable.align, variable.shape = int(align), (int(length),) if length else ()
            variable.initialiser = self.operands[value] if value else None
            variable.span = Span(self.source, *found.span(5))
            statements.append(variable)
            position = found.end()
        return position

    def contents(self, position: int, statements: list[ir.Statement]) -> int:
        """Lines of plain numbers in a section."""
        while found := _DATA.match(self.source.text, position):
            items = tuple(map(int, found[3].split(",")))
            span = Span(self.source, *found.span(1))
            statements.append(ir.Data(ir.TYPES[found[2]], items, span=span))
            position = found.end()
        return position

    def values(self, position: int, items: list[ir.Operand]) -> int:
        """Decimal integers in an initialiser, each with its comma."""
        if not (found := _NUMBERS.match(self.source.text, position)):
            return position
        items += map(self.operands.__getitem__, found[0].replace(",", " ").split())
        return found.end()
