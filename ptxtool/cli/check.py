"""`ptxtool check`."""

from typing import Any

import click

from ptxtool.cli.checking import check_paths
from ptxtool.cli.formats import FORMATS
from ptxtool.cli.options import ARCH, CONFIG, DEFINES, FILE, FORCE_EXCLUDE, complete_rule


@click.command("check")
@click.argument("paths", nargs=-1, type=FILE, metavar="[PATH]...")
@click.option(
    "--arch",
    "archs",
    type=ARCH,
    multiple=True,
    help="Also ask whether it can be assembled for this GPU. Repeatable.",
)
@click.option(
    "--select",
    multiple=True,
    metavar="RULES",
    shell_complete=complete_rule,
    help="Use only these rules: codes, prefixes, names or severities.  [default: error,warning]",
)
@click.option(
    "--ignore",
    multiple=True,
    metavar="RULES",
    shell_complete=complete_rule,
    help="Leave out these rules.",
)
@click.option("--fix", is_flag=True, help="Apply the fixes that are safe, in place.")
@click.option("--exit-zero", is_flag=True, help="Exit with 0 even if there are findings.")
@click.option(
    "--format",
    "form",
    type=click.Choice(list(FORMATS)),
    default="full",
    help="How to print the findings.  [default: full]",
)
@click.option("--stdin-filename", metavar="PATH", help="The name of the file that `-` stands for.")
@DEFINES
@CONFIG
@FORCE_EXCLUDE
def command(**given: Any) -> None:
    """Find errors and hazards, with no assembler and no GPU.

    A PATH is a file, a folder to search, or `-` for stdin. The default is the current folder.

    \b
    Examples:
      ptxtool check saxpy.ptx
      ptxtool check kernels/ --arch sm_80 --arch sm_90 --fix
      ptxtool check --select error,warning,note --format concise
      ptxtool check --format sarif > ptxtool.sarif
    """
    check_paths(**given)
