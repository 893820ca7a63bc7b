"""What the table cannot say about `cp.async`."""

from collections.abc import Sequence

from ptxtool.ir import Integer, Operand
from ptxtool.isa import rules
from ptxtool.isa.judge import Lookup
from ptxtool.isa.match import Match
from ptxtool.isa.mismatch import Mismatch

_SIZE, _SOURCE_SIZE = 2, 3


def source_fits(match: Match, operands: Sequence[Operand], lookup: Lookup) -> None:
    """The source is no larger than the copy."""
    if len(operands) <= _SOURCE_SIZE or match.slots[_SOURCE_SIZE].name != "src_size":
        return
    size, source = operands[_SIZE], operands[_SOURCE_SIZE]
    if not isinstance(size, Integer) or not isinstance(source, Integer):
        return
    if not 0 <= source.value <= size.value:
        message = f"`src_size` must be from 0 to the copy's size, {size.value}, not {source}"
        raise Mismatch(rules.CONSTANT_RANGE, message, operand=_SOURCE_SIZE, part=source)
