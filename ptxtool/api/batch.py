"""Checking many files: from the cache where possible, and over the cores where it pays."""

from __future__ import annotations

import os
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Literal, NamedTuple, TypeAlias

from ptxtool.api.check import Options, Report, check_input, is_cpp_without_asm
from ptxtool.api.fix import fix, fix_file
from ptxtool.api.load import size_errors
from ptxtool.toolchain import Progress, cache, cores
from ptxtool.toolchain.files import write_together
from ptxtool.workspace import results as stored
from ptxtool.workspace.fingerprints import Fingerprint, new_ones
from ptxtool.workspace.inputs import Content, language_of, read_file
from ptxtool.workspace.records import Record, SkipRecord, Verdict

_FILE_COST = 2_000
"""What opening and setting up for a file costs, in bytes of PTX."""
_WORTH_A_POOL = 1_000_000
"""The least work, beside the largest file, that repays starting processes."""

Mode: TypeAlias = Literal["check", "fix", "diff"]


class Task(NamedTuple):
    """One file to check, and perhaps fix.

    `data` is its content, if that is not on disk, and `known` its findings in the baseline.
    """

    name: str
    options: Options
    defines: tuple[tuple[str, str], ...] = ()
    mode: Mode = "check"
    data: bytes | None = None
    known: Sequence[Fingerprint] = ()


class Change(NamedTuple):
    """What `--fix` would do to a file. One that it would make has no `before`."""

    name: str
    before: bytes | None
    after: bytes


class FileResult(NamedTuple):
    """What came of a task.

    The verdict lacks the `hidden` findings, which the baseline has; `stale` counts its entries that
    hid nothing. `fixed_data` is the fixed content of a task that is not on disk, and `written`
    names the new files that a fix made. For a diff, the verdict is that of the file as it stands.
    """

    verdict: Verdict = Verdict()
    hidden: int = 0
    stale: int = 0
    fixed: int = 0
    fixed_data: bytes | None = None
    failure: Exception | None = None
    written: Sequence[str] = ()
    changes: Sequence[Change] = ()


class InternalError(Exception):
    """A fault of ptxtool's own, met in one file."""


def _content(task: Task) -> Content:
    data = read_file(task.name) if task.data is None else task.data
    return Content(task.name, data, task.defines)


def _verdict(reports: Sequence[Report]) -> Verdict:
    return Verdict(
        [Record.of(each) for report in reports for each in report.diagnostics],
        [Fingerprint.of(each) for report in reports for each in report.diagnostics],
        [SkipRecord.of(each) for report in reports for each in report.skipped],
        sum(report.checked for report in reports),
        [path for x in reports for path, was in x.seen.items() if isinstance(was, str)],
    )


def _result(task: Task, verdict: Verdict) -> FileResult:
    """The result of a task that changes nothing."""
    new = new_ones(verdict.fingerprints, task.known)
    shown = verdict._replace(
        records=[verdict.records[index] for index in new],
        fingerprints=[verdict.fingerprints[index] for index in new],
    )
    hidden, fresh = len(verdict.records) - len(new), set(new)
    errors = [x for i, x in enumerate(verdict.records) if x.severity == "error" and i not in fresh]
    if errors and all(each.noun != "file" for each in shown.skipped):
        reason = "the code around an error gets no warnings, and the baseline hides this one"
        shown = shown._replace(
            skipped=[*shown.skipped, SkipRecord(errors[0].place, "file", reason)]
        )
    return FileResult(shown, hidden, len(task.known) - hidden, fixed_data=task.data)


def _needs_fixing(task: Task, result: FileResult) -> bool:
    return task.mode != "check" and any(each.fix for each in result.verdict.records)


def _without_checking(task: Task) -> FileResult | None:
    """The result, if the file has nothing to check or is in the cache."""
    with suppress(OSError, MemoryError):
        content = _content(task)
        if is_cpp_without_asm(content, task.options) and not size_errors(content):
            return _result(task, Verdict())
        if verdict := stored.load(content, task.options) if cache.enabled() else None:
            result = _result(task, verdict)
            return None if _needs_fixing(task, result) else result
    return None


def _check(task: Task) -> FileResult:
    content = _content(task)
    verdict = _verdict([report := check_input(content, task.options)])
    if cache.enabled():
        stored.store(content, task.options, verdict, report.seen)
    result = _result(task, verdict)
    return _fixed(task, content, result) if _needs_fixing(task, result) else result


def _fixed(task: Task, content: Content, unfixed: FileResult) -> FileResult:
    if task.data is None:
        files, count = fix_file(content, task.options, task.known)
    else:
        fixed, count = fix(content, task.options, task.known)
        files = [fixed]
    if not count:
        return unfixed
    if task.mode == "diff":
        changes = [Change(x.name, content.data if x is files[0] else None, x.data) for x in files]
        return unfixed._replace(fixed=count, changes=changes)
    if task.data is None:  # A listing is replaced after its modules, so that none can be lost.
        write_together({Path(each.name): each.data for each in reversed(files)})
    return _result(task, _verdict([check_input(each, task.options) for each in files]))._replace(
        fixed=count,
        fixed_data=None if task.data is None else files[0].data,
        written=[each.name for each in files[1:]],
    )


def _attempt(task: Task) -> FileResult:
    """A task's result, whatever happens: one bad file never stops the others."""
    try:
        return _check(task)
    except Exception as error:
        return FileResult(failure=failure_in(task.name, error))


def failure_in(name: str, error: Exception) -> Exception:
    """What to report of an error that ended the work on one file."""
    if isinstance(error, OSError):
        return error
    if isinstance(error, MemoryError):
        return InternalError(f"{name}: out of memory")
    return InternalError(f"{name}: ptxtool itself failed here, which is a bug: {error!r}")


def _cost(task: Task) -> int:
    with suppress(OSError, ValueError):
        return _FILE_COST + Path(task.name).stat().st_size
    return _FILE_COST


def _is_stream(task: Task) -> bool:
    """Whether the file is a pipe or the like, which can be read only once."""
    return task.data is None and not os.path.isfile(task.name)


def without_repeats(results: Sequence[FileResult]) -> list[FileResult]:
    """A finding in a helper stands only with the first of the files whose kernels call it.

    A helper is not counted as skipped if another of the files reads its module.
    """
    shown, kept = set[tuple[object, ...]](), []
    read = {os.path.realpath(path) for result in results for path in result.verdict.imported}
    for result in results:
        records, fingerprints, skipped, *_ = result.verdict
        left = [
            x for x in skipped if x.noun != "helper" or os.path.realpath(x.place.file) not in read
        ]
        keys = [(each.place, each.code, each.message) for each in records]
        new = [index for index, key in enumerate(keys) if key not in shown]
        shown.update(key for key in keys if language_of(key[0].file) == "python")
        verdict = result.verdict._replace(
            records=[records[at] for at in new],
            fingerprints=[fingerprints[at] for at in new],
            skipped=left,
        )
        kept.append(result._replace(verdict=verdict))
    return kept


def check_all(tasks: Sequence[Task], progress: Progress | None = None) -> list[FileResult]:
    """The result of each task, in order."""
    files = {index: task for index, task in enumerate(tasks) if not _is_stream(task)}
    done: dict[int, FileResult] = {}
    for index, task in files.items():
        if result := _without_checking(task):
            done[index] = result
    left = {index: task for index, task in files.items() if index not in done}
    costs = {index: _cost(task) for index, task in left.items()}
    if cores() > 1 and sum(costs.values()) - max(costs.values(), default=0) >= _WORTH_A_POOL:
        from ptxtool.workspace.workers import in_parallel

        calls = {index: (left[index],) for index in sorted(left, key=lambda x: -costs[x])}
        for results in in_parallel(_attempt, calls):
            done |= results
            if progress:
                progress(len(done), len(tasks))
    for index, task in enumerate(tasks):
        if index not in done:
            done[index] = _attempt(task)
            if progress:
                progress(len(done), len(tasks))
    return [done[index] for index in range(len(tasks))]
