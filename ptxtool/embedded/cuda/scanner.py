"""Walks a file, keeping track of its directives and braces, and reads each `asm` that it meets.

Most C++ matters to no rule, so one regular expression steps over it, and only directives and
statements become tokens. A macro that holds asm is read at each use, or at the end of the file with
unknown arguments if it has none.
"""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from itertools import chain, islice
from typing import NamedTuple

from ptxtool.diagnostics import Source, Span
from ptxtool.embedded.cuda.compiled import Compiled
from ptxtool.embedded.cuda.conditions import MacroValues, both, negated
from ptxtool.embedded.cuda.context import CppContext
from ptxtool.embedded.cuda.file import CppFile, Truths
from ptxtool.embedded.cuda.functions import CppFunction, opens_function, opens_initialiser
from ptxtool.embedded.cuda.macros import (
    FOLLOWING,
    KEYWORDS,
    OPENING,
    Branches,
    Expansion,
    Macro,
    MacroTable,
    TooLongError,
    chosen_tokens,
    condition_of,
)
from ptxtool.embedded.cuda.reader import read_statement
from ptxtool.embedded.cuda.tokens import (
    CHARACTER,
    COMMENT,
    NUMBER,
    STRING,
    CppToken,
    Directive,
    spelt,
    split,
    tokens,
)
from ptxtool.embedded.statement import UNKNOWN, AsmStatement, Dialect, Readings
from ptxtool.embedded.variants import Choices, variants
from ptxtool.ir import Target

_KEYWORD = "|".join(sorted(KEYWORDS))
_FOREIGN_ALIAS = r"""(?=[A-Z_]*ASM)[A-Z_]++(?=\s*+\((?:\s*+"(?:[^"\\]|\\.)*+")++\s*+:)"""
"""A macro from another file, used as only `asm` can be."""
_TARGET_TEST = r"NV_(?:IF|IF_ELSE|DISPATCH)_TARGET\w*"
_NEXT_DEFINE = re.compile(rf"(?:\s|{COMMENT})*+#\s*define\s+(\w+)", re.DOTALL)


def _events(macros: frozenset[str]) -> re.Pattern[str]:
    """Matches all the code up to the next thing that the scanner must know of, and that thing."""
    asm = "|".join([_KEYWORD, _FOREIGN_ALIAS, *map(re.escape, sorted(macros))])
    word = rf"""(?!(?:{asm}|{_TARGET_TEST})\b|(?:u8|[uUL])?R?")[^\W\d]\w*+"""
    return re.compile(
        rf"""(?:[^\w"'/\#{{}};]++|{word}|{NUMBER}|{CHARACTER}|'|/(?![/*]))*+
        (?: (?P<ignored>{COMMENT}|{STRING}) | (?P<directive>\#) | (?P<mark>[{{}};])
          | (?P<test>{_TARGET_TEST}) | (?P<asm>\w++) | \Z )""",
        re.VERBOSE | re.DOTALL,
    )


class _Nesting(NamedTuple):
    """The braces that are open: the head of each container, and those in a function."""

    containers: tuple[str, ...] = ()
    function: CppFunction | None = None
    depth: int = 0


@dataclass(slots=True)
class _Conditional:
    """An open `#if`: whether this branch is compiled, and whether none before it was."""

    reached: Truths
    untaken: Truths
    nesting: _Nesting
    branches: Branches = ()
    passed: Branches = ()
    after: _Nesting | None = field(default=None)
    """The nesting at the end of the first branch that may be compiled."""
    default: str | None = None
    """The macro that it gives a value unless the build has."""


def scan(source: Source, archs: Sequence[Target] = ()) -> list[Readings]:
    """Every `asm` statement that device code could reach."""
    return _Scanner(source, archs).run()


class _Scanner:
    def __init__(self, source: Source, archs: Sequence[Target]) -> None:
        self._source, self._text, self._file = source, source.text, CppFile(source, archs)
        self._values = [MacroValues(None, nvcc=False), *map(MacroValues, (None, *archs))]
        self._values.append(MacroValues.on_host())
        self._table = MacroTable(len(source.text))
        self._compiled = {x: Compiled(self._file, i) for i, x in enumerate((None, *archs), 1)}
        self._always: Truths = (True,) * len(self._values)
        self._nesting = _Nesting()
        self._open = [_Conditional(self._always, self._always, self._nesting)]
        self._head: list[str] = []
        self._found: list[Readings] = []

    def run(self) -> list[Readings]:
        with_asm = self._file.leading_to(_KEYWORD)
        events, position = _events(with_asm), 0
        while (found := events.match(self._text, position)) and (kind := found.lastgroup):
            start, position = found.span(kind)
            if not self._nesting.function:
                self._head.append(self._text[found.start() : start])
            if kind == "mark":
                self._mark(found[kind], start)
            elif kind == "directive":
                position = self._directive(start)
            elif kind == "test":
                with suppress(TooLongError):  # Then no later statement is read either.
                    self._target_test(start)
            elif kind == "asm" and self._file.truths(start)[0] is not False:
                position = max(position, self._use(CppToken("word", found[kind], start)))
        macros = [each for name in with_asm for each in self._table.history.get(name, ())]
        for macro in sorted(macros, key=lambda each: -each.name.start):
            if macro.body and not macro.used:
                self._unused(macro)
        return self._found

    def _mark(self, mark: str, offset: int) -> None:
        containers, function, depth = self._nesting
        if function:
            depth += (mark == "{") - (mark == "}")
            function.end = function.end if depth else offset
            self._nesting = _Nesting(containers, function if depth else None, depth)
            if not depth and opens_initialiser(function.head):
                self._head = [function.head, "()"]
                self._file.functions[-1:] = []
            return
        head, self._head = " ".join(self._head), []
        if mark == "{" and opens_function(head):
            function = CppFunction(self._text, head, offset + 1, len(self._text), containers)
            self._file.functions.append(function)
            self._nesting = _Nesting(containers, function, 1)
        elif mark != ";":
            opened = (*containers, head)
            self._nesting = _Nesting(opened if mark == "{" else containers[:-1])

    def _directive(self, offset: int) -> int:
        directive = next(tokens(self._text, offset))
        if not isinstance(directive, Directive):
            return directive.end
        name, current = directive.name, self._open[-1]
        if name in OPENING:
            self._open.append(_Conditional(current.reached, self._always, self._nesting))
            self._branch(directive)
        elif name == "pragma" and spelt(directive.tokens).startswith("pop_macro"):
            for each in directive.tokens[2:3]:  # What it meant before is not kept.
                self._table.history.pop(each.text.strip('"'), None)
        elif name in ("define", "undef") and directive.tokens:
            self._define(directive)
        elif name in (*FOLLOWING, "endif") and len(self._open) > 1:
            # Each branch may open the same braces, so only one of them counts.
            if current.reached[0] is not False:
                current.after = current.after or self._nesting
            self._nesting = current.nesting
            if name == "endif":
                self._nesting = self._open.pop().after or current.nesting
            else:
                self._branch(directive)
        self._file.guards.append((offset, self._open[-1].reached))
        return directive.end

    def _branch(self, directive: Directive) -> None:
        """Go on to the next branch of the innermost `#if`."""
        (outer, current), condition = self._open[-2:], condition_of(directive)
        answers = tuple(values.holds(condition) for values in self._values)
        default = _NEXT_DEFINE.match(self._text, directive.end)
        if default and [w for w in condition if w not in "()"] == ["!", "defined", default[1]]:
            answers = tuple(each is not False for each in answers)  # An include guard or a default.
            current.default = default[1]
        current.reached = tuple(map(both, outer.reached, current.untaken, answers))
        current.untaken = tuple(map(both, current.untaken, map(negated, answers)))
        current.branches = outer.branches + current.passed
        if answers[0] is None:
            current.branches += ((condition, True),)
            current.passed += ((condition, False),)

    def _define(self, directive: Directive) -> None:
        current = self._open[-1]
        macro = Macro.of(directive, current.branches)
        for values, reached in zip(self._values, current.reached, strict=True):
            if macro.body is None:
                values.undefine(macro.name.text, reached)
            elif values is self._values[0] and macro.name.text == current.default:
                values.define(macro.name.text, (), reached)  # Some build may give another value.
            else:
                values.define(macro.name.text, condition_of(directive)[1:], reached)
        self._file.macros.add(macro.name.text)
        if current.reached[0] is not False:
            self._table.history[macro.name.text].append(macro)

    def _target_test(self, offset: int) -> None:
        """`NV_IF_TARGET(test, then, else)` and `NV_DISPATCH_TARGET(test, then, test, then...)`."""
        taken, depth = list[CppToken](), 0
        for token in (each for each in tokens(self._text, offset) if isinstance(each, CppToken)):
            self._table.spend(1)
            taken.append(token)
            depth += (token.text == "(") - (token.text == ")")
            if depth <= 0 and len(taken) > 1:
                break
        arguments, untaken = split(taken[2:-1], ","), self._always
        if "DISPATCH" not in taken[0].text:
            arguments.insert(2, [CppToken("number", "1", offset)])
        for test, then in zip(arguments[::2], arguments[1::2], strict=False):
            answers = tuple(v.holds(tuple(each.text for each in test)) for v in self._values)
            if then:
                offsets = range(then[0].start, then[-1].end)
                self._file.target_tests.append((offsets, tuple(map(both, untaken, answers))))
            untaken = tuple(map(both, untaken, map(negated, answers)))

    def _use(self, word: CppToken) -> int:
        """Read from a keyword or a macro's name. Gives the offset up to which nothing is left."""
        seen: list[Directive] = []

        def expansion(choices: Choices) -> Iterator[CppToken]:
            stream = chosen_tokens(self._text, word.start, self._values[0], choices, seen)
            if word.text in KEYWORDS or word.text in self._table.history:
                return stream
            foreign = [word._replace(text=each) for each in ("asm", "volatile")]
            return chain(foreign, islice(stream, 1, None))

        if not (word.text in KEYWORDS or word.text in self._table.history or "ASM" in word.text):
            return 0
        found = self._read(
            word,
            lambda choices: Expansion(expansion(choices), self._table, choices),
            self._nesting.function,
            self._open[-1].branches,
        )
        for statement in found if seen else ():
            statement.editable, statement.clobber_place = False, None
        plain = len(found) == 1 and found[0].editable and word.text in KEYWORDS
        return found[0].extent.stop if plain and not found[0].more_operands else 0

    def _unused(self, macro: Macro) -> None:
        def expansion(choices: Choices) -> Expansion:
            name, *arguments = macro.any_use()
            started = Expansion(iter(arguments), self._table, choices)
            started.replace(macro, name)
            return started

        self._read(macro.name, expansion, None, macro.branches)

    def _read(
        self,
        word: CppToken,
        expansion: Callable[[Choices], Expansion],
        function: CppFunction | None,
        branches: Branches,
    ) -> list[AsmStatement]:
        """Add the statements that start at a word, each with all its readings."""
        use = Span(self._source, word.start, word.end)
        owner = function or (None if word.text in KEYWORDS else use)
        context = partial(CppContext, self._file, self._compiled, owner, word.start, branches)

        def read(choices: Choices) -> list[AsmStatement]:
            stream, before, found = expansion(choices), list[CppToken](), []
            for token in stream:
                if token.text not in KEYWORDS:
                    before.append(token)
                elif statement := read_statement(self._source, token, stream, self._values[0]):
                    statement.context = context(partial(islice, before, len(before)))
                    statement.macro_use = use if token.start != word.start else None
                    found.append(statement)
                if stream.idle:
                    break
            return found

        try:
            results, exhaustive = variants(read, dict(branches))
        except TooLongError:
            unknown = Source(use.source.name, UNKNOWN, use.source, [use.start, use.end])
            unread = AsmStatement(Dialect.CUDA, use, unknown, [], True, context=context(list))
            self._found.append(Readings([unread], False))
            return []
        by_place: dict[object, list[AsmStatement]] = defaultdict(list)
        for statements, choices in results:
            decisions, chosen = _independent(choices, branches), self._leads_to(choices)
            turns: dict[int, int] = defaultdict(int)
            for statement in statements:
                statement.decisions = decisions
                assert isinstance(statement.context, CppContext)
                statement.context.chosen = chosen
                turns[statement.keyword.start] += 1
                by_place[statement.keyword.start, turns[statement.keyword.start]].append(statement)
        self._found += (Readings(each, exhaustive) for each in by_place.values())
        return [each for statements, _ in results for each in statements]

    def _leads_to(self, choices: Choices) -> Truths:
        """Whether each compiler takes the branches that a reading took."""
        made = [(test, answer) for test, answer in choices.made.items() if isinstance(test, tuple)]
        return tuple(
            both(*(v.holds(test) if answer else negated(v.holds(test)) for test, answer in made))
            for v in self._values
        )


def _independent(choices: Choices, branches: Branches) -> frozenset[Hashable]:
    """The choices that no `#if` around the statement can rule out, as they test other macros."""
    tested = {word for test, _ in branches for word in test if word.isidentifier()} - {"defined"}
    made = choices.made.items()
    return frozenset(x for x in made if isinstance(x[0], tuple) and tested.isdisjoint(x[0]))
