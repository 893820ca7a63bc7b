"""Puts each case to both `check` and ptxas."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator
from functools import partial
from typing import NamedTuple

import ptxtool
from ptxtool.ir import Target, Version
from ptxtool.isa.samples import kernel_text
from tools.differential.cases import Case
from tools.differential.oracle import ACCEPTED, NO_VERDICT, assembled, front_end

_BATCH = 500


class Outcome(NamedTuple):
    """Each side's first error for a case; empty where it accepts."""

    case: Case
    ours: str
    theirs: str

    @property
    def differs(self) -> bool:
        """Whether ptxas gave a verdict, and another one than ours."""
        return self.theirs != NO_VERDICT and bool(self.ours) != bool(self.theirs)

    def __str__(self) -> str:
        _, change, line, version, target = self.case
        return (
            f"{line}  [{version} {target}; {change}]\n"
            f"    ptxas: {self.theirs or 'accepted'}\n    check: {self.ours or 'accepted'}"
        )


def _ours(case: Case) -> str:
    found = ptxtool.check(kernel_text([case.line], case.version, case.target), select="error")
    return found[0].message if found else ACCEPTED


def _batch(cases: list[Case], generate_code: bool) -> Iterator[Outcome]:
    version, target = cases[0].version, cases[0].target
    frame = partial(kernel_text, version=version, target=target)
    lines = [case.line for case in cases]
    ours, theirs = [_ours(case) for case in cases], front_end(lines, frame, target)
    passed = [index for index, verdict in enumerate(theirs) if verdict == ACCEPTED]
    # Lines that we refuse are likely to fail in code generation, so each goes alone.
    groups = [[index] for index in passed if ours[index]]
    groups += [[index for index in passed if not ours[index]]] * generate_code
    for group in groups:
        verdicts = assembled([lines[index] for index in group], frame, target)
        for index, verdict in zip(group, verdicts, strict=True):
            theirs[index] = verdict
    return map(Outcome, cases, ours, theirs)


def compare(cases: Iterable[Case], generate_code: bool = True) -> Iterator[Outcome]:
    """Both verdicts on every case; without `generate_code`, what both front ends accept stands."""
    by_header: dict[tuple[Version, Target], list[Case]] = defaultdict(list)
    for case in cases:
        by_header[case.version, case.target].append(case)
    for group in by_header.values():
        for start in range(0, len(group), _BATCH):
            yield from _batch(group[start : start + _BATCH], generate_code)
