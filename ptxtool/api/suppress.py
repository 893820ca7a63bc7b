"""Comments that turn rules off: `// ptxtool: ignore[RULE]`, with `#` in Python.

After code, one covers its own line. On a line of its own it covers the next line of code, or the
whole file if no code stands before it. `ignore-file[RULE]` covers the file from anywhere.
"""

from __future__ import annotations

import re
from collections import defaultdict

from ptxtool.api.rules import Selection
from ptxtool.diagnostics import Diagnostic, Source

_WHOLE_FILE = 0
_DIRECTIVE = r"(?://|/\*|#)[ \t]*ptxtool:[ \t]*ignore(-file)?\[([^\]\r\n]{0,400})\]"
_STRING = r""""(?:\\.|[^"\\\r\n])*+"|'(?:\\.|[^'\\\r\n])*+'"""
_SYNTAX = {
    "c": rf"(?P<comment>//[^\r\n]*|/\*.*?(?:\*/|\Z))|{_STRING}|[^\s/\"']+|\S",
    "python": rf"(?P<comment>#[^\r\n]*)|{_STRING}|[^\s#\"']+|\S",
}
"""A comment, a string, or other code. Patterns are compiled only for a file that needs them."""


def unsuppressed(found: list[Diagnostic]) -> list[Diagnostic]:
    """The findings that no comment in their file turns off."""
    files: dict[Source, dict[int, Selection]] = {}
    kept = []
    for each in found:
        source, start, end = each.span.in_file()
        if source not in files:
            files[source] = _suppressions(source) if "ptxtool:" in source.text else {}
        if off := files[source]:
            first, last = source.position(start).line, source.position(max(start, end - 1)).line
            lines = (_WHOLE_FILE, *range(first, last + 1))
            if any(line in off and off[line].wants(each.rule) for line in lines):
                continue
        kept.append(each)
    return kept


def _suppressions(source: Source) -> dict[int, Selection]:
    """The rules that are off on each line."""
    syntax = _SYNTAX["python" if source.name.lower().endswith(".py") else "c"]
    words: defaultdict[int, list[str]] = defaultdict(list)
    waiting: list[str] = []
    code_end = None
    for token in re.finditer(syntax, source.text, re.DOTALL):
        if token["comment"] is None:
            code_end = token.end() - 1
            if waiting:
                words[source.position(token.start()).line] += waiting
                waiting = []
            continue
        for whole_file, names in re.findall(_DIRECTIVE, token[0]):
            named = names.replace(",", " ").split()
            line = source.position(token.start()).line
            if whole_file or code_end is None:
                words[_WHOLE_FILE] += named
            elif source.position(code_end).line == line:
                words[line] += named
            else:
                waiting += named
    return {line: Selection(tuple(dict.fromkeys(named))) for line, named in words.items()}
