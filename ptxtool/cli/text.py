"""Making the user's text safe to print."""

import os
import sys


def printable(text: str) -> str:
    """The text with each control or invisible character spelt out, so that it does nothing."""
    if not text.isprintable():
        text = "".join(each if each.isprintable() else ascii(each)[1:-1] for each in text)
    # A GitHub runner obeys `##[command]` anywhere in a line, and `::command::` at its start.
    text = text.replace("##[", "##\\x5b")
    return text.replace("::", "\\x3a:", 1) if text.lstrip().startswith("::") else text


def bold(text: str) -> str:
    """The text in bold, if stdout is a terminal that wants it."""
    plain = os.environ.get("NO_COLOR") or os.environ.get("TERM") == "dumb"
    return text if plain or not sys.stdout.isatty() else f"\x1b[1m{text}\x1b[0m"
