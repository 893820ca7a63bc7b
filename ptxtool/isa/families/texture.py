"""The sizes of a texture fetch's vectors."""

from ptxtool.isa.condition import Facts

_COORDINATES = {"1d": 1, "2d": 2, "a1d": 2}


def coordinate_count(facts: Facts) -> int:
    """The coordinates, after any layer and sample; three are padded to four."""
    return _COORDINATES.get(facts.modifiers["geom"], 4)
