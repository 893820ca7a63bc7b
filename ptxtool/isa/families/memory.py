"""Functions for `memory.isa`."""

from ptxtool.isa.condition import Facts


def _bits(facts: Facts) -> int:
    return int(facts.modifiers.get("vec", "v1")[1:]) * facts.types[0].bits


def wide(facts: Facts) -> bool:
    """a 256-bit vector (`.v8` of a 32-bit type, or `.v4` of a 64-bit one)."""
    return _bits(facts) == 256 and facts.types[0].bits < 128


def too_wide(facts: Facts) -> bool:
    """a vector of `.b128`, or of more than 256 bits."""
    return _bits(facts) > 128 and not wide(facts)
