"""The C++ side of one `asm` statement: its strings, operands and clobbers."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import NamedTuple

from ptxtool.diagnostics import Source, Span
from ptxtool.ir import Target
from ptxtool.parser.cuda.tokens import Token, split

KEYWORDS = frozenset({"asm", "__asm", "__asm__"})
VOLATILES = frozenset({"volatile", "__volatile", "__volatile__"})


class Binding(NamedTuple):
    """`[name] "=r"(expression)`; the span is the constraint's, inside its quotes."""

    constraint: str
    span: Span
    expression: list[Token]
    name: str | None
    output: bool


@dataclass(slots=True, eq=False)
class Routine:
    """A function's body, or a macro's: the words before it, and its tokens outside any asm."""

    head: list[str]
    tokens: list[Token] = field(default_factory=list)
    macro: bool = False

    @property
    def name(self) -> str | None:
        """The last word before a `(` that is not an attribute's."""
        pairs = zip(self.head, self.head[1:], strict=False)
        names = [a for a, b in pairs if b == "(" and a.isidentifier() and not a.endswith("__")]
        return names[0] if names else None

    @property
    def on_device(self) -> bool:
        """Whether it is compiled for the GPU alone."""
        return "__host__" not in self.head and bool({"__device__", "__global__"} & set(self.head))


@dataclass(slots=True, eq=False)
class Statement:
    """One `asm(...)`. `archs` are the GPUs asked about that surely compile it.

    `sections` is how many of the lists after the template are written, and `closing` is where
    its `)` stands, or the end of the last token before it.
    """

    keyword: Span
    volatile: bool
    strings: list[Token]
    operands: list[Binding]
    clobbers: list[str]
    sections: int
    closing: int
    routine: Routine | None = None
    archs: tuple[Target, ...] = ()


def read_statement(source: Source, head: list[Token], inside: list[Token]) -> Statement | None:
    """A statement from the tokens before and between its parentheses; `None` if a macro makes part."""
    strings, *lists = split(inside, ":")
    if not strings or any(token.kind != "string" for token in strings) or len(lists) > 3:
        return None
    sections = len(lists)
    outputs, inputs, clobbers = (
        split(each, ",") if each else [] for each in [*lists, [], [], []][:3]
    )
    operands = [_binding(source, each, True) for each in outputs]
    operands += [_binding(source, each, False) for each in inputs]
    if None in operands or any([t.kind for t in each] != ["string"] for each in clobbers):
        return None
    return Statement(
        Span(source, head[0].start, head[0].end),
        any(token.text in VOLATILES for token in head),
        strings,
        list(filter(None, operands)),
        [each[0].text.strip('"') for each in clobbers],
        sections,
        inside[-1].end,
    )


def _binding(source: Source, items: list[Token], output: bool) -> Binding | None:
    name = None
    if len(items) > 3 and items[0].text == "[":
        name, items = items[1].text, items[3:]
    if len(items) < 4 or items[0].text[0] != '"' or (items[1].text, items[-1].text) != ("(", ")"):
        return None
    span = Span(source, items[0].start + 1, items[0].end - 1)
    return Binding(span.text, span, items[2:-1], name, output)
