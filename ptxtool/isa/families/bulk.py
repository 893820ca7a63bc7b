"""The sizes of a tensor copy's vectors."""

from ptxtool.isa.condition import Facts


def _rank(facts: Facts) -> int:
    return int(facts.modifiers["dim"][0])


def im2col_count(facts: Facts) -> int:
    """An offset for each spatial dimension; in the `::w` modes, a halo and an offset."""
    return max(_rank(facts) - 2, 1) if "im2col" in facts.flags else 2


def stride_count(facts: Facts) -> int:
    """A stride for each dimension but the innermost."""
    return max(_rank(facts) - 1, 1)
