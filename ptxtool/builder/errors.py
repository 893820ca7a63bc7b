"""Raises the checker's findings at the user's own call."""

from __future__ import annotations

import inspect
import linecache
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

from ptxtool.diagnostics import Diagnostic, PtxError, Rule, Source, Span
from ptxtool.ir import NOWHERE

_PACKAGE = str(Path(__file__).parent)


def _caller() -> Span:
    """The line outside the builder that is being run."""
    frame = inspect.currentframe()
    while frame and frame.f_back and _is_plumbing(frame.f_code.co_filename):
        frame = frame.f_back
    if frame is None:
        return NOWHERE
    name, line = frame.f_code.co_filename, frame.f_lineno
    text = "".join(linecache.getlines(name, frame.f_globals)) or "\n" * line
    return Source(name, text).line_span(line)


def _is_plumbing(path: str) -> bool:
    return path.startswith(_PACKAGE) or path.endswith("contextlib.py")


def error(rule: Rule, message: str, help: str | None = None) -> PtxError:
    """One mistake, placed at the caller."""
    return PtxError([Diagnostic(rule, _caller(), message, help)])


def raise_any(found: Iterable[Diagnostic]) -> None:
    """Raise the findings, if there are any, placed at the caller."""
    if found := list(found):
        span = _caller()
        raise PtxError(replace(each, span=span, label=None, related=(), fix=()) for each in found)
