"""`ptxtool lift`"""

import click

from ptxtool.cli.common import read_input, write_output
from ptxtool.cli.options import FILE


@click.command("lift")
@click.argument("file", type=FILE)
@click.option("-o", "--output", type=FILE, help="Write the program here, not to stdout.")
def command(file: str, output: str | None) -> None:
    """Print a Python program that makes the same module with the builder.

    \b
    Example:
      ptxtool lift saxpy.ptx -o make_saxpy.py
    """
    from ptxtool.api.lift import lift

    write_output(output, lift(read_input(file)))
