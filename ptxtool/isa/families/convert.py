"""Conditions on conversions."""

from ptxtool.ir import Kind
from ptxtool.isa.condition import Facts


def always_fits(facts: Facts) -> bool:
    """a destination type that holds every value of the source's."""
    to, source = facts.types
    if to.kind is source.kind:
        return to.bits >= source.bits
    return to.kind is Kind.SIGNED and to.bits > source.bits
