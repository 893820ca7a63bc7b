"""Plain instructions. Each spelling and operand is read once, and shared among files."""

import re
from collections.abc import Iterable
from itertools import repeat
from typing import Any

from ptxtool import ir
from ptxtool.parser.lexer import RESERVED
from ptxtool.parser.tables import KEYWORDS

NAME = r"(?:[A-Za-z]|[_$%][\w$])[\w$]*+"
NUMBER = r"(?:0|[1-9]\d{0,17}+)"
NOT_NAMES = RESERVED | {"WARP_SZ"}

_is_name = re.compile(NAME, re.ASCII).fullmatch
_is_spelling = re.compile(
    r"\w+(?:\.(?!\d+(?:[eE]\d*)?\b)\w+(?:::\w+(?::\d+)?)*)*", re.ASCII
).fullmatch
_is_constant = re.compile(
    r"(-?(?:0|[1-9]\d{0,18}))|(0x[\da-fA-F]{1,15})U?|0[fd][\da-fA-F]+", re.ASCII
).fullmatch
_has_marks = re.compile(r"[{\[|!]").search
_grouped = re.compile(r"\{[^{}]*+\}|\[[^\[\]]*+\]").search
_RESERVED_WORDS = {word[1:] for word in RESERVED if word[0] == "."}
_SELECTORS = frozenset("xyzw")
_MOST_KEPT = 10_000

Parts = tuple[str, tuple[ir.Operand, ...], Any, int]
"""An instruction's spelling, operands and guard, and how many blanks stand before it."""


class UnsureError(Exception):
    """Only the grammar can tell what this text is."""


class OperandReader:
    """The operand for each text, made once. Its methods raise `UnsureError`."""

    def __init__(self, placeholders: bool) -> None:
        self.placeholders = placeholders
        self.known: dict[str, ir.Operand] = {}

    def of(self, text: str) -> ir.Operand:
        """An operand, perhaps with blanks around it."""
        if operand := self.known.get(text):
            return operand
        if text[:1] not in "[{ 0" and _is_name(text):
            if text in NOT_NAMES or (self.placeholders and text[0] == "$"):
                raise UnsureError
            operand = ir.Name(text)
        elif (bare := text.strip(" \t")) != text:
            operand = self.of(bare)
        else:
            operand = self._read(text)
        self.known[text] = operand
        return operand

    def each_of(self, texts: Iterable[str]) -> tuple[ir.Operand, ...]:
        """Several operands."""
        return tuple([self.known.get(text) or self.of(text) for text in texts])

    def name(self, text: str) -> ir.Name:
        """A name with no selector."""
        operand = self.of(text)
        if type(operand) is not ir.Name or operand.selector:
            raise UnsureError
        return operand

    def _item(self, text: str) -> ir.Operand:
        return ir.Sink() if text == "_" else self.of(text)

    def _read(self, text: str) -> ir.Operand:
        brackets, inside = text[:1] + text[-1:], text[1:-1]
        if found := brackets not in ("[]", "{}") and _is_constant(text):
            if found.lastindex:
                # A literal of 2**63 or more is unsigned, and stays so.
                value = int(found[found.lastindex], 0)
                return ir.Integer(value % 2**64 if value <= -(2**63) else value, text)
            if len(text) == (10 if text[1] == "f" else 18):
                return ir.Real(int(text[2:], 16), 32 if text[1] == "f" else 64, text)
        if brackets == "[]" and "[" not in inside and "{" not in inside:
            base, plus, added = inside.partition("+")
            offset = self.of(added) if plus else None
            if offset is None or type(offset) is ir.Integer:
                return ir.Address(self.name(base), offset)
        elif brackets == "[]" and "[" not in inside and "+" not in inside:
            base, *others = _operand_texts(inside, ",")
            rest = tuple([self.of(e) if "{" in e else self.name(e) for e in others])
            if rest and all(isinstance(each, (ir.Name, ir.Vector)) for each in rest):
                return ir.Address(self.name(base), None, rest)
        elif brackets == "{}" and not _has_marks(inside):
            items = map(str.strip, inside.split(","), repeat(" \t"))
            return ir.Vector(tuple(map(self._item, items)))
        elif text[:1] == "!" and _is_name(text[1:]):
            return ir.Not(self.name(text[1:]))
        elif text[-2:-1] == "." and text[-1] in _SELECTORS and _is_name(text[:-2]):
            return ir.Name(self.name(text[:-2]).name, text[-1])
        elif text.count("|") == 1:
            return ir.Pair(*map(self.name, text.split("|")))
        raise UnsureError


def _operand_texts(text: str, comma: str) -> list[str]:
    """A list's items, where commas within braces and brackets part nothing."""
    items: list[str] = []
    position = 0
    while found := _grouped(text, position):
        before = text[position : found.start()].split(comma)
        if (position and before.pop(0).strip(" ")) or not before or before.pop().strip(" "):
            raise UnsureError
        items += *before, found[0]
        position = found.end()
    after = text[position:].split(comma)
    if after.pop(0).strip(" ") or not items:
        raise UnsureError
    return items + after


class InstructionReader:
    """What has been read so far. In inline asm, `$0` and the like are left to the grammar.

    A `piece` is an instruction's text with the blanks before it, and without its `;`.
    """

    def __init__(self, placeholders: bool) -> None:
        self.operands = OperandReader(placeholders)
        self._heads: dict[str, tuple[str, Any, int]] = {}
        """The spelling, guard and blanks of each text that has stood before operands."""
        self._spellings: dict[str, str] = {}

    def trim(self, most: int = _MOST_KEPT) -> None:
        """Forget whatever has grown large."""
        for kept in (self.operands.known, self._heads, self._spellings):
            if len(kept) > most:
                kept.clear()

    def laid_out(self, piece: str) -> Parts | None:
        """An instruction as compilers lay it out, if one has begun like it before."""
        head, tab, rest = piece.partition(" \t")
        if not tab:
            head, _, rest = piece.partition(" ")
        if not (begun := self._heads.get(head)):
            return None
        spelling, guard, blanks = begun
        try:
            texts = _operand_texts(rest, ", ") if "{" in rest else rest.split(", ")
            operands = self.operands.each_of(texts) if rest else ()
        except UnsureError:
            return None
        return spelling, operands, guard, blanks

    def instruction(self, piece: str) -> Parts:
        """Any plain instruction. Raises `UnsureError`."""
        written = piece.lstrip(" \t\r\n")
        guard, blanks = None, len(piece) - len(written)
        spelling, _, rest = written.replace("\t", " ").partition(" ")
        if spelling[:1] == "@":
            guard = self.operands.of(spelling[1:])
            if type(guard) is not ir.Not:
                guard = self.operands.name(spelling[1:])
            spelling, _, rest = rest.lstrip(" ").partition(" ")
        if spelling in ("call", "call.uni"):
            operands = self._call(rest)
        else:
            spelling = self._spellings.get(spelling) or self._spelling(spelling)
            head = piece[: -len(rest) - 1] if rest else piece
            self._heads[head] = spelling, guard, blanks
            rest = rest.strip(" ").replace(", ", ",")
            texts = _operand_texts(rest, ",") if "{" in rest else rest and rest.split(",")
            operands = self.operands.each_of(texts)
        return spelling, operands, guard, blanks

    def _spelling(self, text: str) -> str:
        first, *words = text.split(".")
        reserved = first in KEYWORDS or not _RESERVED_WORDS.isdisjoint(words)
        if reserved or not "a" <= text[:1] <= "z" or not _is_spelling(text):
            raise UnsureError
        self._spellings[text] = text
        return text

    def _call(self, text: str) -> tuple[ir.Operand, ...]:
        pattern = r"(?:\(([^()]*+)\) *+,)?+([^(),]++)(?:, *+\(([^()]*+)\) *+)?+(?:,([^(),]++))?"
        found = re.fullmatch(pattern, text.replace("\r", " ").replace("\n", " ").strip(" "))
        if not found:
            raise UnsureError
        name, operands = self.operands.name, list[ir.Operand]()
        for part, listed in zip(found.groups(), (True, False, True, False), strict=True):
            if part is not None and listed:
                items = part.split(",") if part.strip(" ") else []
                operands.append(ir.Arguments(tuple(map(name, items))))
            elif part is not None:
                operands.append(name(part))
        return tuple(operands)


READERS = {placeholders: InstructionReader(placeholders) for placeholders in (False, True)}
