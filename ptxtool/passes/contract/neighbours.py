"""The C++ memory accesses near an `asm` statement, as far as tokens show them."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from functools import cached_property
from itertools import takewhile
from typing import NamedTuple

from ptxtool.parser.cuda import Scan
from ptxtool.parser.cuda.statement import Routine
from ptxtool.parser.cuda.tokens import Token, split

_MOST_TOKENS = 200
_MOST_CALLERS = 20
_OPENERS, _CLOSERS = ("(", "[", "{"), (")", "]", "}")
_LEADS = ("return", "else", "do")


class Access(NamedTuple):
    """`name[i]`, `*name` or `name->field`."""

    token: Token
    writes: bool


def pointers(expression: Iterable[Token]) -> set[str]:
    """The names that an address could be made from: no subscripts, and no loaded values."""
    items, found, depth = list(expression), set(), 0
    for index, token in enumerate(items):
        depth += (token.text == "[") - (token.text == "]")
        loaded = [each.text for each in items[index + 1 : index + 2]] == ["["]
        addressed = index > 0 and items[index - 1].text == "&"
        if token.kind == "word" and depth == 0 and (addressed or not loaded):
            found.add(token.text)
    return found


def _until(tokens: list[Token], start: int, stops: tuple[str, ...]) -> list[Token]:
    """The tokens from `start` to a stop, or to the bracket that closes around them."""
    depth = 0
    taken = tokens[start : start + _MOST_TOKENS]
    for index, token in enumerate(taken):
        depth += (token.text in _OPENERS) - (token.text in _CLOSERS)
        if depth < 0 or (depth == 0 and token.text in stops):
            return taken[:index]
    return taken


class Body:
    """One function's accesses and assignments."""

    def __init__(self, routine: Routine) -> None:
        self._tokens = routine.tokens
        self.accesses: list[Access] = []
        self._sources: dict[str, set[str]] = {}
        texts = ["{", "{", *(token.text for token in routine.tokens), ";", ";"]
        for index, token in enumerate(routine.tokens):
            if token.kind == "word":
                self._read(index, texts[index], texts[index + 1], texts[index + 3])

    def _read(self, index: int, earlier: str, before: str, after: str) -> None:
        token = self._tokens[index]
        starred = before == "*" and (
            earlier in _LEADS or not (earlier[-1].isalnum() or earlier[-1] in ")]_*>")
        )
        declared = before.isidentifier() and before not in _LEADS
        if starred or (after in ("[", "->") and before != "&" and not declared):
            rest = [each.text for each in _until(self._tokens, index, (";", ","))]
            self.accesses.append(Access(token, "=" in rest))
        elif after == "=":
            value = _until(self._tokens, index + 2, (";", ","))
            self._sources.setdefault(token.text, set()).update(pointers(value))

    def aliases(self, names: set[str]) -> set[str]:
        """The names, those that they are made from, and the others made from those."""
        found, waiting = set(names), list(names)
        while waiting:
            new = self._sources.get(waiting.pop(), set()) - found
            found |= new
            waiting += new
        accessed = found & {each.token.text for each in self.accesses}
        return found | {name for name, sources in self._sources.items() if sources & accessed}


class Site(NamedTuple):
    """Where a statement runs: in its own function, or at a call of that."""

    body: Body
    offset: int
    addresses: set[str]


class Neighbours:
    """Finds the sites of a file's statements."""

    def __init__(self, found: Scan) -> None:
        self._routines = found.routines
        self._bodies: dict[Routine, Body] = {}

    def _body(self, routine: Routine) -> Body:
        if routine not in self._bodies:
            self._bodies[routine] = Body(routine)
        return self._bodies[routine]

    @cached_property
    def _calls(self) -> dict[str, list[tuple[Routine, int]]]:
        calls: dict[str, list[tuple[Routine, int]]] = {}
        for routine in self._routines:
            for index, token in enumerate(routine.tokens[1:]):
                if token.text in ("(", "<"):
                    calls.setdefault(routine.tokens[index].text, []).append((routine, index))
        return calls

    def sites(self, routine: Routine | None, offset: int, addresses: set[str]) -> Iterator[Site]:
        """The statement's own place, then each call of its function in the file."""
        if routine is None:
            return
        body = self._body(routine)
        own = body.aliases(addresses)
        yield Site(body, offset, own)
        parameters = [part[-1].text for part in split(routine.parameters, ",") if part]
        for caller, index in self._calls.get(routine.name or "", [])[:_MOST_CALLERS]:
            opening = index + len(_template_arguments(caller.tokens, index))
            arguments = split(_until(caller.tokens, opening + 2, ()), ",")
            passed = zip(parameters, arguments, strict=False)
            names = {
                name for each, argument in passed if each in own for name in pointers(argument)
            }
            body = self._body(caller)
            yield Site(body, caller.tokens[index].start, body.aliases(names))


def _template_arguments(tokens: list[Token], name: int) -> list[Token]:
    return list(takewhile(lambda each: each.text != "(", tokens[name + 1 : name + _MOST_TOKENS]))
