"""`ptxtool inspect`."""

from pathlib import PurePath

import click

from ptxtool.api.build.pipeline import Plan
from ptxtool.api.inspect import inspect, inspect_both, named, no_such_entry
from ptxtool.api.inspect.compare import compare
from ptxtool.api.python import with_defines
from ptxtool.cli import build_options, common
from ptxtool.cli.inspect_report import REPORTS, Report
from ptxtool.cli.options import ARCH, CONFIG, DEFINES, FILE
from ptxtool.cli.outputs import Outputs
from ptxtool.cli.progress import progress_bar
from ptxtool.ir import Target
from ptxtool.toolchain.backends import Flags
from ptxtool.workspace import UsageError
from ptxtool.workspace.config import Configs
from ptxtool.workspace.inputs import LANGUAGES

_SUFFIXES = {".json": "json", ".html": "html", ".htm": "html"}


@click.command("inspect")
@click.argument("files", nargs=-1, required=True, type=FILE, metavar="FILE...")
@click.option("--arch", type=ARCH, help="The GPU to build for.  [default: the file's .target]")
@click.option("--entry", metavar="KERNEL", help="Show only this kernel.")
@click.option("--against", type=FILE, metavar="OTHER", help="Show what changed since this version.")
@click.option(
    "--format",
    "form",
    type=click.Choice(list(REPORTS)),
    help="How to show it.  [default: by the output's suffix, else text]",
)
@click.option("-o", "--output", type=FILE, default="-", help="Write here.  [default: stdout]")
@build_options.RELOCATABLE
@build_options.BACKEND
@build_options.VIA_LLVM
@build_options.OPT_LEVEL
@build_options.MAXRREGCOUNT
@build_options.XPTXAS
@DEFINES
@CONFIG
def command(
    files: tuple[str, ...],
    arch: Target | None,
    entry: str | None,
    against: str | None,
    form: str | None,
    output: str,
    relocatable: bool,
    backend: str,
    via_llvm: bool,
    opt_level: int | None,
    maxrregcount: int | None,
    extra: tuple[str, ...],
    defines: tuple[tuple[str, str], ...],
    configs: Configs,
) -> None:
    """Show the machine code that each line became, and live registers.

    A FILE is whatever `build` takes, or a linked cubin.

    \b
    Examples:
      ptxtool inspect saxpy.ptx --arch sm_90
      ptxtool inspect matmul.py -o matmul.html
      ptxtool inspect new.ptx --against old.ptx
    """
    config, suffix = configs.for_file(files[0]), PurePath(output).suffix.lower()
    destination = Outputs([*files, against], config)
    destination.check([output])
    if suffix in LANGUAGES:
        raise UsageError(f"`{output}` is named as source code; `-o` takes a report's name")
    archs = (arch,) if arch else config.archs_for(files[0])
    flags = Flags(opt_level, maxrregcount, extra=extra)
    plan = Plan(archs[:1], relocatable, False, backend, via_llvm, flags)
    names = [*files, *filter(None, [against])]
    sources = with_defines([common.read_input(name) for name in names], defines)

    with progress_bar("building") as progress:
        if against:
            new, old = inspect_both(sources[:-1], sources[-1], plan, progress)
        else:
            new, old = inspect(sources, plan, progress), None
    if len(archs) > 1:
        new.notes.append(f"showing {new.arch}, the first of the settings' GPUs; `--arch` chooses")
    for each in filter(None, (new, old)):
        common.show_diagnostics(each.diagnostics)
        for note in each.notes:
            common.log(f"note: {note}")

    kernels, others = new.kernels, old.kernels if old else []
    if entry is not None:
        kernels, others = named(kernels, entry), named(others, entry)
        if not (kernels or others):
            raise no_such_entry(new.kernels, entry)
    report = Report(new.name, kernels, old and old.name, compare(others, kernels) if old else [])
    destination.write([(output, REPORTS[form or _SUFFIXES.get(suffix, "text")](report))])
    if output != "-":
        common.log(f"Wrote {output}")
