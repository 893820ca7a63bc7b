"""Checks the `asm` statements of CUDA C++: their PTX, and their contract with the compiler."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field

from ptxtool.diagnostics import Diagnostic, Source
from ptxtool.ir import Target
from ptxtool.parser.cuda import read_template, scan
from ptxtool.passes.contract.binding import Surroundings, bind, is_ptx
from ptxtool.passes.contract.effects import check_effects
from ptxtool.passes.contract.neighbours import Neighbours
from ptxtool.passes.contract.operands import check_operands
from ptxtool.passes.contract.targets import check_targets
from ptxtool.passes.contract.text import check_declarations, check_text


@dataclass(slots=True)
class Outcome:
    """A file's findings, and how many of its statements were checked and skipped."""

    diagnostics: list[Diagnostic] = field(default_factory=list)
    checked: int = 0
    skipped: int = 0


def check_cuda(source: Source, archs: Sequence[Target] = ()) -> Outcome:
    """Check each statement that holds PTX. Those for the host are passed over."""
    found = scan(source, archs)
    outcome = Outcome(skipped=found.unresolved)
    surroundings, neighbours, everything = Surroundings(found), Neighbours(found), []
    for statement in found.statements:
        template = read_template(statement)
        if not is_ptx(statement, template):
            continue
        scoped = surroundings.follow(statement, template)
        mistakes = list(check_text(statement, template))
        outcome.diagnostics += mistakes
        if any(each.severity == "error" for each in mistakes):
            outcome.checked += 1
            continue
        bound = bind(statement, template, surroundings)
        if bound is None:
            outcome.skipped += 1
            continue
        outcome.checked += 1
        outcome.diagnostics += bound.errors
        if not scoped:
            outcome.diagnostics += check_declarations(bound, surroundings)
        if not bound.errors:
            everything.append(bound)
            outcome.diagnostics += [*check_operands(bound), *check_effects(bound, neighbours)]
    outcome.diagnostics += check_targets(everything, archs)
    return outcome
