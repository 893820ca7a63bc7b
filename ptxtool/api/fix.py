"""Applying the fixes that findings carry."""

from __future__ import annotations

import errno
import os
from collections.abc import Iterator, Sequence
from pathlib import Path

from ptxtool.api.check import Options, check_input
from ptxtool.api.load import decode_ptx
from ptxtool.diagnostics import Diagnostic, Source
from ptxtool.parser import encode_like, split_modules
from ptxtool.parser.rules import ENCODING
from ptxtool.workspace.edits import apply_fixes, line_ending
from ptxtool.workspace.fingerprints import Fingerprint, unknown
from ptxtool.workspace.inputs import Content, language_of
from ptxtool.workspace.selection import Selection
from ptxtool.workspace.suppress import off_in_file, unsuppressed

_MOST_PASSES = 10


def fix_file(
    content: Content, options: Options, known: Sequence[Fingerprint]
) -> tuple[list[Content], int]:
    """A file fixed, with any files split from it, and the number of fixes. Writes nothing."""
    parts = _modules(content, options, known)
    results = [fix(each, options, known) for each in parts]
    files = [each for each, _ in results]
    for each in files[1:]:
        if os.path.lexists(each.name):
            raise OSError(errno.EEXIST, "`--fix` would put a module here, but it exists", each.name)
    return files, (len(parts) > 1) + sum(fixed for _, fixed in results)


def _modules(content: Content, options: Options, known: Sequence[Fingerprint]) -> list[Content]:
    """A file for each module of a cuobjdump listing, if that fix is selected; else the content."""
    language = language_of(content.name, options.cpp_suffixes)
    if language != "ptx" or not options.rules.wants(ENCODING):
        return [content]
    source, found = decode_ptx(content)
    if source is None or len(modules := split_modules(source)) == 1:
        return [content]
    if not unknown(unsuppressed(found), known):
        return [content]
    path = Path(content.name)
    others = (path.with_stem(f"{path.stem}.{n + 1}") for n in range(1, len(modules)))
    return [
        content._replace(name=str(name), data=text.encode(errors="surrogateescape"))
        for name, text in zip([content.name, *others], _texts(source, modules), strict=True)
    ]


def _texts(listing: Source, modules: Sequence[Source]) -> Iterator[str]:
    """Each module, with the rules off that were off in the whole listing."""
    off = off_in_file(listing)
    for module in modules:
        own, ending = off_in_file(module), line_ending(module.text)
        lost = ", ".join(each for each in off if each not in own)
        yield f"// ptxtool: ignore-file[{lost}]{ending}" * bool(lost) + module.text


def fix(
    content: Content, options: Options, known: Sequence[Fingerprint] = ()
) -> tuple[Content, int]:
    """The content with the selected findings fixed, and how many those were.

    One fix may uncover another, so there are several passes. A pass that would break the syntax
    is not taken. The `known` findings, those of a baseline, are left as they are.
    """
    count = 0
    for _ in range(_MOST_PASSES):
        found = unknown(check_input(content, options).diagnostics, known)
        content, fixed = fix_once(content, options, found)
        if not fixed:
            break
        count += fixed
    return content, count


def fix_once(
    content: Content, options: Options, found: Sequence[Diagnostic]
) -> tuple[Content, int]:
    """One pass over these findings of the content, and how many of them it fixed."""
    fixable = [each for each in found if each.fix]
    if not fixable:
        return content, 0
    source = fixable[0].span.in_file().source
    text, applied = apply_fixes(source, fixable)
    fixed = content._replace(data=_encoded(text, source, content, applied))
    if fixed == content or _syntax_errors(fixed, options) > _syntax_errors(content, options):
        return content, 0
    return fixed, len(applied)


def _syntax_errors(content: Content, options: Options) -> int:
    syntax = options._replace(archs=(), cuda=None, rules=Selection(("P",)))
    return len(check_input(content, syntax).diagnostics)


def _encoded(text: str, source: Source, content: Content, applied: list[Diagnostic]) -> bytes:
    """New text in the file's own encoding, unless that encoding is one of the things fixed."""
    if any(each.rule is ENCODING for each in applied):
        return text.encode(errors="surrogateescape")
    kept = encode_like(content.data, source.text)
    if kept.replace(b"\r", b" ") != content.data.replace(b"\r", b" "):  # A comment's CR is a blank.
        return content.data  # The text does not account for every byte: leave the file alone.
    return encode_like(content.data, text)
