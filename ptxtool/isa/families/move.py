"""Functions for `move.isa`."""

from ptxtool.isa.condition import Facts


def half(facts: Facts) -> str:
    """The type of each of two elements that fill the instruction's type."""
    return f"b{facts.types[0].bits // 2}"


def quarter(facts: Facts) -> str:
    """The type of each of four elements that fill the instruction's type."""
    return f"b{facts.types[0].bits // 4}"
