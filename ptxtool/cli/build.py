"""`ptxtool build`."""

import os
import sys
from contextlib import nullcontext, redirect_stdout
from math import prod
from pathlib import Path

import click

from ptxtool.api.build import budgets
from ptxtool.api.build.header import c_header, is_header
from ptxtool.api.build.pipeline import Plan, assembled_ptx, run_build
from ptxtool.api.build.result import Build, LaunchShape
from ptxtool.api.python import with_defines
from ptxtool.cli import build_options, common
from ptxtool.cli.build_report import REPORTS
from ptxtool.cli.options import ARCH, CONFIG, DEFINES, FILE, SIZE
from ptxtool.cli.outputs import Outputs
from ptxtool.cli.progress import progress_bar
from ptxtool.diagnostics import PtxError
from ptxtool.ir import Target
from ptxtool.toolchain.backends import Flags
from ptxtool.workspace import UsageError
from ptxtool.workspace.baselines import baseline_text, read_baseline, to_replace
from ptxtool.workspace.config import Configs
from ptxtool.workspace.inputs import LANGUAGES, read_file

_KINDS = {".fatbin": "fatbin", ".ptx": "ptx"} | dict.fromkeys((".h", ".hpp", ".cuh"), "header")


@click.command("build")
@click.argument("files", nargs=-1, required=True, type=FILE, metavar="FILE...")
@click.option(
    "--arch",
    "archs",
    type=ARCH,
    multiple=True,
    help="The GPU to build for. Repeatable.  [default: the file's .target]",
)
@click.option(
    "-o",
    "--output",
    type=FILE,
    help="A cubin, .fatbin, .ptx, .h or folder.  [default: named after the first FILE]",
)
@build_options.RELOCATABLE
@build_options.BACKEND
@build_options.VIA_LLVM
@build_options.OPT_LEVEL
@build_options.MAXRREGCOUNT
@click.option("-lineinfo", "--lineinfo", is_flag=True, help="Keep line numbers, for profilers.")
@click.option("-g", "debug", is_flag=True, help="Keep debug information, and do not optimise.")
@build_options.XPTXAS
@click.option(
    "--block", type=SIZE, help="Threads in a block, for occupancy.  [default: the kernel's, or 256]"
)
@click.option(
    "--shared",
    type=click.IntRange(0),
    default=0,
    metavar="BYTES",
    help="Dynamic shared memory, for occupancy.",
)
@click.option(
    "--register-budget",
    type=click.IntRange(1),
    metavar="N",
    help="Fail if a kernel uses more registers.",
)
@click.option("--no-spills/--allow-spills", default=None, help="Fail if a kernel spills.")
@click.option(
    "--baseline",
    type=FILE,
    help="Show what differs from this, and fail on what is worse.",
)
@click.option("--save-baseline", type=FILE, help="Record the kernels' resources here.")
@click.option(
    "--format",
    "form",
    type=click.Choice(list(REPORTS)),
    default="full",
    help="How to print the report.  [default: full]",
)
@DEFINES
@CONFIG
def command(
    files: tuple[str, ...],
    archs: tuple[Target, ...],
    output: str | None,
    relocatable: bool,
    backend: str,
    via_llvm: bool,
    opt_level: int | None,
    maxrregcount: int | None,
    lineinfo: bool,
    debug: bool,
    extra: tuple[str, ...],
    block: tuple[int, ...] | None,
    shared: int,
    register_budget: int | None,
    no_spills: bool | None,
    baseline: str | None,
    save_baseline: str | None,
    form: str,
    defines: tuple[tuple[str, str], ...],
    configs: Configs,
) -> None:
    """Assemble and link to a cubin, and report what kernels use.

    A FILE is PTX, a relocatable cubin, Python kernels or LLVM IR. Several are linked into one.

    \b
    Examples:
      ptxtool build saxpy.ptx --arch sm_90
      ptxtool build main.ptx helpers.ptx -o app.cubin
      ptxtool build saxpy.ptx --arch sm_80 --arch sm_90 -o saxpy.fatbin
      ptxtool build saxpy.ptx --register-budget 32 --no-spills
    """
    config = configs.for_file(files[0])
    archs = tuple(dict.fromkeys(archs)) or config.archs_for(files[0])
    kind = _kind_of(output, len(archs))
    fatbin = kind == "fatbin" or (kind == "header" and len(archs) > 1)
    flags = Flags(opt_level, maxrregcount, lineinfo, debug, extra)
    if block and not 1 <= prod(block) <= 1024:
        raise UsageError(f"a block has 1 to 1024 threads, not {prod(block)}")
    if block and prod(block[2:]) > 64:
        raise UsageError(f"the block's z must be from 1 to 64, not {block[2]}")
    launch = LaunchShape(prod(block) if block else None, shared)
    plan = Plan(archs, relocatable, fatbin, backend, via_llvm, flags, launch)
    old = read_baseline(Path(baseline)) if baseline else None
    sources = with_defines([common.read_input(file) for file in files], defines)

    try:
        with progress_bar("building") as progress:
            build = run_build(sources, plan, progress)
    except PtxError as error:
        REPORTS[form](Build(diagnostics=error.diagnostics), [], [])
        sys.exit(1)

    changes = [] if old is None else budgets.changes(build, old)
    registers = [("*", register_budget)] if register_budget else config.register_budget
    forbid_spills = config.no_spills if no_spills is None else no_spills
    if relocatable and not (build.kernels or register_budget or no_spills):
        # The project's budgets are for kernels, and wait for the link that has some.
        if registers is not None or forbid_spills:
            build.notes.append("there is no kernel here, so the budgets were not checked")
        registers, forbid_spills = None, False
    broken = list(budgets.over_budget(build, registers, forbid_spills))
    if register_budget or no_spills or baseline:
        broken += budgets.unlinked(build)
    elif registers is not None or forbid_spills:
        build.notes += [each.message for each in budgets.unlinked(build)]
    for other in {each.path: each for each in map(configs.for_file, files)}.values():
        if other.path != config.path and (other.register_budget is not None or other.no_spills):
            why = "the settings are those of the first file"
            build.notes.append(f"the budgets in {other.path} were not checked: {why}")
    if old is not None:
        broken += [*budgets.regressions(build, changes), *budgets.not_compared(build, old)]
        if not broken and any(each.spill_stores is None for each in build.kernels):
            build.notes.append("spills were not compared where they are unknown, as in a cubin")
    build.diagnostics += broken
    outputs = [] if broken else list(_outputs(build, files[0], output, kind).items())
    ours = kind == "header" and output and Path(output).is_file() and is_header(read_file(output))
    names, code = [name for name, _ in outputs], (output, "cuda" if ours else kind)
    destination = Outputs([*files, baseline, config.baseline_path], config, code)
    if save_baseline and not broken:
        names.append(save_baseline)
        destination.check(names)
        outputs.append((save_baseline, _baseline(build, save_baseline)))
    if output and names and names[0] != output:
        destination.make_folder(output, names)
    destination.write(outputs)
    with redirect_stdout(sys.stderr) if "-" in names else nullcontext():
        REPORTS[form](build, changes, names)
    sys.exit(1 if broken else 0)


def _baseline(build: Build, name: str) -> bytes:
    """The build's figures, and those that the file has for other GPUs."""
    old = {} if name == "-" else to_replace(Path(name))
    kept = {key: figures for key, figures in old.items() if key[1] not in build.cubins}
    if others := dict.fromkeys(arch for _, arch in kept):
        build.notes.append(f"{name} keeps its figures for {', '.join(others)}")
    new = kept | budgets.baseline_of(build)
    if gone := dict.fromkeys(f"`{key[0]}`" for key in old if key not in new):
        build.notes.append(f"{name} loses what was not built: {', '.join(gone)}")
    return baseline_text(new).encode()


def _kind_of(output: str | None, targets: int) -> str:
    """What the output's name says that it holds. Raises `UsageError` if that cannot be made."""
    path = Path(output or "")
    suffix = "" if (output or "").endswith(("/", os.sep)) or path.is_dir() else path.suffix.lower()
    kind = _KINDS.get(suffix, "cubin")
    if suffix in (".ll", ".bc"):
        raise UsageError(f"`build` makes no LLVM IR; use `ptxtool lower -o {output}`")
    if kind == "cubin" and suffix in LANGUAGES:
        raise UsageError(
            f"`{output}` is named as source code; `-o` takes a `.cubin`, `.fatbin`, `.ptx` or `.h`"
        )
    if (
        targets > 1
        and output
        and (kind == "ptx" or (kind == "cubin" and not _can_be_folder(output)))
    ):
        raise UsageError(f"with several targets, `-o` is a folder or a `.fatbin`, not `{output}`")
    return kind


def _can_be_folder(output: str) -> bool:
    path = Path(output)
    return path.is_dir() or not (path.exists() or output == "-" or path.suffix.lower() == ".cubin")


def _outputs(build: Build, first: str, output: str | None, kind: str) -> dict[str, bytes]:
    """Each file to write."""
    stem = "out" if first == "-" else Path(first).stem
    if output and kind == "header":
        return {output: c_header(build, Path(output).stem).encode()}
    if output and kind == "ptx":
        return {output: assembled_ptx(build)}
    if output and build.fatbin:
        return {output: build.fatbin}
    is_folder = output and (output.endswith(("/", os.sep)) or Path(output).is_dir())
    if len(build.cubins) == 1 and not is_folder:
        return {output or f"{stem}.cubin": build.cubin}
    folder = Path(output or "")
    return {str(folder / f"{stem}.{arch}.cubin"): data for arch, data in build.cubins.items()}
