"""`ptxtool check`."""

import sys
from pathlib import Path

import click

from ptxtool.api.check import Options, check_input
from ptxtool.api.records import Record
from ptxtool.api.rules import Selection, selectors
from ptxtool.cli.common import ARCH, FILE, read_input
from ptxtool.cli.formats import FORMATS
from ptxtool.ir import Target


@click.command("check")
@click.argument("paths", nargs=-1, type=FILE, metavar="[PATH]...")
@click.option("--arch", "archs", type=ARCH, multiple=True, help="Also check for this GPU.")
@click.option("--select", multiple=True, metavar="RULES", help="Use only these rules.")
@click.option("--ignore", multiple=True, metavar="RULES", help="Leave out these rules.")
@click.option("--exit-zero", is_flag=True, help="Exit with 0 even if there are findings.")
@click.option("--format", "form", type=click.Choice(list(FORMATS)), default="full")
def command(
    paths: tuple[str, ...],
    archs: tuple[Target, ...],
    select: tuple[str, ...],
    ignore: tuple[str, ...],
    exit_zero: bool,
    form: str,
) -> None:
    """Find errors and hazards, with no assembler and no GPU."""
    rules = Selection(selectors(select) or Selection().select, selectors(ignore))
    records = []
    for path in paths or (".",):
        for name in sorted(map(str, Path(path).rglob("*.ptx"))) if Path(path).is_dir() else [path]:
            report = check_input(read_input(name), Options(archs, rules))
            records += [Record.of(each) for each in report.diagnostics]
    FORMATS[form](records)
    sys.exit(0 if exit_zero or all(each.severity == "note" for each in records) else 1)
