"""Checks on the video instructions."""

from collections.abc import Sequence

from ptxtool.ir import Minus, Operand
from ptxtool.isa import rules
from ptxtool.isa.judge import Lookup
from ptxtool.isa.match import Match
from ptxtool.isa.mismatch import Mismatch


def negations(match: Match, operands: Sequence[Operand], lookup: Lookup) -> None:
    """`vmad` has one carry to spend: on negating the product, on negating `c`, or on `.po`."""
    a, b, c = (isinstance(operand, Minus) for operand in operands[1:])
    if "po" in match.flags and (a != b or c):
        message = "`vmad` cannot negate an operand together with `.po`"
        raise Mismatch(rules.OPERAND_KIND, message, operand=3 if c else 1 if a else 2)
    if a != b and c:
        message = "`vmad` can negate the product or `c`, but not both"
        raise Mismatch(rules.OPERAND_KIND, message, operand=3)
