"""`fmt`: one file in the canonical layout."""

from __future__ import annotations

import re
from typing import NamedTuple

from ptxtool import ir, parser
from ptxtool.api.load import decode_ptx, raise_errors
from ptxtool.diagnostics import PtxError, Source
from ptxtool.ir import places
from ptxtool.ir.printer import to_ptx
from ptxtool.parser.lexer import tokens
from ptxtool.workspace.covered import with_covered_lines
from ptxtool.workspace.edits import line_ending
from ptxtool.workspace.inputs import Content

_BREAK = re.compile(r"\r\n?|\n")


class Formatted(NamedTuple):
    """A file's text before and after, and its new bytes."""

    before: str
    after: str
    data: bytes


def format_file(content: Content) -> Formatted:
    """The file laid out, with its own line ends and encoding. Raises `PtxError` on bad syntax."""
    source, found = decode_ptx(content)
    if source is None:
        raise PtxError(found)
    text = "\n".join(map(_format_module, parser.split_modules(source)))
    after = _BREAK.sub(line_ending(source.text), text)
    return Formatted(source.text, after, parser.encode_like(content.data, after))


def _format_module(source: Source) -> str:
    module, syntax = parser.parse(source)
    raise_errors(syntax)
    bodies = [module.statements]
    while bodies:
        body = bodies.pop()
        _keep_commented(body)
        bodies += [s.body for s in body if isinstance(s, ir.Function | ir.Block) and s.body]
    return with_covered_lines(source, to_ptx(module))


def _keep_commented(body: list[ir.Statement]) -> None:
    """Leave operands and initialisers that have comments among them as their author set them.

    The IR lists such comments after their statement, where they would no longer explain anything.
    """
    kept: list[ir.Statement] = []
    end, previous = 0, None
    for statement in body:
        if isinstance(statement, ir.Comment):
            end = _freeze(previous, statement) or end
            previous = None
            if statement.span.start < end:
                continue
        else:
            previous = statement
        kept.append(statement)
    body[:] = kept


def _freeze(statement: ir.Statement | None, comment: ir.Comment) -> int | None:
    """If the comment is among a statement's values, make them one piece of text; gives its end."""
    source, position, _ = comment.span
    if isinstance(statement, ir.Instruction) and statement.operands:
        start, end = places.spelling_span(statement).end, statement.end - 1
        if start <= position < end:
            statement.operands = (ir.Name(source.text[start:end].lstrip()),)
            return end
    elif isinstance(statement, ir.Variable) and isinstance(statement.initialiser, ir.Vector):
        braces = []
        for token in tokens(source.text, statement.span.end):
            if token.text == ";":
                break
            if token.text in ("{", "}"):
                braces.append(token)
        if braces[0].start < position < braces[-1].start:
            statement.initialiser = ir.Name(source.text[braces[0].start : braces[-1].end])
            return braces[-1].end
    return None
