"""One form of an instruction, as the table states it. Lines are parsed when first needed."""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping
from functools import cache, cached_property
from typing import Any, NamedTuple

from ptxtool.isa.condition import Condition, Facts, family_function, parse_condition
from ptxtool.isa.match import Effect
from ptxtool.isa.needs import Need, Option, parse_options

_PLACE = re.compile(r"\{([^}]+)\}|\(([^)]+)\)|(\.[\w:]+)")
_RANGE = re.compile(r"\[(\d+)\.\.(\d+)(?:/(\d+))?\]")


class Place(NamedTuple):
    """A position in a spelling, and the modifiers that can fill it."""

    name: str
    values: tuple[str, ...]
    optional: bool


class Pattern(NamedTuple):
    """An operand as a form's heading writes it: `a`, `d|p`, `[a]` or `[a, b, c]`."""

    name: str
    address: bool = False
    second: str | None = None
    rest: tuple[str, ...] = ()


class Line(NamedTuple):
    """An indented line: `key text if condition because reason`."""

    key: str
    text: str
    condition: Condition | None
    reason: str | None

    def applies(self, facts: Facts) -> bool:
        """Whether its condition holds."""
        return self.condition is None or self.condition.holds(facts)


class Constraint(NamedTuple):
    """Where `line` applies, `subject` must hold if `required`, and must not otherwise."""

    subject: Condition
    required: bool
    line: Line
    about_operands: bool
    """Whether the spelling alone cannot settle it."""

    def broken(self, facts: Facts) -> bool:
        """Whether the instruction goes against it."""
        return self.line.applies(facts) and self.subject.holds(facts) != self.required


def expand_range(word: str) -> list[str]:
    """`n[8..24/8]` as `n8`, `n16` and `n24`."""
    found = "[" in word and _RANGE.search(word)
    if not found:
        return [word]
    numbers = range(int(found[1]), int(found[2]) + 1, int(found[3] or 1))
    ends = expand_range(word[found.end() :])
    return [f"{word[: found.start()]}{number}{end}" for number in numbers for end in ends]


class Form:
    """A heading of the table with the lines under it, its instruction's lines first."""

    def __init__(
        self,
        family: str,
        name: str,
        heading: str,
        lines: list[tuple[str, str]],
        definitions: Mapping[str, str],
    ) -> None:
        self.family = family
        self.name = name
        self.spelling, _, operands = heading.partition(" ")
        self.operands = operands.strip()
        self._raw = lines
        self._options: dict[str, tuple[Option, ...]] = {}
        self._definitions = {**definitions, **{k: text for k, text in lines if k[0] == "."}}

    def __repr__(self) -> str:
        return f"{self.spelling} {self.operands}".strip()

    def expand(self, words: list[str], within: str = "") -> list[str]:
        """Dotted words as bare modifiers, with sets and ranges written out."""
        found = []
        for word in words:
            if word != within and word in self._definitions:
                found += self.expand(self._definitions[word].split(), word)
            elif "[" in word:
                found += expand_range(word[1:])
            else:
                found.append(word[1:])
        return found

    def _listed(self, key: str) -> frozenset[str]:
        """The file's list and the form's own, in which `!.x` takes a modifier back."""
        listed = _inherited(self._definitions.get(key, ""), self.name)
        words = [word for each, text in self._raw if each == key for word in text.split()]
        if not words:
            return listed
        taken_back = self.expand([word[1:] for word in words if word[0] == "!"])
        return listed.union(self.expand([w for w in words if w[0] != "!"])).difference(taken_back)

    @cached_property
    def places(self) -> tuple[Place, ...]:
        """The positions after the name, in the order written."""
        places = []
        for optional, group, word in _PLACE.findall(self.spelling[len(self.name) :]):
            text = optional or group or word
            values = tuple(dict.fromkeys(self.expand(text.split("|"))))
            places.append(Place(text[1:], values, bool(optional)))
        return tuple(places)

    @cached_property
    def vocabulary(self) -> frozenset[str]:
        """Every modifier that some place takes."""
        return frozenset().union(*(place.values for place in self.places))

    @cached_property
    def tolerated(self) -> frozenset[str]:
        """Modifiers that mean nothing here, and that ptxas lets pass."""
        return self._listed("tolerates")

    @cached_property
    def repeatable(self) -> frozenset[str]:
        """Modifiers that ptxas lets be written twice."""
        return self._listed("repeats")

    @cached_property
    def about(self) -> str:
        """What the instruction does, then what is special to this form."""
        return " ".join(text for key, text in self._raw if key == "about")

    @cached_property
    def layouts(self) -> tuple[tuple[Pattern, ...], ...]:
        """The operand lists, one for each choice of the optional parts."""
        texts = [self.operands]
        done: dict[tuple[Pattern, ...], None] = {}
        while texts:
            text = texts.pop()
            if group := re.search(r"\{([^{}]*)\}", text):
                before, after = text[: group.start()], text[group.end() :]
                texts += [before + group[1] + after, before + after]
            else:
                done[tuple(map(_pattern, re.findall(r"\[[^\]]*\]|[\w|]+", text)))] = None
        return tuple(done)

    @cached_property
    def lines(self) -> tuple[Line, ...]:
        """Every line but the sets and the prose."""
        kept = ((key, text) for key, text in self._raw if key[0] != "." and key != "about")
        return tuple(_line(key, text, self.family) for key, text in kept)

    @cached_property
    def _by_key(self) -> dict[str, list[Line]]:
        found: dict[str, list[Line]] = {}
        for line in self.lines:
            found.setdefault(line.key, []).append(line)
        return found

    @cached_property
    def constraints(self) -> tuple[Constraint, ...]:
        """The `require`, `forbid` and `together` lines."""
        lines = (line for line in self.lines if line.key in ("require", "forbid", "together"))
        return tuple(each for line in lines for each in _constraints(line, self.family))

    @cached_property
    def checks(self) -> tuple[Callable[..., Any], ...]:
        """The family's functions that judge each use."""
        return tuple(
            family_function(self.family, line.text) for line in self.lines if line.key == "check"
        )

    def applying(self, key: str, facts: Facts) -> list[Line]:
        """The lines with this key whose conditions hold."""
        return [line for line in self._by_key.get(key, ()) if line.applies(facts)]

    def is_quirk(self, facts: Facts) -> bool:
        """Whether this use is one that ptxas accepts, but that is no part of the ISA."""
        return any(self.applying("quirk", facts))

    def need(self, line: Line, cause: tuple[str, ...] = ()) -> Need:
        """What a `needs` or `removed` line asks for."""
        if line.text not in self._options:
            self._options[line.text] = parse_options(line.text, self._definitions)
        return Need(self._options[line.text], line.key == "removed", cause, line.reason)

    def needs(self, facts: Facts) -> tuple[Need, ...]:
        """The versions and targets for this use."""
        return tuple(
            self.need(line, tuple(line.condition.witnesses(facts)) if line.condition else ())
            for key in ("needs", "removed")
            for line in self.applying(key, facts)
        )

    def effects(self, facts: Facts) -> Effect:
        """What the `effects` lines say of this use."""
        effects = Effect.NONE
        for line in self.applying("effects", facts):
            for word in line.text.split():
                effects |= Effect[word.upper()]
        return effects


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
        Constraint(
            subject,
            line.key != "forbid",
            line._replace(condition=given),
            subject.about_operands or bool(given and given.about_operands),
        )
        for subject, given in stated
    ]


@cache
def _inherited(text: str, name: str) -> frozenset[str]:
    """What the lines at the top of a file list for an instruction: `.a .b in NAME... else .c`."""
    words = []
    for line in text.splitlines():
        inside, _, rest = line.partition(" in ")
        names, _, outside = rest.partition(" else ")
        words += (outside if names and name not in names.split() else inside).split()
    return frozenset(word[1:] for word in words)


def _pattern(text: str) -> Pattern:
    if text[0] == "[":
        name, *rest = re.findall(r"\w+", text)
        return Pattern(name, address=True, rest=tuple(rest))
    name, _, second = text.partition("|")
    return Pattern(name, second=second or None)
