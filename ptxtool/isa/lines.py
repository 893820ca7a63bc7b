"""The indented lines of the table, and the constraints that they state."""

from __future__ import annotations

from collections.abc import Iterator
from functools import cache

from ptxtool.isa.condition import Condition, Facts, parse_condition
from ptxtool.isa.needs import Option


class Line:
    """An indented line: `key text if condition because reason`."""

    __slots__ = ("condition", "key", "options", "reason", "text")

    def __init__(self, key: str, text: str, condition: Condition | None, reason: str | None):
        self.key, self.text, self.condition, self.reason = key, text, condition, reason
        self.options: tuple[Option, ...] = ()
        """What a `needs` or `removed` line says, once a form has read it."""


class Constraint:
    """Where `line` applies, `subject` must hold if `required`, and must not otherwise."""

    def __init__(self, subject: Condition, required: bool, line: Line) -> None:
        self.subject, self.required, self.line = subject, required, line
        self.operand_atoms = subject.operand_atoms + (
            line.condition.operand_atoms if line.condition else ()
        )

    def broken(self, facts: Facts) -> bool:
        """Whether the instruction goes against it."""
        given = self.line.condition
        return (not given or given.holds(facts)) and self.subject.holds(facts) != self.required


class Lines:
    """A form's lines, sorted by what they are for."""

    def __init__(self, written: list[tuple[str, str]], family: str) -> None:
        self._all: list[Line] = []
        self.by_key: dict[str, list[Line]] = {}
        self.constraints: list[Constraint] = []
        self.on_spelling: list[Constraint] = []
        """The constraints that the spelling alone settles."""
        self.on_operands: list[Constraint] = []
        self.operand_atoms: set[str] = set()
        """All that they ask about the operands."""
        for key, text in written:
            if key[0] != "." and key != "about":
                self._add(_line(key, text, family), family)

    def _add(self, line: Line, family: str) -> None:
        self._all.append(line)
        if line.key not in ("require", "forbid", "together"):
            self.by_key.setdefault(line.key, []).append(line)
            if line.condition:
                self.operand_atoms.update(line.condition.operand_atoms)
            return
        for each in _constraints(line, family):
            self.constraints.append(each)
            (self.on_operands if each.operand_atoms else self.on_spelling).append(each)
            self.operand_atoms.update(each.operand_atoms)

    def __iter__(self) -> Iterator[Line]:
        return iter(self._all)


@cache
def _line(key: str, whole: str, family: str) -> Line:
    rest, _, reason = f" {whole}".partition(" because ")
    text, _, condition = rest.partition(" if ")
    parsed = parse_condition(condition, family) if condition else None
    return Line(key, text.strip(), parsed, reason or None)


@cache
def _constraints(line: Line, family: str) -> list[Constraint]:
    if line.key != "together":
        stated = [(parse_condition(line.text, family), line.condition)]
    else:
        one, other = (parse_condition(text, family) for text in line.text.split(","))
        stated = [
            (subject, Condition("and", (given, line.condition)) if line.condition else given)
            for subject, given in ((one, other), (other, one))
        ]
    return [
        Constraint(subject, line.key != "forbid", Line(line.key, line.text, given, line.reason))
        for subject, given in stated
    ]
