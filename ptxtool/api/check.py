"""`check`: read, validate and lint one input."""

from __future__ import annotations

import re
import sys
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, NamedTuple

from ptxtool import parser
from ptxtool.api.load import decode_ptx, size_errors
from ptxtool.diagnostics import Diagnostic, PtxError, Severity, Skipped, Source, Span
from ptxtool.diagnostics.cancellation import checkpoint
from ptxtool.dsl.imports import Finder, Seen
from ptxtool.ir import Module, Target, Version
from ptxtool.ir.releases import Release
from ptxtool.parser.encoding import decode_plain
from ptxtool.passes.lint import lint
from ptxtool.passes.program import Program
from ptxtool.passes.validate import validate
from ptxtool.passes.validate.release import check_archs, check_release, within_release
from ptxtool.workspace.inputs import Compilable, Content, Input, is_python, language_of, read
from ptxtool.workspace.selection import Selection, selectors
from ptxtool.workspace.suppress import unsuppressed
from ptxtool.workspace.targets import Archs, release_named, targets_named

if TYPE_CHECKING:
    from ptxtool.embedded.contract import AsmReport
    from ptxtool.passes.lint.clean import CleanKernels

_HEAD, _MOST_NULS = 8000, 8
"""A file is binary if its first bytes hold more NULs than this."""
_ASM_IN_PYTHON = (b"inline_ptx", b"InlineAsm", b"InlinePtx")
_IGNORED_ERROR = "it gets no warnings, because of an error that is ignored"


class Options(NamedTuple):
    """Everything but the input that a result depends on. Its `repr` is part of the cache key."""

    archs: tuple[Target, ...] = ()
    rules: Selection = Selection()
    cpp_suffixes: tuple[str, ...] = ()
    cuda: Release | None = None
    clean: CleanKernels | None = None
    """For a PTX file that is checked again and again. It changes no result."""

    @property
    def ptx_version(self) -> Version | None:
        """The newest PTX that `cuda` takes."""
        return self.cuda.ptx if self.cuda else None


@dataclass
class Report:
    """The findings in one input. `checked` counts its asm statements that were checked.

    `seen` is what else on disk they depend on. `broken` has the parts whose errors kept the
    warnings away; they count as skipped if no error is shown.
    """

    diagnostics: list[Diagnostic] = field(default_factory=list)
    skipped: list[Skipped] = field(default_factory=list)
    checked: int = 0
    seen: Seen = field(default_factory=dict)
    broken: list[Skipped] = field(default_factory=list)


def _unread(errors: Sequence[Diagnostic]) -> list[Skipped]:
    """The file in which these errors left nothing to analyse."""
    return [Skipped("file", errors[0].span, errors[0].message)]


def _check_module(module: Module, options: Options, syntax: Sequence[Diagnostic] = ()) -> Report:
    """The stages that every language shares. `syntax` has the errors met in reading it."""
    program, found = validate(module, options.archs)
    if cuda := options.cuda:
        archs = (program.target,) if is_python(module) else options.archs
        found = [within_release(each, cuda) for each in found]
        found += check_release(module, archs, cuda)
    if options.rules.errors_only:
        return Report(found)
    if syntax:
        _mark_incomplete(program, syntax)
    notes = not set(options.rules.select) <= {"error", "warning"}
    more, skipped = lint(program, options.rules.wants, notes, options.clean)
    broken = [
        Skipped("kernel" if each.kernel else "function", each.span, _IGNORED_ERROR)
        for each in (x.declaration for x in program.functions.values() if not x.complete)
    ]
    if not broken and (errors := syntax or (not program.functions and found)):
        broken = [Skipped("file", errors[0].span, _IGNORED_ERROR)]
    return Report(found + more, skipped, broken=broken)


def _mark_incomplete(program: Program, syntax: Sequence[Diagnostic]) -> None:
    """With a statement missing, warnings would be about code that the file does not have."""
    from ptxtool.parser.damage import damaged_functions

    damaged = damaged_functions(program.module, syntax)
    guessed = {each for name, each in program.symbols.items() if name in program.module.unread}
    for function in program.functions.values():
        if function.declaration in damaged or not guessed.isdisjoint(function.symbols.values()):
            function.complete = False


def _check_ptx(source: Content | Source, options: Options) -> Report:
    text, found = decode_ptx(source)
    if text is None:
        return Report(found, _unread(found))
    report = Report(found)
    for part in parser.split_modules(text):
        module, syntax = parser.parse(part)
        unread = syntax and module.version is None
        more = Report([], _unread(syntax)) if unread else _check_module(module, options, syntax)
        report.diagnostics += syntax + more.diagnostics
        report.skipped += more.skipped
        report.broken += more.broken
    if report.diagnostics and not parser.starts_as_ptx(text):
        report.diagnostics = [replace(each, fix=()) for each in report.diagnostics]
    return report


def _check_cuda(source: Content | Source, options: Options) -> Report:
    text = source if isinstance(source, Source) else decode_plain(source.name, source.data)
    from ptxtool.embedded.contract import check_cuda

    return _of_asm(check_cuda(text, options.archs, options.ptx_version))


def _of_asm(report: AsmReport) -> Report:
    broken = [Skipped("asm statement", each, _IGNORED_ERROR) for each in report.broken]
    return Report(report.diagnostics, report.skipped, report.checked, broken=broken)


def _check_python(source: Content | Source, options: Options) -> Report:
    kernels, asm = _check_kernels(source, options), _check_asm_in_python(source)
    if any(each.name == "python-syntax" for each in kernels.diagnostics):
        return kernels
    found, skipped = kernels.diagnostics + asm.diagnostics, kernels.skipped + asm.skipped
    return Report(found, skipped, asm.checked, kernels.seen, kernels.broken + asm.broken)


def _check_asm_in_python(source: Content | Source) -> Report:
    data = source.data if isinstance(source, Content) else source.text.encode(errors="replace")
    letters = data.replace(b"\0", b"")  # UTF-16 has NULs between them.
    if not _may_hold_asm(letters) and not any(each in letters for each in _ASM_IN_PYTHON):
        return Report()
    from ptxtool.embedded.contract import check_python
    from ptxtool.embedded.python.files import PythonFile, decode

    try:
        file = PythonFile(source if isinstance(source, Source) else decode(source.name, data))
    except PtxError as error:
        first, version = error.diagnostics[0], sys.version.split()[0]
        return Report([], [Skipped("file", first.span, f"to Python {version}, {first.message}")])
    return _of_asm(check_python(file))


def _check_kernels(source: Content | Source, options: Options) -> Report:
    from ptxtool.api.python import kernel_modules

    found, skipped, finder = list[Diagnostic](), [], Finder(source.name)
    broken = list[Skipped]()
    try:
        for modules, errors, unread in kernel_modules(source, options.archs, finder):
            checkpoint()
            found += errors
            parts = [unread] if unread and not _shown(errors, options) else []
            for module in modules:
                report = _check_module(module, options._replace(archs=()))
                found += report.diagnostics
                parts = max(parts, report.skipped, key=len)
                broken += report.broken
            skipped += parts
    except PtxError as error:
        found = error.diagnostics
        return Report(found, [] if _shown(found, options) else _unread(found))
    # `--fix` changes only the files that it is given.
    found = [each if each.file == source.name else replace(each, fix=()) for each in found]
    return Report(_in_python(found), skipped, seen=finder.seen, broken=list(dict.fromkeys(broken)))


def _check_imported(kernel: Compilable, options: Options) -> Report:
    found, skipped = list[Diagnostic](), list[Skipped]()
    try:
        own = kernel._own_target()
        for target in dict.fromkeys([*filter(None, [own]), *options.archs]) or [None]:
            report = _check_module(kernel._module(target), options._replace(archs=()))
            found += report.diagnostics
            skipped = max(skipped, report.skipped, key=len)
    except PtxError as error:
        found = error.diagnostics
    return Report(_in_python(found), skipped)


def _in_python(found: Sequence[Diagnostic]) -> list[Diagnostic]:
    from ptxtool.dsl.wording import for_python

    # A helper, or a turn of an unrolled loop, gives the same finding each time that it is compiled.
    unique = {(each.span.in_file(), each.code): each for each in reversed(found)}
    return list(map(for_python, unique.values()))


_CHECKERS: dict[str, Callable[[Content | Source, Options], Report]] = {
    "ptx": _check_ptx,
    "cuda": _check_cuda,
    "python": _check_python,
}
"""How each of `load.LANGUAGES` is checked. A checker imports its front end when it is called."""


def _shown(found: Iterable[Diagnostic], options: Options) -> list[Diagnostic]:
    wanted = [each for each in found if options.rules.wants(each.rule)]
    return unsuppressed(wanted, options.cpp_suffixes)


def _within_quotes(found: Diagnostic) -> Diagnostic:
    """The finding without its fix, if that would end the string literal that holds the PTX."""
    breaks = any(span.source.parent and '"' in text for span, text in found.fix)
    return replace(found, fix=()) if breaks else found


def is_cpp_without_asm(source: Content | Source, options: Options) -> bool:
    """Whether a file is named as C++ and plainly has no `asm` statement, as most such files."""
    if language_of(source.name, options.cpp_suffixes) != "cuda":
        return False
    if isinstance(source, Source):
        return not _may_hold_asm(source.text.encode(errors="replace"))
    head = source.data[:_HEAD]
    if decode_plain(source.name, head).text.count("\0") > _MOST_NULS:
        return True
    wide = b"\0" in head  # UTF-16 has NULs between the letters.
    return not _may_hold_asm(source.data.replace(b"\0", b"") if wide else source.data)


def _may_hold_asm(data: bytes) -> bool:
    """Whether it has the keyword, or what looks like a use of a macro for it."""
    return b"asm" in data or bool(re.search(rb'ASM[A-Z_]*\s*\(\s*\\?"', data))


def _check_file(source: Content | Source, options: Options) -> Report:
    refused, language = size_errors(source), language_of(source.name, options.cpp_suffixes)
    idle = is_cpp_without_asm(source, options)
    if refused:  # A huge table is nobody's mistake, but its end was not read.
        return Report([] if idle else refused, _unread(refused))
    report = Report() if idle else _CHECKERS[language](source, options)
    if report.checked and options.cuda:  # Inline asm has no header to stand for the whole file.
        text = source if isinstance(source, Source) else decode_plain(source.name, source.data)
        report.diagnostics += check_archs(Span(text, 0, 0), options.archs, options.cuda)
    if language != "ptx":
        report.diagnostics = list(map(_within_quotes, report.diagnostics))
    return report


def check_input(source: Input, options: Options) -> Report:
    """The selected findings, in the order of the file, and then of each file that it imports."""
    name = None
    if isinstance(source, Module):
        report = _check_module(source, options)
    elif isinstance(source, Compilable):
        report = _check_imported(source, options)
    else:
        file = source if isinstance(source, Source) else read(source)
        report, name = _check_file(file, options), file.name
    wanted = _shown(report.diagnostics, options)
    if not (options.rules.errors_only or any(x.severity is Severity.ERROR for x in wanted)):
        report.skipped += report.broken
    wanted.sort(
        key=lambda each: (each.file != name, each.file, each.span.in_file().start, each.code)
    )
    skipped = sorted(report.skipped, key=lambda each: each.span.in_file().start)
    return Report(wanted, skipped, report.checked, report.seen, report.broken)


def check(
    source: Input,
    *,
    arch: Archs = None,
    cuda: str | None = None,
    select: str | Iterable[str] = ("error", "warning"),
    ignore: str | Iterable[str] = (),
) -> list[Diagnostic]:
    """What is wrong with PTX text, the file at a `Path`, a module or a kernel.

    Reads no configuration. Each `arch` also asks whether the code can be assembled for that GPU,
    and `cuda` whether a release such as `"12.4"` takes it. `select` and `ignore` take rule codes,
    their prefixes, rule names or severities.
    """
    rules = Selection(selectors(select), selectors(ignore))
    options = Options(targets_named(arch), rules, cuda=release_named(cuda) if cuda else None)
    return check_input(source, options).diagnostics
