"""Puts each case to both `check` and ptxas."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Container, Iterable, Iterator, Sequence
from functools import partial
from random import Random
from typing import NamedTuple

from ptxtool.ir import Target, Version
from ptxtool.isa.samples import kernel_text
from tools.differential.cases import Case
from tools.differential.checker import checked_alone, checked_together
from tools.differential.oracle import ACCEPTED, NO_VERDICT, Frame, assembled, front_end

_BATCH = 1000


class Outcome(NamedTuple):
    """Each side's first error for a case; empty where it accepts. `thorough` took no short cut."""

    case: Case
    ours: str
    theirs: str
    thorough: bool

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


def judge(
    lines: Sequence[str], frame: Frame, target: Target, thorough: Container[int]
) -> list[tuple[str, str]]:
    """Our verdict and ptxas's on each line. Those at the `thorough` indices get no short cuts."""
    ours, theirs = list(checked_together(lines, frame)), front_end(lines, frame, target)
    chosen = [index for index in range(len(lines)) if index in thorough]
    for index in chosen:
        ours[index] = checked_alone(lines[index], frame)
    passed = [index for index in chosen if ours[index] == theirs[index] == ACCEPTED]
    verdicts = assembled([lines[index] for index in passed], frame, target)
    for index, verdict in zip(passed, verdicts, strict=True):
        theirs[index] = verdict
    for index, line in enumerate(lines):
        if ours[index] and not theirs[index]:
            theirs[index] = assembled([line], frame, target)[0]
    return list(zip(ours, theirs, strict=True))


def compare(cases: Iterable[Case], share: float) -> Iterator[Outcome]:
    """Both verdicts on every case.

    ptxas generates code for each line that only we refuse, and for a random `share` of those that
    both front ends accept. That share of all lines also goes through `check` in a module apiece.
    """
    by_header: dict[tuple[Version, Target, bool], list[Case]] = defaultdict(list)
    for case in cases:
        # Some headers refuse the declaration of a `.b128`, which would spoil a whole batch.
        by_header[case.version, case.target, "%b128" in case.line].append(case)
    random = Random(0)
    for (version, target, _), group in by_header.items():
        frame = partial(kernel_text, version=version, target=target)
        for start in range(0, len(group), _BATCH):
            batch = group[start : start + _BATCH]
            thorough = {index for index in range(len(batch)) if random.random() < share}
            verdicts = judge([case.line for case in batch], frame, target, thorough)
            for index, (case, pair) in enumerate(zip(batch, verdicts, strict=True)):
                yield Outcome(case, *pair, thorough=index in thorough)
