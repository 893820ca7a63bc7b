"""The sizes and register types of `mma` fragments."""

from ptxtool.isa.condition import Facts
from ptxtool.isa.families.fragments import WARP, register_count, register_type, shape_of

_D, _A, _B, _C = range(4)
_QUAD_PAIR = 8
"""With `.m8n8k4` and `.f16`, each eight threads multiply matrices of their own."""


def _count(facts: Facts, matrix: int, elements: int) -> int:
    bits = facts.types[matrix].bits
    if facts.flags & {"kind::f8f6f4", "kind::mxf8f6f4"}:
        bits = max(bits, 8)
    by_quad_pair = "m8n8k4" in facts.flags and facts.types[_A].name == "f16"
    return register_count(elements, bits, _QUAD_PAIR if by_quad_pair else WARP)


def a_type(facts: Facts) -> str:
    """The registers of A."""
    return register_type(facts.types[_A])


def a_count(facts: Facts) -> int:
    """The size of A's fragment; a sparse matrix keeps half of its elements."""
    m, _, k = shape_of(facts)
    return _count(facts, _A, m * k // (2 if "sp" in facts.modifiers else 1))


def b_type(facts: Facts) -> str:
    """The registers of B."""
    return register_type(facts.types[_B])


def b_count(facts: Facts) -> int:
    """The size of B's fragment."""
    _, n, k = shape_of(facts)
    return _count(facts, _B, k * n)


def c_type(facts: Facts) -> str:
    """The registers of C."""
    return register_type(facts.types[_C])


def c_count(facts: Facts) -> int:
    """The size of C's fragment."""
    m, n, _ = shape_of(facts)
    return _count(facts, _C, m * n)


def d_type(facts: Facts) -> str:
    """The registers of D."""
    return register_type(facts.types[_D])


def d_count(facts: Facts) -> int:
    """The size of D's fragment."""
    m, n, _ = shape_of(facts)
    return _count(facts, _D, m * n)
