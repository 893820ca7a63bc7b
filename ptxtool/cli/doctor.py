"""`ptxtool doctor`."""

import shutil
import textwrap

import click

from ptxtool.api.doctor import examine
from ptxtool.cli.text import bold, printable

_INDENT = 20


@click.command("doctor")
def command() -> None:
    """List the tools that were found, and how to get the rest.

    `check`, `fmt` and `explain` need none of them.

    \b
    Example:
      ptxtool doctor
    """
    width = max(shutil.get_terminal_size().columns - _INDENT, 30)
    for each in examine():
        text = f"{each.detail}\nhelp: {each.advice}" if each.advice else each.detail
        lines = [
            line
            for paragraph in text.split("\n")
            for line in textwrap.wrap(
                printable(paragraph), width, break_long_words=False, break_on_hyphens=False
            )
        ]
        head = f"{bold(each.part.ljust(11))}{'ok' if each.found else 'missing':9}"
        print(head + ("\n" + " " * _INDENT).join(lines))
