"""Functions for `cache.isa`."""

from collections.abc import Sequence

from ptxtool.ir import Integer, Operand, Real
from ptxtool.isa import rules
from ptxtool.isa.judge import Lookup
from ptxtool.isa.match import Match
from ptxtool.isa.mismatch import Mismatch

_LEAST_F32 = 2.0**-149


def fraction(match: Match, operands: Sequence[Operand], lookup: Lookup) -> None:
    """A constant fraction is above 0 and at most 1."""
    given = operands[-1]
    if isinstance(given, Real) and not _LEAST_F32 <= given.value <= 1:
        message = f"the fraction must be above 0.0 and at most 1.0, not {given.value}"
        raise Mismatch(rules.CONSTANT_RANGE, message, operand=1)


def sizes(match: Match, operands: Sequence[Operand], lookup: Lookup) -> None:
    """The primary range lies within the whole one."""
    primary, total = operands[2:]
    if not (isinstance(primary, Integer) and isinstance(total, Integer)):
        return
    if primary.value % 2**32 > total.value % 2**32:
        message = f"the primary size, {primary.value}, is more than the total size, {total.value}"
        raise Mismatch(rules.CONSTANT_RANGE, message, operand=2)
