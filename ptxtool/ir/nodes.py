"""Statements: everything that a module or a function body is a list of.

Nodes compare by identity. Modifiers and directives are named without their leading dot.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Literal, NamedTuple, TypeAlias

from ptxtool.diagnostics import Source, Span
from ptxtool.diagnostics.source import NO_SOURCE
from ptxtool.ir.operands import Name, Not, Operand, Placeholder, Vector
from ptxtool.ir.targets import Target, Version
from ptxtool.ir.types import Space, Type

NOWHERE = Span(NO_SOURCE, 0, 0)

EVERYTHING = "*"
"""In `Module.unread`: whole stretches of the text were left out."""

Guard: TypeAlias = Name | Placeholder | Not
"""The `p` or `!p` of `@p`."""


def negated(guard: Guard) -> Guard:
    """`!p` for `p`, and `p` for `!p`."""
    return guard.operand if isinstance(guard, Not) else Not(guard)


class Expectation(NamedTuple):
    """What a front end needs to hold where an instruction runs. Only the emulator looks at it.

    Of the first two values, one is an `index` into the other's length as Python has it, or an
    `offset` from 0 to below it, or they are `equal`; with `never`, the instruction must not be
    reached. `message` is a `%` format for the last values.
    """

    relation: Literal["index", "offset", "equal", "never"]
    values: tuple[tuple[Operand, Type], ...]
    message: str


@dataclass(slots=True, eq=False)
class Instruction:
    """`@guard spelling operands;`, where the spelling is the opcode with all its modifiers.

    There are many of these, so the span is stored flat. `ir.places` finds the parts' spans:
    from `operand_spans` where a front end gave them, else by reading the text again.
    """

    spelling: str
    operands: tuple[Operand, ...] = ()
    guard: Guard | None = None
    source: Source = NO_SOURCE
    start: int = 0
    end: int = 0
    operand_spans: tuple[Span, ...] | None = None
    expectations: tuple[Expectation, ...] = ()
    titles: tuple[tuple[str, str], ...] = ()
    """The registers that a Python kernel reads here by another variable than their `title`."""

    @property
    def span(self) -> Span:
        """From the guard or opcode to the `;`."""
        return Span(self.source, self.start, self.end)


@dataclass(slots=True, eq=False)
class Node:
    """Any other statement."""

    span: Span = field(default=NOWHERE, kw_only=True)


@dataclass(slots=True, eq=False)
class Comment(Node):
    """A comment with its `//` or `/* */`; `trailing` if code stood before it on its line."""

    text: str
    trailing: bool = False


@dataclass(slots=True, eq=False)
class Label(Node):
    """`name:`"""

    name: str


@dataclass(eq=False)
class Block(Node):
    """`{ ... }`: a scope of its own."""

    body: list[Statement]


class Pointer(NamedTuple):
    """What a parameter or register is known to point into; `.ptr .global .align 16`.

    `opaque` is the `texref` of `.ptr .texref`.
    """

    space: Space = Space.GENERIC
    align: int | None = None
    opaque: str | None = None


@dataclass(slots=True, eq=False)
class Variable(Node):
    """One declared name: a register, a range of them (`%r<count>`), a variable or a parameter.

    The span is the name's. `shape` has `None` for `[]`. `continued` marks a name that follows a
    comma, in `.reg .b32 a, b;`. `unified` holds the two halves of the identifier. A register's
    `pointer` comes only from a front end, and is not printed. `bank` is the 2 of `.const[2]`.
    """

    name: str
    space: Space
    type: Type
    count: int | None = None
    vector: int | None = None
    shape: tuple[int | None, ...] = ()
    align: int | None = None
    linkage: str | None = None
    initialiser: Operand | None = None
    pointer: Pointer | None = None
    managed: bool = False
    unified: tuple[int, int] | None = None
    continued: bool = False
    bank: int | None = None
    holds: Type | None = None
    """What a front end says that an untyped parameter or register holds. It is not printed."""
    title: str | None = None
    """What a front end's user calls a register, for a trace. It is not printed."""

    @property
    def element_size(self) -> int:
        """Bytes in one element of the array, or in the scalar or vector."""
        return self.type.size * (self.vector or 1)

    @property
    def size(self) -> int:
        """Bytes in all. An open first dimension is the initialiser's length, or 0."""
        size = self.element_size
        for length in self.shape:
            size *= len(getattr(self.initialiser, "items", ())) if length is None else length
        return size

    @property
    def alignment(self) -> int:
        """The stated alignment, or the natural one. ptxas gives less only to a parameter."""
        if self.align and self.space in (Space.PARAM, Space.REG):
            return self.align
        return max(self.align or 0, self.element_size)

    @property
    def is_dynamic_shared(self) -> bool:
        """Whether it names the shared memory whose size is given at launch."""
        return self.space is Space.SHARED and self.linkage == "extern" and not self.size

    def initial_values(self) -> Iterator[Operand]:
        """Each scalar of the initialiser. ptxas leaves no gap after a row that is short."""
        pending = [self.initialiser] if self.initialiser else []
        while pending:
            if isinstance(item := pending.pop(), Vector):
                pending += reversed(item.items)
            else:
                yield item


@dataclass(eq=False)
class Tuning(Node):
    """A directive between a function's parameters and its body: `.maxntid 128, 1`, `.noreturn`.

    `.language` has `words` for values: numbers, and strings with their quotes.
    """

    name: str
    values: tuple[int, ...] = ()
    words: tuple[str, ...] = ()


@dataclass(eq=False)
class Pragma(Node):
    """`.pragma "nounroll";`"""

    strings: tuple[str, ...]


@dataclass(eq=False)
class Function(Node):
    """A kernel (`.entry`) or a `.func`; a declaration has no body. The span is the name's.

    `comments` are those written among its parameters and directives.
    """

    name: str
    kernel: bool
    parameters: list[Variable] = field(default_factory=list)
    results: list[Variable] = field(default_factory=list)
    body: list[Statement] | None = None
    linkage: str | None = None
    directives: list[Tuning | Pragma] = field(default_factory=list)
    unified: tuple[int, int] | None = None
    comments: list[Comment] = field(default_factory=list)

    def tuning(self, name: str) -> tuple[int, ...] | None:
        """The values of a directive such as `maxntid`, if the function has it."""
        found = [d.values for d in self.directives if isinstance(d, Tuning) and d.name == name]
        return found[-1] if found else None


@dataclass(eq=False)
class Prototype(Node):
    """`name: .callprototype (results) _ (parameters);`"""

    name: str
    parameters: list[Variable] = field(default_factory=list)
    results: list[Variable] = field(default_factory=list)
    directives: list[Tuning | Pragma] = field(default_factory=list)


@dataclass(eq=False)
class TargetList(Node):
    """`name: .branchtargets a, b;`, or `.calltargets` if `calls`. `L<3>` is expanded."""

    name: str
    targets: tuple[str, ...]
    calls: bool = False


@dataclass(eq=False)
class VersionDirective(Node):
    """`.version 8.0`"""

    version: Version


@dataclass(eq=False)
class TargetDirective(Node):
    """`.target sm_90, debug`, as written: the checker judges the names."""

    names: tuple[str, ...]


@dataclass(eq=False)
class AddressSize(Node):
    """`.address_size 64`"""

    bits: int


@dataclass(eq=False)
class Alias(Node):
    """`.alias name, aliasee;`"""

    name: str
    aliasee: str


@dataclass(eq=False)
class File(Node):
    """`.file 1 "path", timestamp, size`; the path is as written between its quotes."""

    index: int
    path: str
    details: tuple[int, ...] = ()


@dataclass(slots=True, eq=False)
class Loc(Node):
    """`.loc 1 20 5, function_name label+4, inlined_at 1 30 9`"""

    file: int
    line: int
    column: int
    function_name: Operand | None = None
    inlined_at: tuple[int, int, int] | None = None


@dataclass(slots=True, eq=False)
class Data(Node):
    """`.b8 1, 2` in a section. An item that is not a number is a label expression, as text."""

    type: Type
    items: tuple[int | str, ...]


@dataclass(eq=False)
class Section(Node):
    """`.section .debug_info { ... }`; the name keeps its dot."""

    name: str
    body: list[Data | Label | Comment]


class AsmOperand(NamedTuple):
    """What a placeholder stands for, with its constraint: `=r`, `+f`, `=&l`, `r`, `n`."""

    constraint: str
    value: Operand
    span: Span = NOWHERE


@dataclass(eq=False)
class InlineAsm(Node):
    """Statements over placeholders: CUDA's `asm(...)`, or `inline_ptx`.

    `guard` covers the whole body. `volatile` and `memory` are what the author claims.
    """

    body: list[Statement]
    operands: list[AsmOperand]
    volatile: bool = True
    memory: bool = False
    guard: Guard | None = None


Statement: TypeAlias = Instruction | Node


@dataclass(eq=False)
class Module:
    """One translation unit: its statements in source order, the header among them.

    After a syntax error, `unread` has what the statements left out may have declared: names,
    `%r<` for a range, directives such as `.version`, or `EVERYTHING`.
    """

    statements: list[Statement] = field(default_factory=list)
    source: Source = NO_SOURCE
    unread: frozenset[str] = frozenset()

    @property
    def version(self) -> Version | None:
        """The first `.version`."""
        return next((s.version for s in self.statements if isinstance(s, VersionDirective)), None)

    @property
    def target(self) -> Target | None:
        """The architecture that `.target` names, if it is a known one; of several, the last."""
        found = None
        for statement in self.statements:
            if isinstance(statement, TargetDirective):
                for name in statement.names:
                    found = Target.named(name) or found
            elif found and not isinstance(statement, Comment):
                break
        return found

    @property
    def functions(self) -> list[Function]:
        """Kernels and device functions, declarations too."""
        return [s for s in self.statements if isinstance(s, Function)]

    @property
    def variables(self) -> list[Variable]:
        """Module-scope variables."""
        return [s for s in self.statements if isinstance(s, Variable)]


def walk(body: list[Statement]) -> Iterator[Statement]:
    """Every statement of a body in order, through nested scopes, without recursion."""
    stack = [iter(body)]
    while stack:
        for statement in stack[-1]:
            yield statement
            if isinstance(statement, Block | InlineAsm):
                stack.append(iter(statement.body))
                break
        else:
            stack.pop()
