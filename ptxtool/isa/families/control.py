"""Functions for `control.isa`."""

from collections.abc import Sequence

from ptxtool.ir import Integer, Operand
from ptxtool.isa import rules
from ptxtool.isa.judge import Lookup
from ptxtool.isa.match import Match
from ptxtool.isa.mismatch import Mismatch

_ALIGNMENTS = [1 << shift for shift in range(24)]


def alignment(match: Match, operands: Sequence[Operand], lookup: Lookup) -> None:
    """The alignment of an `alloca` is a power of two, up to 2^23."""
    for given in operands[2:]:
        if isinstance(given, Integer) and given.value not in _ALIGNMENTS:
            message = f"the alignment must be a power of two up to 2^23, not {given.value}"
            raise Mismatch(rules.CONSTANT_RANGE, message, operand=2)
