"""After a syntax error: find the small edit that mends the statement, or else skip it."""

from collections.abc import Iterable, Iterator
from itertools import chain, islice, pairwise, takewhile
from typing import NamedTuple

from ptxtool.diagnostics import Diagnostic, Edit, Related, Source, Span
from ptxtool.parser import rules
from ptxtool.parser.hints import explain
from ptxtool.parser.lexer import END, Token, invented, starts_line, tokens
from ptxtool.parser.tables import LISTS, REDUCTIONS, STATES

_HORIZON = 2000
"""A repair must finish its statement within this many tokens of the error."""

_ONE_LINE = (".version", ".target", ".address_size", ".file", ".loc", "#")
_FUNCTIONS = (".entry", ".func")


class Failure(NamedTuple):
    """A token that fits nowhere.

    `states` is the stack at the start of its statement, and `began` the position there. `opened`
    is where the enclosing `{` stands; `made_up` says that recovery itself put that there.
    """

    source: Source
    states: list[int]
    began: int
    token: Token
    expected: list[str]
    opened: int | None
    made_up: bool


class Outcome(NamedTuple):
    """Read `tokens`, then the text from `resume`, or stop if that is `None`.

    `guessed` says that the tokens may not be what was meant; `unread` is as in `Module`.
    """

    diagnostic: Diagnostic | None
    resume: int | None
    tokens: Iterable[Token] = ()
    guessed: bool = False
    unread: frozenset[str] = frozenset()


def recover(failure: Failure) -> Outcome:
    """What to report and how to go on."""
    text, token = failure.source.text, failure.token
    before = list(takewhile(lambda t: t.start < token.start, tokens(text, failure.began)))
    if token.kind == END and (failure.opened is not None or not before):
        return Outcome(None if failure.made_up else _truncated(failure, before), None)
    diagnostic, certain = explain(failure.source, before, token, failure.expected)
    if not certain:
        for strategy in (_end_statement, _close_scopes, _open_function, _insert_or_delete):
            if outcome := strategy(failure, before):
                return outcome
    if token.kind == END:
        return Outcome(_truncated(failure, before), None)
    if token.kind == "UNCLOSED" or (".version" not in text and failure.began == 0):
        return Outcome(diagnostic, None)
    return _skip(failure, before, diagnostic)


def _truncated(failure: Failure, before: list[Token]) -> Diagnostic:
    source, end = failure.source, len(failure.source.text.rstrip())
    span = Span(source, before[-1].start if before else end - 1, end)
    if failure.opened is None:
        message = "the text ends in the middle of a statement"
        return Diagnostic(rules.UNEXPECTED_END, span, message, "was it cut short?")
    brace = Related(Span(source, failure.opened, failure.opened + 1), "this `{` is never closed")
    message = f"the text ends inside the `{{` of line {brace.span.line}"
    advice = "it was cut short, or a `}` is missing"
    return Diagnostic(rules.UNEXPECTED_END, span, message, advice, related=(brace,))


def _completes(failure: Failure, mended: list[Token], resume: int, statements: int = 1) -> bool:
    """Whether the mended tokens and the text after them make that many whole statements."""
    states = failure.states.copy()
    following = islice(tokens(failure.source.text, resume), _HORIZON)
    for token in chain(mended, following):
        while True:
            moves = STATES[states[-1]]
            move = (
                moves
                if isinstance(moves, int)
                else moves.get(token.kind, moves.get(token.fallback))
            )
            if move is None:
                return False
            if move >= 0:
                states.append(move)
                break
            origin, _, length, _ = REDUCTIONS[~move]
            del states[len(states) - length :]
            after = STATES[states[-1]]
            assert isinstance(after, dict)
            states.append(after[origin])
            if states[-1] in LISTS and not (statements := statements - 1):
                return True
    return False


def _end_statement(failure: Failure, before: list[Token]) -> Outcome | None:
    """A `;` is missing at the end of a line, or before `}` or another instruction."""
    text, every = failure.source.text, [*before, failure.token]
    for count in range(len(before), max(len(before) - 12, 0), -1):
        last, following = every[count - 1], every[count]
        breaks = starts_line(text, following.start) or following.text in ("}", "")
        inline = following.kind == "NAME" and text.startswith(".", following.end)
        if not (breaks or (inline and following.text[0].isalpha()) or following.text == "@"):
            continue
        mended = [*before[:count], invented(";", last.end)]
        head = any(token.text in _FUNCTIONS for token in mended)
        if head and _completes(failure, [*before[:count], invented("{", last.end)], last.end, 2):
            if not any(token.text == ".extern" for token in mended) and _is_body(following):
                return None
        if _completes(failure, mended, last.end):
            span = Span(failure.source, last.start, last.end)
            sure = following.text in ("}", "") or _completes(failure, mended, last.end, 2)
            if not sure and not breaks:
                continue
            fix = (Edit(Span(failure.source, last.end, last.end), ";"),) if sure else ()
            message = "this statement has no `;` at its end"
            advice = f"add `;` after `{last.text[:40]}`"
            found = Diagnostic(rules.MISSING_SEMICOLON, span, message, advice, fix=fix)
            return Outcome(found, last.end, mended)
    return None


def _is_body(token: Token) -> bool:
    """Whether a statement that begins like this belongs in a function's body."""
    return token.kind == "NAME" or token.text in (".reg", ".local", ".loc", "@")


def _close_scopes(failure: Failure, before: list[Token]) -> Outcome | None:
    """A function begins inside another one, whose `}` must be missing."""
    source, first = failure.source, [*before, failure.token][0]
    depth = sum(state in LISTS for state in failure.states) - 1
    closing = [invented("}", first.start)] * depth
    opening = [token.text for token in islice(tokens(source.text, first.start), 2)]
    if failure.opened is None or not (
        first.text in (".section", ".file") or any(word in _FUNCTIONS for word in opening)
    ):
        return None
    if not _completes(failure, closing, first.start, depth + 1):
        return None
    brace = Related(Span(source, failure.opened, failure.opened + 1), "this `{` is still open")
    found = Diagnostic(
        rules.SYNTAX,
        Span(source, first.start, first.end),
        f"`{' '.join(opening)[:60]}` cannot stand inside the `{{` of line {brace.span.line}",
        "it belongs outside every function: is a `}` missing before it?",
        related=(brace,),
    )
    return Outcome(None if failure.made_up else found, first.start, closing)


def _open_function(failure: Failure, before: list[Token]) -> Outcome | None:
    """Instructions stand outside any function: read them as the body of one with no name."""
    token = failure.token
    if (
        before
        or LISTS[failure.states[-1]] != "module"
        or not (_is_body(token) or token.text == "{")
    ):
        return None
    head = [invented(word, token.start) for word in (".func", "", "{")]
    if not _completes(failure, head, token.start, 2):
        return None
    found = Diagnostic(
        rules.SYNTAX,
        Span(failure.source, token.start, token.end),
        "this statement is outside any function",
        "put it in an `.entry` or a `.func`, or look above for a `}` or `;` too many",
    )
    return Outcome(found, token.start, head, unread=frozenset({"*"}))


def _insert_or_delete(failure: Failure, before: list[Token]) -> Outcome | None:
    """One mark is missing or one too many."""
    source, token = failure.source, failure.token
    for mark in ",])}>{" if before else "":
        last = before[-1]
        for count in (len(before), len(before) - 1):
            at = [*before, token][count].start
            mended = [*before[:count], invented(mark, at)]
            if (
                count
                and (count == len(before) or mark in "])}")
                and _completes(failure, mended, at)
            ):
                last = before[count - 1]
                message = f"a `{mark}` is missing after `{last.text[:40]}`"
                found = Diagnostic(rules.SYNTAX, Span(source, last.start, last.end), message)
                return Outcome(found, at, mended, guessed=True)
    for count, extra in ((len(before), token), (len(before) - 1, [token, *before][-1])):
        if extra.text in (",", ";", ")", "]", "}") and count > 0:
            if _completes(failure, before[:count], extra.end):
                span = Span(source, extra.start, extra.end)
                message = f"there should be no `{extra.text}` here"
                found = Diagnostic(rules.SYNTAX, span, message, "remove it")
                return Outcome(found, extra.end, before[:count], guessed=True)
    return None


def _skip(failure: Failure, before: list[Token], diagnostic: Diagnostic) -> Outcome:
    """Leave the statement out, but for a function's body, and note what it may have declared."""
    skipped = [*before, *_rest_of_statement(failure, before)]
    words = [token.text for token in skipped]
    unread = {name.text for name, mark in pairwise(skipped) if mark.text == ":"}
    if words[0][0] == "." or words[0] in ("#", "reg"):
        unread |= {t.text for t in skipped if t.kind == "NAME"} | {words[0]}
        unread |= {f"{name.text}<" for name, mark in pairwise(skipped) if mark.text == "<"}
    last = skipped[-1]
    if last.text == "{" and words[0] != ".section":
        in_module = LISTS[failure.states[-1]] == "module"
        head = [invented(word, last.start) for word in (".func", "")] if in_module else []
        return Outcome(diagnostic, last.end, [*head, last], unread=frozenset(unread))
    return Outcome(diagnostic, last.end, unread=frozenset(unread))


def _rest_of_statement(failure: Failure, before: list[Token]) -> Iterator[Token]:
    """The tokens from the error to the likely end of its statement; at least one in all."""
    text, first = failure.source.text, [*before, failure.token][0]
    kind = LISTS[failure.states[-1]]
    words = {token.text for token in before}
    depth = sum((token.text == "{") - (token.text == "}") for token in before)
    one_line = first.text in _ONE_LINE or kind == "contents"
    for token in tokens(text, failure.token.start):
        if token is not first and token.start > first.start:
            fresh = starts_line(text, token.start) and (
                one_line or token.kind == "LINKAGE" or token.text in (*_FUNCTIONS, *_ONE_LINE)
            )
            if fresh or token.kind == END or (token.text == "}" and depth <= 0):
                return
        yield token
        words.add(token.text)
        depth += (token.text == "{") - (token.text == "}")
        opens_body = token.text == "{" and "=" not in words and first.text != ".section"
        if opens_body and (kind == "module" or words.intersection(_FUNCTIONS)):
            return
        if token.text == ";" or (
            token.text == "}" and (token == first or first.text == ".section")
        ):
            return
