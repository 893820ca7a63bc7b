"""`ptxtool check`."""

import os
import sys
from collections.abc import Sequence
from contextlib import nullcontext, redirect_stdout, suppress
from pathlib import Path

import click

from ptxtool.api.batch import FileResult, Mode, Task, check_all, without_repeats
from ptxtool.api.project import Flags, record, tasks_for
from ptxtool.cli import check_report, common
from ptxtool.cli.formats import FORMATS
from ptxtool.cli.options import ARCH, CONFIG, DEFINES, FILE, FORCE_EXCLUDE, complete_rule
from ptxtool.cli.outputs import Outputs
from ptxtool.cli.progress import progress_bar
from ptxtool.ir import Target
from ptxtool.workspace import UsageError
from ptxtool.workspace.check_baselines import CheckBaseline
from ptxtool.workspace.config import Configs
from ptxtool.workspace.discovery import find_files, is_excluded
from ptxtool.workspace.inputs import LANGUAGES, Content, language_of, named_language, read_file
from ptxtool.workspace.selection import selectors
from ptxtool.workspace.targets import release_named


@click.command("check")
@click.argument("paths", nargs=-1, type=FILE, metavar="[PATH]...")
@click.option(
    "--arch",
    "archs",
    type=ARCH,
    multiple=True,
    help="Also ask whether it can be assembled for this GPU. Repeatable.",
)
@click.option("--cuda", metavar="X.Y", help="Also ask whether this toolkit or driver can take it.")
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
@click.option("--diff", is_flag=True, help="Print those fixes as a diff, and write nothing.")
@click.option("--baseline", type=FILE, help="Hide the findings that this file records.")
@click.option("--no-baseline", is_flag=True, help="Hide none, whatever the settings say.")
@click.option("--save-baseline", type=FILE, help="Record the findings here, and exit with 0.")
@click.option("--exit-zero", is_flag=True, help="Exit with 0 even if there are findings.")
@click.option(
    "--format",
    "form",
    type=click.Choice(list(FORMATS)),
    help="How to print the findings.  [default: full]",
)
@click.option("--statistics", is_flag=True, help="Print only how many findings each rule has.")
@click.option("--show-skipped", is_flag=True, help="List what was not analysed, and why.")
@click.option("--stdin-filename", metavar="PATH", help="The name of the file that `-` stands for.")
@DEFINES
@CONFIG
@FORCE_EXCLUDE
def command(
    paths: Sequence[str],
    archs: tuple[Target, ...],
    cuda: str | None,
    select: tuple[str, ...],
    ignore: tuple[str, ...],
    fix: bool,
    diff: bool,
    baseline: str | None,
    no_baseline: bool,
    save_baseline: str | None,
    exit_zero: bool,
    form: str | None,
    statistics: bool,
    show_skipped: bool,
    stdin_filename: str | None,
    defines: tuple[tuple[str, str], ...],
    configs: Configs,
    force_exclude: bool,
) -> None:
    """Find errors and hazards, with no assembler and no GPU.

    A PATH is a file, a folder to search, or `-` for stdin. The default is the current folder.

    \b
    Examples:
      ptxtool check saxpy.ptx
      ptxtool check kernels/ --arch sm_80 --arch sm_90 --fix
      ptxtool check --select error,warning,note --format concise
      ptxtool check --save-baseline ptxtool-baseline.json
      ptxtool check --format sarif > ptxtool.sarif
    """
    mode: Mode = "diff" if diff else "fix" if fix else "check"
    if statistics and form in ("sarif", "github"):
        raise UsageError(f"`--statistics` prints text or JSON, not `--format {form}`")
    if save_baseline:
        _check_saving(save_baseline, baseline, diff, "-" in paths and not stdin_filename)
    release = None if cuda is None else release_named(cuda)
    rules, hide_none = (selectors(select), selectors(ignore)), no_baseline or bool(save_baseline)
    flags = Flags(archs, release, *rules, defines, mode, baseline, hide_none)
    found = find_files(paths, set(LANGUAGES.values()), configs, force_exclude)
    piped = stdin_filename or "<stdin>"
    if force_exclude and stdin_filename and "-" in found.files and is_excluded(piped, configs):
        found.files.remove("-")
        if mode == "fix":  # An editor replaces its text with what it gets.
            common.write_stdout(common.read_input("-").data)
    files = [(piped, common.read_input(x).data) if x == "-" else (x, None) for x in found.files]
    tasks = tasks_for(files, flags, configs)
    if mode != "check" and (foreign := found.foreign()):
        tasks = [each._replace(mode="check") if each.name in foreign else each for each in tasks]
        common.log_foreign(foreign)
    if save_baseline:
        settings = configs.for_file(save_baseline)
        Outputs(found.files, settings).check([save_baseline])
        saving = CheckBaseline.to_update(save_baseline)

    with progress_bar("checking") as progress:
        results = check_all(tasks, progress)

    distinct = without_repeats(results)
    _show(distinct, mode, form, statistics, quiet=diff or bool(save_baseline))
    if show_skipped:
        check_report.show_skipped(distinct)
    written = [name for result in results for name in result.written]
    for name in written:
        common.log(f"Wrote {name}")
    if written:
        common.log("note: a listing now holds its first module alone; name the others to `build`")
    failures = [*found.failures, *(each.failure for each in results if each.failure)]
    for failure in failures:
        common.log(f"error: {common.describe(failure)}")
    if tasks and not any(each.options.rules.select for each in tasks):
        common.log("note: no rule is selected")
    if defines and (idle := _idle_defines(tasks, defines)):
        common.log(f"note: {idle}")
    if checked := [each for each in distinct if not each.failure]:
        common.log(check_report.summary(checked, mode))
    elif not failures:
        common.log("No files to check.")
    if save_baseline and (checked or not failures):
        saved = record(saving, tasks, results)
        Outputs([*found.files, *written], settings).write([(save_baseline, saving.text())])
        common.log(check_report.saved_line(save_baseline, saved))
    failed = not (exit_zero or save_baseline) and any(map(_fails, results))
    sys.exit(max([int(failed), *map(common.exit_status, failures)]))


def _check_saving(path: str, baseline: str | None, diff: bool, unnamed_stdin: bool) -> None:
    """Raise `UsageError` for what cannot go with `--save-baseline`."""
    if path == "-":
        raise UsageError("`--save-baseline` needs a file, since its paths start at its folder")
    if named_language(path):  # A fix may be about to write it.
        raise UsageError(f"`{path}` is named as source code; a baseline is JSON")
    if baseline and os.path.realpath(baseline) != os.path.realpath(path):
        raise UsageError("`--save-baseline` records every finding, and takes no other `--baseline`")
    if diff:
        raise UsageError("`--diff` writes nothing, so it cannot go with `--save-baseline`")
    if unnamed_stdin:
        raise UsageError("`--save-baseline` needs `--stdin-filename` to record stdin's findings")


def _show(
    results: Sequence[FileResult], mode: Mode, form: str | None, statistics: bool, quiet: bool
) -> None:
    """Print any diff or fixed text, and the findings: if `quiet`, only when a form is asked for."""
    fixed_stdin = [x.fixed_data for x in results if mode == "fix" and x.fixed_data is not None]
    for data in fixed_stdin:
        common.write_stdout(data)
    if mode == "diff":
        from ptxtool.cli.diffs import show_changes

        show_changes(change for each in results for change in each.changes)
    records = [each for result in results for each in result.verdict.records]
    with redirect_stdout(sys.stderr) if fixed_stdin or mode == "diff" else nullcontext():
        if statistics:
            check_report.show_statistics(records, form == "json")
        elif form or not quiet:
            FORMATS[form or "full"](records)
    sys.stdout.flush()


def _fails(result: FileResult) -> bool:
    return bool(result.changes) or any(each.severity != "note" for each in result.verdict.records)


def _idle_defines(tasks: Sequence[Task], defines: tuple[tuple[str, str], ...]) -> str | None:
    """No error, since a hook gives the same options with whichever files have changed."""
    from ptxtool.api.python import idle_defines

    files = []
    for task in (each for each in tasks if language_of(each.name) == "python"):
        if task.data is None and not Path(task.name).is_file():
            return None  # A pipe cannot be read again.
        with suppress(OSError):
            files.append(
                Content(task.name, read_file(task.name) if task.data is None else task.data)
            )
    return idle_defines(files, defines)
