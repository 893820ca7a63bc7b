"""Operand types of integer arithmetic."""

from ptxtool.isa.condition import Facts


def doubled(facts: Facts) -> str:
    """The type twice as wide as the instruction's."""
    narrow = facts.types[0]
    return f"{narrow.name[0]}{narrow.bits * 2}"


def accumulator(facts: Facts) -> str:
    """The type of a dot product, which is signed if either factor is."""
    return "s32" if "s32" in facts.flags else "u32"
