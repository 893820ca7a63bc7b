"""Checks inline asm statements: their PTX, and their contract with the compiler.

language                 whether a statement is PTX at all
text                     what the compiler refuses in the template, constraints and clobbers
template, binding        the PTX that it makes of the statement, and that PTX's errors
scopes, declarations     the braces and names that statements share
operands, effects        the contract
targets                  what a GPU or toolkit lacks
findings                 what is reported of a statement that can be read in several ways
"""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from ptxtool.diagnostics import Diagnostic, Severity, Skipped, Source, Span
from ptxtool.diagnostics.cancellation import checkpoint
from ptxtool.embedded.contract.binding import bind
from ptxtool.embedded.contract.declarations import check_declarations
from ptxtool.embedded.contract.effects import CarryChains, check_effects
from ptxtool.embedded.contract.findings import presented, sure_findings
from ptxtool.embedded.contract.language import is_ptx
from ptxtool.embedded.contract.operands import check_operands
from ptxtool.embedded.contract.scopes import Surroundings
from ptxtool.embedded.contract.targets import Targets
from ptxtool.embedded.contract.template import read_template
from ptxtool.embedded.contract.text import check_text
from ptxtool.embedded.cuda.scanner import scan
from ptxtool.embedded.cuda.tokens import unclosed_comment
from ptxtool.embedded.python.files import PythonFile
from ptxtool.embedded.statement import AsmStatement, Dialect, Readings
from ptxtool.ir import Target, Version

_NOT_FOR_NVCC = "nvcc would refuse it, but an `#if` keeps it for another compiler or build"
_DEFINITION = re.compile(r"\b__(?:global|device)__\b|#\s*define\b")
_HIDDEN_BY_ENCODING = re.compile(r'[\udc80-\udcff]\\(?="|\r?\n)(?=\s*+[^\n]{0,400}\b_*asm)')
"""In Shift-JIS, GBK and Big5, the second byte of a character can be that of a backslash."""


@dataclass(slots=True)
class AsmReport:
    """A file's findings, how many statements were checked in full, and those that were not."""

    diagnostics: list[Diagnostic] = field(default_factory=list)
    checked: int = 0
    skipped: list[Skipped] = field(default_factory=list)
    broken: list[Span] = field(default_factory=list)
    """The statements with an error."""


def check_cuda(
    source: Source, archs: Sequence[Target] = (), version: Version | None = None
) -> AsmReport:
    """Check the statements of CUDA C++. `version` is the newest PTX that the toolkit has."""
    report = _check_statements(scan(source, archs), archs, version)
    if (start := unclosed_comment(source.text)) is not None:
        place = Span(source, start, start + 2)
        report.skipped.append(Skipped("file", place, "this comment is never closed"))
    if found := _HIDDEN_BY_ENCODING.search(source.text):
        why = "a character here is not UTF-8, and ends in a backslash that hides what follows"
        report.skipped.append(Skipped("file", Span(source, *found.span()), why))
    return report


def check_python(file: PythonFile) -> AsmReport:
    """Check the calls that take asm, and the CUDA C++ in strings."""
    from ptxtool.embedded.python.calls import asm_calls
    from ptxtool.embedded.python.cuda_sources import cuda_sources
    from ptxtool.embedded.python.strings import Tree

    tree = Tree(file)
    # The strings may be joined, so they share their scopes and names.
    texts = list(cuda_sources(tree))
    sources = [readings for each in texts for readings in scan(each)]
    calls, strings = _check_statements(list(asm_calls(tree))), _check_statements(sources)
    # What defines no function may be a pattern, which a fix would keep from matching.
    whole = [Span(x, 0, len(x.text)).in_file() for x in texts if _DEFINITION.search(x.text)]
    found, checked = calls.diagnostics, calls.checked + strings.checked
    for each in strings.diagnostics:
        at = each.span.in_file().start
        found.append(each if any(x.start <= at < x.end for x in whole) else replace(each, fix=()))
    return AsmReport(found, checked, calls.skipped + strings.skipped, calls.broken + strings.broken)


def _check_statements(
    everything: list[Readings], archs: Sequence[Target] = (), version: Version | None = None
) -> AsmReport:
    """Check one file's statements. Those for other processors are passed over."""
    chosen = _with_ptx(everything)
    checker = _Checker(
        [each for readings in chosen for each in readings.statements], archs, version
    )
    found: list[Diagnostic] = []
    unread: dict[object, Skipped | None] = {}
    broken: dict[object, Span] = {}
    for statements, exhaustive in chosen:
        checkpoint()
        results, reasons = checker.check(statements)
        found += (sure := list(sure_findings(list(zip(statements, results, strict=True)))))
        if any(each.severity is Severity.ERROR for each in sure):
            broken[statements[0].place] = statements[0].keyword
        reason = next(filter(None, reasons), None if exhaustive else "it has too many variants")
        skipped = Skipped("asm statement", statements[0].keyword, reason) if reason else None
        unread[statements[0].place] = unread.get(statements[0].place) or skipped
    found += checker.around.stray_braces()
    unique = {(each.rule, each.span.in_file()): each for each in reversed(found)}  # Macros repeat.
    left = list(filter(None, unread.values()))
    found = [*reversed(unique.values()), *checker.targets.errors()]
    others = [span for place, span in broken.items() if not unread[place]]
    return AsmReport(found, len(unread) - len(left), left, others)


def _with_ptx(everything: list[Readings]) -> list[Readings]:
    """The readings that are PTX. One that could be anything goes with the others in its file."""
    verdicts = {each: is_ptx(each) for readings in everything for each in readings.statements}
    doubtful = True in verdicts.values()
    kept = (
        Readings(
            [x for x in statements if (doubtful if verdicts[x] is None else verdicts[x])], whole
        )
        for statements, whole in everything
    )
    return [each for each in kept if each.statements]


class _Checker:
    """Checks one file's statements, in order."""

    def __init__(
        self, statements: list[AsmStatement], archs: Sequence[Target], version: Version | None
    ) -> None:
        self.around, self.targets = Surroundings(statements), Targets(archs, version)
        self._archs, self._chains = tuple(archs), CarryChains()

    def check(
        self, readings: list[AsmStatement]
    ) -> tuple[list[list[Diagnostic]], list[str | None]]:
        """The findings of each reading, and why any was not judged in full."""
        done: dict[object, tuple[list[Diagnostic], str | None]] = {}
        keys = [
            (x.text.text, x.volatile, *x.operands, *x.clobbers) for x in readings[1:] and readings
        ]
        for key, statement in zip(keys or [()], readings, strict=True):
            if key not in done:
                found, reason = self._check(statement, first=not done)
                done[key] = [presented(each, statement) for each in found], reason
        results = [done[key] for key in keys or [()]]
        return [found for found, _ in results], [reason for _, reason in results]

    def _check(self, statement: AsmStatement, first: bool) -> tuple[list[Diagnostic], str | None]:
        around, found = self.around, list(check_text(statement))
        if any(each.severity is Severity.ERROR for each in found):
            around.follow(statement, read_template(statement, [], set()), False)
            if statement.context.for_nvcc():
                return found, None
            return [], _NOT_FOR_NVCC
        if statement in around.split:
            around.follow(statement, read_template(statement, [], set()), False)
            return found, "an instruction is split between it and its neighbour"
        bound = bind(statement, around, self._archs)
        if not bound.errors:
            found += *check_operands(bound), *check_effects(bound), *self._chains.check(bound)
            if not bound.unread and not around.in_shared_scope(statement, bound.template):
                found += check_declarations(bound, around)
            self.targets.follow(bound)
        if first:
            around.follow(statement, bound.template, not bound.errors)
        if statement.dialect is Dialect.CUDA or bound.template.opening:
            around.leak(bound.body)
        if bound.errors and not statement.context.for_nvcc():
            return found, _NOT_FOR_NVCC
        return found + bound.errors, bound.unread
