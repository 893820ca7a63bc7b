"""Bytes to text."""

from ptxtool.diagnostics import Diagnostic, Source


def decode(name: str, data: bytes) -> tuple[Source, list[Diagnostic]]:
    """A file's text, and what is wrong with the way that it is stored."""
    return Source(name, data.decode("utf-8-sig", "surrogateescape")), []
