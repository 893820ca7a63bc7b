"""Applying the fixes that findings carry."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable

from ptxtool.api.check import Options, check_input
from ptxtool.api.load import Content
from ptxtool.api.rules import Selection
from ptxtool.diagnostics import Diagnostic, Source, Span
from ptxtool.parser import encode_like
from ptxtool.parser.rules import ENCODING

_MOST_PASSES = 10


def fix(content: Content, options: Options) -> tuple[Content, int]:
    """The content with the selected findings fixed, and how many those were.

    One fix may uncover another, so there are several passes. A pass that would break the syntax
    is not taken.
    """
    count = 0
    for _ in range(_MOST_PASSES):
        fixable = [each for each in check_input(content, options).diagnostics if each.fix]
        if not fixable:
            break
        source = fixable[0].span.in_file().source
        text, applied = _apply(source, fixable)
        fixed = content._replace(data=_encoded(text, source, content, applied))
        if fixed == content or _syntax_errors(fixed) > _syntax_errors(content):
            break
        content, count = fixed, count + len(applied)
    return content, count


def _syntax_errors(content: Content) -> int:
    return len(check_input(content, Options(rules=Selection(("P",)))).diagnostics)


def _apply(source: Source, found: Iterable[Diagnostic]) -> tuple[str, list[Diagnostic]]:
    """The text with each fix made that touches no earlier one, and the findings so fixed."""
    text, ending = source.text, _line_ending(source.text)
    taken, applied = bytearray(len(text) + 1), []
    edits: dict[tuple[int, int], str] = {}
    for each in found:
        own = {(span.start, span.end): new for span, new in map(_in_file, each.fix)}
        fresh = {place: new for place, new in own.items() if edits.get(place) != new}
        if any(1 in taken[start : max(end, start + 1)] for start, end in fresh):
            continue
        for start, end in fresh:
            taken[start : max(end, start + 1)] = b"\1" * max(end - start, 1)
        edits |= fresh
        applied.append(each)
    pieces, at = [], 0
    for (start, end), new in sorted(edits.items()):
        pieces += [text[at:start], new.replace("\r\n", "\n").replace("\n", ending)]
        at = end
    return "".join(pieces) + text[at:], applied


def _in_file(edit: tuple[Span, str]) -> tuple[Span, str]:
    return edit[0].in_file(), edit[1]


def _line_ending(text: str) -> str:
    both = text.count("\r\n")
    counts = Counter({"\n": text.count("\n") - both, "\r\n": both, "\r": text.count("\r") - both})
    return counts.most_common(1)[0][0]


def _encoded(text: str, source: Source, content: Content, applied: list[Diagnostic]) -> bytes:
    """New text in the file's own encoding, unless that encoding is one of the things fixed."""
    if any(each.rule is ENCODING for each in applied):
        return text.encode(errors="surrogateescape")
    if encode_like(content.data, source.text) != content.data:
        return content.data  # The text does not account for every byte: leave the file alone.
    return encode_like(content.data, text)
