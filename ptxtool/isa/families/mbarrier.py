"""Functions for `mbarrier.isa`."""

from collections.abc import Sequence

from ptxtool.ir import Integer, Operand
from ptxtool.isa import rules
from ptxtool.isa.judge import Lookup
from ptxtool.isa.match import Match
from ptxtool.isa.mismatch import Mismatch

_LIMITS = {
    "count": (range(1, 2**63), "at least 1"),
    "cta_mask": (range(2**32), "from 0 to 0xffffffff"),
}


def limits(match: Match, operands: Sequence[Operand], lookup: Lookup) -> None:
    """An arrival's count is positive, and a mask of blocks has 32 bits."""
    for index, (slot, given) in enumerate(zip(match.slots, operands, strict=True)):
        if slot.name in _LIMITS and isinstance(given, Integer):
            values, wanted = _LIMITS[slot.name]
            if given.value not in values:
                message = f"operand `{slot.name}` of `{match.spelling}` must be {wanted}"
                raise Mismatch(rules.CONSTANT_RANGE, f"{message}, not {given.value}", operand=index)
