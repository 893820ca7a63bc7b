"""Conditions and checks on conversions."""

from collections.abc import Sequence

from ptxtool.ir import Kind, Operand, Vector
from ptxtool.isa import rules
from ptxtool.isa.condition import Facts
from ptxtool.isa.judge import Lookup
from ptxtool.isa.match import Match
from ptxtool.isa.mismatch import Mismatch


def always_fits(facts: Facts) -> bool:
    """a destination type that holds every value of the source's."""
    to, source = facts.types
    if to.kind is source.kind:
        return to.bits >= source.bits
    return to.kind is Kind.SIGNED and to.bits > source.bits


def in_braces(match: Match, operands: Sequence[Operand], lookup: Lookup) -> None:
    """The four sources must be listed: a vector register will not do."""
    source = operands[1]
    if not isinstance(source, Vector):
        message = f"`{match.spelling}` takes its four sources in braces, not as `{source}`"
        help = f"write `{{{source}.x, {source}.y, {source}.z, {source}.w}}`"
        raise Mismatch(rules.OPERAND_KIND, message, help, operand=1)
