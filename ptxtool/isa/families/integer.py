"""Operand types of integer arithmetic."""

from ptxtool.isa.condition import Facts


def doubled(facts: Facts) -> str:
    """The type twice as wide as the instruction's."""
    narrow = facts.types[0]
    return f"{narrow.name[0]}{narrow.bits * 2}"
