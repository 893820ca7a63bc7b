"""Findings as plain data, cut loose from their source: what is cached, sent and shown."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from ptxtool.diagnostics import Diagnostic, Skipped, Span
from ptxtool.diagnostics.demangling import demangled
from ptxtool.workspace.fingerprints import Fingerprint
from ptxtool.workspace.origins import Origin, origins_of

_REACH = 200
"""How many characters of a line are kept on each side of a place's start."""


class Location(NamedTuple):
    """A stretch of a file. `excerpt` is its first line, from the column `excerpt_column`."""

    file: str
    line: int
    column: int
    end_line: int
    end_column: int
    excerpt: str
    excerpt_column: int
    origins: tuple[Origin, ...] = ()
    """What it was compiled from, outermost call first."""

    @property
    def file_and_line(self) -> str:
        """Line 0 stands for a whole file, such as a binary with no line information."""
        return f"{self.file}:{self.line}" if self.line else self.file

    @property
    def where(self) -> str:
        """The same with the column."""
        return f"{self.file_and_line}:{self.column}" if self.line else self.file

    @property
    def source_note(self) -> str:
        """What a message of one line says of the origins."""
        return f" (from {self.origins[0]})" if self.origins else ""

    @classmethod
    def from_json(cls, data: list[Any]) -> Location:
        """The location that `json` wrote as nested lists."""
        place = cls(*data)
        return place._replace(origins=tuple(Origin(*each) for each in place.origins))

    @classmethod
    def traced(cls, span: Span) -> Location:
        """Where a span lies, with its origins."""
        return cls.of(span)._replace(origins=origins_of(span))

    @classmethod
    def of(cls, span: Span) -> Location:
        """Where a span lies in the user's own file."""
        source, start, end = span.in_file()
        line, column = source.position(start)
        starts = source.line_starts
        first = max(starts[line - 1], start - _REACH)
        last = min(starts[line] if line < len(starts) else len(source.text), start + _REACH)
        excerpt = source.text[first:last].rstrip("\r\n")
        return cls(
            source.name, line, column, *source.position(end), excerpt, column - start + first
        )


def wording_of(found: Diagnostic) -> Callable[[str], str]:
    """What demangles a finding's texts, unless the mistake is in a name, whose spelling matters."""
    return str if found.code[0] in "NP" else demangled


class Record(NamedTuple):
    """A `Diagnostic` with its places worked out."""

    place: Location
    code: str
    name: str
    severity: str
    message: str
    help: str | None
    label: str | None
    related: tuple[tuple[Location, str], ...]
    fix: tuple[tuple[Location, str], ...]

    @property
    def traced_message(self) -> str:
        """The message, with the line of the user's own source that the place was compiled from."""
        return self.message + self.place.source_note

    @classmethod
    def of(cls, found: Diagnostic) -> Record:
        """The record of a finding."""
        readable = wording_of(found)
        return cls(
            Location.traced(found.span),
            found.code,
            found.name,
            found.severity.value,
            readable(found.message),
            found.help and readable(found.help),
            found.label and readable(found.label),
            tuple((Location.traced(span), readable(message)) for span, message in found.related),
            tuple((Location.of(span), text) for span, text in found.fix),
        )

    @classmethod
    def from_json(cls, data: list[Any]) -> Record:
        """The record that `json` wrote as nested lists."""
        place, code, name, severity, message, advice, label, *lists = data
        related, fix = (
            tuple((Location.from_json(at), text) for at, text in pairs) for pairs in lists
        )
        return cls(
            Location.from_json(place), code, name, severity, message, advice, label, related, fix
        )


class SkipRecord(NamedTuple):
    """A `Skipped` with its place worked out."""

    place: Location
    noun: str
    reason: str

    @classmethod
    def of(cls, part: Skipped) -> SkipRecord:
        """The record of a part that was not analysed."""
        return cls(Location.of(part.span), part.noun, demangled(part.reason))


class Verdict(NamedTuple):
    """A file's findings, what was not analysed, and how many asm statements were checked."""

    records: Sequence[Record] = ()
    fingerprints: Sequence[Fingerprint] = ()
    """One for each record."""
    skipped: Sequence[SkipRecord] = ()
    checked: int = 0
    imported: Sequence[str] = ()
    """The modules that were read for its Python kernels."""

    @classmethod
    def from_json(cls, data: list[Any]) -> Verdict:
        """The verdict that `json` wrote as nested lists."""
        records, fingerprints, skipped, checked, imported = data
        parts = [
            SkipRecord(Location.from_json(place), noun, reason) for place, noun, reason in skipped
        ]
        return cls(
            [Record.from_json(each) for each in records],
            [Fingerprint(*each) for each in fingerprints],
            parts,
            checked,
            imported,
        )
