"""Makes the edits that findings carry, in a file's own line ends."""

from collections.abc import Iterable

from ptxtool.diagnostics import Diagnostic, Source, Span


def apply_fixes(source: Source, found: Iterable[Diagnostic]) -> tuple[str, list[Diagnostic]]:
    """The text with each fix made that touches no earlier one, and the findings so fixed."""
    text, ending = source.text, line_ending(source.text)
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


def line_ending(text: str) -> str:
    """The commoner of LF and CRLF. A bare CR does not end a comment, so it counts only alone."""
    if "\n" not in text.strip() and "\r" in text.strip():
        return "\r"
    return "\r\n" if 2 * text.count("\r\n") > text.count("\n") else "\n"
