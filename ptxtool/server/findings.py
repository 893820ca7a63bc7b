"""The findings of `check`, and what it did not analyse, as the protocol's diagnostics."""

from __future__ import annotations

from pathlib import Path

from lsprotocol import types

from ptxtool.api.check import check_input
from ptxtool.diagnostics import Diagnostic, Related, Severity, Skipped, Span
from ptxtool.server.document import BOM, Document
from ptxtool.workspace.fingerprints import unknown
from ptxtool.workspace.records import wording_of

SOURCE = "ptxtool"
_SEVERITIES = {
    Severity.ERROR: types.DiagnosticSeverity.Error,
    Severity.WARNING: types.DiagnosticSeverity.Warning,
    Severity.NOTE: types.DiagnosticSeverity.Information,
}


def check(document: Document) -> list[types.Diagnostic]:
    """Check a document under its settings, and leave the findings in it."""
    settings = document.settings
    if settings.problem:
        return [not_checked(document, settings.problem)]
    if settings.excluded:
        return []
    # The editor has decoded the text already, whatever encoding a Python file declares.
    is_ptx = document.language == "ptx"
    as_bytes = is_ptx or document.text.startswith(BOM)
    options = settings.options._replace(clean=settings.clean if is_ptx else None)
    report = check_input(document.content if as_bytes else document.source, options)
    document.findings = unknown(report.diagnostics, settings.known)
    document.imported = report.seen
    reported = {each.span for each in document.findings}
    # A mark for an ignored error could not be dismissed, which is what ignoring is for.
    parts = (each for each in report.skipped if each not in report.broken)
    skipped = [_hint(document, each) for each in parts if each.span not in reported]
    errors = [each for each in report.diagnostics if each.severity is Severity.ERROR]
    if errors and not skipped and all(x.severity is not Severity.ERROR for x in document.findings):
        reason = "the baseline hides an error, and a function with one gets no warnings"
        skipped = [_hint(document, Skipped("file", errors[0].span, reason))]
    return [diagnostic(document, each) for each in document.findings] + skipped


def not_checked(document: Document, reason: str) -> types.Diagnostic:
    """An error on the first line, so that the lack of findings is not taken for a verdict."""
    place, message = _range(document, None), f"this file was not checked: {reason}"
    return types.Diagnostic(place, message, types.DiagnosticSeverity.Error, source=SOURCE)


def diagnostic(document: Document, found: Diagnostic) -> types.Diagnostic:
    """One finding. One in a module that a Python kernel imports is shown on the first line."""
    places, message, readable = list(found.related), found.message, wording_of(found)
    if not document.holds(found.span):
        places.insert(0, Related(found.span, message))
        message = f"in {Path(found.file).name}:{found.line}: {message}"
    message += f" ({found.label})" if found.label else ""
    related = [
        types.DiagnosticRelatedInformation(document.location(span), readable(text))
        for span, text in places
    ]
    return types.Diagnostic(
        _range(document, found.span),
        readable(message + (f"\nhelp: {found.help}" if found.help else "")),
        _SEVERITIES[found.severity],
        found.code,
        source=SOURCE,
        related_information=related or None,
    )


def _range(document: Document, span: Span | None) -> types.Range:
    if span and document.holds(span):
        return document.range(*document.place(span))
    return document.range(0, len(document.source.line(1)))


def _hint(document: Document, skipped: Skipped) -> types.Diagnostic:
    place = _range(document, skipped.span)
    message = f"this {skipped.noun} was not analysed in full: {skipped.reason}"
    return types.Diagnostic(place, message, types.DiagnosticSeverity.Hint, source=SOURCE)
