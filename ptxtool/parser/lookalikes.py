"""Characters that pasting from a web page or a document puts in place of plain ones."""

import re
import unicodedata

from ptxtool.diagnostics import Diagnostic, Edit, Source, Span
from ptxtool.parser import rules

_PLAIN = {
    **dict.fromkeys("\xa0\u2002\u2003\u2007\u2009\u202f\u3000\u200b\u2060\ufeff", " "),
    **dict.fromkeys("\u201c\u201d\u201e", '"'),
    **dict.fromkeys("\u2010\u2011\u2013\u2014\u2212", "-"),
    **dict(zip("\uff0c\uff1b\u037e\uff1a\uff08\uff09", ",;;:()", strict=True)),
}
_NAMES = {" ": "blank", '"': "typographic quote", "-": "typographic dash"}


def mend(source: Source) -> tuple[Source, list[Diagnostic]]:
    """The source with plain characters in its code, and one error for them all."""
    text = source.text
    if text.isascii():
        return source, []
    scan = re.finditer(rf'//[^\r\n]*|/\*[\s\S]*?(?:\*/|\Z)|"[^"\n]*"|([{"".join(_PLAIN)}])', text)
    edits = tuple(Edit(Span(source, *each.span()), _PLAIN[each[1]]) for each in scan if each[1])
    if not edits:
        return source, []
    pieces, position = [], 0
    for (_, start, end), plain in edits:
        pieces += [text[position:start], plain]
        position = end
    first, plain = edits[0]
    name = unicodedata.name(first.text).lower()
    message = (
        f"ptxas cannot read this {_NAMES.get(plain, 'mark')}, U+{ord(first.text):04X} ({name})"
    )
    if len(edits) > 1:
        message += f", or {len(edits) - 1} more like it"
    advice = "was it pasted from a document? `check --fix` puts plain ASCII in its place"
    mended = Source(source.name, "".join(pieces) + text[position:], source, range(len(text) + 1))
    return mended, [Diagnostic(rules.STRAY_CHARACTER, first, message, advice, fix=edits)]
